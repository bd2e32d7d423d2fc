//! A recurrent layer as ONNX's LSTM or GRU, which take (T, B, in) and know only padding at the end.

use super::{Cell, PARAMS, Places, Recurrent};
use crate::onnx::Setting::{Int, Text};
use crate::onnx::{Element, OnnxOperands, Program};

pub(super) fn recurrent(layer: &Recurrent, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
    let places = Places::of(node.inputs.len(), |index| node.ranks[index]);
    let mask = places.mask.map(|at| node.inputs[at]);
    let first_state = places.state.map(|at| node.inputs[at]);
    let mut x = node.inputs[0].to_owned();
    let mut lengths = String::new();
    if let Some(mask) = mask {
        x = real_steps_first(onnx, &x, mask);
        lengths = onnx.along("ReduceSum", mask, &[1], [("keepdims", Int(0))]);
        lengths = onnx.cast(&lengths, Element::Int32);
    }
    let mut inputs = vec![onnx.permuted(&x, &[1, 0, 2])];
    inputs.extend(weights(layer, onnx, node));
    inputs.push(lengths);
    if let Some(state) = first_state {
        inputs.extend((0..layer.state_parts() as i64).map(|part| {
            let part = onnx.sliced(state, 1, part..part + 1);
            let part = onnx.reshaped(&part, &[0, layer.directions() as i64, -1]);
            onnx.permuted(&part, &[1, 0, 2])
        }));
    }

    let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
    let direction = if layer.directions() == 2 { "bidirectional" } else { "forward" };
    let mut settings =
        vec![("hidden_size", Int(layer.hidden as i64)), ("direction", Text(direction))];
    let outputs = match layer.cell {
        Cell::Lstm => onnx.op_with_outputs::<3>("LSTM", &inputs, settings).to_vec(),
        Cell::Gru => {
            settings.push(("linear_before_reset", Int(1)));
            onnx.op_with_outputs::<2>("GRU", &inputs, settings).to_vec()
        }
    };
    let mut y = batch_first(onnx, &outputs[0]);
    if let Some(mask) = mask {
        y = steps_in_place(onnx, &y, mask);
    }
    if !layer.appends_state {
        return y;
    }
    let state = last_state(onnx, &outputs[1..], mask, first_state);
    onnx.joined(&[&y, &state], 1)
}

/// Returns ONNX's W, R and B, which stack the directions and have their gates in another order.
fn weights(layer: &Recurrent, onnx: &mut Program, node: &OnnxOperands<'_>) -> [String; 3] {
    let order = onnx.integers(if layer.cell == Cell::Lstm { &[0, 3, 1, 2] } else { &[1, 0, 2] });
    let directions = layer.directions() as i64;
    let gates = layer.cell.gates() as i64;
    let [w, r, of_input, of_state] = std::array::from_fn(|place| {
        let both: Vec<_> = node.params[place..].iter().step_by(PARAMS).copied().collect();
        let both = onnx.joined(&both, 0);
        let by_gate = onnx.reshaped(&both, &[directions, gates, -1]);
        onnx.op_with("Gather", &[&by_gate, &order], [("axis", Int(1))])
    });
    let [w, r] = [w, r].map(|weight| onnx.reshaped(&weight, &[0, gates * layer.hidden as i64, -1]));
    let biases = onnx.joined(&[&of_input, &of_state], 1);
    [w, r, onnx.reshaped(&biases, &[0, -1])]
}

/// Turns (T, directions, B, hidden) into (B, T, directions · hidden).
fn batch_first(onnx: &mut Program, steps: &str) -> String {
    let steps = onnx.permuted(steps, &[2, 0, 1, 3]);
    onnx.reshaped(&steps, &[0, 0, -1])
}

/// Returns the last state as (B, parts, directions · hidden). With no real step that is the first.
fn last_state(
    onnx: &mut Program,
    parts: &[String],
    mask: Option<&str>,
    first: Option<&str>,
) -> String {
    let parts: Vec<_> = parts.iter().map(|part| onnx.unsqueezed(part, &[0])).collect();
    let state = onnx.joined(&parts.iter().map(String::as_str).collect::<Vec<_>>(), 0);
    let state = batch_first(onnx, &state);
    let Some((mask, first)) = mask.zip(first) else { return state };
    let lengths = onnx.along("ReduceSum", mask, &[1], []);
    let lengths = onnx.unsqueezed(&lengths, &[2]);
    let has_steps = onnx.cast(&lengths, Element::Bool);
    onnx.op("Where", &[&has_steps, &state, first])
}

/// Moves each example's real steps to its front. TopK keeps equal values in their order.
fn real_steps_first(onnx: &mut Program, x: &str, mask: &str) -> String {
    let steps = onnx.extent(mask, 1);
    let steps = onnx.unsqueezed(&steps, &[0]);
    let [_, order] = onnx.op_with_outputs("TopK", &[mask, &steps], []);
    gather_steps(onnx, x, &order)
}

/// Undoes [`real_steps_first`], with zeros for the hidden steps.
fn steps_in_place(onnx: &mut Program, y: &str, mask: &str) -> String {
    let axis = onnx.integer(1);
    let earlier = onnx.op_with("CumSum", &[mask, &axis], [("exclusive", Int(1))]);
    let earlier = onnx.cast(&earlier, Element::Int64);
    let y = gather_steps(onnx, y, &earlier);
    let mask = onnx.unsqueezed(mask, &[2]);
    onnx.op("Mul", &[&y, &mask])
}

fn gather_steps(onnx: &mut Program, x: &str, steps: &str) -> String {
    let steps = onnx.unsqueezed(steps, &[2]);
    onnx.op_with("GatherND", &[x, &steps], [("batch_dims", Int(1))])
}
