//! What a task went on despite, for whoever wants to know.

use std::fmt;
use std::sync::Arc;

type Listener = dyn Fn(&str) + Send + Sync;

/// Passes notices on to the user's callback, if there is one.
#[derive(Clone, Default)]
pub(super) struct Notices(Option<Arc<Listener>>);

impl Notices {
    pub fn to(callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub fn give(&self, notices: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Some(callback) = &self.0 {
            notices.into_iter().for_each(|notice| callback(notice.as_ref()));
        }
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notices").finish_non_exhaustive()
    }
}
