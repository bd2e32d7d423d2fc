//! Running one layer on plain arrays, outside a network.

use ndarray::{Array2, ArrayD};

use crate::array::{AnyArray, Shape, to_f32};
use crate::error::{Error, Result};
use crate::layer::{Backward, Blob, Blobs, Forward, Layer, Mode, Operands, Sinks};
use crate::memory::{Buffer, NodeGradients, collect, filled};
use crate::param::{ParamGradient, Storage};
use crate::threads::Threads;

const FITS: &str = "the values fill their shape";

/// The gradients that [`Layer::gradients`] returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerGradients {
    /// The gradient of each input, in the shape of that input.
    pub inputs: Vec<ArrayD<f32>>,
    /// The gradient of each of [`Layer::params`], which is zero for a frozen one.
    pub params: Vec<Array2<f32>>,
}

/// The inputs of a lone layer, as nodes 0, 1 and so on.
struct Inputs {
    arrays: Vec<(Shape, Vec<f32>)>,
    nodes: Vec<usize>,
    mode: Mode,
}

impl Blobs for Inputs {
    fn blob(&self, node: usize) -> Blob<'_> {
        let (shape, values) = &self.arrays[node];
        Blob { shape, values }
    }
}

impl Inputs {
    fn read(arrays: &[&dyn AnyArray]) -> Result<Self> {
        Ok(Self {
            arrays: arrays.iter().map(|&array| to_f32(array)).collect::<Result<_>>()?,
            nodes: (0..arrays.len()).collect(),
            mode: Mode::evaluation(Threads::available()),
        })
    }

    fn operands(&self) -> Operands<'_> {
        Operands { blobs: self, index: self.nodes.len(), inputs: &self.nodes, mode: &self.mode }
    }

    fn forward(&self, layer: &dyn Layer, saved: &mut Buffer) -> Result<(Shape, Vec<f32>)> {
        let kind = layer.kind();
        if !layer.params().iter().all(|param| param.is_initialized()) {
            let problem =
                format!("{kind} has no weights yet: call `seeded`, or set its `params_mut`");
            return Err(Error::invalid(problem));
        }
        let shapes: Vec<_> = self.arrays.iter().map(|&(shape, _)| shape).collect();
        let shape = layer.output_shape(&shapes).map_err(|error| error.within(kind))?;
        let mut output = filled(0.0, shape.elements(), format_args!("the output of {kind}"))?;
        if !output.is_empty() {
            let mut pass = Forward {
                node: self.operands(),
                shape: &shape,
                output: &mut output,
                saved,
                scratch: &mut Default::default(),
                caches: None,
                folds: Default::default(),
                epilogue: None,
                epilogue_output: None,
            };
            layer.forward(&mut pass).map_err(|error| error.within(kind))?;
        }
        Ok((shape, output))
    }
}

pub(crate) fn apply(layer: &dyn Layer, inputs: &[&dyn AnyArray]) -> Result<ArrayD<f32>> {
    let (shape, values) = Inputs::read(inputs)?.forward(layer, &mut Buffer::default())?;
    Ok(ArrayD::from_shape_vec(&*shape, values).expect(FITS))
}

pub(crate) fn gradients(
    layer: &dyn Layer,
    inputs: &[&dyn AnyArray],
    output_gradient: &dyn AnyArray,
) -> Result<LayerGradients> {
    let inputs = Inputs::read(inputs)?;
    let mut saved = Buffer::default();
    let (shape, output) = inputs.forward(layer, &mut saved)?;
    let (found, output_gradient) = to_f32(output_gradient)?;
    if found != shape {
        return Err(Error::shape("output gradient", shape, found).within(layer.kind()));
    }
    let mut nodes = NodeGradients::default();
    for (node, (_, values)) in inputs.arrays.iter().enumerate() {
        nodes.push(node, true);
        nodes.reserve(node, values.len(), "an input")?;
    }
    let mut params = vec![ParamGradient::default(); layer.params().len()];
    for (gradient, param) in params.iter_mut().zip(layer.params()) {
        gradient.reset_for(param.name(), param, Storage::Whole)?;
    }
    if !output.is_empty() {
        layer.backward(&mut Backward {
            node: inputs.operands(),
            output: Blob { shape: &shape, values: &output },
            output_gradient: &output_gradient,
            saved: &mut saved,
            scratch: &mut Default::default(),
            sinks: Sinks { inputs: &inputs.nodes, nodes: &mut nodes, params: &mut params },
        })?;
    }

    let of_input = |(node, (shape, values)): (usize, &(Shape, Vec<f32>))| {
        let values = copy_or_zeros(nodes.written(node), values.len())?;
        Ok(ArrayD::from_shape_vec(&**shape, values).expect(FITS))
    };
    let of_param = |gradient: &ParamGradient| {
        let values = copy_or_zeros(gradient.written(), gradient.dim.0 * gradient.dim.1)?;
        Ok(Array2::from_shape_vec(gradient.dim, values).expect(FITS))
    };
    Ok(LayerGradients {
        inputs: inputs.arrays.iter().enumerate().map(of_input).collect::<Result<_>>()?,
        params: params.iter().map(of_param).collect::<Result<_>>()?,
    })
}

fn copy_or_zeros(written: Option<&[f32]>, len: usize) -> Result<Vec<f32>> {
    match written {
        Some(values) => collect(values.iter().copied(), "a gradient"),
        None => filled(0.0, len, "a gradient"),
    }
}
