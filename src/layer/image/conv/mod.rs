//! Convolution and its transpose. The three matrix products are in [`products`].

mod depthwise;
mod finish;
mod layers;
mod method;
mod patches;
mod products;
mod task;
#[cfg(test)]
mod tests;
mod weights;
mod winograd;

use finish::Finish;
pub use layers::{Conv1d, Conv2d, ConvTranspose2d};
use method::Geometry;
use task::Task;

use super::channels::PixelRuns;
use super::window::{Slide, Window};
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::kernels::each;
use crate::kernels::winograd::SCHEMES;
use crate::layer::image::{self, ImageBackward, ImageForward, Images, axis_names};
use crate::layer::{
    AxisEffect, BIAS, Backward, BackwardReads, Forward, Layer, Layouts, Param, Properties, Record,
    WEIGHT, basics, exactly, record,
};
use crate::memory::{Buffer, Sink};
use crate::onnx::Setting::{Int, Ints};
use crate::onnx::{OnnxOperands, Program};
use crate::param::{Form, Init};
use crate::threads::Threads;

/// The layer behind [`Conv1d`], [`Conv2d`] and [`ConvTranspose2d`].
#[derive(Clone, Debug)]
pub(crate) struct Convolution {
    inputs: usize,
    outputs: usize,
    groups: usize,
    window: Window,
    /// Only a transposed convolution has an output padding.
    output_padding: Option<[usize; 2]>,
    /// How the weight and the bias start.
    init: [Init; 2],
    params: Vec<Param>,
}

impl Convolution {
    pub fn new(
        inputs: usize,
        outputs: usize,
        groups: usize,
        window: Window,
        output_padding: Option<[usize; 2]>,
        has_bias: bool,
    ) -> Self {
        let init = [Init::PyTorch; 2];
        let mut layer =
            Self { inputs, outputs, groups, window, output_padding, init, params: Vec::new() };
        layer.declare_params(has_bias);
        layer
    }

    fn declare_params(&mut self, has_bias: bool) {
        let [filters, channels] = match self.is_transposed() {
            true => [self.inputs, self.outputs],
            false => [self.outputs, self.inputs],
        };
        let mut shape = vec![filters, channels / self.groups.max(1)];
        shape.extend(self.window.own_slides().iter().map(|slide| slide.size));
        let fan = |axis: usize| shape[axis] as f32 * self.window.tap_count() as f32;
        let weight = self.init[WEIGHT];
        let bias = self.init[BIAS].with_fans(fan(1), fan(0));
        self.params = vec![Param::new("weight", &shape, weight)];
        self.params.extend(has_bias.then(|| Param::new("bias", &[self.outputs], bias)));
    }

    fn has_bias(&self) -> bool {
        self.params.len() > BIAS
    }

    fn is_transposed(&self) -> bool {
        self.output_padding.is_some()
    }

    fn check_settings(&self) -> Result<()> {
        let Self { inputs, outputs, groups, window, .. } = self;
        window.check()?;
        if *groups == 0 || inputs % groups != 0 || outputs % groups != 0 {
            let expected = format!("a divisor of {inputs} input and {outputs} output channels");
            return Err(Error::setting("groups", expected, groups));
        }
        for (slide, padding) in window.slides.iter().zip(self.output_padding.unwrap_or_default()) {
            if padding >= slide.stride.max(slide.dilation) {
                let expected = "smaller than the stride or the dilation";
                return Err(Error::setting("output padding", expected, padding));
            }
        }
        Ok(())
    }

    fn output_images(&self, x: &Shape) -> Result<Images> {
        self.check_settings()?;
        let axes = self.window.axes;
        let channels = self.inputs;
        if x.len() != 2 + axes || x[1] != channels {
            let is_last = x.len() == 2 + axes && x.last() == Some(&channels);
            let hint = if is_last { ", with the channels before the other axes" } else { "" };
            return Err(Error::shape(
                "input",
                format!("(B, {channels}, {}){hint}", axis_names(axes)),
                x,
            ));
        }
        let input = Images::checked(x, axes)?;
        let sides = match self.output_padding {
            None => {
                self.window.places(input.sides(), false).ok_or_else(|| self.window.least_image())
            }
            Some(padding) => {
                let sides = [0, 1].map(|axis| {
                    let slide = self.window.slides[axis];
                    let last_start = (input.sides()[axis] - 1).saturating_mul(slide.stride);
                    let covered = last_start.saturating_add(slide.span() + padding[axis]);
                    covered.saturating_sub(slide.before() + slide.after())
                });
                let expected = || "an image that the padding leaves an output of".to_owned();
                Some(sides).filter(|sides| !sides.contains(&0)).ok_or_else(expected)
            }
        };
        let sides = sides.map_err(|expected| Error::shape("input", expected, x))?;
        Ok(Images { channels: self.outputs, ..input.with_sides(sides) })
    }

    /// Returns the convolution that the layer computes or, if it is transposed, is the gradient of.
    fn geometry(&self, input: Images, output: Images) -> Geometry {
        let (input, output) = if self.is_transposed() { (output, input) } else { (input, output) };
        Geometry { input, output, window: self.window, groups: self.groups }
    }

