//! Resizing, one axis after another.
//!
//! The coordinates are computed in `f32` and in ONNX Runtime's order, so that one on the border between
//! two pixels falls on the same side.

use super::Call;
use super::call::axes_within;
use crate::error::{Error, Result};
use crate::formula::{Binary, Expr};
use crate::io::onnx_import::draft::{Draft, Id};
use crate::io::onnx_import::number::Rounding;
use crate::io::onnx_import::size::Size;
use crate::layer::Upsample;

// `extrapolation_value` concerns only `tf_crop_and_resize`, which is refused.
pub const ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a \
    exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

const TRANSFORMATIONS: [&str; 6] = [
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "asymmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
];

/// A scale of a free axis must be a fraction with at most this divisor.
const MAX_DIVISOR: usize = 100;
/// Up to this extent, the fraction is checked to give what `f32` gives.
const CHECKED_EXTENTS: usize = 1 << 14;

struct Settings {
    mode: &'static str,
    transformation: &'static str,
    nearest_mode: &'static str,
    cubic_coefficient: f32,
    excludes_outside: bool,
}

/// What becomes of one axis.
struct Change {
    axis: usize,
    before: Size,
    after: Size,
    /// Without this, the scale is the ratio of the extents.
    scale: Option<f32>,
}

impl Change {
    fn whole_factor(&self) -> Option<usize> {
        let factor = self.after.exact_quotient(&self.before)?.fixed()?;
        self.scale.is_none_or(|scale| scale == factor as f32).then_some(factor)
    }
}

pub fn resize(call: &mut Call<'_>) -> Result<Id> {
    call.only("antialias", 0, 0)?;
    call.choice("keep_aspect_ratio_policy", &["stretch"])?;
    let settings = Settings {
        mode: call.choice("mode", &["nearest", "linear", "cubic"])?,
        transformation: call.choice("coordinate_transformation_mode", &TRANSFORMATIONS)?,
        nearest_mode: call.choice(
            "nearest_mode",
            &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        )?,
        cubic_coefficient: call.float("cubic_coeff_a", -0.75)?,
        excludes_outside: call.flag("exclude_outside", false)?,
    };
    if settings.mode != "nearest" && !call.element.is_real() {
        return Err(Error::invalid("it can blend only real values"));
    }
    let x = call.input(0)?;
    let mut changes = changes(call, &settings)?;
    changes.retain(|change| change.whole_factor() != Some(1));
    let draft = &mut *call.draft;
    if let Some(layer) = settings.upsample(&changes).filter(|_| draft.rank(x) == 4) {
        let mut shape = draft.shape(x);
        changes.iter().for_each(|change| shape[change.axis] = change.after.clone());
        return draft.layer(layer, Vec::new(), &[x], shape);
    }
    // Picking along the last axis is the slowest, so it comes before the image has grown.
    changes.iter().rev().try_fold(x, |x, change| settings.resize_axis(draft, x, change))
}

fn changes(call: &mut Call<'_>, settings: &Settings) -> Result<Vec<Change>> {
    let shape = call.draft.shape(call.input(0)?);
    let axes = call.ints("axes")?.unwrap_or_else(|| (0..shape.len() as i64).collect());
    let axes = axes_within(&axes, shape.len())?;
    let mut changes = Vec::new();
    match (call.reals(2)?, call.sizes(3)?) {
        (None, Some(sizes)) if sizes.len() == axes.len() => {
            for (axis, mut after) in axes.into_iter().zip(sizes) {
                call.draft.widen(&mut after, &shape[axis]);
                changes.push(Change { axis, before: shape[axis].clone(), after, scale: None });
            }
        }
        (Some(scales), None) if scales.len() == axes.len() => {
            for (axis, scale) in axes.into_iter().zip(scales) {
                let before = shape[axis].clone();
                // ONNX's reference and ONNX Runtime disagree on where the far corner is then.
                let is_fraction = before.fixed().is_some_and(|n| (n as f32 * scale).fract() != 0.0);
                let is_ambiguous = is_fraction && settings.transformation == "align_corners";
                let after = scaled(&before, scale).filter(|_| !is_ambiguous);
                let after = after.ok_or_else(|| {
                    Error::setting("a scale", "one that gives a definite size", scale)
                })?;
                changes.push(Change { axis, before, after, scale: Some(scale) });
            }
        }
        _ => return Err(Error::invalid("it needs either a scale or a size for each axis")),
    }
    Ok(changes)
}

