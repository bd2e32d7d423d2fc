//! LSTM and GRU. ONNX puts the steps first, stacks the directions, and has the gates in another order.

use ndarray::{ArrayViewD, Axis};

use super::{Call, Value};
use crate::array::Tuple;
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::{Id, Weight};
use crate::io::onnx_import::size::Size;
use crate::layer::{Gru, Lstm, RecurrentLayer};

const WEIGHTS: usize = 1;
const STATE_WEIGHTS: usize = 2;
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATE: usize = 5;
const PEEPHOLES: usize = 7;

struct Cell<L> {
    /// Where each of PyTorch's gates lies among ONNX's.
    gates: &'static [usize],
    activations: &'static [&'static str],
    new: fn(usize, usize) -> L,
    bidirectional: fn(L) -> L,
}

pub fn lstm(call: &mut Call<'_>) -> Result<Id> {
    call.only("input_forget", 0, 0)?;
    if call.optional(PEEPHOLES).is_some() {
        return Err(Error::invalid("peepholes are not supported"));
    }
    let activations = &["Sigmoid", "Tanh", "Tanh"];
    let cell = Cell {
        gates: &[0, 2, 3, 1],
        activations,
        new: Lstm::new,
        bidirectional: Lstm::bidirectional,
    };
    recurrent(call, &cell)
}

pub fn gru(call: &mut Call<'_>) -> Result<Id> {
    call.only("linear_before_reset", 0, 1)?;
    let activations = &["Sigmoid", "Tanh"];
    let cell =
        Cell { gates: &[1, 0, 2], activations, new: Gru::new, bidirectional: Gru::bidirectional };
    recurrent(call, &cell)
}

/// The extents of a layer's weights.
#[derive(Clone, Copy)]
struct Sizes {
    directions: usize,
    inputs: usize,
    hidden: usize,
}

fn recurrent<L: RecurrentLayer>(call: &mut Call<'_>, cell: &Cell<L>) -> Result<Id> {
    if let Some(names) = call.texts("activations")?
        && !names.iter().zip(cell.activations.iter().cycle()).all(|(name, own)| name == own)
    {
        return Err(Error::setting("activations", cell.activations.join(", "), names.join(", ")));
    }
    let direction = call.choice("direction", &["forward", "reverse", "bidirectional"])?;
    let is_reversed = direction == "reverse";
    let last_extent = |place| {
        call.input_of_rank(place, 3..=3).map(|id| call.draft[id].shape[2].fixed().unwrap_or(0))
    };
    let sizes = Sizes {
        directions: if direction == "bidirectional" { 2 } else { 1 },
        inputs: last_extent(WEIGHTS)?,
        hidden: last_extent(STATE_WEIGHTS)?,
    };
    call.only("hidden_size", sizes.hidden as i64, sizes.hidden as i64)?;
    let weights = weights(call, cell.gates, sizes)?;
    let mut layer = (cell.new)(sizes.inputs, sizes.hidden);
    if sizes.directions == 2 {
        layer = (cell.bidirectional)(layer);
    }
    let gives_state = call.needs_output(1) || call.needs_output(2);
    let layer = layer.into_recurrent().appending_state(gives_state);
    let parts = layer.state_parts();

    let mut x = swapped_unless_batch_first(call, call.input_of_rank(0, 3..=3)?)?;
    if is_reversed {
        x = call.draft.reversed(x, 1)?;
    }
    let [examples, steps] = [0, 1].map(|axis| call.draft[x].shape[axis].clone());
    let mut inputs = vec![x];
    inputs.extend(mask(call, &steps, is_reversed)?);
    inputs.extend(first_state(call, &examples, sizes, parts)?);
    let rows = &steps + if gives_state { parts } else { 0 };
    let width = Size::from(sizes.directions) * sizes.hidden;
    let all = call.draft.layer(layer, weights, &inputs, vec![examples.clone(), rows, width])?;

    let by_direction = [sizes.directions.into(), sizes.hidden.into()];
    for part in 0..if gives_state { parts } else { 0 } {
        let state = call.draft.slice_at(all, 1, &steps + part)?;
        let state = call
            .draft
            .reshape(state, vec![examples.clone(), sizes.directions.into(), sizes.hidden.into()])?;
        let id = swapped_unless_batch_first(call, state)?;
        call.later_outputs.push(Value { id, element: call.element });
    }
    let mut y = call.draft.slice(all, 1, 0.into()..steps.clone())?;
    if is_reversed {
        y = call.draft.reversed(y, 1)?;
    }
    let y = call.draft.reshape(y, [[examples, steps], by_direction].concat())?;
    if call.flag("layout", false)? { Ok(y) } else { call.draft.transpose(y, &[1, 2, 0, 3]) }
}

