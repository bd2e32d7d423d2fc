//! Normalisation of each channel over the batch.

mod channels_last;

use crate::array::Shape;
use crate::error::{Error, Result, require};
use crate::kernels::{ELEMENT_WORK, add_rows, each, sum, sum_columns};
use crate::layer::{
    BIAS, Backward, BackwardReads, Elementwise, Forward, Layer, Layout, Layouts, Normalization,
    Param, Properties, Record, Sinks, Statistics, WEIGHT, basics, exactly, record,
};
use crate::memory::{Buffer, Sink};
use crate::onnx::Setting::Float;
use crate::onnx::{OnnxOperands, Program};
use crate::param::{Init, Role};

/// `(x − mean) / √(variance + ε) · weight + bias` for each channel of (B, C) or (B, C, …), as
/// `nn.BatchNorm1d` and `nn.BatchNorm2d`.
///
/// Training uses the batch's statistics, and each optimizer step moves the running ones towards their
/// mean over that step's passes. Evaluation uses the running statistics, as does a frozen layer.
#[derive(Clone, Debug)]
pub struct BatchNorm {
    channels: usize,
    epsilon: f32,
    momentum: f32,
    params: [Param; 5],
}

const RUNNING_MEAN: usize = 2;
const RUNNING_VARIANCE: usize = 3;
const STEPS: usize = 4;

/// Vectors with a value for each column of an example, so that every loop runs along whole rows.
/// Channels-last, the columns are those of a pixel.
struct Columns<'a> {
    mean: &'a mut [f32],
    variance: &'a mut [f32],
    /// `1 / √(variance + ε)`
    scale: &'a mut [f32],
    /// `weight · scale`
    gain: &'a mut [f32],
    scratch: [&'a mut [f32]; 2],
}

impl<'a> Columns<'a> {
    const VECTORS: usize = 6;

    fn of(saved: &'a mut Buffer) -> Self {
        let width = saved.values().len() / Self::VECTORS;
        let mut vectors = saved.values_mut().chunks_exact_mut(width);
        let [mean, variance, scale, gain, a, b] =
            [(); Self::VECTORS].map(|()| vectors.next().unwrap_or_default());
        Self { mean, variance, scale, gain, scratch: [a, b] }
    }
}

impl BatchNorm {
    /// Makes a layer that normalises this many channels, with ε = 10⁻⁵ and momentum 0.1.
    pub fn new(channels: usize) -> Self {
        let vector = |name, value| Param::new(name, &[channels], Init::Constant(value));
        let params = [
            vector("weight", 1.0),
            vector("bias", 0.0),
            vector("running_mean", 0.0),
            vector("running_var", 1.0),
            Param::new("num_batches_tracked", &[], Init::Constant(0.0))
                .with_role(Role::StepCounter),
        ];
        Self { channels, epsilon: 1e-5, momentum: 0.0, params }.momentum(0.1)
    }

    /// Sets the ε that is added to the variance.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the share of a step's statistics in the running ones.
    pub fn momentum(mut self, momentum: f32) -> Self {
        for index in [RUNNING_MEAN, RUNNING_VARIANCE] {
            self.params[index] = self.params[index].clone().running_average(momentum);
        }
        Self { momentum, ..self }
    }

    fn learns_statistics(&self) -> bool {
        !self.params[RUNNING_MEAN].frozen
    }

    /// Gives every column of a channel the sum over that channel's columns, times `factor`.
    fn pool(&self, columns: &mut [f32], factor: f32) {
        for channel in columns.chunks_exact_mut(columns.len() / self.channels) {
            channel.fill(sum(channel) * factor);
        }
    }

    /// Gives every column its channel's value of a parameter.
    fn spread(&self, columns: &mut [f32], param: usize) {
        let channels = columns.chunks_exact_mut(columns.len() / self.channels);
        channels.zip(self.params[param].values()).for_each(|(channel, &value)| channel.fill(value));
    }

    /// Writes one value for each channel of pooled columns, times `factor`.
    fn store(&self, sink: Option<Sink<'_>>, columns: &[f32], factor: f32) {
        let positions = columns.len() / self.channels;
        if let Some(sink) = sink {
            each!(sink, channel, [] => columns[channel * positions] * factor);
        }
    }

