//! Taking parts of nodes, joining them, and repeating them.

use std::ops::Range;

use ndarray::Axis;

use super::{Draft, Id, MAX_FREE, Op, broadcast, foldable};
use crate::error::{Error, Result};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::size::{Size, with_size};
use crate::layer::{Concat, Sum};

impl Draft {
    /// Keeps a range of an axis, which must not reach beyond it.
    pub fn slice(&mut self, x: Id, axis: usize, range: Range<Size>) -> Result<Id> {
        let extent = &self[x].shape[axis];
        if range.start.is(0) && range.end == *extent {
            return Ok(x);
        }
        let is_outside = range.start.is_at_most(-1) || range.end.is_at_least(extent + 1);
        if is_outside || range.end.is_at_most(&range.start - 1) {
            return Err(Error::invalid(format!("it takes places that axis {axis} does not have")));
        }
        let shape = with_size(&self[x].shape, axis, &range.end - &range.start);
        if let (Some(numbers), Some(start), Some(end)) =
            (self.as_known(x), range.start.fixed(), range.end.fixed())
        {
            return self.known(numbers.slice_axis(Axis(axis), (start..end).into()).to_owned());
        }
        if let Some(number) = self.uniform(x) {
            return self.filled(number, shape);
        }
        if let Op::Transpose(order) = self[x].op.clone() {
            let part = self.slice(self[x].inputs[0], order[axis], range)?;
            return self.transpose(part, &order);
        }
        self.push(Op::Slice { axis, start: range.start }, &[x], shape)
    }

    /// Keeps one place of an axis, which stays.
    pub fn slice_at(&mut self, x: Id, axis: usize, place: impl Into<Size>) -> Result<Id> {
        let place = place.into();
        self.slice(x, axis, place.clone()..place + 1)
    }

    /// Joins at least one part along an axis, which the first must have.
    pub fn concat(&mut self, parts: &[Id], axis: usize) -> Result<Id> {
        let mut shape = with_size(&self[parts[0]].shape, axis, 0);
        for &part in parts {
            let own = &self[part].shape;
            if own.len() != shape.len() {
                return Err(Error::shape("a part", format!("{} axes", shape.len()), own.len()));
            }
            shape[axis] = &shape[axis] + &own[axis];
            // The layer repeats a part of one row, such as a class token, for a whole batch.
            if axis > 0 && shape[0].is(1) {
                shape[0] = own[0].clone();
            }
        }
        let mut filled = parts.to_vec();
        filled.retain(|&part| !self[part].shape[axis].is(0));
        if filled.len() < 2 {
            return Ok(filled.first().copied().unwrap_or(parts[0]));
        }
        let known: Option<Vec<_>> =
            filled.iter().map(|&part| Some(self.as_known(part)?.view())).collect();
        if let Some(known) = known.filter(|_| foldable(&shape).is_some()) {
            let joined = ndarray::concatenate(Axis(axis), &known).map_err(Error::invalid)?;
            return self.known(joined);
        }
        self.layer(Concat::new(axis), Vec::new(), &filled, shape)
    }

    /// Repeats a node until it has the shape that its own and `shape` broadcast to.
    pub fn expand(&mut self, x: Id, shape: &[Size]) -> Result<Id> {
        let shape = broadcast(&self[x].shape, shape)?;
        if Size::product(&shape) == Size::product(&self[x].shape) {
            return self.reshape(x, shape);
        }
        if let Some(number) = self.uniform(x) {
            return self.filled(number, shape);
        }
        if let (Some(numbers), Some(extents)) = (self.as_known(x), foldable(&shape))
            && let Some(repeated) = numbers.broadcast(extents)
        {
            return self.known(repeated.to_owned());
        }
        self.push(Op::Expand, &[x], shape)
    }

    /// Adds a node that holds one number in every place.
    pub fn filled(&mut self, number: impl Into<Number>, shape: Vec<Size>) -> Result<Id> {
        match foldable(&shape) {
            Some(extents) => self.known(ndarray::ArrayD::from_elem(extents, number.into())),
            None => {
                let number = self.number(number)?;
                self.push(Op::Expand, &[number], shape)
            }
        }
    }

    /// Returns a node that the network can compute. It counts the sizes among known numbers.
    pub fn computed(&mut self, x: Id) -> Result<Id> {
        let Some(numbers) = self.as_known(x).filter(|_| !self[x].is_constant).cloned() else {
            return Ok(x);
        };
        if numbers.len() > MAX_FREE {
            return Err(Error::invalid("it computes with a long list of free extents"));
        }
        let parts = numbers.iter().map(|number| self.counted(number));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let list = self.concat(&parts, 0)?;
        self.reshape(list, self.shape(x))
    }

    /// Adds a list of one number. A size is the difference between two sums of ones.
    fn counted(&mut self, number: &Number) -> Result<Id> {
        let Number::Free { size, divisor } = number else { return self.list([number.clone()]) };
        let mut sums = Vec::new();
        for count in [size.greater(1), size.greater(1) - size + 1] {
            let ones = self.filled(1.0, vec![1.into(), count])?;
            sums.push(self.layer(Sum::new(1), Vec::new(), &[ones], vec![1.into()])?);
        }
        self.formula([sums[0], sums[1]], |[more, less]| (more - less + 1.0) / *divisor as f32)
    }
}
