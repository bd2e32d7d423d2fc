//! Other forms of a parameter's values, each made when it is first needed and kept until they change.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::kernels::winograd::SCHEMES;
use crate::memory::Buffer;

/// A way to lay out or transform a parameter's values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    /// The filters of a convolution, with their outputs last.
    Filters,
    /// Those filters, transformed by the Winograd scheme at this place of [`SCHEMES`].
    Winograd { scheme: usize },
}

/// The forms of one revision of a parameter. Its clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Forms(Arc<[OnceLock<Buffer>; 1 + SCHEMES.len()]>);

impl Forms {
    /// Returns a form, and calls `make` to fill it if this is its first use.
    pub fn get(&self, form: Form, make: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<&[f32]> {
        let cell = match form {
            Form::Filters => &self.0[0],
            Form::Winograd { scheme } => &self.0[1 + scheme],
        };
        if let Some(values) = cell.get() {
            return Ok(values.values());
        }
        let mut values = Buffer::default();
        make(&mut values)?;
        Ok(cell.get_or_init(|| values).values())
    }
}
