//! MPNet (Song et al., 2020), as transformers publishes it. It is RoBERTa without segments, and with
//! one bias by distance that all its attention layers share.

use super::roberta::{self, Roberta};
use crate::Result;
use crate::layer::RelativeBias;
use crate::models::family::transformers::{self, TextInputs};
use crate::models::family::{Assembly, BlockNames, Body, Config, Family, Head, Names};

const NAMES: Names = Names {
    classes: &[
        ("MPNetModel", Head::Features),
        ("MPNetForSequenceClassification", Head::Classification),
        ("MPNetForTokenClassification", Head::TokenClassification),
        ("MPNetForQuestionAnswering", Head::QuestionAnswering),
        ("MPNetForMaskedLM", Head::MaskedWord),
    ],
    prefix: "mpnet.",
    ..roberta::NAMES
};

const BLOCK_NAMES: BlockNames = BlockNames {
    projections: ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
    attention_output: "attention.attn.o",
    attention_norm: "attention.LayerNorm",
    ..BlockNames::BERT
};

/// transformers uses these three whatever the configuration says.
const PADDING: usize = 1;
const BUCKETS: usize = 32;
const MAX_DISTANCE: usize = 128;

pub struct MpNet {
    roberta: Roberta,
    heads: usize,
}

impl MpNet {
    pub fn new(config: &Config) -> Result<Self> {
        config.only("pad_token_id", PADDING)?;
        config.only("relative_attention_num_buckets", BUCKETS)?;
        let mut roberta = Roberta::new(config)?;
        let block = &mut roberta.block;
        let heads = transformers::attention_heads(config, "num_attention_heads", block.width)?;
        block.names = BLOCK_NAMES;
        block.attention = block.attention.relative_bias();
        roberta.classifier_dropout = block.dropout;
        Ok(Self { roberta, heads })
    }
}

impl Family for MpNet {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let Roberta { layers, block, .. } = self.roberta;
        let TextInputs { ids, mask } = TextInputs::add(model);
        let words = self.roberta.words(model, ids);
        let mut x = self.roberta.with_positions(model, words, ids);
        let bias = RelativeBias::new(self.heads, BUCKETS, MAX_DISTANCE);
        let bias = model.add("encoder.relative_attention_bias", bias, &[]);
        for n in 0..layers {
            let name = format!("encoder.layer.{n}");
            x = model.scope(&name, |model| block.add(model, x, &[bias, mask]));
        }
        Ok(Body::of_tokens(x, block.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        self.roberta.add_head(head, model, body)
    }

    fn max_tokens(&self) -> Option<usize> {
        self.roberta.max_tokens()
    }

    fn classifier_dropout(&self) -> f32 {
        self.roberta.classifier_dropout
    }
}
