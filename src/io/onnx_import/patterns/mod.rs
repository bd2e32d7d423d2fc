//! Layers that exporters write as several operators. Each pattern looks back from a node that is new.

mod activations;
mod attention;
mod bias;
mod matching;
mod norms;

use super::draft::{Draft, Id};
use crate::error::Result;

type Pattern = fn(&mut Draft, Id) -> Result<Option<Id>>;

const PATTERNS: [Pattern; 6] = [
    activations::activation,
    bias::added_bias,
    norms::layer_norm,
    norms::rms_norm,
    norms::batch_norm,
    attention::attention,
];

/// Returns a node that computes the same as this one, by a built-in layer if it can.
pub fn recognize(draft: &mut Draft, id: Id) -> Result<Id> {
    if draft[id].is_constant {
        return Ok(id);
    }
    for pattern in PATTERNS {
        if let Some(better) = pattern(draft, id)? {
            return Ok(better);
        }
    }
    Ok(id)
}
