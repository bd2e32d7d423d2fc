//! The constructors by which model files rebuild users' own layers.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use crate::error::{Error, Result};
use crate::layer::{Layer, StoredLayer};

type Constructor = Arc<dyn Fn(&str) -> Result<Box<dyn StoredLayer>> + Send + Sync>;

static CONSTRUCTORS: RwLock<BTreeMap<&str, Constructor>> = RwLock::new(BTreeMap::new());

/// Lets [`Network::load`](crate::Network::load) rebuild your own layers of this
/// [`kind`](Layer::kind), anywhere in the process. A later call for the same kind replaces this one.
///
/// `construct` gets the text that [`Layer::saved_settings`] gave, and the file then fills the layer's
/// parameters. That text comes from a file, so return an error where it makes no sense.
pub fn register<L: Layer + Clone>(
    kind: &'static str,
    construct: impl Fn(&str) -> Result<L> + Send + Sync + 'static,
) {
    let boxed: Constructor = Arc::new(move |settings| Ok(Box::new(construct(settings)?)));
    CONSTRUCTORS.write().unwrap_or_else(PoisonError::into_inner).insert(kind, boxed);
}

pub(crate) fn construct(kind: &str, settings: &str) -> Result<Box<dyn StoredLayer>> {
    let registered = CONSTRUCTORS.read().unwrap_or_else(PoisonError::into_inner).get(kind).cloned();
    let Some(constructor) = registered else {
        return Err(Error::invalid(
            "it is not built in: call `layer::register` first, \
             or build the network in code, then call `load_weights`",
        ));
    };
    let layer = constructor(settings)?;
    if layer.kind() != kind {
        return Err(Error::invalid(format!("its constructor makes the kind {}", layer.kind())));
    }
    Ok(layer)
}
