//! Walking over a shape together with an array that is broadcast to it.

use std::ops::Range;

use crate::array::Shape;

/// The longest runs of a shape along which an array either advances or stays put.
pub(super) struct Runs {
    /// Neighbouring axes that the array treats alike are merged. The innermost comes first.
    axes: [Axis; Shape::MAX_AXES],
    rank: usize,
}

#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    /// How far the array advances for each place, which is 0 where it is broadcast.
    stride: usize,
}

impl Runs {
    pub fn new(shape: &[usize], array: &[usize]) -> Self {
        let mut axes = [Axis { extent: 1, stride: 0 }; Shape::MAX_AXES];
        let mut rank = 0;
        let mut inner_len = 1;
        let own_extents = array.iter().rev().chain(std::iter::repeat(&1));
        for (&extent, &own) in shape.iter().rev().zip(own_extents).filter(|pair| *pair.0 > 1) {
            let stride = if own == 1 { 0 } else { inner_len };
            inner_len *= own;
            match axes[..rank].last_mut() {
                Some(inner) if (inner.stride == 0) == (stride == 0) => inner.extent *= extent,
                _ => {
                    axes[rank] = Axis { extent, stride };
                    rank += 1;
                }
            }
        }
        Self { axes, rank: rank.max(1) }
    }

    /// Tells whether the array has one value for a whole run.
    pub fn repeats(&self) -> bool {
        self.axes[0].stride == 0
    }

    /// Cuts a span of the shape's values at the ends of runs. `visit` gets the places of each piece
    /// within the span, and the place of its first value in the array.
    #[inline(always)]
    pub fn for_each(&self, span: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        let run = self.axes[0];
        let outer_axes = &self.axes[1..self.rank];
        let mut places = [0; Shape::MAX_AXES];
        let mut run_start = 0;
        let mut earlier_runs = span.start / run.extent;
        for (place, axis) in places.iter_mut().zip(outer_axes) {
            *place = earlier_runs % axis.extent;
            earlier_runs /= axis.extent;
            run_start += *place * axis.stride;
        }

        let mut skipped = span.start % run.extent;
        let mut start = 0;
        while start < span.len() {
            let end = span.len().min(start + run.extent - skipped);
            visit(start..end, run_start + skipped * run.stride);
            start = end;
            skipped = 0;
            for (place, axis) in places.iter_mut().zip(outer_axes) {
                *place += 1;
                run_start += axis.stride;
                if *place < axis.extent {
                    break;
                }
                *place = 0;
                run_start -= axis.extent * axis.stride;
            }
        }
    }

    /// Writes the array's value for each place of a span.
    #[inline(always)]
    pub fn spread(&self, array: &[f32], span: Range<usize>, to: &mut [f32]) {
        self.for_each(
            span,
            #[inline(always)]
            |piece, first| match self.repeats() {
                true => to[piece].fill(array[first]),
                false => to[piece.clone()].copy_from_slice(&array[first..][..piece.len()]),
            },
        );
    }
}
