//! Published models, against what transformers and timm computed in f64 for `make_fixtures.py`.
//!
//! The tests in `real` download models, and so run only under `make test-pretrained`.

#[allow(dead_code)]
#[path = "../files/child.rs"]
mod child;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "tokenizers")]
mod composition;
mod decoders;
#[cfg(feature = "tokenizers")]
mod embeddings;
mod encoder_decoders;
mod encoders;
mod expected;
#[cfg(feature = "onnx")]
mod exports;
mod folders;
mod gpt2;
mod heads;
#[cfg(feature = "hf-hub")]
mod hub;
#[cfg(feature = "tokenizers")]
mod long_texts;
mod narrow;
mod outside;
#[cfg(feature = "image")]
mod pictures;
mod pixels;
#[cfg(feature = "image")]
mod processors;
#[cfg(all(feature = "hf-hub", feature = "image", feature = "tokenizers"))]
mod real;
mod refusals;
#[cfg(feature = "tokenizers")]
mod released;
#[cfg(feature = "tokenizers")]
mod replacing;
#[cfg(all(feature = "image", feature = "tokenizers"))]
mod round_trips;
mod shards;
#[cfg(feature = "hf-hub")]
mod stand_in;
#[cfg(feature = "chat")]
mod templates;
#[cfg(feature = "tokenizers")]
mod texts;
mod tiny;
#[cfg(feature = "tokenizers")]
mod tokenizer_settings;
mod vision;
mod writing;

// `outside` compiles the built-in families in this crate, where their paths must lead to public items.
use gemmnet::{Error, Init, Result, Shape, layer, models, network};
