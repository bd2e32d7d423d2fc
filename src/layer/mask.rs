//! Padding masks, in which 1 keeps a step and 0 hides it.

use super::Operands;
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};

/// Checks that a mask, if there is one, has a value for each of these steps.
pub(super) fn check_shape(mask: Option<&Shape>, steps: &[usize]) -> Result<()> {
    match mask {
        Some(mask) if **mask != *steps => {
            Err(Error::shape("mask", format!("{}, a value for each step", Tuple(steps)), mask))
        }
        _ => Ok(()),
    }
}

/// Returns the values of the input at `place`, if there is one and it holds only 0 and 1.
pub(super) fn read<'a>(node: &Operands<'a>, place: Option<usize>) -> Result<Option<&'a [f32]>> {
    let Some(mask) = place.map(|place| node.input(place)) else { return Ok(None) };
    let Some(at) = mask.values.iter().position(|&value| value != 0.0 && value != 1.0) else {
        return Ok(Some(mask.values));
    };
    let (width, expected) =
        (mask.shape.examples().1, "1, which keeps a step, or 0, which hides it");
    Err(Error::value("mask", (at / width, at % width), expected, mask.values[at]))
}

/// Returns the shape of a layer's only input, which a mask may follow.
pub(super) fn masked_input(inputs: &[Shape]) -> Result<&Shape> {
    match inputs {
        [x] | [x, _] => Ok(x),
        _ => Err(Error::shape("number of inputs", "1, or 2 with a mask", inputs.len())),
    }
}

/// Returns the shape of an input that is reduced along `axis`, and may come with a mask for it.
pub(super) fn reduced_shape(inputs: &[Shape], axis: usize) -> Result<Shape> {
    let x = masked_input(inputs)?;
    if x.get(axis).is_none_or(|&extent| extent == 0) {
        return Err(Error::shape("input", format!("values along axis {axis}"), x));
    }
    check_shape(inputs.get(1), &x[..=axis])?;
    Shape::joined(&x[..axis], &x[axis + 1..])
}

/// Returns the place of the mask among so many inputs of a layer that has one other.
pub(super) fn second_input(inputs: usize) -> Option<usize> {
    (inputs == 2).then_some(1)
}
