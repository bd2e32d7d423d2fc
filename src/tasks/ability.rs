//! What a model can do, and the refusal of anything else.

use std::fmt;

use crate::error::{Error, Result};
use crate::models::{self, Head};
use crate::network::Network;

/// A job that a published model can do with the weights that it came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ability {
    /// [`Embedder::embed`](super::Embedder::embed) takes the model.
    EmbedTexts,
    /// `Embedder::embed_pictures` takes the model.
    EmbedPictures,
    /// [`Reranker`](super::Reranker) takes the model.
    Rerank,
    /// [`Classifier::classify`](super::Classifier::classify) takes the model.
    ClassifyTexts,
    /// `Classifier::classify_pictures` takes the model.
    ClassifyPictures,
    /// [`Classifier::entities`](super::Classifier::entities) takes the model.
    FindEntities,
    /// [`Generator`](super::Generator) takes the model.
    Generate,
    /// `Transcriber` takes the model.
    Transcribe,
    /// The model's outputs give the start and the end of a question's answer in a passage.
    AnswerQuestions,
    /// The model's output gives the likeliest tokens for a masked one.
    FillMasks,
}

impl Ability {
    /// Returns all that a model from [`models::load`] can do, starting with the job of its head.
    pub fn of(network: &Network) -> Result<Vec<Self>> {
        let takes_pictures = reads_pictures(network);
        let mut abilities = match models::head(network)? {
            Head::Classification if takes_pictures => vec![Self::ClassifyPictures],
            Head::Classification if output_width(network) == 1 => {
                vec![Self::Rerank, Self::ClassifyTexts]
            }
            Head::Classification => vec![Self::ClassifyTexts],
            Head::TokenClassification => vec![Self::FindEntities],
            Head::NextToken if hears_sound(network) => return Ok(vec![Self::Transcribe]),
            Head::NextToken => vec![Self::Generate],
            Head::QuestionAnswering => vec![Self::AnswerQuestions],
            Head::MaskedWord => vec![Self::FillMasks],
            Head::Features => Vec::new(),
        };
        abilities.push(if takes_pictures { Self::EmbedPictures } else { Self::EmbedTexts });
        Ok(abilities)
    }

    /// Returns the item that does this job.
    fn door(self) -> &'static str {
        match self {
            Self::EmbedTexts => "Embedder::embed",
            Self::EmbedPictures => "Embedder::embed_pictures",
            Self::Rerank => "Reranker::score",
            Self::ClassifyTexts => "Classifier::classify",
            Self::ClassifyPictures => "Classifier::classify_pictures",
            Self::FindEntities => "Classifier::entities",
            Self::Generate => "Generator::generate",
            Self::Transcribe => "Transcriber::transcribe",
            Self::AnswerQuestions | Self::FillMasks => "models::load",
        }
    }
}

/// An ability prints as what follows "it can".
impl fmt::Display for Ability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EmbedTexts => "embed texts",
            Self::EmbedPictures => "embed pictures",
            Self::Rerank => "rerank",
            Self::ClassifyTexts => "classify texts",
            Self::ClassifyPictures => "classify pictures",
            Self::FindEntities => "find entities",
            Self::Generate => "generate text",
            Self::Transcribe => "transcribe speech",
            Self::AnswerQuestions => "find answers in passages",
            Self::FillMasks => "fill in masked words",
        })
    }
}

/// Makes the error for a model that has only these abilities, from a clause that says what it lacks.
pub(super) fn refusal(lack: impl fmt::Display, abilities: &[Ability]) -> Error {
    let jobs: Vec<_> = abilities.iter().map(|job| format!("{job} (`{}`)", job.door())).collect();
    Error::invalid(format!("this model {lack}; it can {}", jobs.join(" and ")))
}

pub(super) fn reads_pictures(network: &Network) -> bool {
    network.input_names().any(|name| name == "pixel_values")
}

fn hears_sound(network: &Network) -> bool {
    network.input_names().any(|name| name == "input_features")
}

/// Returns the number of values that the first output has for an example, or for a token.
pub(super) fn output_width(network: &Network) -> usize {
    let wiring = &network.graph.wiring;
    wiring.nodes[wiring.outputs[0].node].pattern.sample.last().copied().unwrap_or(1)
}
