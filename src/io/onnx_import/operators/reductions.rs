//! Operators that combine or compare the values along axes.

use super::arithmetic::kept_exact;
use super::call::{axes_within, axis_within};
use super::{Call, Value};
use crate::error::{Error, Result};
use crate::formula::{Binary, Expr, Reduction};
use crate::io::onnx_import::draft::{Draft, Id};
use crate::io::onnx_import::file::Element;
use crate::io::onnx_import::number::Rounding;
use crate::io::onnx_import::size::{Size, with_size};
use crate::layer::{AdaptiveAvgPool2d, CumSum, Gather, ScatterAdd};

/// Formulas have no product along an axis, so a short one is written out.
const MAX_FACTORS: usize = 64;

#[derive(Clone, Copy)]
pub enum Extreme {
    Largest,
    Smallest,
}

impl Extreme {
    /// Returns values whose largest lies where this extreme of `x` does.
    fn scores(self, draft: &mut Draft, x: Id) -> Result<Id> {
        match self {
            Self::Largest => Ok(x),
            Self::Smallest => draft.formula([x], |[x]| -x),
        }
    }
}

fn reduced_axes(call: &mut Call<'_>) -> Result<Vec<usize>> {
    let rank = call.draft.rank(call.input(0)?);
    match call.list("axes", 1)? {
        Some(axes) => axes_within(&axes, rank),
        None if call.flag("noop_with_empty_axes", false)? => Ok(Vec::new()),
        None => Ok((0..rank).collect()),
    }
}

fn dropped_unless_kept(call: &mut Call<'_>, y: Id, axes: &[usize]) -> Result<Id> {
    if call.flag("keepdims", true)? { Ok(y) } else { call.draft.squeeze(y, axes) }
}

/// Reduces several axes, which stay.
pub fn along_axes(draft: &mut Draft, reduction: Reduction, x: Id, axes: &[usize]) -> Result<Id> {
    if reduction == Reduction::Mean && draft.rank(x) == 4 && matches!(axes, [2, 3] | [3, 2]) {
        let shape = [&draft[x].shape[..2], &[1.into(), 1.into()]].concat();
        return draft.layer(AdaptiveAvgPool2d::new(1), Vec::new(), &[x], shape);
    }
    axes.iter().try_fold(x, |x, &axis| draft.reduce(reduction, x, axis))
}

/// Applies a function to each value, reduces those, and applies another to each result.
pub fn reduce(
    call: &mut Call<'_>,
    before: fn(Expr) -> Expr,
    reduction: Reduction,
    after: fn(Expr) -> Expr,
) -> Result<Id> {
    let axes = reduced_axes(call)?;
    let x = call.draft.formula([call.input(0)?], |[x]| before(x))?;
    let y = along_axes(call.draft, reduction, x, &axes)?;
    let mut y = call.draft.formula([y], |[y]| after(y))?;
    if !call.element.is_real() && reduction != Reduction::Amax {
        y = call.draft.rounded(y, Rounding::TowardsZero)?;
        y = kept_exact(call, y)?;
    }
    dropped_unless_kept(call, y, &axes)
}

pub fn product(call: &mut Call<'_>) -> Result<Id> {
    let axes = reduced_axes(call)?;
    let mut y = call.input(0)?;
    for &axis in &axes {
        let extent = call.draft[y].shape[axis].fixed().filter(|&extent| extent <= MAX_FACTORS);
        let too_long =
            || Error::invalid(format!("its axes must be fixed, and at most {MAX_FACTORS} long"));
        let factors = y;
        y = call.draft.filled(1.0, with_size(&call.draft[y].shape, axis, 1))?;
        for place in 0..extent.ok_or_else(too_long)? {
            let factor = call.draft.slice_at(factors, axis, place)?;
            y = call.draft.binary(Binary::Mul, y, factor)?;
        }
    }
    let y = kept_exact(call, y)?;
    dropped_unless_kept(call, y, &axes)
}

pub fn global_pool(call: &mut Call<'_>, reduction: Reduction) -> Result<Id> {
    let x = call.input_with_axes(0, 3)?;
    let axes: Vec<_> = (2..call.draft.rank(x)).collect();
    along_axes(call.draft, reduction, x, &axes)
}

pub fn place_of(call: &mut Call<'_>, extreme: Extreme) -> Result<Id> {
    let x = extreme.scores(call.draft, call.input(0)?)?;
    let axis = call.axis(x, 0)?;
    let from_end = axis as isize - call.draft.rank(x) as isize;
    let sign = if call.flag("select_last_index", false)? { 1.0 } else { -1.0 };
    let places = call.draft.places_along(x, axis)?;
    let place = call.draft.formula([x, places], |[x, place]| {
        x.eq(x.amax(from_end)).select(sign * place, f32::MIN).amax(from_end).abs()
    })?;
    call.element = Element::I64;
    let place = kept_exact(call, place)?;
    dropped_unless_kept(call, place, &[axis])
}

pub fn cumulative_sum(call: &mut Call<'_>) -> Result<Id> {
    let mut x = call.input(0)?;
    let Some(&[axis]) = call.wholes(1)?.as_deref() else {
        return Err(Error::invalid("it needs one axis"));
    };
    let axis = axis_within(axis, call.draft.rank(x))?;
    let is_reversed = call.flag("reverse", false)?;
    if is_reversed {
        x = call.draft.reversed(x, axis)?;
    }
    if call.flag("exclusive", false)? {
        let shape = call.draft.shape(x);
        let zeros = call.draft.filled(0.0, with_size(&shape, axis, 1))?;
        let longer = call.draft.concat(&[zeros, x], axis)?;
        x = call.draft.slice(longer, axis, 0.into()..shape[axis].clone())?;
    }
    let sums = call.draft.apply(CumSum::new(axis), Vec::new(), x)?;
    let sums = kept_exact(call, sums)?;
    if is_reversed { call.draft.reversed(sums, axis) } else { Ok(sums) }
}

/// Ranks each value by counting those that come before it, in a time that grows with the square of the axis.
pub fn top_k(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let axis = call.axis(x, -1)?;
    let Ok([count]) = <[Size; 1]>::try_from(call.required_sizes(1)?) else {
        return Err(Error::invalid("it needs one count"));
    };
    let extreme = if call.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest };
    let draft = &mut *call.draft;
    let shape = draft.shape(x);

    let scores = extreme.scores(draft, x)?;
    let own = draft.unsqueeze(scores, axis + 1)?;
    let other = draft.unsqueeze(scores, axis)?;
    let own_place = draft.places_along(own, axis)?;
    let other_place = draft.places_along(other, axis + 1)?;
    let precedes = draft.formula(
        [own, other, own_place, other_place],
        |[own, other, place, other_place]| {
            other_place.lt(place).select(other.ge(own), other.gt(own))
        },
    )?;
    let ranks = draft.reduce(Reduction::Sum, precedes, axis + 1)?;
    let ranks = draft.reshape(ranks, shape.clone())?;

    let places = draft.places_along(x, axis)?;
    let places = draft.expand(places, &shape)?;
    let order = draft.layer(ScatterAdd::like(axis), Vec::new(), &[places, ranks, x], shape)?;
    let indices = draft.slice(order, axis, 0.into()..count)?;
    call.later_outputs.push(Value { id: indices, element: Element::I64 });
    draft.layer(Gather::new(axis), Vec::new(), &[x, indices], draft.shape(indices))
}
