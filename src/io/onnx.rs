//! Export to ONNX.

use std::path::Path;

use super::write_atomically;
use super::writer::Tensor;
use crate::array::Scaling;
use crate::error::{Error, Result};
use crate::graph::{BatchUse, Graph};
use crate::layer::Operand;
use crate::memory::reserve;
use crate::network::Network;
use crate::onnx::{AxisExtent, Element, Endpoint, OnnxOperands, Program};
use crate::param::Param;

impl Network {
    /// Writes an ONNX model (opset 17) that computes what [`predict_named`](Self::predict_named) does:
    /// in evaluation mode, in the user's units, and with logits left as logits. Inputs and outputs
    /// keep their names. An input that layers take only as indices or as a mask is int64. All others are
    /// f32, so pixels go in scaled, as they do in any array that is not `u8`. The batch and each free
    /// axis are dynamic. A layer without [`export`](crate::layer::Layer::export) is an error.
    /// The write is atomic and synced.
    pub fn save_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_onnx()?;
        write_atomically(path.as_ref(), |file| file.write_all(&bytes))
    }

    /// Returns the bytes that [`save_onnx`](Self::save_onnx) writes.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        translate(&self.graph)
            .and_then(Program::encode)
            .map_err(|error| error.within("ONNX export"))
    }
}

fn translate(graph: &Graph) -> Result<Program> {
    let wiring = &graph.wiring;
    // Where rows mix, as in X·Yᵀ, each input may bring its own number of them.
    let shares_batch = wiring.keeps_rows_apart(wiring.outputs.iter().map(|output| output.node));
    let mut is_integer = vec![false; wiring.nodes.len()];
    wiring.inputs.iter().for_each(|input| is_integer[input.node] = input.holds_whole_numbers());
    let endpoint = |name: &String, node: usize| {
        let element = if is_integer[node] { Element::Int64 } else { Element::Float };
        let axis_name = |axis| wiring.axis_name(node, axis).map(str::to_owned);
        let node = &wiring.nodes[node];
        let has_batch = shares_batch && node.batch_use == BatchUse::RowsApart;
        let extent = |(axis, &extent): (usize, &usize)| match node.pattern.is_free(axis) {
            false => AxisExtent::Fixed(extent),
            true if axis == 0 && has_batch => AxisExtent::Free("batch".to_owned()),
            true => AxisExtent::Free(axis_name(axis).unwrap_or_else(|| format!("{name}_{axis}"))),
        };
        Endpoint {
            name: name.clone(),
            element,
            extents: node.pattern.sample.iter().enumerate().map(extent).collect(),
        }
    };
    let mut program = Program::new(
        wiring.inputs.iter().map(|input| endpoint(&input.name, input.node)).collect(),
        wiring.outputs.iter().map(|output| endpoint(&output.name, output.node)).collect(),
    )?;

    let params = graph.params().zip(&*wiring.param_names);
    let params = params.map(|(param, name)| add_param(&mut program, name, param));
    let params = params.collect::<Result<Vec<_>>>()?;
    let mut values = vec![String::new(); wiring.nodes.len()];
    for input in &wiring.inputs {
        program.enter(&input.name);
        values[input.node] = match &input.scaling {
            Some(scaling) => {
                standardize(&mut program, &input.name, scaling, wiring.scaled_extents(input.node))?
            }
            None => input.name.clone(),
        };
    }
    for (index, node) in wiring.nodes.iter().enumerate() {
        let Some(layer) = node.layer else { continue };
        let named = &graph.layers[layer];
        program.enter(&node.name);
        is_integer[index] = graph.only_moves_values(index)
            && graph
                .operands(index)
                .all(|(input, operand)| is_integer[input] || matches!(operand, Operand::Shape(_)));
        let inputs = graph.operands(index).map(|(input, operand)| {
            let takes_floats =
                matches!(operand, Operand::Real(_) | Operand::Mask(_)) && !is_integer[index];
            if takes_floats && is_integer[input] {
                return program.cast(&values[input], Element::Float);
            }
            values[input].clone()
        });
        let inputs: Vec<_> = inputs.collect();
        let operands = OnnxOperands {
            inputs: inputs.iter().map(String::as_str).collect(),
            ranks: node
                .inputs
                .iter()
                .map(|&input| wiring.nodes[input].pattern.sample.len())
                .collect(),
            params: params[wiring.params_of[layer].clone()].iter().map(String::as_str).collect(),
        };
        values[index] =
            named.layer.export(&mut program, &operands).map_err(|error| error.within(named))?;
    }
    for output in &wiring.outputs {
        program.enter(&output.name);
        let mut value = values[output.node].clone();
        if let Some(scaling) = &output.scaling {
            let example = wiring.scaled_extents(output.node);
            let deviation = columns(&mut program, example, scaling.deviation.iter().copied())?;
            let mean = columns(&mut program, example, scaling.mean.iter().copied())?;
            value = program.op("Mul", &[&value, &deviation]);
            value = program.op("Add", &[&value, &mean]);
        }
        program.yield_output(&output.name, &value);
    }
    Ok(program)
}

fn add_param(program: &mut Program, name: &str, param: &Param) -> Result<String> {
    let tensor = Tensor::widened(name, param)?;
    let mut bytes = Vec::new();
    reserve(&mut bytes, tensor.byte_count(), format_args!("`{name}`"))?;
    tensor.write(&mut bytes).map_err(Error::other)?;
    Ok(program.constant(name.to_owned(), param.shape(), Element::Float, bytes))
}

/// Not every runtime has f64. Subtracting the mean as two f32 parts loses none of the digits that
/// tell values apart, even where the mean is millions of deviations.
fn standardize(
    program: &mut Program,
    x: &str,
    scaling: &Scaling,
    example: &[usize],
) -> Result<String> {
    let Scaling { mean, deviation } = scaling;
    let rounded = columns(program, example, mean.iter().copied())?;
    let rest = columns(program, example, mean.iter().map(|&mean| mean - f64::from(mean as f32)))?;
    let deviation = columns(program, example, deviation.iter().copied())?;
    let centred = program.op("Sub", &[x, &rounded]);
    let centred = program.op("Sub", &[&centred, &rest]);
    Ok(program.op("Div", &[&centred, &deviation]))
}

/// Adds one constant for each value of an example.
fn columns(
    program: &mut Program,
    example: &[usize],
    values: impl Iterator<Item = f64>,
) -> Result<String> {
    let values: Vec<_> = values.map(|value| value as f32).collect();
    if values.len() != example.iter().product::<usize>()
        || !values.iter().all(|value| value.is_finite())
    {
        return Err(Error::invalid(
            "a scaling must have a finite f32 for each value of an example",
        ));
    }
    Ok(program.floats(example, &values))
}
