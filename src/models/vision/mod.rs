//! From pictures to a model's input.

#[cfg(feature = "image")]
mod image_folder;
#[cfg(feature = "image")]
pub(super) mod image_processor;
pub(super) mod pixels;
mod processor_class;
