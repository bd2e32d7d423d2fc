//! The built-in families, one in each file. They use only what the crate makes public.

pub mod bert;
pub mod gpt2;
pub mod resnet;
