//! Examples to train on, and the files that they come from.

pub(crate) mod dataset;
mod example;
mod field;
pub mod idx;
mod image_augmentation;
mod image_pairs;
#[cfg(feature = "npy")]
mod npy;
mod order;
#[cfg(feature = "image")]
pub(crate) mod pictures;
mod pixels;
mod ragged;
mod source;
mod split;
mod windows;

pub use crate::array::AnyArray;
pub(crate) use dataset::Dataset;
pub use dataset::DatasetBuilder;
pub(crate) use dataset::for_chunks;
pub use example::Example;
pub(crate) use field::{Field, Files, SourceInput, Values, check_values};
pub use image_augmentation::ImageAugmentation;
#[cfg(feature = "npy")]
pub use npy::Npy;
pub(crate) use order::shuffle;
#[cfg(feature = "image")]
pub use pictures::{ColorJitter, ImageFolder};
pub use pixels::Pixels;
pub use ragged::Ragged;
pub use windows::Windows;
