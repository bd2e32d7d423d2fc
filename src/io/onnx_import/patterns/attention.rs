//! `softmax(scale · Q·Kᵀ + bias)·V`, which the Attention layer computes without storing the scores.
//!
//! A mask stays the bias that the file makes of it. The layer's own mask would give other values for
//! a query that sees no key, and for padding.

use std::sync::LazyLock;

use super::matching::Form;
use crate::error::Result;
use crate::formula::Binary;
use crate::io::onnx_import::draft::{Draft, Id, Op};
use crate::io::onnx_import::size::Size;
use crate::layer::Attention;

/// Adding any score to a number this low leaves it as it is.
const ABSORBING: f32 = -1e30;
/// No exporter scales or masks the scores more often.
const MAX_STEPS: usize = 4;

static SUM: LazyLock<Form<2>> = LazyLock::new(|| Form::new(|[a, b]| a + b));
static PRODUCT: LazyLock<Form<2>> = LazyLock::new(|| Form::new(|[a, b]| a * b));
static QUOTIENT: LazyLock<Form<2>> = LazyLock::new(|| Form::new(|[a, b]| a / b));
static CHOICE: LazyLock<Form<3>> = LazyLock::new(|| Form::new(|[c, a, b]| c.select(a, b)));
/// PyTorch replaces the weights of a query that sees no key by zeros, as the layer does.
static WITHOUT_NAN: LazyLock<Form<1>> =
    LazyLock::new(|| Form::new(|[p]| (1.0 - p.eq(p)).select(0.0, p)));

/// The parts of the scores. The keys are transposed.
struct Scores {
    queries: Id,
    keys: Id,
    scale: f32,
    bias: Option<Id>,
}

pub(super) fn attention(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    let (Op::MatMul, &[weights, values]) = (&draft[id].op, &draft[id].inputs[..]) else {
        return Ok(None);
    };
    let weights = WITHOUT_NAN.matches(draft, weights).first().map_or(weights, |&[weights]| weights);
    let Op::Softmax = draft[weights].op else { return Ok(None) };
    let Some(scores) = scores(draft, draft[weights].inputs[0], MAX_STEPS)? else { return Ok(None) };

    // Scores with three axes are those of one head.
    let rank = draft.rank(weights);
    let leading = &draft[weights].shape[..rank - 2];
    let is_aligned =
        |&part: &Id| draft.rank(part) == rank && draft[part].shape.starts_with(leading);
    let heads = if rank == 3 { Some(1) } else { leading.get(1).and_then(Size::fixed) };
    let fits = rank <= 4 && [scores.queries, scores.keys, values].iter().all(is_aligned);
    let Some(heads) = heads.filter(|_| fits && scores.scale.is_normal()) else { return Ok(None) };

    let keys = draft.swap_axes(scores.keys, rank - 2, rank - 1)?;
    let mut inputs = Vec::new();
    for part in [scores.queries, keys, values] {
        inputs.push(side_by_side(draft, part)?);
    }
    let mut layer = Attention::new(heads).scale(scores.scale);
    if let Some(bias) = scores.bias {
        let mut shape = vec![Size::from(1); rank - draft.rank(bias)];
        shape.extend(draft.shape(bias));
        if rank == 3 {
            shape.insert(1, 1.into());
        }
        inputs.push(draft.reshape(bias, shape)?);
        layer = layer.bias();
    }

    let shape = draft.shape(id);
    let [examples, steps, width] = [0, rank - 2, rank - 1].map(|axis| shape[axis].clone());
    let joined_shape = vec![examples.clone(), steps.clone(), &width * heads];
    let joined = draft.layer(layer, Vec::new(), &inputs, joined_shape)?;
    if rank == 3 {
        return Ok(Some(joined));
    }
    let split = draft.reshape(joined, vec![examples, steps, heads.into(), width])?;
    draft.swap_axes(split, 1, 2).map(Some)
}

/// Turns (B, heads, T, width) into (B, T, heads · width), which mostly undoes the file's own steps.
fn side_by_side(draft: &mut Draft, heads: Id) -> Result<Id> {
    if draft.rank(heads) == 3 {
        return Ok(heads);
    }
    let steps_first = draft.swap_axes(heads, 1, 2)?;
    draft.join_axes(steps_first, &[0..1, 1..2, 2..4])
}

/// Takes the scores apart, through at most so many operations after their product.
fn scores(draft: &mut Draft, id: Id, steps: usize) -> Result<Option<Scores>> {
    if let (Op::MatMul, &[queries, keys]) = (&draft[id].op, &draft[id].inputs[..]) {
        let (queries, query_scale) = without_factor(draft, queries);
        let (keys, key_scale) = without_factor(draft, keys);
        return Ok(Some(Scores { queries, keys, scale: query_scale * key_scale, bias: None }));
    }
    let Some(steps) = steps.checked_sub(1) else { return Ok(None) };
    let (unscaled, factor) = without_factor(draft, id);
    if unscaled != id {
        let found = scores(draft, unscaled, steps)?.filter(|found| found.bias.is_none());
        return Ok(found.map(|found| Scores { scale: found.scale * factor, ..found }));
    }

    for (inner, bias) in biases(draft, id)? {
        if draft[inner].shape == draft[id].shape
            && let Some(found) = scores(draft, inner, steps)?
        {
            // A choice replaces an earlier bias, where a sum of two low ones would overflow.
            if found.bias.is_some() && SUM.matches(draft, id).is_empty() {
                continue;
            }
            let both = found.bias.map(|earlier| draft.binary(Binary::Add, earlier, bias));
            return Ok(Some(Scores { bias: Some(both.unwrap_or(Ok(bias))?), ..found }));
        }
    }
    Ok(None)
}

/// Lists the ways to see a node as another plus a bias.
fn biases(draft: &mut Draft, id: Id) -> Result<Vec<(Id, Id)>> {
    let mut ways: Vec<_> = SUM.matches(draft, id).into_iter().map(Into::into).collect();
    for [condition, then, otherwise] in CHOICE.matches(draft, id) {
        let hides = |draft: &Draft, id| draft.scalar(id).is_some_and(|number| number <= ABSORBING);
        if hides(draft, otherwise) {
            ways.push((
                then,
                draft.formula([condition, otherwise], |[c, low]| c.select(0.0, low))?,
            ));
        } else if hides(draft, then) {
            ways.push((
                otherwise,
                draft.formula([condition, then], |[c, low]| c.select(low, 0.0))?,
            ));
        }
    }
    Ok(ways)
}

/// Splits a node into another and a positive number that it is multiplied by.
fn without_factor(draft: &Draft, id: Id) -> (Id, f32) {
    let positive = |id| draft.scalar(id).filter(|&number| number > 0.0);
    let products = PRODUCT.matches(draft, id).into_iter();
    let products = products.filter_map(|[x, factor]| Some((x, positive(factor)?)));
    let quotients = QUOTIENT.matches(draft, id).into_iter();
    let quotients = quotients.filter_map(|[x, divisor]| Some((x, positive(divisor)?.recip())));
    products.chain(quotients).next().unwrap_or((id, 1.0))
}
