//! From what the command line names to the routes that serve it.

use std::path::Path;

use gemmnet::table::TableModel;
use gemmnet::tasks::{Ability, Classifier, Embedder, Generator, Reranker, Transcriber};
use gemmnet::{Network, Result};

use super::Options;
use super::routes::{self, Service};
use super::work::Setup;
use crate::model::folder_of;

/// A server does one job, so that it holds the weights once.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Task {
    /// /v1/embeddings, with any head set aside
    Embed,
    /// /v1/rerank
    Rerank,
    /// /v1/classify, for texts, pictures or entities
    Classify,
    /// /v1/chat/completions and /v1/completions
    Generate,
    /// /v1/audio/transcriptions and /v1/audio/translations
    Transcribe,
    /// /predict, for arrays of numbers or a table's records
    Predict,
}

/// Loads the model, and starts the thread that runs it.
pub fn open(options: &Options, setup: Setup) -> Result<Service> {
    let (task, network) = load(options)?;
    match task {
        Task::Embed => routes::embeddings::service(Embedder::new(network)?, setup),
        Task::Rerank => routes::rerank::service(Reranker::new(network)?, setup),
        Task::Classify => routes::classify::service(Classifier::new(network)?, setup),
        Task::Generate => {
            routes::completions::service(Generator::new(network)?, options.max_replies, setup)
        }
        Task::Transcribe => routes::transcriptions::service(Transcriber::new(network)?, setup),
        // Without its encoder, the numbers of a table's network mean nothing.
        Task::Predict if TableModel::is_in(&network) => routes::records::service(network, setup),
        Task::Predict => routes::arrays::service(network, options.max_layer_work, setup),
    }
}

/// Returns the task, which the model chooses unless the user has, and the network for it.
fn load(options: &Options) -> Result<(Task, Network)> {
    let Options { ref model, weights, task, .. } = *options;
    if let Some(network) = weights.load_file(model)? {
        return Ok((task.unwrap_or(Task::Predict), network));
    }
    let folder = folder_of(model)?;
    let loader = weights.loader(&folder);
    if task != Some(Task::Embed) {
        let network = loader.load()?;
        let task = task.map_or_else(|| usual_task(&network, &folder), Ok)?;
        if task != Task::Embed {
            return Ok((task, network));
        }
    }
    Ok((Task::Embed, loader.embedding().load()?))
}

fn usual_task(network: &Network, folder: &Path) -> Result<Task> {
    Ok(match Ability::of(network)?.first() {
        Some(Ability::Rerank) => Task::Rerank,
        Some(Ability::ClassifyTexts | Ability::ClassifyPictures | Ability::FindEntities) => {
            Task::Classify
        }
        // An embedder such as Qwen3's has a language model's head beside sentence-transformers' modules.
        Some(Ability::Generate) if !folder.join("modules.json").exists() => Task::Generate,
        Some(Ability::Transcribe) => Task::Transcribe,
        _ => Task::Embed,
    })
}
