//! BERT (Devlin et al., 2018), as transformers publishes it.

use crate::Result;
use crate::layer::{Add, Embedding, Linear, Positions};
use crate::models::family::heads::{self, TokenLogits};
use crate::models::family::transformers::{self, TextInputs};
use crate::models::family::{
    Assembly, BlockNames, Body, Config, EncoderBlock, Family, Head, Names,
};
use crate::network::NodeId;

const NAMES: Names = Names {
    classes: &[
        ("BertModel", Head::Features),
        ("BertForSequenceClassification", Head::Classification),
        ("BertForTokenClassification", Head::TokenClassification),
        ("BertForQuestionAnswering", Head::QuestionAnswering),
        ("BertForMaskedLM", Head::MaskedWord),
        ("BertForPreTraining", Head::MaskedWord),
    ],
    prefix: "bert.",
    heads: &["classifier", "qa_outputs", "cls"],
    spare: &["pooler", "cls"],
    buffers: &["embeddings.position_ids", "embeddings.token_type_ids"],
    ..Names::DEFAULT
};

pub struct Bert {
    vocabulary: usize,
    padding: usize,
    token_types: usize,
    positions: usize,
    layers: usize,
    block: EncoderBlock,
    classifier_dropout: f32,
    decoder: TokenLogits,
}

impl Bert {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        config.only("position_embedding_type", "absolute")?;
        let vocabulary = config.size("vocab_size", 30_522)?;
        let block = EncoderBlock::read(config, BlockNames::BERT)?;
        let table = "embeddings.word_embeddings";
        Ok(Self {
            vocabulary,
            padding: transformers::padding_token(config, 0, vocabulary)?,
            token_types: config.size("type_vocab_size", 2)?,
            positions: config.size("max_position_embeddings", 512)?,
            layers: config.depth("num_hidden_layers", 12)?,
            block,
            classifier_dropout: config.probability("classifier_dropout", block.dropout)?,
            decoder: TokenLogits {
                bias: Some("cls.predictions.bias"),
                ..TokenLogits::read(config, "cls.predictions.decoder", table, vocabulary)?
            },
        })
    }

    /// Adds to the embedding of each token those of its segment and of its position.
    fn embeddings(&self, model: &mut Assembly, words: NodeId, types: NodeId) -> NodeId {
        let width = self.block.width;
        let segments = Embedding::new(self.token_types, width);
        let segments = model.add("token_type_embeddings", segments, &[types]);
        let x = model.add("add", Add::new(), &[words, segments]);
        let x = model.add("position_embeddings", Positions::learned(self.positions, width), &[x]);
        let x = model.add("LayerNorm", self.block.norm(), &[x]);
        model.dropout("dropout", self.block.dropout, x)
    }

    fn masked_word_head(&self, model: &mut Assembly, body: &Body) -> Result<()> {
        let x = model.scope("cls.predictions.transform", |model| {
            let x = model.add("dense", Linear::new(body.width, body.width), &[body.states]);
            let x = model.add("activation", self.block.activation, &[x]);
            model.add("LayerNorm", self.block.norm(), &[x])
        });
        self.decoder.add(model, body, x)
    }
}

impl Family for Bert {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let TextInputs { ids, mask } = TextInputs::add(model);
        let types = model.graph.optional_input("token_type_ids", 0.0);
        let table = Embedding::new(self.vocabulary, self.block.width).padding_index(self.padding);
        let words = model.add(self.decoder.table, table, &[ids]);
        let mut x = model.scope("embeddings", |model| self.embeddings(model, words, types));
        for n in 0..self.layers {
            let name = format!("encoder.layer.{n}");
            x = model.scope(&name, |model| self.block.add(model, x, &[mask]));
        }
        Ok(Body::of_tokens(x, self.block.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let Body { states, width, .. } = *body;
        if head != Head::Classification {
            heads::keep_pooler(model, body);
        }
        match head {
            Head::Classification => {
                let pooled = heads::pooler(model, body);
                heads::classify(model, pooled, width, self.classifier_dropout);
            }
            Head::TokenClassification => {
                heads::classify(model, states, width, self.classifier_dropout);
            }
            Head::QuestionAnswering => {
                let logits = model.classifier("qa_outputs", width, states);
                heads::output_answer(model, logits);
            }
            Head::MaskedWord => self.masked_word_head(model, body)?,
            _ => model.graph.output("last_hidden_state", states),
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.positions)
    }

    fn takes_token_types(&self) -> bool {
        true
    }

    fn classifier_dropout(&self) -> f32 {
        self.classifier_dropout
    }
}