fn swapped_unless_batch_first(call: &mut Call<'_>, x: Id) -> Result<Id> {
    if call.flag("layout", false)? { Ok(x) } else { call.draft.swap_axes(x, 0, 1) }
}

/// Returns the parameters in the layer's order. They are parts of initializers, so they have no names.
fn weights(call: &mut Call<'_>, gates: &[usize], sizes: Sizes) -> Result<Vec<Weight>> {
    let Sizes { directions, inputs, hidden } = sizes;
    let rows = gates.len() * hidden;
    let mut read = |place: usize, shape: &[usize]| match call.weight(place)? {
        weight if weight.values.shape() == shape && !weight.values.is_empty() => Ok(weight),
        weight => {
            Err(Error::shape(format!("input {place}"), Tuple(shape), Tuple(weight.values.shape())))
        }
    };
    let of_inputs = read(WEIGHTS, &[directions, rows, inputs])?;
    let of_state = read(STATE_WEIGHTS, &[directions, rows, hidden])?;
    let biases = match read(BIASES, &[directions, 2 * rows]) {
        Err(_) if call.optional(BIASES).is_none() => Weight::filled(&[directions, 2 * rows], 0.0),
        biases => biases?,
    };
    call.draft.spend(of_inputs.values.len() + of_state.values.len())?;

    let order: Vec<_> = gates.iter().flat_map(|gate| gate * hidden..(gate + 1) * hidden).collect();
    let reordered = |source: &Weight, part: ArrayViewD<'_, f32>| Weight {
        name: None,
        values: part.select(Axis(0), &order).into_shared(),
        is_frozen: source.is_frozen,
    };
    let mut weights = Vec::new();
    for direction in 0..directions {
        for matrices in [&of_inputs, &of_state] {
            weights.push(reordered(matrices, matrices.values.index_axis(Axis(0), direction)));
        }
        let both = biases.values.index_axis(Axis(0), direction);
        weights.extend(both.axis_chunks_iter(Axis(0), rows).map(|bias| reordered(&biases, bias)));
    }
    Ok(weights)
}

/// Returns the mask of each sequence's real steps, if their number is given.
fn mask(call: &mut Call<'_>, steps: &Size, is_reversed: bool) -> Result<Option<Id>> {
    let Some(lengths) = call.optional(LENGTHS) else { return Ok(None) };
    let lengths = call.draft.along(lengths, 0, 2)?;
    let mut places = call.draft.places(steps)?;
    if is_reversed {
        places = call.draft.reversed(places, 0)?;
    }
    call.draft.formula([places, lengths], |[place, length]| place.lt(length)).map(Some)
}

/// Returns the first state as (B, parts, directions · hidden), unless it is all zeros.
fn first_state(
    call: &mut Call<'_>,
    examples: &Size,
    sizes: Sizes,
    parts: usize,
) -> Result<Option<Id>> {
    let shape = vec![examples.clone(), 1.into(), Size::from(sizes.directions) * sizes.hidden];
    let mut all = Vec::new();
    for place in FIRST_STATE..FIRST_STATE + parts {
        let given = call.optional(place).filter(|&id| !call.draft.is_zero(id));
        all.push(match given {
            Some(_) => {
                let part = swapped_unless_batch_first(call, call.input_of_rank(place, 3..=3)?)?;
                call.draft.reshape(part, shape.clone())?
            }
            None => call.draft.filled(0.0, shape.clone())?,
        });
    }
    if all.iter().all(|&part| call.draft.is_zero(part)) {
        return Ok(None);
    }
    call.draft.concat(&all, 1).map(Some)
}
