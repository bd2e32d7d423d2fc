//! Dropout, with a mask that is computed twice and never stored.

use crate::array::Shape;
use crate::error::{Error, Result, require};
use crate::kernels::{ELEMENT_WORK, each, simd};
use crate::layer::api::layout::pixels;
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Layout, Layouts, Operands, Properties, Record,
    Stepping, ValueEffect, View, basics, delegate_layer, exactly, record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};
use crate::random::Key;

/// In training, zeroes each value with a probability `p` and divides the others by `1 − p`.
///
/// The mask depends on the seed, the step, the node and the row's place in the batch, and on nothing
/// else.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    probability: f32,
    drops_channels: bool,
}

/// In training, zeroes whole channels of (B, C, …) with a probability `p` and divides the others by
/// `1 − p`, as `nn.Dropout2d`.
#[derive(Clone, Copy, Debug)]
pub struct Dropout2d(Dropout);

delegate_layer!(Dropout2d);

impl Dropout2d {
    /// Makes a layer that drops channels with this probability.
    pub fn new(probability: f32) -> Self {
        Self(Dropout { probability, drops_channels: true })
    }
}

impl Dropout {
    /// Makes a layer that drops values with this probability.
    pub fn new(probability: f32) -> Self {
        Self { probability, drops_channels: false }
    }

    /// Writes `from` with the mask of this node, whose first input has its shape.
    pub(crate) fn mask(&self, node: &Operands<'_>, to: Sink<'_>, from: &[f32]) {
        if !node.mode.training || self.probability == 0.0 {
            return each!(to, [from] => from);
        }
        let dropping = Dropping::new(self.probability);
        let shape = node.input(0).shape;
        let width = shape.examples().1;
        let examples = node.examples(0);
        // A value's draw is that of its place in a run, or else that of the run. Without channels, a
        // whole example is one run.
        let (run_len, draws_once) = match node.output_layout() {
            _ if !self.drops_channels => (None, false),
            Layout::ChannelsLast => (Some(shape[1]), false),
            Layout::Standard => (Some(pixels(shape)), true),
        };
        node.parallel().for_groups(examples, width * ELEMENT_WORK, to, |example, to| {
            let key = node.row_key(example);
            let from = &from[examples.rows(example).start * width..];
            let run_len = run_len.unwrap_or(to.values.len());
            for (run, to) in to.rows(run_len).enumerate() {
                let from = &from[run * run_len..];
                each!(to, place, [from] => {
                    let draw = key.draw(if draws_once { run } else { place } as u32);
                    from * dropping.factor(draw)
                });
            }
        });
    }
}

/// The rule that turns a random draw into a value's factor.
#[derive(Clone, Copy)]
pub(crate) struct Dropping {
    threshold: u32,
    scale: f32,
}

impl Dropping {
    pub fn new(probability: f32) -> Self {
        let scale = if probability < 1.0 { (1.0 - probability).recip() } else { 0.0 };
        Self { threshold: (f64::from(probability) * 2_f64.powi(32)) as u32, scale }
    }

    #[inline(always)]
    fn factor(self, draw: u32) -> f32 {
        if draw < self.threshold { 0.0 } else { self.scale }
    }

    pub fn apply_in_place(self, key: Key, values: &mut [f32]) {
        simd!(for (place, value) in values.iter_mut().enumerate() {
            *value *= self.factor(key.draw(place as u32));
        });
    }
}

impl Layer for Dropout {
    basics!();

    fn kind(&self) -> &'static str {
        if self.drops_channels { "Dropout2d" } else { "Dropout" }
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        require::zero_to_one("dropout probability", self.probability)?;
        match exactly(inputs)? {
            [x] if self.drops_channels && x.len() < 3 => Err(Error::shape("input", "(B, C, …)", x)),
            [x] => Ok(x),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        self.mask(&pass.node, (&mut *pass.output).into(), pass.node.input(0).values);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let node = pass.node;
        let dy = pass.output_gradient;
        if let Some(dx) = pass.sinks.input(0) {
            self.mask(&node, dx, dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        let properties = Properties::new()
            .values(ValueEffect::Keeps)
            .backward_reads(BackwardReads::Nothing)
            .layouts(Layouts::Shared);
        if self.probability == 0.0 {
            properties.view(View::Input)
        } else {
            properties.view_in_evaluation()
        }
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        match *self {
            Self { probability, drops_channels: true } => {
                Record::new(&Dropout2dRecord { probability })
            }
            Self { probability, .. } => Record::new(&DropoutRecord { probability }),
        }
    }

    fn export(&self, _: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(node.inputs[0].to_owned())
    }
}

record!(DropoutRecord("dropout") { probability: f32 } => Dropout::new(probability));
record!(Dropout2dRecord("dropout2d") { probability: f32 } => Dropout2d::new(probability));
