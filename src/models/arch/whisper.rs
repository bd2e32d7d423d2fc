//! Whisper (Radford et al., 2022), as transformers publishes it.

use crate::layer::{
    Activation, Add, Attention, Conv1d, Embedding, Layer, LayerNorm, Linear, Permute, Positions,
};
use crate::models::family::heads::TokenLogits;
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, Names, transformers,
};
use crate::network::NodeId;
use crate::{Error, Result};

const NAMES: Names = Names {
    classes: &[
        ("WhisperForConditionalGeneration", Head::NextToken),
        ("WhisperModel", Head::Features),
    ],
    prefix: "model.",
    heads: &["proj_out"],
    ..Names::DEFAULT
};

/// The encoder has one step for so many frames of the spectrogram.
const STRIDE: usize = 2;

pub struct Whisper {
    mel_bins: usize,
    vocabulary: usize,
    padding: usize,
    width: usize,
    encoder: Stack,
    decoder: Stack,
    activation: Activation,
    dropout: f32,
    activation_dropout: f32,
    proj_out: TokenLogits,
}

/// The settings in which the encoder and the decoder differ.
struct Stack {
    positions: usize,
    layers: usize,
    hidden: usize,
    attention: Attention,
}

impl Stack {
    fn read(config: &Config, name: &str, positions: usize, width: usize) -> Result<Self> {
        config.checked(&format!("{name}_layerdrop"), 0.0, "0", |&share: &f32| share == 0.0)?;
        let key = format!("{name}_attention_heads");
        let expected = format!("a divisor of the width, {width}");
        let heads = config.checked(&key, 6, expected, |&heads| width.is_multiple_of(heads))?;
        Ok(Self {
            positions,
            layers: config.depth(&format!("{name}_layers"), 4)?,
            hidden: config.size(&format!("{name}_ffn_dim"), 1536)?,
            attention: Attention::new(heads).dropout(config.probability("attention_dropout", 0.0)?),
        })
    }
}

