//! The built-in families, one in each file.

pub(super) mod bert;
pub(super) mod gpt2;
pub(super) mod resnet;
