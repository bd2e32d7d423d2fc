//! Files of pictures: decoding them, and training on a folder of them.

mod crop;
mod decode;
mod files;
mod folder;
mod jitter;
mod jpeg;
mod listing;
mod picture;

pub(crate) use decode::{decode, read};
pub use folder::ImageFolder;
pub use jitter::ColorJitter;
pub(crate) use picture::{Budget, Picture, Size};
