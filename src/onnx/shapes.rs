//! Short ways to append the operators that move values about.

use std::ops::Range;

use super::Setting::{self, Int, Ints};
use super::{Element, Program};

impl Program {
    /// Appends an operator that takes its axes as a second input.
    pub fn along(
        &mut self,
        kind: &'static str,
        x: &str,
        axes: &[i64],
        settings: impl Into<Vec<(&'static str, Setting)>>,
    ) -> String {
        let axes = self.integers(axes);
        self.op_with(kind, &[x, &axes], settings)
    }

    /// Inserts axes of extent 1, which have these numbers afterwards.
    pub fn unsqueezed(&mut self, x: &str, axes: &[i64]) -> String {
        if axes.is_empty() { x.to_owned() } else { self.along("Unsqueeze", x, axes, []) }
    }

    /// Gives a value new extents, of which 0 copies the old one and −1 takes what is left.
    pub fn reshaped(&mut self, x: &str, extents: &[i64]) -> String {
        self.along("Reshape", x, extents, [])
    }

    /// Puts the axes of a value into this order.
    pub fn permuted(&mut self, x: &str, axes: &[i64]) -> String {
        self.op_with("Transpose", &[x], [("perm", Ints(axes.to_vec()))])
    }

    /// Keeps a range of one axis. Negative places count from the end.
    pub fn sliced(&mut self, x: &str, axis: i64, range: Range<i64>) -> String {
        let [start, end, axis] =
            [range.start, range.end, axis].map(|value| self.integers(&[value]));
        self.op("Slice", &[x, &start, &end, &axis])
    }

    /// Concatenates values along an axis.
    pub fn joined(&mut self, parts: &[&str], axis: i64) -> String {
        self.op_with("Concat", parts, [("axis", Int(axis))])
    }

    /// Converts a value to another type.
    pub fn cast(&mut self, x: &str, element: Element) -> String {
        self.op_with("Cast", &[x], [("to", Int(element as i64))])
    }

    /// Replaces by `otherwise` the values for which `condition` is false.
    pub fn keep_where(&mut self, condition: &str, x: &str, otherwise: f32) -> String {
        let otherwise = self.floats(&[], &[otherwise]);
        self.op("Where", &[condition, x, &otherwise])
    }

    /// Returns the extent of one axis, as a scalar.
    pub fn extent(&mut self, x: &str, axis: i64) -> String {
        let shape = self.op("Shape", &[x]);
        let axis = self.integer(axis);
        self.op("Gather", &[&shape, &axis])
    }

    /// Returns the whole numbers from one scalar up to another.
    pub fn range(&mut self, start: &str, end: &str) -> String {
        let step = self.integer(1);
        self.op("Range", &[start, end, &step])
    }
}
