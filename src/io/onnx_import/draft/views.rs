//! Reshapes and transposes.
//!
//! Exporters move the batch away from axis 0 and back again, around attention and recurrent layers. So a
//! transpose is put off for as long as it can be, in the hope that it meets its inverse.

use std::ops::Range;

use super::{Draft, Id, Op};
use crate::error::{Error, Result};
use crate::io::onnx_import::size::{Size, fixed_shape};

/// A longer row of views is left as it is, which bounds the recursion.
const MAX_VIEWS: usize = 16;

impl Draft {
    /// Gives a node a new shape, which must hold as many values.
    pub fn reshape(&mut self, x: Id, shape: Vec<Size>) -> Result<Id> {
        if self[x].shape == shape {
            return Ok(x);
        }
        let before = Size::product(&self[x].shape);
        let after = Size::product(&shape);
        if before.number().zip(after.number()).is_some_and(|(before, after)| before != after) {
            let expected = format!("{} values", after.number().unwrap_or_default());
            return Err(Error::shape("input", expected, before.number().unwrap_or_default()));
        }
        self.implied_extents.extend(before.solve(&after));

        if let (Some(numbers), Some(extents)) = (self.as_known(x), fixed_shape(&shape))
            && let Ok(reshaped) = numbers.to_shape(extents)
        {
            return self.known(reshaped.into_owned());
        }
        if let Some(number) = self.uniform(x).filter(|_| before == after) {
            return self.filled(number, shape);
        }
        match self[x].op.clone() {
            Op::Reshape => self.reshape(self[x].inputs[0], shape),
            Op::Transpose(order) if self[x].views < MAX_VIEWS => {
                let Some(places) = places_before_transpose(&self[x].shape, &order, &shape) else {
                    return self.push(Op::Reshape, &[x], shape);
                };
                let reshaped = self.reshape(self[x].inputs[0], permuted(&shape, &places))?;
                self.transpose(reshaped, &inverse(&places))
            }
            _ => self.push(Op::Reshape, &[x], shape),
        }
    }

    /// Puts the axes into this order, which must name each once.
    pub fn transpose(&mut self, x: Id, order: &[usize]) -> Result<Id> {
        let shape = permuted(&self[x].shape, order);
        if order.is_sorted() {
            return Ok(x);
        }
        if let Some(numbers) = self.as_known(x) {
            return self.known(numbers.clone().permuted_axes(order));
        }
        if let Some(number) = self.uniform(x) {
            return self.filled(number, shape);
        }
        if let Op::Transpose(earlier) = &self[x].op {
            return self.transpose(self[x].inputs[0], &permuted(earlier, order));
        }
        if order.iter().filter(|&&axis| !self[x].shape[axis].is(1)).is_sorted() {
            return self.reshape(x, shape);
        }
        self.push(Op::Transpose(order.to_vec()), &[x], shape)
    }

    pub fn swap_axes(&mut self, x: Id, first: usize, second: usize) -> Result<Id> {
        let mut order: Vec<_> = (0..self.rank(x)).collect();
        order.swap(first, second);
        self.transpose(x, &order)
    }

    /// Inserts an axis of extent 1.
    pub fn unsqueeze(&mut self, x: Id, axis: usize) -> Result<Id> {
        let mut shape = self.shape(x);
        shape.insert(axis, 1.into());
        self.reshape(x, shape)
    }

    /// Removes axes of extent 1.
    pub fn squeeze(&mut self, x: Id, axes: &[usize]) -> Result<Id> {
        let kept = self[x].shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        self.reshape(x, kept.map(|(_, size)| size.clone()).collect())
    }

    /// Joins each of these ranges of axes into one.
    pub fn join_axes(&mut self, x: Id, groups: &[Range<usize>]) -> Result<Id> {
        let shape = groups.iter().map(|axes| Size::product(&self[x].shape[axes.clone()]));
        self.reshape(x, shape.collect())
    }

    /// Lays a list along one of so many axes, so that it broadcasts along the others.
    pub fn along(&mut self, list: Id, axis: usize, rank: usize) -> Result<Id> {
        let mut shape = vec![Size::from(1); rank];
        shape[axis] = Size::product(&self[list].shape);
        self.reshape(list, shape)
    }

    /// Returns the node that `x` only rearranges the rows of, where a row is its last axis.
    pub fn source_of_rows(&self, mut x: Id) -> Id {
        for _ in 0..MAX_VIEWS {
            let node = &self[x];
            let keeps_rows = match &node.op {
                Op::Transpose(order) => order.last() == Some(&(order.len() - 1)),
                Op::Reshape => {
                    let input = &self[node.inputs[0]].shape;
                    input.len() > 1 && input.last() == node.shape.last()
                }
                _ => false,
            };
            if !keeps_rows {
                break;
            }
            x = node.inputs[0];
        }
        x
    }

    /// Rearranges the rows of `y` as `x` does those of its [`source`](Self::source_of_rows).
    pub fn arrange_rows_like(&mut self, x: Id, source: Id, y: Id) -> Result<Id> {
        if x == source {
            return Ok(y);
        }
        let y = self.arrange_rows_like(self[x].inputs[0], source, y)?;
        if let Op::Transpose(order) = self[x].op.clone() {
            return self.transpose(y, &order);
        }
        let mut shape = self.shape(x);
        shape.pop();
        shape.extend(self[y].shape.last().cloned());
        self.reshape(y, shape)
    }
}

fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&place| items[place].clone()).collect()
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places: Vec<_> = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    places
}

/// Lists the axes of `target` in the order in which they lay before a transpose, unless the reshape
/// from the `transposed` shape joins axes that the transpose brought together.
fn places_before_transpose(
    transposed: &[Size],
    order: &[usize],
    target: &[Size],
) -> Option<Vec<usize>> {
    let long_axes = |shape: &[Size]| (0..shape.len()).filter(|&axis| !shape[axis].is(1)).collect();
    let sources: Vec<_> = long_axes(transposed);
    let targets: Vec<_> = long_axes(target);
    // Axes of extent 1 do not keep their neighbours apart.
    let place_of =
        |axis: usize| sources.iter().filter(|&&other| order[other] < order[axis]).count();

    let mut keys = vec![usize::MAX; target.len()];
    let mut unmatched_sources = sources.iter().copied();
    let mut unmatched_targets = targets.into_iter();
    while let Some(first) = unmatched_sources.next() {
        let mut last = first;
        let mut joined = transposed[first].clone();
        let mut split = Size::from(1);
        while joined != split {
            if joined.exact_quotient(&split).is_some() {
                let axis = unmatched_targets.next()?;
                split = split * &target[axis];
                keys[axis] = place_of(first);
            } else {
                last = unmatched_sources
                    .next()
                    .filter(|&next| place_of(next) == place_of(last) + 1)?;
                joined = joined * &transposed[last];
            }
        }
    }
    let mut places: Vec<_> = (0..target.len()).collect();
    places.sort_by_key(|&axis| keys[axis]);
    unmatched_targets.next().is_none().then_some(places)
}