/// Multiplies an extent by a scale and rounds down, as arithmetic in `f32` does.
fn scaled(extent: &Size, scale: f32) -> Option<Size> {
    let apply = |extent: usize| (extent as f32 * scale) as usize;
    if !(scale > 0.0 && scale < CHECKED_EXTENTS as f32) {
        return None;
    }
    if scale.fract() == 0.0 {
        return Some(extent * scale as usize);
    }
    if let Some(extent) = extent.fixed() {
        return Some(apply(extent).into());
    }
    let divisor =
        (2..=MAX_DIVISOR).find(|&divisor| apply(divisor) as f32 / divisor as f32 == scale)?;
    let dividend = apply(divisor);
    let agrees = (1..CHECKED_EXTENTS).all(|extent| apply(extent) == extent * dividend / divisor);
    agrees.then(|| (extent * dividend).quotient(divisor))
}

impl Settings {
    /// Returns the built-in layer, which enlarges images by whole factors.
    fn upsample(&self, changes: &[Change]) -> Option<Upsample> {
        let mut factors = [1, 1];
        for change in changes {
            *factors.get_mut(change.axis.checked_sub(2)?)? = change.whole_factor()?;
        }
        match (self.mode, self.transformation, self.nearest_mode) {
            _ if changes.is_empty() => None,
            ("linear", "half_pixel" | "pytorch_half_pixel", _) => Some(Upsample::bilinear(factors)),
            ("nearest", "asymmetric", "floor")
            | ("nearest", "half_pixel", "round_prefer_floor" | "round_prefer_ceil") => {
                Some(Upsample::nearest(factors))
            }
            _ => None,
        }
    }

    /// Returns the coordinate in the input of each place of the output.
    fn coordinates(&self, draft: &mut Draft, change: &Change) -> Result<Id> {
        let places = draft.places(&change.after)?;
        let mut measured =
            |size: &Size| draft.number(size.clone()).and_then(|id| draft.computed(id));
        let before = measured(&change.before)?;
        let after = measured(&change.after)?;
        let scale = match change.scale {
            Some(scale) => draft.number(scale)?,
            None => draft.binary(Binary::Div, after, before)?,
        };
        draft.formula([places, before, after, scale], |[place, before, after, scale]| {
            let centre = (place + 0.5) / scale;
            match self.transformation {
                "half_pixel" => centre - 0.5,
                "pytorch_half_pixel" => after.gt(1.0).select(centre - 0.5, 0.0 * place),
                "half_pixel_symmetric" => {
                    before / 2.0 * (1.0 - after / (scale * before)) + centre - 0.5
                }
                "asymmetric" => place / scale,
                "align_corners" => place * (before - 1.0) / (after - 1.0).max(1.0),
                _ => centre,
            }
        })
    }

    fn resize_axis(&self, draft: &mut Draft, x: Id, change: &Change) -> Result<Id> {
        let coordinates = self.coordinates(draft, change)?;
        let last = draft.number(&change.before - 1)?;
        let pick = |draft: &mut Draft, places: Id| {
            let inside = draft.formula([places, last], |[place, last]| place.clamp(0.0, last))?;
            draft.take(x, change.axis, inside)
        };
        let below = draft.rounded(coordinates, Rounding::Down)?;
        let fractions = draft.binary(Binary::Sub, coordinates, below)?;
        if self.mode == "nearest" {
            let places =
                draft.formula([below, fractions], |[below, fraction]| match self.nearest_mode {
                    "round_prefer_floor" => below + fraction.gt(0.5),
                    "round_prefer_ceil" => below + fraction.ge(0.5),
                    "ceil" => below + fraction.gt(0.0),
                    _ => below,
                })?;
            return pick(draft, places);
        }

        let offsets: &[f32] =
            if self.mode == "linear" { &[0.0, 1.0] } else { &[-1.0, 0.0, 1.0, 2.0] };
        let mut sum = draft.number(0.0)?;
        let mut total_weight = sum;
        for &offset in offsets {
            let places = draft.formula([below], |[below]| below + offset)?;
            let weights = draft.formula([fractions, places, last], |[fraction, place, last]| {
                let weight = self.weight((fraction - offset).abs());
                if self.excludes_outside { weight * place.ge(0.0) * place.le(last) } else { weight }
            })?;
            let weights = draft.along(weights, change.axis, draft.rank(x))?;
            let values = pick(draft, places)?;
            sum = draft
                .formula([sum, weights, values], |[sum, weight, value]| sum + weight * value)?;
            total_weight = draft.binary(Binary::Add, total_weight, weights)?;
        }
        if self.excludes_outside { draft.binary(Binary::Div, sum, total_weight) } else { Ok(sum) }
    }

    /// Returns the weight of a pixel at this distance from a coordinate.
    fn weight(&self, distance: Expr) -> Expr {
        if self.mode == "linear" {
            return 1.0 - distance;
        }
        let a = self.cubic_coefficient;
        let near = ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0;
        let far = ((a * distance - 5.0 * a) * distance + 8.0 * a) * distance - 4.0 * a;
        distance.le(1.0).select(near, far)
    }
}
