//! Normalisations that are written out as arithmetic.

use std::sync::LazyLock;

use super::matching::{Form, matches_any};
use crate::error::Result;
use crate::formula::Expr;
use crate::io::onnx_import::draft::{Draft, Id, Op, Weight};
use crate::layer::{BatchNorm, RmsNorm};

/// The inputs are the values, the weight and ε.
fn root_mean_square_forms(prepare: fn(Expr) -> Expr) -> [Form<3>; 2] {
    let root = |x: Expr, epsilon: Expr| ((x * x).mean(-1) + epsilon).sqrt();
    [
        Form::new(|[x, weight, epsilon]| prepare(x) / root(prepare(x), epsilon) * weight),
        Form::new(|[x, weight, epsilon]| prepare(x) * (1.0 / root(prepare(x), epsilon)) * weight),
    ]
}

static LAYER_NORM: LazyLock<[Form<3>; 2]> =
    LazyLock::new(|| root_mean_square_forms(|x| x - x.mean(-1)));
static RMS_NORM: LazyLock<[Form<3>; 2]> = LazyLock::new(|| root_mean_square_forms(|x| x));

/// A normalisation of the last axis, up to its weight. Any bias is another pattern.
struct RowNorm {
    x: Id,
    weight: Weight,
    epsilon: f32,
}

fn row_norm(forms: &[Form<3>], draft: &mut Draft, id: Id) -> Result<Option<RowNorm>> {
    for [x, weight, epsilon] in matches_any(forms, draft, id) {
        if let Some(epsilon) = draft.scalar(epsilon).filter(|&epsilon| epsilon > 0.0)
            && draft.rank(x) >= 2
            && let Some(weight) = draft.vector_along(weight, x, draft.rank(x) - 1)?
        {
            return Ok(Some(RowNorm { x, weight, epsilon }));
        }
    }
    Ok(None)
}

pub(super) fn layer_norm(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    let Some(RowNorm { x, weight, epsilon }) = row_norm(&*LAYER_NORM, draft, id)? else {
        return Ok(None);
    };
    draft.push(Op::LayerNorm { weight, bias: None, epsilon }, &[x], draft.shape(x)).map(Some)
}

pub(super) fn rms_norm(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    let Some(RowNorm { x, weight, epsilon }) = row_norm(&*RMS_NORM, draft, id)? else {
        return Ok(None);
    };
    draft.apply(RmsNorm::new(weight.values.len()).epsilon(epsilon), vec![weight], x).map(Some)
}

/// The inputs are the values, the weight, the bias, the mean, the variance and ε.
static BATCH_NORM: LazyLock<[Form<6>; 3]> = LazyLock::new(|| {
    [
        Form::new(|[x, w, b, mean, variance, e]| (x - mean) / (variance + e).sqrt() * w + b),
        Form::new(|[x, w, b, mean, variance, e]| (x - mean) * w / (variance + e).sqrt() + b),
        Form::new(|[x, w, b, mean, variance, e]| {
            (x - mean) * (1.0 / (variance + e).sqrt()) * w + b
        }),
    ]
});

/// Keras's exporter folds the statistics into the weight and the bias.
static AFFINE: LazyLock<Form<3>> =
    LazyLock::new(|| Form::new(|[x, weight, bias]| x * weight + bias));

/// With a variance of 1 less this, the layer divides by exactly 1.
const AFFINE_EPSILON: f32 = 1.0 / 1024.0;

/// The statistics are frozen, so that training computes what the file says.
pub(super) fn batch_norm(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    for [x, weight, bias, mean, variance, epsilon] in matches_any(&*BATCH_NORM, draft, id) {
        if let Some(epsilon) = draft.scalar(epsilon).filter(|&epsilon| epsilon > 0.0)
            && let Some(mut weights) = per_channel(draft, x, &[weight, bias, mean, variance])?
        {
            weights[2..].iter_mut().for_each(|statistic| statistic.is_frozen = true);
            let layer = BatchNorm::new(weights[0].values.len()).epsilon(epsilon);
            return draft.apply(layer, weights, x).map(Some);
        }
    }
    for [x, weight, bias] in AFFINE.matches(draft, id) {
        if let Some(mut weights) = per_channel(draft, x, &[weight, bias])? {
            let channels = weights[0].values.len();
            weights.extend([0.0, 1.0 - AFFINE_EPSILON].map(|own| Weight::filled(&[channels], own)));
            return draft
                .apply(BatchNorm::new(channels).epsilon(AFFINE_EPSILON), weights, x)
                .map(Some);
        }
    }
    Ok(None)
}

/// Returns constants as lists, if each has a value for each channel of `x`.
fn per_channel(draft: &mut Draft, x: Id, vectors: &[Id]) -> Result<Option<Vec<Weight>>> {
    if draft.rank(x) < 2 {
        return Ok(None);
    }
    vectors.iter().map(|&vector| draft.vector_along(vector, x, 1)).collect()
}