impl Whisper {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_settings(config)?;
        config.only("scale_embedding", false)?;
        config.only("apply_spec_augment", false)?;
        let vocabulary = config.size("vocab_size", 51_865)?;
        let width = config.size("d_model", 384)?;
        let source_positions = config.size("max_source_positions", 1500)?;
        let target_positions = config.size("max_target_positions", 448)?;
        Ok(Self {
            mel_bins: config.size("num_mel_bins", 80)?,
            vocabulary,
            padding: transformers::padding_token(config, 50_256, vocabulary)?,
            width,
            encoder: Stack::read(config, "encoder", source_positions, width)?,
            decoder: Stack::read(config, "decoder", target_positions, width)?,
            activation: transformers::activation(config, "activation_function", Activation::Gelu)?,
            dropout: config.probability("dropout", 0.0)?,
            activation_dropout: config.probability("activation_dropout", 0.0)?,
            proj_out: TokenLogits::read(config, "proj_out", "decoder.embed_tokens", vocabulary)?,
        })
    }

    /// Two convolutions over the spectrogram, and then a transformer's encoder.
    fn encoder(&self, model: &mut Assembly, features: NodeId) -> NodeId {
        let Self { width, mel_bins, .. } = *self;
        let Stack { positions, layers, hidden, attention } = self.encoder;
        let x = model.add("conv1", Conv1d::new(mel_bins, width, 3).padding(1), &[features]);
        let x = model.add("conv1.act", Activation::Gelu, &[x]);
        let x = model.add("conv2", Conv1d::new(width, width, 3).stride(STRIDE).padding(1), &[x]);
        let x = model.add("conv2.act", Activation::Gelu, &[x]);
        let x = model.add("steps", Permute::new(&[0, 2, 1]), &[x]);

        // These sinusoids are stored with the weights, and never train.
        let mut sinusoids = Positions::learned(positions, width);
        sinusoids.params_mut()[0].set_frozen(true);
        let x = model.add("embed_positions", sinusoids, &[x]);
        let mut x = model.dropout("dropout", self.dropout, x);
        for n in 0..layers {
            model.scope(&format!("layers.{n}"), |model| {
                x = self.attend(model, "self_attn", attention, x, None);
                x = self.feed_forward(model, hidden, x);
            });
        }
        model.add("layer_norm", LayerNorm::new(width), &[x])
    }

    fn decoder(&self, model: &mut Assembly, words: NodeId, sound: NodeId) -> NodeId {
        let Stack { positions, layers, hidden, attention } = self.decoder;
        let x = model.add("embed_positions", Positions::learned(positions, self.width), &[words]);
        let mut x = model.dropout("dropout", self.dropout, x);
        for n in 0..layers {
            model.scope(&format!("layers.{n}"), |model| {
                x = self.attend(model, "self_attn", attention.causal(), x, None);
                x = self.attend(model, "encoder_attn", attention, x, Some(sound));
                x = self.feed_forward(model, hidden, x);
            });
        }
        model.add("layer_norm", LayerNorm::new(self.width), &[x])
    }

    /// Adds to `x` what its normalised steps read in `source`, or else in each other.
    fn attend(
        &self,
        model: &mut Assembly,
        name: &str,
        attention: Attention,
        x: NodeId,
        source: Option<NodeId>,
    ) -> NodeId {
        let linear = || Linear::new(self.width, self.width);
        let y = model.add(&format!("{name}_layer_norm"), LayerNorm::new(self.width), &[x]);
        let source = source.unwrap_or(y);
        model.scope(name, |model| {
            let q = model.add("q_proj", linear(), &[y]);
            let k = model.add("k_proj", linear().no_bias(), &[source]);
            let v = model.add("v_proj", linear(), &[source]);
            let y = model.add("attention", attention, &[q, k, v]);
            let y = model.add("out_proj", linear(), &[y]);
            let y = model.dropout("dropout", self.dropout, y);
            model.add("add", Add::new(), &[y, x])
        })
    }

    /// Adds to `x` the feed-forward network of its normalised steps.
    fn feed_forward(&self, model: &mut Assembly, hidden: usize, x: NodeId) -> NodeId {
        let y = model.add("final_layer_norm", LayerNorm::new(self.width), &[x]);
        let y = model.add("fc1", Linear::new(self.width, hidden), &[y]);
        let y = model.add("activation_fn", self.activation, &[y]);
        let y = model.dropout("activation_dropout", self.activation_dropout, y);
        let y = model.add("fc2", Linear::new(hidden, self.width), &[y]);
        let y = model.dropout("dropout", self.dropout, y);
        model.add("add", Add::new(), &[y, x])
    }
}

impl Family for Whisper {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let frames = STRIDE * self.encoder.positions;
        let features = model.graph.input("input_features", &[self.mel_bins, frames]);
        let ids = transformers::decoder_input(model);
        let sound = model.scope("encoder", |model| self.encoder(model, features));

        // A file may hold a tied table only as the head's weight.
        if self.proj_out.is_tied && !model.has("decoder.embed_tokens.weight") {
            model.tie("decoder.embed_tokens.weight", "proj_out.weight")?;
        }
        let table = Embedding::new(self.vocabulary, self.width).padding_index(self.padding);
        let words = model.add(self.proj_out.table, table, &[ids]);
        let states = model.scope("decoder", |model| self.decoder(model, words, sound));
        let mut body = Body::of_vectors(states, self.width);
        body.table = Some(words);
        Ok(body)
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        match head {
            Head::NextToken => self.proj_out.add(model, body, body.states)?,
            _ => model.graph.output("last_hidden_state", body.states),
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.decoder.positions)
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        if let Some(pooling) = head.pooling {
            let expected = "none for Whisper, which transcribes speech and embeds no texts";
            return Err(Error::setting("the pooling", expected, format!("`Pooling::{pooling:?}`")));
        }
        transformers::write_head(config, &NAMES, head)
    }
}
