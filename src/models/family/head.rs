//! What a model's body gives, and the kinds of head that read it.

use std::fmt;

use crate::network::NodeId;

/// What the last layers of a model do with the vectors of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Head {
    /// There is no head, and the output is `last_hidden_state` or `embedding`.
    Features,
    /// `logits` is (B, classes), for a whole text, a pair of texts or a picture.
    Classification,
    /// `logits` is (B, T, classes), for each token.
    TokenClassification,
    /// `start_logits` and `end_logits` are (B, T), for where an answer starts and ends.
    QuestionAnswering,
    /// `logits` is (B, T, vocabulary), for the token that belongs in each place.
    MaskedWord,
    /// `logits` is (B, T, vocabulary), for the token that follows each place.
    NextToken,
}

impl Head {
    /// Tells whether the head ends in a Linear layer with an output for each class.
    pub(crate) fn has_classes(self) -> bool {
        matches!(self, Self::Classification | Self::TokenClassification | Self::QuestionAnswering)
    }
}

/// Completes "the model has …".
impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Features => "no head",
            Self::Classification => "a head that classifies whole examples",
            Self::TokenClassification => "a head that classifies tokens",
            Self::QuestionAnswering => "a head that finds answers",
            Self::MaskedWord => "a head that predicts masked words",
            Self::NextToken => "a head that predicts the next token",
        })
    }
}

/// What the body of a model gives: a vector for each token, or one for a whole picture.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Body {
    /// The vectors, as (B, T, width) or (B, width).
    pub states: NodeId,
    /// The length of each vector.
    pub width: usize,
    /// Whether there is a vector for each token, and not one for each example.
    pub has_tokens: bool,
    /// Which tokens are real. A picture has no padding.
    pub mask: Option<NodeId>,
    /// The embedding of the tokens, to whose table a head may be tied.
    pub table: Option<NodeId>,
}

impl Body {
    /// Describes a body that gives one vector for each example.
    pub fn of_vectors(states: NodeId, width: usize) -> Self {
        Self { states, width, has_tokens: false, mask: None, table: None }
    }

    /// Describes a body that gives a vector for a picture's class token and for each of its patches.
    pub fn of_patches(states: NodeId, width: usize) -> Self {
        Self { has_tokens: true, ..Self::of_vectors(states, width) }
    }

    /// Describes a body that gives a vector for each token.
    pub fn of_tokens(states: NodeId, width: usize, mask: NodeId, table: NodeId) -> Self {
        Self { states, width, has_tokens: true, mask: Some(mask), table: Some(table) }
    }
}
