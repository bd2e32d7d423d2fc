//! The two orders in which a batch of images can lie in memory.

use crate::array::Shape;
use crate::kernels::ELEMENT_WORK;
use crate::memory::Sink;
use crate::threads::Threads;

/// The order of a node's values, and of their gradient. The node's shape is (B, C, …) in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// They are row-major, as a layer sees them unless it declares other [`Layouts`].
    #[default]
    Standard,
    /// They lie as (B, …, C), so that each pixel is a row of a matrix.
    ChannelsLast,
}

/// The layouts that a layer can work in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    /// Its inputs and its output must be standard.
    Standard,
    /// Either will do, if its inputs and its output share it, as for a function of each value.
    Shared,
    /// It works channels-last, and itself reorders an input or an output that is not.
    PrefersChannelsLast,
}

impl Layout {
    /// Returns the extents in the order in which they lie in memory.
    #[inline]
    pub(crate) fn stored(self, shape: &Shape) -> Shape {
        match self {
            Self::Standard => *shape,
            Self::ChannelsLast => channels_moved_last(shape),
        }
    }

    /// Returns where one of `rank` axes stands among the [`stored`](Self::stored) ones.
    pub(crate) fn stored_axis(self, axis: usize, rank: usize) -> usize {
        match (self, axis) {
            (Self::Standard, _) | (_, 0) => axis,
            (Self::ChannelsLast, 1) => rank - 1,
            (Self::ChannelsLast, _) => axis - 1,
        }
    }

    /// Tells whether images of this shape lie channels-last. With one channel or one pixel they do
    /// in either layout.
    pub(crate) fn is_channels_last(self, shape: &Shape) -> bool {
        self == Self::ChannelsLast || shape[1] == 1 || pixels(shape) == 1
    }

    /// Copies images that have this layout into the other one.
    pub(crate) fn reorder(self, threads: Threads, shape: &Shape, from: &[f32], to: Sink<'_>) {
        let (images, len) = shape.examples();
        let rows = if self == Self::Standard { shape[1] } else { pixels(shape) };
        if len == 0 {
            return;
        }
        threads.for_rows(images, 2 * len * ELEMENT_WORK, to, |images, to| {
            for (image, to) in images.zip(to.rows(len)) {
                transpose(&from[image * len..][..len], rows, to);
            }
        });
    }
}

fn channels_moved_last(shape: &Shape) -> Shape {
    let leading = Shape::joined(&shape[..1], &shape[2..]);
    let stored = leading.and_then(|leading| Shape::joined(&leading, &shape[1..2]));
    stored.expect("the extents are those of a valid shape")
}

/// Returns the number of values in one channel of one example.
pub(crate) fn pixels(shape: &Shape) -> usize {
    shape[2..].iter().product()
}

/// Transposes a matrix of this many rows, in blocks that stay in the first-level cache.
fn transpose(from: &[f32], rows: usize, to: Sink<'_>) {
    const BLOCK: usize = 8;
    let columns = from.len() / rows;
    for (block, from) in from.chunks(BLOCK * columns).enumerate() {
        for (column, values) in to.values.chunks_exact_mut(rows).enumerate() {
            let pairs = values[block * BLOCK..].iter_mut().zip(from.chunks_exact(columns));
            match to.accumulate {
                true => pairs.for_each(|(to, row)| *to += row[column]),
                false => pairs.for_each(|(to, row)| *to = row[column]),
            }
        }
    }
}
