//! Operators that pick or place values by their indices.

use super::Call;
use super::call::axes_within;
use crate::error::{Error, Result};
use crate::formula::Binary;
use crate::io::onnx_import::draft::{Draft, Id, Op};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::size::{Size, with_size};
use crate::layer::{Gather, ScatterAdd};

/// Exporters write a place beyond this for the end of an axis.
const FAR: i64 = i32::MAX as i64;

pub fn slice(call: &mut Call<'_>) -> Result<Id> {
    let mut x = call.input(0)?;
    let starts = call.required_sizes(1)?;
    let ends = call.required_sizes(2)?;
    let axes = call.wholes(3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.wholes(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err(Error::invalid(
            "it needs a start, an end and a step other than 0 for each axis",
        ));
    }
    for (nth, axis) in axes_within(&axes, call.draft.rank(x))?.into_iter().enumerate() {
        let extent = call.draft[x].shape[axis].clone();
        let step = steps[nth].clamp(-FAR, FAR);
        let last = &extent - 1;
        x = if step > 0 {
            let start = clamped_place(&starts[nth], &extent, 0, &extent);
            let end = clamped_place(&ends[nth], &extent, 0, &extent).greater(&start);
            match step {
                1 => call.draft.slice(x, axis, start..end)?,
                _ => call.draft.take_every(
                    x,
                    axis,
                    start.clone(),
                    step,
                    &(end - start).quotient_up(step),
                )?,
            }
        } else {
            let start = clamped_place(&starts[nth], &extent, 0, &last);
            let end = clamped_place(&ends[nth], &extent, -1, &last).lesser(&start);
            call.draft.take_every(
                x,
                axis,
                start.clone(),
                step,
                &(start - end).quotient_up(-step),
            )?
        };
    }
    Ok(x)
}

/// Counts a place on an axis from its start, and keeps it within bounds.
fn clamped_place(place: &Size, extent: &Size, least: i64, most: &Size) -> Size {
    match place.number() {
        Some(FAR..) => most.clone(),
        Some(number) if number <= -FAR => least.into(),
        _ => (place + (place * -1).step() * extent).greater(least).lesser(most),
    }
}

pub fn gather(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let indices = call.input(1)?;
    let axis = call.axis(x, 0)?;
    let draft = &mut *call.draft;
    let own = draft.shape(x);
    let shape = [&own[..axis], &draft[indices].shape, &own[axis + 1..]].concat();

    let is_table = axis == 0 && draft[x].is_constant && !draft[indices].is_constant;
    if is_table && draft.as_known(indices).is_none() {
        let table = draft.join_axes(x, &[0..1, 1..own.len()])?;
        let rows_shape = [&draft[indices].shape, &draft[table].shape[1..]].concat();
        let table = draft.weight_of(table)?;
        let rows = draft.push(Op::Embedding(table), &[indices], rows_shape)?;
        return draft.reshape(rows, shape);
    }
    let list = draft.along(indices, 0, 1)?;
    let list = draft.wrapped(list, &own[axis])?;
    let picked = draft.take(x, axis, list)?;
    draft.reshape(picked, shape)
}

/// Returns the indices, counted from the start of the axis. They must have as many axes as `x`.
fn element_indices(call: &mut Call<'_>, x: Id, axis: usize) -> Result<Id> {
    let rank = call.draft.rank(x);
    let indices = call.input_of_rank(1, rank..=rank)?;
    call.draft.wrapped(indices, &call.draft.shape(x)[axis])
}

pub fn gather_elements(call: &mut Call<'_>) -> Result<Id> {
    let mut x = call.input(0)?;
    let axis = call.axis(x, 0)?;
    let indices = element_indices(call, x, axis)?;
    let shape = call.draft.shape(indices);
    for other in (0..shape.len()).filter(|&other| other != axis) {
        x = call.draft.slice(x, other, 0.into()..shape[other].clone())?;
    }
    call.draft.layer(Gather::new(axis), Vec::new(), &[x, indices], shape)
}

pub fn gather_nd(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let indices = call.input_with_axes(1, 1)?;
    let own = call.draft.shape(x);
    let last = call.draft.rank(indices) - 1;
    let batch = usize::try_from(call.int("batch_dims", 0)?).ok().filter(|&batch| batch <= last);
    let depth = call.draft[indices].shape[last].fixed().filter(|&depth| depth > 0);
    let Some((batch, depth)) = batch.zip(depth).filter(|(batch, depth)| batch + depth <= own.len())
    else {
        return Err(Error::invalid("its indices do not fit `batch_dims` and the axes of its data"));
    };

    // Each tuple becomes one index into the axes that it covers, joined.
    let draft = &mut *call.draft;
    let mut place = draft.number(0.0)?;
    for (nth, extent) in own[batch..batch + depth].iter().enumerate() {
        let index = draft.slice_at(indices, last, nth)?;
        let index = draft.wrapped(index, extent)?;
        let extent = draft.number(extent.clone())?;
        place = draft
            .formula([place, extent, index], |[place, extent, index]| place * extent + index)?;
    }
    let place = draft.join_axes(place, &[0..batch, batch..last + 1])?;
    let table = draft.join_axes(x, &[0..batch, batch..batch + depth, batch + depth..own.len()])?;
    let rows_shape = with_size(&draft[table].shape, 1, &draft[place].shape[1]);
    let rows = draft.layer(Gather::new(1), Vec::new(), &[table, place], rows_shape)?;
    draft.reshape(rows, [&draft[indices].shape[..last], &own[batch + depth..]].concat())
}

pub fn scatter_elements(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let axis = call.axis(x, 0)?;
    let indices = element_indices(call, x, axis)?;
    let updates = call.input(2)?;
    let adds = call.choice("reduction", &["none", "add"])? == "add";
    let draft = &mut *call.draft;
    if !adds && let Some(list) = replaced_in_list(draft, x, indices, updates) {
        return draft.list(list);
    }
    let shape = draft.shape(x);
    if draft[updates].shape != with_size(&shape, axis, &draft[indices].shape[axis]) {
        return Err(Error::invalid("its updates must cover all axes but `axis`"));
    }
    let add_up = |draft: &mut Draft, values| {
        draft.layer(ScatterAdd::like(axis), Vec::new(), &[values, indices, x], shape.clone())
    };
    let sums = add_up(draft, updates)?;
    if adds {
        return draft.binary(Binary::Add, x, sums);
    }
    // ONNX forbids two updates of one place, which give NaN here.
    let ones = draft.filled(1.0, draft.shape(updates))?;
    let counts = add_up(draft, ones)?;
    draft.formula([x, sums, counts], |[x, sum, count]| {
        count.select(count.eq(1.0).select(sum, f32::NAN), x)
    })
}

/// Folds the replacement of some extents of a shape.
fn replaced_in_list(draft: &Draft, x: Id, indices: Id, updates: Id) -> Option<Vec<Number>> {
    let mut list: Vec<_> =
        draft.as_known(x).filter(|list| list.ndim() == 1)?.iter().cloned().collect();
    for (index, update) in draft.as_known(indices)?.iter().zip(draft.as_known(updates)?) {
        list.get_mut(index.size()?.fixed()?)?.clone_from(update);
    }
    Some(list)
}

pub fn triangle(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input_with_axes(0, 2)?;
    let is_upper = call.flag("upper", true)?;
    let diagonal = call.optional(1).map_or_else(|| call.draft.number(0.0), Ok)?;
    let rank = call.draft.rank(x);
    let rows = call.draft.places_along(x, rank - 2)?;
    let columns = call.draft.places_along(x, rank - 1)?;
    call.draft.formula([x, rows, columns, diagonal], |[x, row, column, diagonal]| {
        let is_kept =
            if is_upper { (column - row).ge(diagonal) } else { (column - row).le(diagonal) };
        is_kept.select(x, 0.0)
    })
}