    /// Leaves the gradients of the weight and the bias in the saved scratch vectors, and writes that
    /// of the input. `share` is the part that one value has in the statistics.
    fn differentiate(&self, pass: &mut Backward<'_>, share: f32) {
        let threads = pass.threads();
        let x = pass.node.input(0);
        let dy = pass.output_gradient;
        let (rows, width) = x.shape.examples();
        let Columns { mean, scale, gain, scratch: [dw, db], .. } = Columns::of(pass.saved);
        dw.fill(0.0);
        db.fill(0.0);
        add_rows(threads, db, dy);
        sum_columns(threads, rows, dw, |rows, columns, dw| {
            let mean = &mean[columns.start..];
            let scale = &scale[columns.start..];
            for row in rows {
                let [x, dy] = [x.values, dy].map(|all| &all[row * width + columns.start..]);
                each!(Sink::adding_to(dw), [x, dy, mean, scale] => dy * (x - mean) * scale);
            }
        });
        self.pool(dw, 1.0);
        self.pool(db, 1.0);
        if let Some(dx) = pass.sinks.input(0) {
            threads.for_rows(rows, width * 2 * ELEMENT_WORK, dx, |rows, dx| {
                for (row, dx) in rows.zip(dx.rows(width)) {
                    let [x, dy] = [x.values, dy].map(|all| &all[row * width..]);
                    input_gradient_run(dx, [x, dy, mean, scale, gain, dw, db], share);
                }
            });
        }
    }
}

/// Writes a run of the output, and applies any epilogue to it.
fn normalize_run(
    x: &[f32],
    vectors: [&[f32]; 3],
    y: &mut [f32],
    epilogue: Option<&dyn Elementwise>,
    next: Option<&mut [f32]>,
) {
    let [mean, gain, bias] = vectors;
    each!(&mut *y, [x, mean, gain, bias] => (x - mean) * gain + bias);
    finish(y, epilogue, next);
}

/// Applies any epilogue to `y`, in place unless it has an output of its own.
fn finish(y: &mut [f32], epilogue: Option<&dyn Elementwise>, next: Option<&mut [f32]>) {
    match (epilogue, next) {
        (Some(epilogue), Some(next)) => epilogue.evaluate(next, Some(y)),
        (Some(epilogue), None) => epilogue.evaluate(y, None),
        (None, _) => {}
    }
}

fn input_gradient_run(dx: Sink<'_>, vectors: [&[f32]; 7], share: f32) {
    let [x, dy, mean, scale, gain, dw, db] = vectors;
    each!(dx, [x, dy, mean, scale, gain, dw, db] => {
        gain * (dy - share * (db + (x - mean) * scale * dw))
    });
}

