//! A workload as the race hands it over, with the kinds of model that `race/models.py` describes.

use serde::Deserialize;

use crate::workload::Job;

#[derive(Deserialize)]
pub struct Workload {
    #[serde(flatten)]
    pub job: Job,
    #[serde(flatten)]
    pub model: Model,
    pub batch: usize,
    pub clip_norm: Option<f32>,
}

/// A workload has one key that names the kind of its model and holds its sizes.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// The widths of Linear layers with ReLU between them, or the M, K and N of a MatMul job.
    Widths(Vec<usize>),
    /// A chain of layers that classifies images of the shape (channels, height, width).
    ConvNet { image: [usize; 3], layers: Vec<Layer> },
    /// nanoGPT's model for a CPU.
    Gpt { vocabulary: usize, tokens: usize },
    /// One LSTM layer, and a Linear layer that classifies its last output.
    Lstm { steps: usize, inputs: usize, width: usize, classes: usize },
    /// The dot product of a user's row and an item's.
    Recommender { users: usize, items: usize, width: usize },
    /// A published ResNet-18, whose files are in the workload's folder.
    ResNet18 { side: usize },
    /// A published BERT, whose files are in the workload's folder.
    Bert { tokens: usize },
    /// A published GPT-2, whose files are in the workload's folder.
    Gpt2 { prompt: Vec<usize>, new_tokens: usize },
    /// A published model of sentence-transformers, whose texts are in the workload's folder too.
    Embedder {},
    /// A published Llama, whose prompts are in the workload's folder too.
    Llama {
        new_tokens: usize,
        #[serde(default)]
        int8: bool,
    },
    /// A published Whisper, whose speech is in the workload's folder too.
    Whisper {},
}

impl Model {
    /// Returns the shape of one input to a network.
    pub fn example(&self) -> Vec<usize> {
        match *self {
            Self::Widths(ref widths) => vec![widths[0]],
            Self::ConvNet { image, .. } => image.to_vec(),
            Self::Gpt { tokens, .. } | Self::Bert { tokens } => vec![tokens],
            Self::Lstm { steps, inputs, .. } => vec![steps, inputs],
            Self::Recommender { .. } => vec![2],
            Self::ResNet18 { side } => vec![3, side, side],
            Self::Gpt2 { ref prompt, .. } => vec![prompt.len()],
            // These read texts or speech, which have no fixed shape.
            Self::Embedder {} | Self::Llama { .. } | Self::Whisper {} => Vec::new(),
        }
    }
}

/// A convolution moves its kernel by one pixel, and a pooling layer by the kernel's size.
#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Layer {
    Conv { inputs: usize, outputs: usize, kernel: usize, padding: usize, bias: bool },
    BatchNorm { channels: usize },
    Relu,
    MaxPool { kernel: usize },
    GlobalMean,
    Flatten,
    Linear { inputs: usize, outputs: usize },
}
