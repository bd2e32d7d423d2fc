//! Operators that rearrange values.

use super::call::{axes_within, axis_within};
use super::{Call, Value};
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::Id;
use crate::io::onnx_import::size::Size;

pub fn reshape(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let own = call.draft.shape(x);
    let mut shape = call.required_sizes(1)?;
    if !call.flag("allowzero", false)? {
        let pairs = shape.iter_mut().zip(&own);
        pairs.filter(|(size, _)| size.is(0)).for_each(|(size, own)| size.clone_from(own));
    }
    if let Some((rows, own_rows)) = shape.first_mut().zip(own.first()) {
        call.draft.widen(rows, own_rows);
    }
    if let Some(axis) = shape.iter().position(|size| size.is(-1)) {
        shape[axis] = 1.into();
        shape[axis] = Size::product(&own).quotient(Size::product(&shape));
    }
    call.draft.reshape(x, shape)
}

pub fn flatten(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let rank = call.draft.rank(x);
    let axis = call.int("axis", 1)?;
    let axis = if axis == rank as i64 { rank } else { axis_within(axis, rank)? };
    call.draft.join_axes(x, &[0..axis, axis..rank])
}

pub fn squeeze(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let shape = call.draft.shape(x);
    let axes = match call.list("axes", 1)? {
        Some(axes) => axes_within(&axes, shape.len())?,
        None if shape.iter().all(|size| size.fixed().is_some() || size.is_at_least(2)) => {
            (0..shape.len()).filter(|&axis| shape[axis].is(1)).collect()
        }
        None => {
            return Err(Error::invalid("it needs `axes`, since a free axis may or may not be 1"));
        }
    };
    call.draft.squeeze(x, &axes)
}

pub fn unsqueeze(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let axes = call.list("axes", 1)?.unwrap_or_default();
    let mut axes = axes_within(&axes, call.draft.rank(x) + axes.len())?;
    axes.sort_unstable();
    axes.into_iter().try_fold(x, |x, axis| call.draft.unsqueeze(x, axis))
}

pub fn transpose(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let rank = call.draft.rank(x);
    let order = match call.ints("perm")? {
        Some(order) if order.len() == rank => axes_within(&order, rank)?,
        Some(order) => return Err(Error::shape("perm", format!("{rank} axes"), order.len())),
        None => (0..rank).rev().collect(),
    };
    call.draft.transpose(x, &order)
}

pub fn concat(call: &mut Call<'_>) -> Result<Id> {
    let mut parts = call.all_inputs()?;
    let draft = &mut *call.draft;
    // What joins a list of free sizes is a part of a shape, even if it came as a real initializer.
    if parts.iter().any(|&part| draft.as_known(part).is_some() && !draft[part].is_constant) {
        for part in &mut parts {
            if draft[*part].is_constant {
                let numbers = draft.numbers_of(*part)?;
                *part = draft.known(numbers)?;
            }
        }
    }
    call.draft.concat(&parts, call.axis(parts[0], 0)?)
}

pub fn split(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let axis = call.axis(x, 0)?;
    let extent = call.draft[x].shape[axis].clone();
    let count = call.node.outputs.len().max(1);
    call.only("num_outputs", count as i64, count as i64)?;
    let given = match call.ints("split")? {
        Some(lengths) => Some(lengths.into_iter().map(Size::from).collect()),
        None => call.sizes(1)?,
    };
    let lengths = given.unwrap_or_else(|| {
        let length = extent.quotient_up(count);
        let mut lengths = vec![length.clone(); count - 1];
        lengths.push(&extent - length * (count - 1));
        lengths
    });

    let mut start = Size::from(0);
    for length in lengths {
        let end = &start + length;
        let id = call.draft.slice(x, axis, start..end.clone())?;
        call.later_outputs.push(Value { id, element: call.element });
        start = end;
    }
    Ok(call.later_outputs.remove(0).id)
}

pub fn expand(call: &mut Call<'_>) -> Result<Id> {
    let shape = call.required_sizes(1)?;
    call.draft.expand(call.input(0)?, &shape)
}

pub fn tile(call: &mut Call<'_>) -> Result<Id> {
    let mut x = call.input(0)?;
    let repeats = call.required_sizes(1)?;
    if repeats.len() != call.draft.rank(x) {
        return Err(Error::shape("repeats", "one for each axis", repeats.len()));
    }
    for (axis, count) in repeats.into_iter().enumerate().filter(|(_, count)| !count.is(1)) {
        let mut shape = call.draft.shape(x);
        let once = call.draft.unsqueeze(x, axis)?;
        let mut spread = shape.clone();
        spread.insert(axis, count.clone());
        let repeated = call.draft.expand(once, &spread)?;
        shape[axis] = &shape[axis] * count;
        x = call.draft.reshape(repeated, shape)?;
    }
    Ok(x)
}

/// Returns the batch, the channels, the height and the width of the input.
fn image_sizes(call: &Call<'_>) -> Result<[Size; 4]> {
    let x = call.input_of_rank(0, 4..=4)?;
    Ok(std::array::from_fn(|axis| call.draft[x].shape[axis].clone()))
}

pub fn depth_to_space(call: &mut Call<'_>) -> Result<Id> {
    let [rows, channels, height, width] = image_sizes(call)?;
    let side = Size::from(call.count("blocksize", 0)?);
    let channels = channels.quotient(&side * &side);
    let (depth, order) = match call.choice("mode", &["DCR", "CRD"])? {
        "DCR" => ([&side, &side, &channels], [0, 3, 4, 1, 5, 2]),
        _ => ([&channels, &side, &side], [0, 1, 4, 2, 5, 3]),
    };
    let blocks = [&rows, depth[0], depth[1], depth[2], &height, &width].map(Size::clone);
    let blocks = call.draft.reshape(call.input(0)?, blocks.to_vec())?;
    let blocks = call.draft.transpose(blocks, &order)?;
    call.draft.join_axes(blocks, &[0..1, 1..2, 2..4, 4..6])
}

pub fn space_to_depth(call: &mut Call<'_>) -> Result<Id> {
    let [rows, channels, height, width] = image_sizes(call)?;
    let side = Size::from(call.count("blocksize", 0)?);
    let blocks =
        vec![rows, channels, height.quotient(&side), side.clone(), width.quotient(&side), side];
    let blocks = call.draft.reshape(call.input(0)?, blocks)?;
    let blocks = call.draft.transpose(blocks, &[0, 3, 5, 1, 2, 4])?;
    call.draft.join_axes(blocks, &[0..1, 1..4, 4..5, 5..6])
}
