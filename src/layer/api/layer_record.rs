//! The way from a layer's settings to its record, and back.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layer::Layer;
use super::record::Record;
use crate::error::Result;

/// The settings of a layer as a serde type, from which a model file makes the layer again.
///
/// [`Layer::record`] gives one to [`Record::new`], and
/// [`register_record`](crate::layer::register_record) lets files be loaded with it.
pub trait LayerRecord: Serialize + DeserializeOwned {
    /// The name in model files. Start it with your crate's, as in `"my_crate.gain"`, so that no
    /// later release of gemmnet takes it.
    const NAME: &'static str;

    /// Makes the layer. The file then fills its parameters, once their shapes have been checked.
    /// The settings come from that file, so allocate nothing by their sizes.
    fn into_layer(self) -> Result<impl Layer + Clone>;
}

impl Record {
    /// Makes the record of these settings. It fails if JSON cannot hold them.
    pub fn new<R: LayerRecord>(settings: &R) -> Result<Self> {
        Self::named(R::NAME, settings)
    }
}
