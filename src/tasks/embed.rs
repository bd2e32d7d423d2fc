//! One vector for each text or picture.

use std::path::Path;

use ndarray::Array2;

use super::ability::{self, Ability};
use super::runner::{Runner, task_methods};
use super::source::folder_of;
use crate::error::{Error, Result};
use crate::models::Loader;
use crate::network::Network;

/// Turns texts or pictures into vectors, as sentence-transformers' `encode` does.
///
/// It applies the model's length, default prompt, pooling, `Dense` and `Normalize` modules and
/// `truncate_dim`. A model whose folder names none of these gives the mean of its tokens' vectors, or
/// the last token's if it is a Llama-style language model.
///
/// ```no_run
/// let embedder = gemmnet::tasks::Embedder::load("sentence-transformers/all-MiniLM-L6-v2")?;
/// let vectors = embedder.embed(&["A cat sat.", "It rained."])?;
/// println!("cosine: {}", vectors.row(0).dot(&vectors.row(1)));
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Embedder {
    pub(super) runner: Runner,
}

impl Embedder {
    /// Reads a model from its folder or, with the feature `hf-hub`, by its name. Any head is set aside.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Loader::new(folder_of(model.as_ref())?), model.as_ref())
    }

    fn load_with(loader: Loader, _model: &Path) -> Result<Self> {
        Self::new(loader.embedding().load()?)
    }

    /// Takes a network from a [`Loader`], whose options choose another pooling, a shorter length, or
    /// vectors of length 1.
    pub fn new(network: Network) -> Result<Self> {
        if network.output_names().ne(["embedding"]) {
            return Err(Error::invalid(
                "an `Embedder` needs the output `embedding`: load the model with `Loader::embedding`",
            ));
        }
        Ok(Self { runner: Runner::new(network)? })
    }

    task_methods!();

    /// Returns the length of each vector.
    pub fn dimensions(&self) -> usize {
        ability::output_width(&self.runner.network)
    }

    /// Returns a row for each text, be it empty. A text that is too long is cut. The memory needed
    /// beyond the result does not grow with the number of texts.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Array2<f32>> {
        self.runner
            .run_texts(Ability::EmbedTexts, texts, |tokenizer, group| tokenizer.encode(group))
    }

    /// Embeds texts after the model's prompt of this name, as `encode` does with `prompt_name`. Every
    /// model has the prompts `query` and `document`, which are empty unless its files give them.
    pub fn embed_as(&self, prompt_name: &str, texts: &[impl AsRef<str>]) -> Result<Array2<f32>> {
        self.runner.run_texts(Ability::EmbedTexts, texts, |tokenizer, group| {
            tokenizer.encode_as(prompt_name, group)
        })
    }

    /// Returns a row for each file of a picture. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn embed_pictures(&self, paths: &[impl AsRef<Path>]) -> Result<Array2<f32>> {
        self.runner.run_picture_files(Ability::EmbedPictures, paths)
    }

    /// Embeds pictures from the bytes of their files. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn embed_picture_bytes(&self, files: &[impl AsRef<[u8]>]) -> Result<Array2<f32>> {
        self.runner.run_picture_bytes(Ability::EmbedPictures, files)
    }
}
