//! From pictures to a model's input.

#[cfg(feature = "image")]
pub(super) mod image_processor;
pub(super) mod pixels;
