//! Giving up a sweep whose result nobody wants any longer.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};

/// The caller's condition for giving up, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Interruption(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Interruption {
    pub fn when(condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(condition)))
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            Some(condition) if condition() => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interruption").finish_non_exhaustive()
    }
}
