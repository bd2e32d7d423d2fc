//! Published models as ordinary networks: those of text and of pictures from transformers, and ResNet
//! from timm.
//!
//! ```no_run
//! use gemmnet::{models, ndarray::array};
//!
//! let net = models::load("all-MiniLM-L6-v2")?;
//! let (ids, mask) = (array![[101, 7592, 102]], array![[1, 1, 1]]);
//! let outputs = net.predict_named(&[("input_ids", &ids), ("attention_mask", &mask)])?;
//! assert_eq!(outputs["last_hidden_state"].shape(), [1, 3, 384]);
//! # Ok::<(), gemmnet::Error>(())
//! ```
//!
//! A [`Loader`] makes embeddings or puts another head on a model, and [`save`] writes a tuned model
//! back. [`register`] adds a [`family`] of your own. A network carries its tokenizer, length, pooling, scaling of pixels, link and
//! labels into every file that it is
//! saved in. These features, which are off by default, add what surrounds a model:
//!
//! | feature | adds |
//! |---|---|
//! | `tokenizers` | `Tokenizer`, from text to a network's inputs |
//! | `chat` | the model's chat template, from messages to tokens |
//! | `image` | `ImageProcessor`, from PNG and JPEG files to a network's input |
//! | `audio` | `Audio` and `AudioProcessor`, from files of sound to a network's input |
//! | `hf-hub` | `fetch`, from a model's name to a folder |

mod adapter;
mod arch;
#[cfg(feature = "audio")]
mod audio;
#[cfg(feature = "tokenizers")]
mod cross_encoder;
mod dense;
mod embedding;
pub mod family;
mod files;
#[cfg(feature = "hf-hub")]
mod hub;
mod length;
mod link;
mod loader;
mod metadata;
mod modules;
mod prefix;
mod published;
pub(crate) mod registry;
mod save;
#[cfg(feature = "tokenizers")]
mod text;
mod vision;

use std::path::Path;

#[cfg(feature = "tokenizers")]
pub(crate) use adapter::thaw_classifier;
#[cfg(feature = "audio")]
pub(crate) use audio::Resampled;
#[cfg(feature = "audio")]
pub use audio::{Audio, AudioProcessor};
#[cfg(feature = "tokenizers")]
pub(crate) use cross_encoder::score_activation;
pub use family::{Head, Pooling};
#[cfg(feature = "hf-hub")]
pub use hub::{fetch, fetch_revision};
pub use loader::Loader;
pub use registry::register;
pub use save::save;
#[cfg(feature = "chat")]
pub use text::ChatTokens;
#[cfg(feature = "tokenizers")]
pub(crate) use text::{
    Detokenizer, TextWindows, Word, generation_config, notice_of_cuts,
    read_texts_as_transformers_does,
};
#[cfg(feature = "tokenizers")]
pub use text::{Message, TextStream, Tokenizer, Tokens};
#[cfg(feature = "image")]
pub use vision::image_processor::ImageProcessor;

use crate::error::Result;
use crate::network::Network;
use files::config::Config;

/// Reads a folder that holds a published model's `config.json`, and `model.safetensors` or its shards.
///
/// | family | inputs | output |
/// |---|---|---|
/// | ResNet | `pixel_values` (B, 3, H, W) | `logits`, or `embedding` without a head |
/// | ViT, DINOv2 | `pixel_values` (B, 3, H, W) | `logits`, or `last_hidden_state` without a head |
/// | BERT, RoBERTa, XLM-RoBERTa | `input_ids`, `attention_mask` and, optionally, `token_type_ids`, each (B, T) | those of its [`Head`] |
/// | DistilBERT, MPNet, ModernBERT | `input_ids` and `attention_mask`, each (B, T) | those of its [`Head`] |
/// | T5, flan-T5 | `input_ids` and `attention_mask`, each (B, S), and `decoder_input_ids` (B, T) | `logits` |
/// | GPT-2, Llama, Mistral, Qwen2, Qwen3 | `input_ids` and, optionally, `attention_mask`, each (B, T) | `logits` |
/// | Whisper | `input_features` (B, mel bins, frames) and `decoder_input_ids` (B, T) | `logits` |
///
/// A folder with PEFT's `adapter_config.json` gives its base model with its
/// [adapters](crate::network::Lora). The feature `hf-hub` downloads a base that is not a folder.
///
/// A head for masked words is set aside, unless [`Loader::head`] asks for it.
/// A model that [`save`] wrote has the output that it was saved with, which may be `embedding`.
/// Parameters have their published names, without a prefix such as `bert.`. A tensor that
/// belongs to no layer, such as the bias `lm_head.bias` of a tied head, has `.weight` after its name. An
/// architecture or a setting that gemmnet does not implement is an error.
pub fn load(folder: impl AsRef<Path>) -> Result<Network> {
    Loader::new(folder.as_ref()).load()
}

/// Returns the head that a loaded network has. An embedding has [`Head::Features`].
pub fn head(network: &Network) -> Result<Head> {
    let config = Config::of_network(network)?;
    Ok(loader::default_head(registry::family_of(&config)?.read_head(&config)?.kind, &config))
}

/// Returns the name of each class of a loaded network, or nothing if its configuration has no names.
pub fn labels(network: &Network) -> Result<Vec<String>> {
    let config = Config::of_network(network)?;
    Ok(registry::family_of(&config)?.read_head(&config)?.labels)
}

/// Returns the [`labels`] of the published model that a network includes under this name.
pub fn labels_of_subnetwork(network: &Network, name: &str) -> Result<Vec<String>> {
    let config = Config::of_subnetwork(network, name)?;
    Ok(registry::family_of(&config)?.read_head(&config)?.labels)
}
