//! Normalisations. One whose weights are not constants becomes a formula.

use super::reductions::along_axes;
use super::{Call, Value};
use crate::error::{Error, Result};
use crate::formula::{Binary, Reduction};
use crate::io::onnx_import::draft::{Draft, Id, Op};
use crate::io::onnx_import::size::Size;
use crate::layer::{BatchNorm, GroupNorm};

const EPSILON: f32 = 1e-5;

/// An exported model is in evaluation, and trains without its dropout.
pub fn dropout(call: &mut Call<'_>) -> Result<Id> {
    if call.wholes(2)?.is_some_and(|training| training != [0]) {
        return Err(Error::invalid(
            "`training_mode` is not supported: export the model for evaluation",
        ));
    }
    call.input(0)
}

/// Returns the inputs from the second on, each laid along the channels of the first.
fn per_channel<const N: usize>(call: &mut Call<'_>) -> Result<[Id; N]> {
    let mut vectors = [call.input(0)?; N];
    let rank = call.draft.rank(vectors[0]);
    for (place, vector) in (1..).zip(&mut vectors) {
        *vector = call.draft.along(call.input(place)?, 1, rank)?;
    }
    Ok(vectors)
}

pub fn batch(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input_with_axes(0, 2)?;
    call.only("training_mode", 0, 0)?;
    // Before opset 14, further outputs ask for the batch's own statistics.
    if call.node.outputs.iter().skip(1).any(|name| !name.is_empty()) {
        return Err(Error::invalid("it is in training: export the model for evaluation"));
    }
    let epsilon = call.float("epsilon", EPSILON)?;
    // ONNX's momentum is the share of the old statistics.
    let momentum = 1.0 - call.float("momentum", 0.9)?;
    let [weight, bias, mean, variance] = per_channel(call)?;
    match call.weights_from(1)?.filter(|weights| weights.len() == 4 && epsilon > 0.0) {
        Some(weights) => {
            let layer = BatchNorm::new(weights[0].values.len()).epsilon(epsilon).momentum(momentum);
            call.draft.apply(layer, weights, x)
        }
        None => {
            call.draft.formula([x, weight, bias, mean, variance], |[x, w, b, mean, variance]| {
                (x - mean) / (variance + epsilon).sqrt() * w + b
            })
        }
    }
}

/// Values with the mean 0 and the variance 1 along some axes, and what made them so.
struct Standardized {
    values: Id,
    mean: Id,
    inverse_deviation: Id,
}

fn standardized(draft: &mut Draft, x: Id, axes: &[usize], epsilon: f32) -> Result<Standardized> {
    let mean = along_axes(draft, Reduction::Mean, x, axes)?;
    let centred = draft.binary(Binary::Sub, x, mean)?;
    let squares = draft.binary(Binary::Mul, centred, centred)?;
    let variance = along_axes(draft, Reduction::Mean, squares, axes)?;
    let inverse_deviation =
        draft.formula([variance], |[variance]| 1.0 / (variance + epsilon).sqrt())?;
    let values = draft.binary(Binary::Mul, centred, inverse_deviation)?;
    Ok(Standardized { values, mean, inverse_deviation })
}

pub fn layer(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let rank = call.draft.rank(x);
    let axis = call.axis(x, -1)?;
    let epsilon = call.float("epsilon", EPSILON)?;
    let gives_statistics = call.needs_output(1) || call.needs_output(2);
    let layer_fits = axis + 1 == rank && rank > 1 && epsilon > 0.0 && !gives_statistics;
    let weight = call.input(1)?;
    let y = match call.draft.vector_along(weight, x, axis)?.filter(|_| layer_fits) {
        Some(weight) => call.keeping_shape(Op::LayerNorm { weight, bias: None, epsilon }, x)?,
        None => {
            let unit = standardized(call.draft, x, &Vec::from_iter(axis..rank), epsilon)?;
            let element = call.element;
            call.later_outputs
                .extend([unit.mean, unit.inverse_deviation].map(|id| Value { id, element }));
            call.draft.binary(Binary::Mul, unit.values, weight)?
        }
    };
    call.optional(2).map_or(Ok(y), |bias| call.draft.binary(Binary::Add, y, bias))
}

pub fn instance(call: &mut Call<'_>) -> Result<Id> {
    let channels = call.draft[call.input_with_axes(0, 2)?].shape[1].fixed();
    in_groups(call, channels.ok_or_else(|| Error::invalid("its channels must be fixed"))?)
}

pub fn group(call: &mut Call<'_>) -> Result<Id> {
    in_groups(call, call.count("num_groups", 0)?)
}

fn in_groups(call: &mut Call<'_>, groups: usize) -> Result<Id> {
    let x = call.input_with_axes(0, 2)?;
    let shape = call.draft.shape(x);
    let epsilon = call.float("epsilon", EPSILON)?;
    let [weight, bias] = per_channel(call)?;
    let has_channel_weights = call.draft[weight].shape[1] == shape[1];
    if let Some(weights) = call.weights_from(1)?.filter(|_| has_channel_weights && epsilon > 0.0) {
        let layer = GroupNorm::new(groups, weights[0].values.len()).epsilon(epsilon);
        return call.draft.apply(layer, weights, x);
    }

    let draft = &mut *call.draft;
    let group_len = Size::product(&shape[1..]).quotient(groups);
    let grouped = draft.reshape(x, vec![shape[0].clone(), groups.into(), group_len])?;
    let unit = standardized(draft, grouped, &[2], epsilon)?.values;
    // Before opset 21, a group has one weight for all its channels.
    let unit = if has_channel_weights { draft.reshape(unit, shape.clone())? } else { unit };
    let weight = draft.along(weight, 1, draft.rank(unit))?;
    let bias = draft.along(bias, 1, draft.rank(unit))?;
    let y = draft.formula([unit, weight, bias], |[unit, weight, bias]| unit * weight + bias)?;
    draft.reshape(y, shape)
}
