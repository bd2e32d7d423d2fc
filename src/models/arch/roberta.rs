//! RoBERTa (Liu et al., 2019) and XLM-RoBERTa (Conneau et al., 2019), as transformers publishes them.

use crate::Result;
use crate::layer::{Activation, Add, Embedding, Linear, PositionIds};
use crate::models::family::heads::{self, TokenLogits};
use crate::models::family::transformers::{self, TextInputs};
use crate::models::family::{
    Assembly, BlockNames, Body, Config, EncoderBlock, Family, Head, Names, Pooling,
};
use crate::network::NodeId;

pub const NAMES: Names = Names {
    classes: &[
        ("RobertaModel", Head::Features),
        ("RobertaForSequenceClassification", Head::Classification),
        ("RobertaForTokenClassification", Head::TokenClassification),
        ("RobertaForQuestionAnswering", Head::QuestionAnswering),
        ("RobertaForMaskedLM", Head::MaskedWord),
    ],
    prefix: "roberta.",
    heads: &["classifier", "qa_outputs", "lm_head"],
    spare: &["pooler", "lm_head"],
    buffers: &["embeddings.position_ids", "embeddings.token_type_ids"],
    ..Names::DEFAULT
};

const XLM_NAMES: Names = Names {
    classes: &[
        ("XLMRobertaModel", Head::Features),
        ("XLMRobertaForSequenceClassification", Head::Classification),
        ("XLMRobertaForTokenClassification", Head::TokenClassification),
        ("XLMRobertaForQuestionAnswering", Head::QuestionAnswering),
        ("XLMRobertaForMaskedLM", Head::MaskedWord),
    ],
    ..NAMES
};

/// MPNet has these embeddings and heads too, so it builds on the fields.
pub struct Roberta {
    names: Names,
    padding: usize,
    pub layers: usize,
    pub block: EncoderBlock,
    pub classifier_dropout: f32,
    vocabulary: usize,
    token_types: usize,
    /// The rows of the table of positions, of which those up to `padding` are no token's.
    positions: usize,
    decoder: TokenLogits,
}

impl Roberta {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        config.only("position_embedding_type", "absolute")?;
        let vocabulary = config.size("vocab_size", 50_265)?;
        let positions = config.size("max_position_embeddings", 512)?;
        let padding = transformers::padding_token(config, 1, vocabulary)?;
        if positions <= padding + 1 {
            let problem = "`max_position_embeddings` must be above `pad_token_id` + 1";
            return Err(config.wrong(format_args!("{problem}, found {positions}")));
        }
        let block = EncoderBlock::read(config, BlockNames::BERT)?;
        let table = "embeddings.word_embeddings";
        Ok(Self {
            names: NAMES,
            padding,
            layers: config.depth("num_hidden_layers", 12)?,
            block,
            classifier_dropout: config.probability("classifier_dropout", block.dropout)?,
            vocabulary,
            token_types: config.size("type_vocab_size", 2)?,
            positions,
            decoder: TokenLogits {
                bias: Some("lm_head.bias"),
                ..TokenLogits::read(config, "lm_head.decoder", table, vocabulary)?
            },
        })
    }

    pub fn xlm(config: &Config) -> Result<Self> {
        Ok(Self { names: XLM_NAMES, ..Self::new(config)? })
    }

    /// Adds the embedding of each token.
    pub fn words(&self, model: &mut Assembly, ids: NodeId) -> NodeId {
        let table = Embedding::new(self.vocabulary, self.block.width).padding_index(self.padding);
        model.add(self.decoder.table, table, &[ids])
    }

    /// Adds to `x` the embedding of each token's position, and normalises the sum.
    pub fn with_positions(&self, model: &mut Assembly, x: NodeId, ids: NodeId) -> NodeId {
        model.scope("embeddings", |model| {
            let counter = PositionIds::new(self.positions, self.padding);
            let places = model.add("position_ids", counter, &[ids]);
            let table =
                Embedding::new(self.positions, self.block.width).padding_index(self.padding);
            let positions = model.add("position_embeddings", table, &[places]);
            let x = model.add("add_positions", Add::new(), &[x, positions]);
            let x = model.add("LayerNorm", self.block.norm(), &[x]);
            model.dropout("dropout", self.block.dropout, x)
        })
    }

    fn classification_head(&self, model: &mut Assembly, body: &Body) {
        let x = Pooling::FirstToken.add(model, body);
        let logits = model.scope("classifier", |model| {
            let x = model.dropout("input_dropout", self.classifier_dropout, x);
            let x = model.add("dense", Linear::new(body.width, body.width), &[x]);
            let x = model.add("activation", Activation::Tanh, &[x]);
            let x = model.dropout("dropout", self.classifier_dropout, x);
            model.classifier("out_proj", body.width, x)
        });
        model.graph.output("logits", logits);
    }

    fn masked_word_head(&self, model: &mut Assembly, body: &Body) -> Result<()> {
        let x = model.scope("lm_head", |model| {
            let x = model.add("dense", Linear::new(body.width, body.width), &[body.states]);
            // This is GELU whatever `hidden_act` says.
            let x = model.add("activation", Activation::Gelu, &[x]);
            model.add("layer_norm", self.block.norm(), &[x])
        });
        self.decoder.add(model, body, x)
    }
}

impl Family for Roberta {
    fn names(&self) -> Names {
        self.names
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let TextInputs { ids, mask } = TextInputs::add(model);
        let types = model.graph.optional_input("token_type_ids", 0.0);
        let words = self.words(model, ids);
        let segments = Embedding::new(self.token_types, self.block.width);
        let segments = model.add("embeddings.token_type_embeddings", segments, &[types]);
        let x = model.add("embeddings.add", Add::new(), &[words, segments]);
        let mut x = self.with_positions(model, x, ids);
        for n in 0..self.layers {
            let name = format!("encoder.layer.{n}");
            x = model.scope(&name, |model| self.block.add(model, x, &[mask]));
        }
        Ok(Body::of_tokens(x, self.block.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let Body { states, width, .. } = *body;
        match head {
            Head::Classification => self.classification_head(model, body),
            Head::TokenClassification => {
                heads::classify(model, states, width, self.classifier_dropout);
            }
            Head::QuestionAnswering => {
                let logits = model.classifier("qa_outputs", width, states);
                heads::output_answer(model, logits);
            }
            Head::MaskedWord => self.masked_word_head(model, body)?,
            _ => {
                heads::keep_pooler(model, body);
                model.graph.output("last_hidden_state", states);
            }
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.positions - self.padding - 1)
    }

    fn classifier_dropout(&self) -> f32 {
        self.classifier_dropout
    }
}
