//! Attention in ONNX's plain operators. Heads are (B, key heads, group, T, width), so that a group of
//! query heads broadcasts against its keys.

use super::rotary::Frequencies;
use super::{Attention, BiasKind, Places};
use crate::layer::sequence::positions::{export_angles, export_frequencies};
use crate::onnx::Setting::Int;
use crate::onnx::{Element, OnnxOperands, Program};

const STEPS: i64 = 3;
const WIDTH: i64 = 4;

pub(super) fn attention(layer: &Attention, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
    let places = Places::of(layer, node.inputs.len());
    let [mut q, mut k, v] = heads(layer, onnx, node);
    let [queries, keys, width] =
        [(&q, STEPS), (&k, STEPS), (&q, WIDTH)].map(|(x, axis)| onnx.extent(x, axis));
    let zero = onnx.integer(0);
    let first_query = onnx.op("Sub", &[&keys, &queries]);
    let [query_steps, key_steps] = [first_query, zero].map(|first| onnx.range(&first, &keys));
    if let Some(frequencies) = Frequencies::of(layer) {
        let frequencies = scaled_frequencies(onnx, frequencies, &width);
        q = turned(onnx, &q, &frequencies, &query_steps);
        k = turned(onnx, &k, &frequencies, &key_steps);
    }

    let mut visible = places.mask.map(|place| {
        let mask = onnx.unsqueezed(node.inputs[place], &[1, 2, 3]);
        onnx.cast(&mask, Element::Bool)
    });
    let mut limits = Vec::new();
    if layer.causal {
        let column = onnx.unsqueezed(&query_steps, &[1]);
        limits.push(onnx.op("LessOrEqual", &[&key_steps, &column]));
    }
    if let Some(reach) = layer.window {
        let reach = onnx.integer(reach as i64);
        let offsets = offsets(onnx, &query_steps, &key_steps);
        let distances = onnx.op("Abs", &[&offsets]);
        limits.push(onnx.op("LessOrEqual", &[&distances, &reach]));
    }
    for limit in limits {
        visible = Some(visible.map_or(limit.clone(), |kept| onnx.op("And", &[&kept, &limit])));
    }

    let k = onnx.transposed(&k, 5);
    let scores = onnx.op("MatMul", &[&q, &k]);
    let mut scores = match layer.scale {
        Some(scale) => onnx.with_scalar("Mul", &scores, scale),
        None => {
            let width = onnx.cast(&width, Element::Float);
            let root = onnx.op("Sqrt", &[&width]);
            onnx.op("Div", &[&scores, &root])
        }
    };
    if let Some((kind, place)) = layer.bias.zip(places.bias) {
        let bias = match kind {
            BiasKind::Full => node.inputs[place].to_owned(),
            BiasKind::Relative => by_distance(onnx, node.inputs[place], &query_steps, &key_steps),
        };
        scores = with_bias(layer, onnx, &scores, &bias);
    }
    let weights = match visible {
        None => onnx.op("Softmax", &[&scores]),
        // Hiding the weights as well gives zeros to a query that sees no key.
        Some(visible) => {
            let scores = onnx.keep_where(&visible, &scores, f32::MIN);
            let weights = onnx.op("Softmax", &[&scores]);
            onnx.keep_where(&visible, &weights, 0.0)
        }
    };
    let y = onnx.op("MatMul", &[&weights, &v]);
    let y = onnx.permuted(&y, &[0, 3, 1, 2, 4]);
    onnx.reshaped(&y, &[0, 0, -1])
}

/// Returns each key's step less each query's, as (queries, keys).
fn offsets(onnx: &mut Program, query_steps: &str, key_steps: &str) -> String {
    let column = onnx.unsqueezed(query_steps, &[1]);
    onnx.op("Sub", &[key_steps, &column])
}

/// Returns the (heads, queries, keys) that a relative bias stands for.
fn by_distance(onnx: &mut Program, bias: &str, query_steps: &str, key_steps: &str) -> String {
    let [zero, one, two] = [0, 1, 2].map(|number| onnx.integer(number));
    let columns = onnx.extent(bias, 1);
    let middle = onnx.op("Div", &[&columns, &two]);
    let last = onnx.op("Sub", &[&columns, &one]);
    let offsets = offsets(onnx, query_steps, key_steps);
    let places = onnx.op("Add", &[&offsets, &middle]);
    let places = onnx.op("Clip", &[&places, &zero, &last]);
    onnx.op_with("Gather", &[bias, &places], [("axis", Int(1))])
}

/// Adds a bias that broadcasts against (B, heads, queries, keys), for which the groups are joined.
fn with_bias(layer: &Attention, onnx: &mut Program, scores: &str, bias: &str) -> String {
    let grouped_shape = onnx.op("Shape", &[scores]);
    let batch = onnx.sliced(&grouped_shape, 0, 0..1);
    let heads = onnx.integers(&[layer.heads as i64]);
    let pairs = onnx.sliced(&grouped_shape, 0, 3..5);
    let joined_shape = onnx.joined(&[&batch, &heads, &pairs], 0);
    let joined = onnx.op("Reshape", &[scores, &joined_shape]);
    let sum = onnx.op("Add", &[&joined, bias]);
    onnx.op("Reshape", &[&sum, &grouped_shape])
}

/// Returns the heads of the queries, the keys and the values.
fn heads(layer: &Attention, onnx: &mut Program, node: &OnnxOperands<'_>) -> [String; 3] {
    let heads = layer.heads as i64;
    let key_heads = layer.key_heads as i64;
    let fused = Places::of(layer, node.inputs.len())
        .is_fused
        .then(|| onnx.reshaped(node.inputs[0], &[0, 0, heads + 2 * key_heads, -1]));
    let parts = [(0, 0, heads), (1, heads, key_heads), (2, heads + key_heads, key_heads)];
    parts.map(|(index, first, count)| {
        let x = match &fused {
            Some(fused) => onnx.sliced(fused, 2, first..first + count),
            None => node.inputs[index].to_owned(),
        };
        let x = onnx.reshaped(&x, &[0, 0, key_heads, count / key_heads, -1]);
        onnx.permuted(&x, &[0, 2, 3, 1, 4])
    })
}

fn scaled_frequencies(onnx: &mut Program, frequencies: Frequencies, width: &str) -> String {
    let plain = export_frequencies(onnx, frequencies.base, width);
    let Some(scaling) = frequencies.scaling else { return plain };
    let zero = onnx.integer(0);
    let count = onnx.extent(&plain, 0);
    let pairs = onnx.range(&zero, &count);
    let pairs = onnx.cast(&pairs, Element::Double);
    scaling.export(onnx, &plain, &pairs)
}

fn turned(onnx: &mut Program, heads: &str, frequencies: &str, steps: &str) -> String {
    let [sine, cosine] = export_angles(onnx, frequencies, steps);
    let [x, y] = onnx.op_with_outputs("Split", &[heads], [("axis", Int(WIDTH))]);
    let halves = [("Sub", &x, &y), ("Add", &y, &x)].map(|(kind, own, other)| {
        let kept = onnx.op("Mul", &[own, &cosine]);
        let crossed = onnx.op("Mul", &[other, &sine]);
        onnx.op(kind, &[&kept, &crossed])
    });
    onnx.joined(&[&halves[0], &halves[1]], WIDTH)
}
