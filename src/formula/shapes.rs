//! The shapes of a formula's terms, and the axes along which its values depend on each other.

use std::cell::RefCell;

use super::expression::Expression;
use super::term::Term;
use crate::array::Shape;
use crate::error::{Error, Result};

thread_local! {
    /// The shape of each term. It is kept so that a warm pass allocates nothing.
    static SHAPES: RefCell<Vec<Shape>> = const { RefCell::new(Vec::new()) };
}

/// Counts an axis from the front. It must be one of the shape's.
pub(super) fn axis_of(shape: &Shape, axis: isize) -> usize {
    axis.rem_euclid(shape.len() as isize) as usize
}

impl Expression {
    /// Returns the shape of the result for inputs of these shapes, or says which operation they do
    /// not fit.
    pub fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.with_shapes(inputs, |shapes| shapes[shapes.len() - 1])
    }

    /// Tells whether the formula treats each place on an axis of its result alone and alike, which it
    /// does unless it reduces that axis or holds a constant that varies along it.
    pub(crate) fn is_pointwise_along(&self, axis: usize, inputs: &[Shape]) -> bool {
        let is_pointwise = |shapes: &[Shape]| {
            let rank = shapes[shapes.len() - 1].len();
            self.terms().iter().zip(shapes).all(|(term, shape)| {
                // Broadcasting lines the axes up from the last.
                let Some(own_axis) = (axis + shape.len()).checked_sub(rank) else { return true };
                match *term {
                    Term::Reduce { axis, .. } => axis_of(shape, axis) != own_axis,
                    Term::Constant { .. } => shape.get(own_axis).is_none_or(|&extent| extent == 1),
                    _ => true,
                }
            })
        };
        self.with_shapes(inputs, is_pointwise).unwrap_or(false)
    }

    fn with_shapes<R>(&self, inputs: &[Shape], read: impl FnOnce(&[Shape]) -> R) -> Result<R> {
        if inputs.len() != self.input_count() {
            return Err(Error::shape("number of inputs", self.input_count(), inputs.len()));
        }
        SHAPES.with_borrow_mut(|shapes| {
            self.infer_shapes(|input| inputs[input], shapes)?;
            Ok(read(shapes))
        })
    }

    /// Fills `shapes` with the shape of each term.
    pub(super) fn infer_shapes(
        &self,
        input_shape: impl Fn(usize) -> Shape,
        shapes: &mut Vec<Shape>,
    ) -> Result<()> {
        shapes.clear();
        for (place, term) in self.terms().iter().enumerate() {
            let shape = match *term {
                Term::Input(input) => input_shape(input),
                Term::Constant { ref shape, .. } => Shape::new(shape)?,
                Term::Reduce { operand, axis, .. } => {
                    self.reduced(place, &shapes[operand], axis)?
                }
                _ => self.broadcast_operands(place, shapes)?,
            };
            shapes.push(shape);
        }
        Ok(())
    }

    fn reduced(&self, place: usize, shape: &Shape, axis: isize) -> Result<Shape> {
        let rank = shape.len() as isize;
        if !(-rank..rank).contains(&axis) {
            let expected = format!("an operand that has an axis {axis}");
            return Err(Error::shape(self.quote(place), expected, shape));
        }
        shape.with_extent(axis_of(shape, axis), 1)
    }

    fn broadcast_operands(&self, place: usize, shapes: &[Shape]) -> Result<Shape> {
        let mut operands = self.terms()[place].operands().iter().map(|&operand| &shapes[operand]);
        let first = operands.next().copied().unwrap_or_default();
        operands.try_fold(first, |common, shape| {
            Shape::broadcast(&common, shape).ok_or_else(|| {
                let found = format!("{common} and {shape}");
                Error::shape(self.quote(place), "shapes that broadcast together", found)
            })
        })
    }
}
