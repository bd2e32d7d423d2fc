//! Padding masks, in which 1 keeps a step and 0 hides it.

use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::layer::{Operand, Operands, Sequences};
use crate::threads::Borders;

/// The operands of a layer whose only input a mask may follow.
pub(crate) const INPUT_AND_MASK: &[Operand] = &[Operand::Real("input"), Operand::Mask("mask")];

/// Checks that a mask, if there is one, has a value for each of these steps.
pub(crate) fn check_shape(mask: Option<&Shape>, steps: &[usize]) -> Result<()> {
    match mask {
        Some(mask) if **mask != *steps => {
            Err(Error::shape("mask", format!("{}, a value for each step", Tuple(steps)), mask))
        }
        _ => Ok(()),
    }
}

/// Returns the values of the input at `place`, if there is one and it holds only 0 and 1.
pub(crate) fn read<'a>(node: &Operands<'a>, place: Option<usize>) -> Result<Option<&'a [f32]>> {
    let Some(place) = place else { return Ok(None) };
    let mask = node.input(place);
    let width = mask.shape.examples().1;
    for (example, rows) in node.examples(place).iter().enumerate() {
        check_values(example, &mask.values[rows.start * width..rows.end * width])?;
    }
    Ok(Some(mask.values))
}

/// Reads a (B, T) mask as [`read`] does, also where each sequence keeps its own.
pub(crate) fn read_sequences<'a>(node: &Operands<'a>, place: usize) -> Result<Sequences<'a>> {
    let mask = node.sequences(place);
    (0..node.borders(place).groups()).try_for_each(|row| check_values(row, mask.of(row)))?;
    Ok(mask)
}

fn check_values(row: usize, mask: &[f32]) -> Result<()> {
    let Some(at) = mask.iter().position(|&value| value != 0.0 && value != 1.0) else {
        return Ok(());
    };
    Err(Error::value("mask", (row, at), "1, which keeps a step, or 0, which hides it", mask[at]))
}

/// The input of a layer that reduces an axis, as groups of steps that each give one result.
pub(crate) struct Reduction<'a> {
    x: &'a [f32],
    mask: Option<&'a [f32]>,
    pub borders: Borders<'a>,
    /// The number of values in one step.
    pub width: usize,
}

impl<'a> Reduction<'a> {
    pub fn of(node: &Operands<'a>, axis: usize) -> Result<Self> {
        let x = node.input(0);
        let even = Borders::Even { groups: x.shape[..axis].iter().product(), rows: x.shape[axis] };
        Ok(Self {
            x: x.values,
            mask: read(node, second_input(node.inputs.len()))?,
            borders: if axis == 1 { node.borders(0) } else { even },
            width: x.shape[axis + 1..].iter().product(),
        })
    }

    /// Returns the number of values in a group, on average.
    pub fn group_len(&self) -> usize {
        self.x.len() / self.borders.groups()
    }

    #[inline]
    pub fn values(&self, group: usize) -> &'a [f32] {
        let rows = self.borders.rows(group);
        &self.x[rows.start * self.width..rows.end * self.width]
    }

    #[inline]
    pub fn mask(&self, group: usize) -> Option<&'a [f32]> {
        self.mask.map(|mask| &mask[self.borders.rows(group)])
    }

    /// Iterates over the number and the values of each step of a group that any mask keeps.
    pub fn kept_steps(&self, group: usize) -> impl DoubleEndedIterator<Item = (usize, &'a [f32])> {
        let mask = self.mask(group);
        let steps = self.values(group).chunks_exact(self.width).enumerate();
        steps.filter(move |(step, _)| mask.is_none_or(|mask| mask[*step] != 0.0))
    }
}

/// Returns the shape of a layer's only input, which a mask may follow.
pub(crate) fn masked_input(inputs: &[Shape]) -> Result<&Shape> {
    match inputs {
        [x] | [x, _] => Ok(x),
        _ => Err(Error::shape("number of inputs", "1, or 2 with a mask", inputs.len())),
    }
}

/// Returns the shape of an input that is reduced along `axis`, and may come with a mask for it.
pub(crate) fn reduced_shape(inputs: &[Shape], axis: usize) -> Result<Shape> {
    let x = masked_input(inputs)?;
    if x.get(axis).is_none_or(|&extent| extent == 0) {
        return Err(Error::shape("input", format!("values along axis {axis}"), x));
    }
    check_shape(inputs.get(1), &x[..=axis])?;
    Shape::joined(&x[..axis], &x[axis + 1..])
}

/// Returns the place of the mask among so many inputs of a layer that has one other.
pub(crate) fn second_input(inputs: usize) -> Option<usize> {
    (inputs == 2).then_some(1)
}
