//! The inputs of a node, wherever they lie.

use ndarray::ArrayViewD;

use super::layout::Layout;
use crate::array::{Shape, indices};
use crate::blas::Matrix;
use crate::error::Result;
use crate::memory::as_array;
use crate::param::Param;
use crate::random::Key;
use crate::threads::{Borders, Threads};

/// The values of one node, in row-major order unless its [`Layout`] says otherwise.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Blob<'a> {
    /// The extents, with the batch's first.
    pub shape: &'a Shape,
    /// The values, which are stale in `backward` unless the layer has declared that it reads them.
    pub values: &'a [f32],
}

impl<'a> Blob<'a> {
    /// Views the last axis as columns, and all others as rows.
    #[inline]
    pub fn matrix(self) -> Matrix<'a> {
        Matrix::new(self.values, self.shape.matrix())
    }

    /// Views the values as an array.
    pub fn array(self) -> ArrayViewD<'a, f32> {
        as_array(self.values, self.shape)
    }
}

/// Something that knows where the values of each node lie.
pub(crate) trait Blobs: Sync {
    fn blob(&self, node: usize) -> Blob<'_>;

    fn layout(&self, _node: usize) -> Layout {
        Layout::Standard
    }

    /// Returns the parameter whose values a node repeats, if it is a view of one.
    fn param(&self, _node: usize) -> Option<&Param> {
        None
    }

    /// Returns the rows of each sequence, if the node is packed as (N, 1, …).
    fn packed_borders(&self, _node: usize) -> Option<Borders<'_>> {
        None
    }

    /// Returns the (B, T, …) that the node has, or would have with its padding.
    fn padded_shape(&self, node: usize) -> &Shape {
        self.blob(node).shape
    }

    /// Returns one sequence's values of a node that was computed when the sequence started. The blob
    /// of such a node has no values.
    fn kept(&self, _node: usize, _sequence: usize) -> Option<&[f32]> {
        None
    }
}

/// The values of each sequence of an input.
#[derive(Clone, Copy)]
pub struct Sequences<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    /// They lie one after another, padded or packed.
    Joined { values: &'a [f32], borders: Borders<'a>, step_len: usize },
    /// Each sequence holds its own.
    Kept { blobs: &'a dyn Blobs, node: usize },
}

impl<'a> Sequences<'a> {
    pub(crate) fn joined(values: &'a [f32], borders: Borders<'a>, step_len: usize) -> Self {
        Self(Source::Joined { values, borders, step_len })
    }

    /// Returns the values of all steps of one sequence.
    #[inline]
    pub fn of(&self, sequence: usize) -> &'a [f32] {
        match self.0 {
            Source::Joined { values, borders, step_len } => {
                let rows = borders.rows(sequence);
                &values[rows.start * step_len..rows.end * step_len]
            }
            Source::Kept { blobs, node } => blobs.kept(node, sequence).unwrap_or_default(),
        }
    }
}

/// The settings of one pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub training: bool,
    /// The randomness of this pass.
    pub key: Key,
    /// The place in the whole batch of this pass's first row.
    pub first_row: usize,
    pub threads: Threads,
}

impl Mode {
    pub fn evaluation(threads: Threads) -> Self {
        Self { training: false, key: Key::default(), first_row: 0, threads }
    }
}

/// The inputs of a layer where they lie, as slices, with the borders of their sequences.
///
/// Each method that takes the index of an input panics if the layer has no such input.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub(crate) blobs: &'a dyn Blobs,
    /// The place of the node in its graph.
    pub(crate) index: usize,
    pub(crate) inputs: &'a [usize],
    pub(crate) mode: &'a Mode,
}

impl<'a> Operands<'a> {
    /// Returns the shape and the values of an input.
    #[inline]
    pub fn input(&self, index: usize) -> Blob<'a> {
        self.blobs.blob(self.inputs[index])
    }

    /// Checks that an input holds whole numbers below `count`, for [`indices`](Self::indices).
    #[inline]
    pub fn check_indices(&self, index: usize, count: usize) -> Result<()> {
        let input = self.input(index);
        indices::check(input.values, input.shape.examples().1, count)
    }

    /// Iterates over the values of an input that has been [checked](Self::check_indices), as indices.
    /// Those of a [table](crate::layer::Properties::table) are exact even above 2²⁴.
    #[inline]
    pub fn indices(&self, index: usize) -> impl ExactSizeIterator<Item = usize> + Clone + use<'a> {
        self.input(index).values.iter().map(|&value| indices::decode(value))
    }

    /// Returns the parameter that an input is a view of, if it is one.
    pub fn input_param(&self, index: usize) -> Option<&'a Param> {
        self.blobs.param(self.inputs[index])
    }

    /// Returns the (B, T, …) that an input has, or would have with its padding.
    pub fn padded_shape(&self, index: usize) -> &'a Shape {
        self.blobs.padded_shape(self.inputs[index])
    }

    /// Returns the rows of each sequence of an input, if that is packed.
    #[inline]
    pub fn packed_borders(&self, index: usize) -> Option<Borders<'a>> {
        self.blobs.packed_borders(self.inputs[index])
    }

    /// Returns the steps of each sequence of a (B, T, …) input. With padding they are equally many.
    pub fn borders(&self, index: usize) -> Borders<'a> {
        let shape = self.input(index).shape;
        self.packed_borders(index).unwrap_or(Borders::Even { groups: shape[0], rows: shape[1] })
    }

    /// Returns the places on an input's first axis that belong to each example: one, unless the input
    /// is packed.
    #[inline]
    pub fn examples(&self, index: usize) -> Borders<'a> {
        let groups = self.input(index).shape.examples().0;
        self.packed_borders(index).unwrap_or(Borders::Even { groups, rows: 1 })
    }

    /// Returns the values of each sequence of a (B, T, …) input, wherever they lie.
    pub fn sequences(&self, index: usize) -> Sequences<'a> {
        let node = self.inputs[index];
        if self.blobs.kept(node, 0).is_some() {
            return Sequences(Source::Kept { blobs: self.blobs, node });
        }
        let Blob { shape, values } = self.input(index);
        Sequences::joined(values, self.borders(index), shape.step_len())
    }

    /// Returns the order in which an input and its gradient lie.
    pub fn input_layout(&self, index: usize) -> Layout {
        self.blobs.layout(self.inputs[index])
    }

    /// Returns the order in which the output and its gradient lie.
    #[inline]
    pub fn output_layout(&self) -> Layout {
        self.blobs.layout(self.index)
    }

    pub(crate) fn row_key(&self, row: usize) -> Key {
        self.mode.key.child(self.index as u64).child((self.mode.first_row + row) as u64)
    }
}
