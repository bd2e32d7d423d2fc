//! Checks of input shapes that many layers share.

use crate::array::Shape;
use crate::error::{Error, Result};

/// Returns the shapes of exactly `N` inputs.
pub(crate) fn exactly<const N: usize>(inputs: &[Shape]) -> Result<[Shape; N]> {
    let wrong = |_| Error::shape("number of inputs", N, inputs.len());
    inputs.try_into().map_err(wrong)
}

/// Returns the shape of the one input of a layer that acts on the last axis, which cannot be the
/// batch's.
pub(crate) fn rows_of_features(inputs: &[Shape], features: Option<usize>) -> Result<Shape> {
    match (exactly(inputs)?, features) {
        ([x], _) if x.len() < 2 => Err(Error::shape("input", "at least two axes", x)),
        ([x], Some(n)) if x.matrix().1 != n => Err(Error::shape("input", format!("(…, {n})"), x)),
        ([x], _) if x.matrix().1 == 0 => Err(Error::shape("input", "at least one feature", x)),
        ([x], _) => Ok(x),
    }
}