    /// Chooses the method, and finds the weight in its form: kept for serving, or else in `saved`,
    /// which is filled if it is empty.
    fn task<'a>(
        &'a self,
        threads: Threads,
        geometry: &'a Geometry,
        saved: &'a mut Buffer,
        scratch: &mut Buffer,
    ) -> Result<Task<'a>> {
        let index = geometry.best_scheme();
        let param = &self.params[WEIGHT];
        let scheme = index.map(|index| &SCHEMES[index]);
        let mut prepare = |form: &mut Buffer| {
            weights::prepare(threads, geometry, scheme, param.values(), form, scratch)
        };
        let form = index.map_or(Form::Filters, |scheme| Form::Winograd { scheme });
        let weight = match param.forms() {
            Some(forms) => forms.get(form, prepare)?,
            None if saved.values().is_empty() => {
                prepare(saved)?;
                saved.values()
            }
            None => saved.values(),
        };
        Ok(Task { geometry, scheme, weight, threads })
    }

    fn forward_images(&self, pass: ImageForward<'_>) -> Result<()> {
        let ImageForward { threads, x, y, saved, work: [scratch, vectors, _], .. } = pass;
        let geometry = self.geometry(pass.input, pass.output);
        // Whatever an earlier call left is stale.
        saved.resize(0, "the reordered weight")?;
        let task = self.task(threads, &geometry, saved, scratch)?;
        let bias = self.params.get(BIAS).map(Param::values);
        let finish = Finish::new(self.outputs, bias, pass.folds, pass.epilogue, vectors)?;
        if !self.is_transposed() {
            return task.forward(x, y, &finish, scratch);
        }
        task.backward(&[], x, Some(y), None, scratch)?;
        finish.apply_on(threads, 0, y);
        Ok(())
    }

    fn backward_images(&self, pass: ImageBackward<'_>) -> Result<()> {
        let ImageBackward { threads, x, dy, dx, params, saved, work, .. } = pass;
        let [scratch, partial, sums] = work;
        let geometry = self.geometry(pass.input, pass.output);
        if let Some(db) = params.get_mut(BIAS).and_then(|bias| bias.sink()) {
            let sums = sums.resize(self.outputs, "the bias's gradient")?;
            PixelRuns::new(self.outputs).add_up(threads, dy, scratch, sums)?;
            each!(db, [sums] => sums);
        }
        let task = self.task(threads, &geometry, saved, scratch)?;
        let dw = params[WEIGHT].sink();
        let partial_dw = dw.is_some().then_some(&mut *partial);
        if self.is_transposed() {
            if let Some(dx) = dx {
                task.forward(dy, dx, &Finish::default(), scratch)?;
            }
            if partial_dw.is_some() {
                task.backward(dy, x, None, partial_dw, scratch)?;
            }
        } else if dx.is_some() || partial_dw.is_some() {
            task.backward(x, dy, dx, partial_dw, scratch)?;
        }
        dw.map_or(Ok(()), |dw: Sink<'_>| {
            weights::store_gradient(threads, &geometry, task.scheme, partial.values(), dw, scratch)
        })
    }
}

impl Layer for Convolution {
    basics!();

    fn kind(&self) -> &'static str {
        match self.window.axes {
            1 => "Conv1d",
            _ if self.is_transposed() => "ConvTranspose2d",
            _ => "Conv2d",
        }
    }

    fn params(&self) -> &[Param] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.params
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        let weight = Tuple(self.params[WEIGHT].shape());
        let output = self.output_images(&x).map_err(|error| match error {
            Error::Shape { .. } => error.within(format_args!("with weight {weight}")),
            _ => error.within(format_args!("with input {x} and weight {weight}")),
        })?;
        output.shape(self.window.axes)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        image::forward(pass, &|pass| self.forward_images(pass))
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let reads_input = self.properties().backward_reads.inputs();
        image::backward(pass, reads_input, &|pass| self.backward_images(pass))
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        let count =
            |y: Shape| self.geometry(Images::of(&inputs[0]), Images::of(&y)).multiplications();
        self.output_shape(inputs).map_or(0, count) as u64
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesChannels)
            .backward_reads(BackwardReads::of_product(&self.params[WEIGHT]))
            .layouts(Layouts::PrefersChannelsLast)
            .takes_epilogue()
            .takes_folds()
    }

    fn record(&self) -> Result<Record> {
        let Self { inputs, outputs, groups, window: Window { axes, slides: window }, .. } = *self;
        let bias = self.has_bias();
        match self.output_padding {
            Some(output_padding) => Record::new(&ConvTranspose2dRecord {
                inputs,
                outputs,
                groups,
                bias,
                window,
                output_padding,
            }),
            None if axes == 1 => {
                Record::new(&Conv1dRecord { inputs, outputs, groups, bias, window: window[1] })
            }
            None => Record::new(&Conv2dRecord { inputs, outputs, groups, bias, window }),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let mut settings = self.window.onnx_settings([Slide::before, Slide::after]);
        settings.push(("group", Int(self.groups as i64)));
        let padding = self.output_padding.map(|padding| padding.map(|n| n as i64).to_vec());
        settings.extend(padding.map(|padding| ("output_padding", Ints(padding))));
        let kind = if self.is_transposed() { "ConvTranspose" } else { "Conv" };
        Ok(onnx.op_with(kind, &node.input_and_params(node.params.len()), settings))
    }

    fn prepare_for_serving(&mut self) -> Result<()> {
        self.params[WEIGHT].keep_forms();
        Ok(())
    }
}

record! {
    Conv1dRecord("conv1d") {
        inputs: usize,
        outputs: usize,
        groups: usize,
        bias: bool,
        window: Slide,
    } => Convolution::new(inputs, outputs, groups, Window::line(window), None, bias)
}

record! {
    Conv2dRecord("conv2d") {
        inputs: usize,
        outputs: usize,
        groups: usize,
        bias: bool,
        window: [Slide; 2],
    } => Convolution::new(inputs, outputs, groups, Window::plane(window), None, bias)
}

record! {
    ConvTranspose2dRecord("conv_transpose2d") {
        inputs: usize,
        outputs: usize,
        groups: usize,
        bias: bool,
        window: [Slide; 2],
        output_padding: [usize; 2],
    } =>
        Convolution::new(inputs, outputs, groups, Window::plane(window), Some(output_padding), bias)
}
