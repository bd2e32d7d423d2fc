//! Borders of any width on any axis.

use super::Call;
use super::call::axes_within;
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::{Draft, Id};
use crate::io::onnx_import::number::Rounding;
use crate::io::onnx_import::size::Size;
use crate::layer::Pad;

/// The places to add at the two ends of an axis. A negative amount takes some away.
#[derive(Clone)]
pub struct Amounts {
    pub before: Size,
    pub after: Size,
}

impl Amounts {
    pub fn none() -> Self {
        Self { before: 0.into(), after: 0.into() }
    }

    pub fn is_none(&self) -> bool {
        self.before.is(0) && self.after.is(0)
    }
}

#[derive(Clone, Copy)]
pub enum Border {
    /// It holds the value of this node.
    Constant(Id),
    Reflect,
    Edge,
    Wrap,
}

pub fn pad(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let rank = call.draft.rank(x);
    let pads = call.required_sizes(1)?;
    let axes = axes_within(&call.wholes(3)?.unwrap_or_else(|| (0..rank as i64).collect()), rank)?;
    if pads.len() != 2 * axes.len() {
        return Err(Error::shape("pads", format!("{} amounts", 2 * axes.len()), pads.len()));
    }
    let mut amounts = vec![Amounts::none(); rank];
    for (nth, &axis) in axes.iter().enumerate() {
        amounts[axis] =
            Amounts { before: pads[nth].clone(), after: pads[axes.len() + nth].clone() };
    }
    let border =
        match (call.choice("mode", &["constant", "reflect", "edge", "wrap"])?, call.optional(2)) {
            ("constant", Some(value)) => Border::Constant(call.draft.reshape(value, Vec::new())?),
            ("constant", None) => Border::Constant(call.draft.number(0.0)?),
            ("reflect", _) => Border::Reflect,
            ("edge", _) => Border::Edge,
            _ => Border::Wrap,
        };
    padded(call.draft, x, &amounts, border)
}

/// Pads the last axes of `x`, of which there are as many as amounts.
pub fn padded(draft: &mut Draft, x: Id, amounts: &[Amounts], border: Border) -> Result<Id> {
    let first = draft.rank(x) - amounts.len();
    let changed: Vec<_> = (first..).zip(amounts).filter(|(_, own)| !own.is_none()).collect();
    if let Some(layer) = image_layer(draft, x, &changed, border) {
        let mut shape = draft.shape(x);
        changed
            .iter()
            .for_each(|&(axis, own)| shape[axis] = &shape[axis] + &own.before + &own.after);
        return draft.layer(layer, Vec::new(), &[x], shape);
    }
    changed
        .into_iter()
        .try_fold(x, |x, (axis, amounts)| padded_axis(draft, x, axis, amounts, border))
}

/// Returns the built-in layer, which takes fixed amounts on the sides of images and sequences.
fn image_layer(draft: &Draft, x: Id, changed: &[(usize, &Amounts)], border: Border) -> Option<Pad> {
    let rank = draft.rank(x);
    if !matches!(rank, 3 | 4) || changed.first()?.0 < 2 {
        return None;
    }
    let mut amounts = vec![0; 2 * (rank - 2)];
    for &(axis, own) in changed {
        let ends = [own.before.fixed()?, own.after.fixed()?];
        amounts[2 * (rank - 1 - axis)..][..2].copy_from_slice(&ends);
    }
    match border {
        Border::Constant(value) => (draft.scalar(value)? == 0.0).then(|| Pad::zeros(&amounts)),
        Border::Reflect => Some(Pad::reflect(&amounts)),
        Border::Edge => Some(Pad::replicate(&amounts)),
        Border::Wrap => None,
    }
}

/// Looks each place of the output up in the input, which suits amounts that depend on its size.
fn padded_axis(
    draft: &mut Draft,
    x: Id,
    axis: usize,
    amounts: &Amounts,
    border: Border,
) -> Result<Id> {
    let Amounts { before, after } = amounts;
    let extent = draft[x].shape[axis].clone();
    if before.is_at_most(0) && after.is_at_most(0) {
        return draft.slice(x, axis, before * -1..extent + after);
    }
    let crops = before.is_at_most(-1) || after.is_at_most(-1);
    if crops && matches!(border, Border::Reflect | Border::Wrap) {
        return Err(Error::invalid("it cannot both crop an axis and reflect or wrap it"));
    }
    let first = draft.number(before * -1)?;
    let step = draft.number(1.0)?;
    let places = draft.progression(first, step, &(&extent + before + after))?;
    let last = draft.number(&extent - 1)?;
    let sources = match border {
        Border::Constant(_) | Border::Edge => {
            draft.formula([places, last], |[i, last]| i.clamp(0.0, last))?
        }
        Border::Wrap => remainder(draft, places, extent)?,
        Border::Reflect => {
            let phases = remainder(draft, places, (extent * 2 - 2).greater(1))?;
            draft.formula([phases, last], |[phase, last]| last - (phase - last).abs())?
        }
    };
    let y = draft.take(x, axis, sources)?;
    let Border::Constant(value) = border else { return Ok(y) };
    let is_inside = draft.formula([places, sources], |[place, source]| place.eq(source))?;
    let is_inside = draft.along(is_inside, axis, draft.rank(x))?;
    draft.formula([is_inside, y, value], |[is_inside, y, value]| is_inside.select(y, value))
}

fn remainder(draft: &mut Draft, places: Id, period: Size) -> Result<Id> {
    let period = draft.number(period)?;
    let turns = draft.quotient(places, period, Rounding::Down)?;
    draft.formula([places, turns, period], |[place, turns, period]| place - turns * period)
}
