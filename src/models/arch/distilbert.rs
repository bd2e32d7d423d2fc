//! DistilBERT (Sanh et al., 2019), as transformers publishes it.

use crate::Result;
use crate::layer::{Activation, Attention, Embedding, Linear, Positions};
use crate::models::family::heads::{self, TokenLogits};
use crate::models::family::transformers::{self, TextInputs};
use crate::models::family::{
    Assembly, BlockNames, Body, Config, EncoderBlock, Family, Head, Names, Pooling,
};

const NAMES: Names = Names {
    classes: &[
        ("DistilBertModel", Head::Features),
        ("DistilBertForSequenceClassification", Head::Classification),
        ("DistilBertForTokenClassification", Head::TokenClassification),
        ("DistilBertForQuestionAnswering", Head::QuestionAnswering),
        ("DistilBertForMaskedLM", Head::MaskedWord),
    ],
    prefix: "distilbert.",
    heads: &[
        "pre_classifier",
        "classifier",
        "qa_outputs",
        "vocab_transform",
        "vocab_layer_norm",
        "vocab_projector",
    ],
    spare: &["vocab_transform", "vocab_layer_norm", "vocab_projector"],
    buffers: &["embeddings.position_ids"],
    ..Names::DEFAULT
};

const BLOCK_NAMES: BlockNames = BlockNames {
    projections: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    intermediate: "ffn.lin1",
    output: "ffn.lin2",
    output_norm: "output_layer_norm",
};

pub struct DistilBert {
    vocabulary: usize,
    padding: usize,
    positions: usize,
    layers: usize,
    block: EncoderBlock,
    classifier_dropout: f32,
    answer_dropout: f32,
    projector: TokenLogits,
}

impl DistilBert {
    /// `sinusoidal_pos_embds` is not read, as it only says how the stored positions began.
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        let vocabulary = config.size("vocab_size", 30_522)?;
        let width = config.size("dim", 768)?;
        let heads = transformers::attention_heads(config, "n_heads", width)?;
        // This is another name for `n_heads`, and no tensor's shape would show a disagreement.
        config.only("num_attention_heads", heads)?;
        let block = EncoderBlock {
            names: BLOCK_NAMES,
            width,
            hidden: config.size("hidden_dim", 3072)?,
            has_projection_bias: true,
            attention: Attention::new(heads).dropout(config.probability("attention_dropout", 0.1)?),
            activation: transformers::activation(config, "activation", Activation::Gelu)?,
            epsilon: 1e-12,
            attention_output_dropout: 0.0,
            dropout: config.probability("dropout", 0.1)?,
        };
        let table = "embeddings.word_embeddings";
        Ok(Self {
            vocabulary,
            padding: transformers::padding_token(config, 0, vocabulary)?,
            positions: config.size("max_position_embeddings", 512)?,
            layers: config.depth("n_layers", 6)?,
            block,
            classifier_dropout: config.probability("seq_classif_dropout", 0.2)?,
            answer_dropout: config.probability("qa_dropout", 0.1)?,
            projector: TokenLogits {
                bias: Some("vocab_projector.bias"),
                ..TokenLogits::read(config, "vocab_projector", table, vocabulary)?
            },
        })
    }
}

impl Family for DistilBert {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let width = self.block.width;
        let TextInputs { ids, mask } = TextInputs::add(model);
        let table = Embedding::new(self.vocabulary, width).padding_index(self.padding);
        let words = model.add(self.projector.table, table, &[ids]);
        let mut x = model.scope("embeddings", |model| {
            let positions = Positions::learned(self.positions, width);
            let x = model.add("position_embeddings", positions, &[words]);
            let x = model.add("LayerNorm", self.block.norm(), &[x]);
            model.dropout("dropout", self.block.dropout, x)
        });
        for n in 0..self.layers {
            let name = format!("transformer.layer.{n}");
            x = model.scope(&name, |model| self.block.add(model, x, &[mask]));
        }
        Ok(Body::of_tokens(x, width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let Body { states, width, .. } = *body;
        match head {
            Head::Classification => {
                let x = Pooling::FirstToken.add(model, body);
                let x = model.add("pre_classifier", Linear::new(width, width), &[x]);
                let x = model.add("activation", Activation::Relu, &[x]);
                heads::classify(model, x, width, self.classifier_dropout);
            }
            Head::TokenClassification => heads::classify(model, states, width, self.block.dropout),
            Head::QuestionAnswering => {
                let x = model.dropout("dropout", self.answer_dropout, states);
                let logits = model.classifier("qa_outputs", width, x);
                heads::output_answer(model, logits);
            }
            Head::MaskedWord => {
                let x = model.add("vocab_transform", Linear::new(width, width), &[states]);
                let x = model.add("activation", self.block.activation, &[x]);
                let x = model.add("vocab_layer_norm", self.block.norm(), &[x]);
                self.projector.add(model, body, x)?;
            }
            _ => model.graph.output("last_hidden_state", states),
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.positions)
    }

    fn classifier_dropout(&self) -> f32 {
        self.classifier_dropout
    }
}
