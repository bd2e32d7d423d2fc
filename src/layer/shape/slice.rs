//! A part of one axis.

use std::ops::{Bound, Range, RangeBounds};

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::each;
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Properties, Record, Stepping, ValueEffect, basics,
    exactly, record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};

/// Takes a range of one axis, or one place on it. Axis 0 is the batch, and a range that does not fit
/// is an error.
///
/// ```
/// use gemmnet::layer::{Layer, Slice};
/// use gemmnet::ndarray::array;
///
/// let x = array![[1.0, 2.0, 3.0]];
/// assert_eq!(Slice::new(1, 1..).apply(&[&x])?, array![[2.0, 3.0]].into_dyn());
/// assert_eq!(Slice::at(1, 0).counted_from_end().apply(&[&x])?, array![3.0].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub(crate) axis: usize,
    pub(crate) start: usize,
    pub(crate) end: Option<usize>,
    pub(crate) from_end: bool,
    pub(crate) drops_axis: bool,
}

impl Slice {
    /// Makes a layer that keeps this range of `axis`.
    pub fn new(axis: usize, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => Some(last.saturating_add(1)),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        Self { axis, start, end, from_end: false, drops_axis: false }
    }

    /// Makes a layer that takes one place on `axis` and drops the axis. `at(1, 0)` turns (B, T, C) into
    /// the (B, C) of the first step.
    pub fn at(axis: usize, index: usize) -> Self {
        Self { drops_axis: true, ..Self::new(axis, index..=index) }
    }

    /// Counts places from the end of the axis, so that 0 is the last. What is kept stays in order.
    pub fn counted_from_end(self) -> Self {
        Self { from_end: true, ..self }
    }

    /// Returns how many values lie together from the axis on, and which of them are kept.
    fn block(&self, x: &Shape) -> (usize, Range<usize>) {
        let extent = x[self.axis];
        let inner = x[self.axis + 1..].iter().product::<usize>();
        let start = self.start;
        let end = self.end.unwrap_or(extent);
        let (start, end) =
            if self.from_end { (extent - end, extent - start) } else { (start, end) };
        (extent * inner, start * inner..end * inner)
    }
}

impl Layer for Slice {
    basics!("Slice");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        let Self { axis, start, .. } = *self;
        if let Some(end) = self.end.filter(|&end| end <= start) {
            return Err(Error::setting(
                "the range",
                "one that is not empty",
                format!("{start}..{end}"),
            ));
        }
        let least = self.end.unwrap_or(start.saturating_add(1));
        let Some(&extent) = x.get(axis).filter(|&&extent| extent >= least) else {
            return Err(Error::shape(
                "input",
                format!("at least {least} places on axis {axis}"),
                x,
            ));
        };
        match (self.drops_axis, self.end.unwrap_or(extent) - start) {
            (false, kept) => x.with_extent(axis, kept),
            (true, 1) => Shape::joined(&x[..axis], &x[axis + 1..]),
            (true, kept) => Err(Error::setting("the places on an axis that is dropped", 1, kept)),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        if let Some(borders) = pass.node.packed_borders(0).filter(|_| self.axis == 1) {
            let width = x.shape.step_len();
            for (y, rows) in pass.output.chunks_exact_mut(width).zip(borders.iter()) {
                y.copy_from_slice(&x.values[rows.start * width..][..width]);
            }
            return Ok(());
        }
        let (len, kept) = self.block(x.shape);
        for (y, x) in pass.output.chunks_exact_mut(kept.len()).zip(x.values.chunks_exact(len)) {
            y.copy_from_slice(&x[kept.clone()]);
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let (len, kept) = self.block(pass.node.input(0).shape);
        let dy = pass.output_gradient;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        if let Some(borders) = pass.node.packed_borders(0).filter(|_| self.axis == 1) {
            let dx = dx.into_sum();
            for (dy, rows) in dy.chunks_exact(len).zip(borders.iter()) {
                each!(Sink::adding_to(&mut dx[rows.start * len..][..len]), [dy] => dy);
            }
            return Ok(());
        }
        for (dx, dy) in dx.into_sum().chunks_exact_mut(len).zip(dy.chunks_exact(kept.len())) {
            each!(Sink::adding_to(&mut dx[kept.clone()]), [dy] => dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        let axes =
            if self.drops_axis { AxisEffect::Drops { axis: self.axis } } else { AxisEffect::Keeps };
        Properties::new().axes(axes).values(ValueEffect::Moves)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        let is_first_step = self.axis == 1 && self.end == Some(1) && !self.from_end;
        if is_first_step { Stepping::First } else { Stepping::along(self.axis) }
    }

    fn record(&self) -> Result<Record> {
        let Self { axis, start, end, from_end, drops_axis } = *self;
        Record::new(&SliceRecord { axis, start, end, from_end, drops_axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let axis = self.axis as i64;
        let start = self.start as i64;
        let range = match (self.from_end, self.end.map(|end| end as i64)) {
            (false, end) => start..end.unwrap_or(i64::MAX),
            (true, end) => end.map_or(0, |end| -end)..if start == 0 { i64::MAX } else { -start },
        };
        let part = onnx.sliced(node.inputs[0], axis, range);
        Ok(if self.drops_axis { onnx.along("Squeeze", &part, &[axis], []) } else { part })
    }
}

record! {
    SliceRecord("slice") {
        axis: usize,
        start: usize,
        end: Option<usize>,
        from_end: bool,
        drops_axis: bool,
    } => Slice { axis, start, end, from_end, drops_axis }
}
