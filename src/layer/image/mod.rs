//! What the image layers share. Each computes channels-last, whatever the layout around it.

pub(super) mod average_pool;
pub(super) mod channels;
pub(super) mod conv;
pub(super) mod grid_positions;
pub(super) mod max_pool;
pub(super) mod pad;
pub(super) mod resample;
pub(super) mod upsample;
pub(super) mod window;

use super::{Backward, Blob, Elementwise, Folds, Forward, Layout, Scratch};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each};
use crate::memory::Buffer;
use crate::param::ParamGradient;
use crate::threads::Threads;

/// The extents of a batch of images. Sequences (B, C, T) are images of height 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Images {
    pub count: usize,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Images {
    pub fn of(shape: &Shape) -> Self {
        let height = if shape.len() == 4 { shape[2] } else { 1 };
        Self { count: shape[0], channels: shape[1], height, width: shape[shape.len() - 1] }
    }

    /// Returns the extents of an input that must have this many axes after its channels.
    pub fn checked(shape: &Shape, axes: usize) -> Result<Self> {
        if shape.len() != 2 + axes || shape[1..].contains(&0) {
            let expected = format!("(B, C, {}) with no empty axis", axis_names(axes));
            return Err(Error::shape("input", expected, shape));
        }
        Ok(Self::of(shape))
    }

    /// Returns the shape with this many axes after the channels.
    pub fn shape(&self, axes: usize) -> Result<Shape> {
        Shape::joined(&[self.count, self.channels], &self.sides()[2 - axes..])
    }

    pub fn sides(&self) -> [usize; 2] {
        [self.height, self.width]
    }

    pub fn with_sides(self, sides: [usize; 2]) -> Self {
        let [height, width] = sides;
        Self { height, width, ..self }
    }

    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// Returns the number of values in one row of pixels.
    pub fn row_len(&self) -> usize {
        self.width * self.channels
    }

    /// Returns the number of values in one image.
    pub fn image_len(&self) -> usize {
        self.height * self.row_len()
    }
}

pub(super) fn axis_names(axes: usize) -> &'static str {
    if axes == 1 { "T" } else { "H, W" }
}

/// A call of `forward` in which the input `x` and the output `y` lie channels-last.
pub(super) struct ImageForward<'a> {
    pub threads: Threads,
    pub input: Images,
    pub output: Images,
    pub x: &'a [f32],
    pub y: &'a mut [f32],
    pub saved: &'a mut Buffer,
    pub work: &'a mut [Buffer; 3],
    pub folds: Folds<'a>,
    /// The function to apply to `y` in place.
    pub epilogue: Option<&'a dyn Elementwise>,
}

/// A call of `backward` in which all values and gradients lie channels-last.
pub(super) struct ImageBackward<'a> {
    pub threads: Threads,
    pub input: Images,
    pub output: Images,
    /// The input is empty for a layer that does not read it.
    pub x: &'a [f32],
    pub dy: &'a [f32],
    /// The input's gradient, to overwrite, unless it is not wanted.
    pub dx: Option<&'a mut [f32]>,
    pub params: &'a mut [ParamGradient],
    pub saved: &'a mut Buffer,
    pub work: &'a mut [Buffer; 3],
}

/// Runs a `forward` channels-last, and reorders the input and the output if they are not.
pub(super) fn forward(
    pass: &mut Forward<'_>,
    compute: &dyn Fn(ImageForward<'_>) -> Result<()>,
) -> Result<()> {
    let threads = pass.threads();
    let x = pass.node.input(0);
    let Scratch { reordered: [x_copy, y_copy, _], work } = &mut *pass.scratch;
    let is_in_place = pass.node.output_layout().is_channels_last(pass.shape);
    let len = pass.output.len();
    compute(ImageForward {
        threads,
        input: Images::of(x.shape),
        output: Images::of(pass.shape),
        x: channels_last(threads, x, pass.node.input_layout(0), x_copy)?,
        y: if is_in_place { pass.output } else { y_copy.resize(len, "the reordered output")? },
        saved: pass.saved,
        work,
        folds: pass.folds,
        epilogue: pass.epilogue.filter(|_| pass.epilogue_output.is_none()),
    })?;
    if !is_in_place {
        let y = (&mut *pass.output).into();
        Layout::ChannelsLast.reorder(threads, pass.shape, y_copy.values(), y);
    }
    if let Some((epilogue, next)) = pass.epilogue.zip(pass.epilogue_output.as_deref_mut()) {
        let y = &*pass.output;
        threads.for_rows(len, ELEMENT_WORK, next, |span, next| {
            epilogue.evaluate(next, Some(&y[span]));
        });
    }
    Ok(())
}

/// Runs a `backward` channels-last, and reorders whatever is not.
pub(super) fn backward(
    pass: &mut Backward<'_>,
    reads_input: bool,
    compute: &dyn Fn(ImageBackward<'_>) -> Result<()>,
) -> Result<()> {
    let threads = pass.threads();
    let x = pass.node.input(0);
    let layout = pass.node.input_layout(0);
    let Scratch { reordered: [x_copy, dy_copy, dx_copy], work } = &mut *pass.scratch;
    let dy = Blob { values: pass.output_gradient, ..pass.output };
    let is_ordered = layout.is_channels_last(x.shape);
    let (dx, later) = match pass.sinks.nodes.sink(pass.sinks.inputs[0]) {
        Some(sink) if is_ordered && !sink.accumulate => (Some(sink.values), None),
        Some(sink) => {
            (Some(dx_copy.resize(x.shape.elements(), "the input's gradient")?), Some(sink))
        }
        None => (None, None),
    };
    compute(ImageBackward {
        threads,
        input: Images::of(x.shape),
        output: Images::of(dy.shape),
        x: if reads_input { channels_last(threads, x, layout, x_copy)? } else { &[] },
        dy: channels_last(threads, dy, pass.node.output_layout(), dy_copy)?,
        dx,
        params: pass.sinks.params,
        saved: pass.saved,
        work,
    })?;
    let dx = dx_copy.values();
    match later {
        Some(sink) if is_ordered => threads.for_rows(dx.len(), ELEMENT_WORK, sink, |span, sink| {
            let dx = &dx[span];
            each!(sink, [dx] => dx);
        }),
        Some(sink) => Layout::ChannelsLast.reorder(threads, x.shape, dx, sink),
        None => {}
    }
    Ok(())
}

/// Returns the values channels-last: where they lie, or else reordered into `copy`.
fn channels_last<'a>(
    threads: Threads,
    blob: Blob<'a>,
    layout: Layout,
    copy: &'a mut Buffer,
) -> Result<&'a [f32]> {
    if layout.is_channels_last(blob.shape) {
        return Ok(blob.values);
    }
    let values = copy.resize(blob.values.len(), "reordered images")?;
    layout.reorder(threads, blob.shape, blob.values, (&mut *values).into());
    Ok(values)
}