impl Layer for BatchNorm {
    basics!("BatchNorm", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        require::positive("epsilon", self.epsilon)?;
        require::zero_to_one("momentum", self.momentum)?;
        match exactly(inputs)? {
            [x] if x.get(1) == Some(&self.channels) => Ok(x),
            [x] => Err(Error::shape("input", format!("(B, {}, …)", self.channels), x)),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let threads = pass.threads();
        let x = pass.node.input(0);
        let epsilon = self.epsilon;
        let is_channels_last = pass.node.output_layout() == Layout::ChannelsLast;
        let count = x.values.len() / self.channels;
        let epilogue = pass.epilogue;
        let (rows, width) =
            if is_channels_last { (count, self.channels) } else { x.shape.examples() };
        let from_batch = pass.is_training() && self.learns_statistics();
        pass.saved.resize(Columns::VECTORS * width, "the statistics")?.fill(0.0);
        let Columns { mean, variance, scale, gain, scratch: [weight, bias] } =
            Columns::of(pass.saved);
        if from_batch && count < 2 {
            return Err(Error::shape("input", "a training batch of at least 2 rows", x.shape));
        } else if from_batch && is_channels_last {
            channels_last::measure(threads, x.values, mean, variance, &mut pass.scratch.work)?;
        } else if from_batch {
            add_rows(threads, mean, x.values);
            self.pool(mean, (count as f32).recip());
            sum_columns(threads, rows, variance, |rows, columns, sums| {
                for row in rows {
                    let x = &x.values[row * width + columns.start..];
                    let mean = &mean[columns.start..];
                    each!(Sink::adding_to(sums), [x, mean] => (x - mean) * (x - mean));
                }
            });
            self.pool(variance, (count as f32).recip());
        } else {
            self.spread(mean, RUNNING_MEAN);
            self.spread(variance, RUNNING_VARIANCE);
        }
        self.spread(weight, WEIGHT);
        self.spread(bias, BIAS);
        each!(&mut *scale, [variance] => (variance + epsilon).sqrt().recip());
        each!(&mut *gain, [weight, scale] => weight * scale);
        let vectors = [&*mean, gain, bias];
        let outputs = (&mut *pass.output, pass.epilogue_output.as_deref_mut());
        if is_channels_last {
            let memory = &mut pass.scratch.work[0];
            return channels_last::normalize(threads, x.values, vectors, outputs, epilogue, memory);
        }
        threads.for_rows(rows, width * ELEMENT_WORK, outputs, |rows, (y, next)| {
            for (row, y) in rows.zip(y.chunks_exact_mut(width)) {
                normalize_run(&x.values[row * width..], vectors, y, None, None);
            }
            finish(y, epilogue, next);
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        let count = x.values.len() / self.channels;
        // Running statistics do not depend on the batch, so they pass no gradient back.
        let share = f32::from(pass.is_training() && self.learns_statistics()) / count as f32;
        if pass.is_training() {
            self.observe(x.shape, pass.saved, &mut pass.sinks);
        }
        match pass.node.output_layout() {
            Layout::Standard => self.differentiate(pass, share),
            Layout::ChannelsLast => channels_last::differentiate(pass, share)?,
        }
        let Columns { scratch: [dw, db], .. } = Columns::of(pass.saved);
        self.store(pass.sinks.param(WEIGHT), dw, 1.0);
        self.store(pass.sinks.param(BIAS), db, 1.0);
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .backward_reads(BackwardReads::Inputs)
            .layouts(Layouts::Shared)
            .min_training_rows(if self.learns_statistics() { 2 } else { 1 })
            .takes_epilogue()
            .normalization(self)
            .statistics(self)
    }

    fn record(&self) -> Result<Record> {
        let Self { channels, epsilon, momentum, .. } = *self;
        Record::new(&BatchNormRecord { channels, epsilon, momentum })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        // Weight, bias, running mean and running variance are in ONNX's order too.
        let inputs = node.input_and_params(STEPS);
        Ok(onnx.op_with("BatchNormalization", &inputs, [("epsilon", Float(self.epsilon))]))
    }
}

impl Normalization for BatchNorm {
    fn write(&self, mean: &mut [f32], gain: &mut [f32], shift: &mut [f32]) {
        self.spread(mean, RUNNING_MEAN);
        self.spread(shift, BIAS);
        let [weight, variance] =
            [WEIGHT, RUNNING_VARIANCE].map(|param| self.params[param].values());
        let epsilon = self.epsilon;
        each!(gain, [weight, variance] => weight * (variance + epsilon).sqrt().recip());
    }
}

impl Statistics for BatchNorm {
    fn observe(&self, output: &Shape, saved: &mut Buffer, sinks: &mut Sinks<'_>) {
        let Columns { mean, variance, .. } = Columns::of(saved);
        let count = (output.elements() / self.channels) as f32;
        self.store(sinks.param(RUNNING_MEAN), mean, 1.0);
        self.store(sinks.param(RUNNING_VARIANCE), variance, count / (count - 1.0));
        if let Some(steps) = sinks.param(STEPS) {
            steps.values.fill(1.0);
        }
    }
}

record! {
    BatchNormRecord("batch_norm") {
        channels: usize,
        epsilon: f32,
        momentum: f32,
    } => BatchNorm::new(channels).epsilon(epsilon).momentum(momentum)
}
