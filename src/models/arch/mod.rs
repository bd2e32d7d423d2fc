//! The built-in families, one in each file. They use only what the crate makes public.

pub mod bert;
pub mod dinov2;
pub mod distilbert;
pub mod gpt2;
pub mod llama;
pub mod modernbert;
pub mod mpnet;
pub mod resnet;
pub mod roberta;
pub mod t5;
pub mod transformers_resnet;
pub mod vit;
pub mod whisper;
