//! The published model that a subcommand runs.

use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::models::{self, Loader};
use gemmnet::tasks::Ability;
use gemmnet::{Network, Result};

use crate::io::wrong;

/// Which model to run, and how to hold it.
#[derive(Args)]
pub struct ModelOptions {
    /// A model's folder, or its name on the Hugging Face Hub as owner/model or owner/model@revision
    model: PathBuf,
    #[command(flatten)]
    weights: WeightOptions,
}

/// How to hold a model's weights.
#[derive(Args, Clone, Copy)]
pub struct WeightOptions {
    /// Rounds the weights to 8 bits, which saves memory and changes the answers a little
    #[arg(long)]
    int8: bool,
}

impl WeightOptions {
    pub fn loader(self, folder: &Path) -> Loader {
        let loader = Loader::new(folder);
        if self.int8 { loader.int8() } else { loader }
    }

    /// Loads a model that is a file, in ONNX's format or gemmnet's. A folder or a name gives `None`.
    pub fn load_file(self, model: &Path) -> Result<Option<Network>> {
        let ends_in =
            |extension| model.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
        let mut network = if model.is_dir() {
            return Ok(None);
        } else if ends_in("onnx") {
            Network::load_onnx(model)?
        } else if model.exists() || ends_in("safetensors") {
            Network::load(model)?
        } else {
            return Ok(None);
        };
        if self.int8 {
            network.quantize_to_int8()?;
        }
        Ok(Some(network))
    }
}

impl ModelOptions {
    /// Loads the network, after `adjust` has chosen its output.
    pub fn load(&self, adjust: impl FnOnce(Loader) -> Loader) -> Result<Network> {
        adjust(self.weights.loader(&folder_of(&self.model)?)).load()
    }

    /// Loads the network with its own head, which must do one of these jobs.
    pub fn load_for(&self, jobs: &[Ability]) -> Result<Network> {
        let network = self.load(|loader| loader)?;
        let abilities = Ability::of(&network)?;
        if jobs.iter().any(|job| abilities.contains(job)) {
            return Ok(network);
        }
        let problem = format!("this model cannot {}; it can {}", jobs[0], describe(&abilities));
        Err(wrong(&self.model, problem))
    }
}

/// Returns the folder of a model, which it downloads if need be.
pub fn folder_of(model: &Path) -> Result<PathBuf> {
    // A file's name would pass for a model's, and be looked for on the Hub.
    if model.is_file() {
        return Err(wrong(model, "it is a file, and MODEL is a folder or a name on the Hub"));
    }
    models::fetch(model)
}

/// Lists abilities, each with the subcommands that use it.
pub fn describe(abilities: &[Ability]) -> String {
    let with_subcommand = |&ability: &Ability| {
        let subcommand = match ability {
            Ability::EmbedTexts => "embed, rerank --cosine",
            Ability::EmbedPictures => "embed",
            Ability::Rerank => "rerank",
            Ability::ClassifyTexts | Ability::ClassifyPictures | Ability::FindEntities => {
                "classify"
            }
            Ability::Generate => "generate, chat",
            Ability::Transcribe => "transcribe",
            _ => "from Rust",
        };
        format!("{ability} ({subcommand})")
    };
    abilities.iter().map(with_subcommand).collect::<Vec<_>>().join(" and ")
}
