//! From a vector for each token to one for the whole text.

use super::{Assembly, Body};
use crate::layer::{Last, Max, Mean, Slice};
use crate::network::NodeId;

pub(crate) const POOLING_LAYER: &str = "pooling";

/// How one vector is made of a text's tokens or a picture's places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The vector is the mean over a text's real tokens, or over all places or tokens of a picture.
    Mean,
    /// The vector is that of the first token, which is BERT's `[CLS]` or a picture's class token.
    FirstToken,
    /// The vector has the largest value of each feature among a text's real tokens.
    Max,
    /// The vector is that of a text's last real token, which in a decoder has seen all the others.
    LastToken,
}

impl Pooling {
    /// These are the names that configurations use.
    pub(crate) const NAMES: [(&str, Self); 4] = [
        ("mean", Self::Mean),
        ("cls", Self::FirstToken),
        ("max", Self::Max),
        ("lasttoken", Self::LastToken),
    ];

    /// Adds the layer that pools a body's vectors. A ResNet's one vector stays as it is.
    pub fn add(self, model: &mut Assembly, body: &Body) -> NodeId {
        if !body.has_tokens {
            return body.states;
        }
        let with_mask = Vec::from_iter([body.states].into_iter().chain(body.mask));
        match self {
            Self::Mean => model.add(POOLING_LAYER, Mean::new(1), &with_mask),
            Self::Max => model.add(POOLING_LAYER, Max::new(1), &with_mask),
            Self::LastToken => model.add(POOLING_LAYER, Last::new(1), &with_mask),
            Self::FirstToken => model.add(POOLING_LAYER, Slice::at(1, 0), &[body.states]),
        }
    }
}
