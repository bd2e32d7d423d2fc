//! The parts of heads that several families have.

use super::{Assembly, Body, Config, Pooling};
use crate::error::Result;
use crate::layer::{Activation, Add, Constant, Linear, Slice};
use crate::network::NodeId;
use crate::param::Init;

/// Adds `tanh(Linear(first token))`, as the node `pooler_output`.
pub fn pooler(model: &mut Assembly, body: &Body) -> NodeId {
    let x = Pooling::FirstToken.add(model, body);
    let x = model.add("pooler.dense", Linear::new(body.width, body.width), &[x]);
    model.add("pooler_output", Activation::Tanh, &[x])
}

/// Adds the [`pooler`] if the file has one. No output needs it, but it is then written back.
pub fn keep_pooler(model: &mut Assembly, body: &Body) {
    if model.has("pooler.dense.weight") {
        pooler(model, body);
    }
}

/// Adds dropout and the layer `classifier` on vectors of this width, and the output `logits`.
pub fn classify(model: &mut Assembly, x: NodeId, width: usize, dropout: f32) {
    let x = model.dropout("dropout", dropout, x);
    let logits = model.classifier("classifier", width, x);
    model.graph.output("logits", logits);
}

/// Makes the outputs `start_logits` and `end_logits` of a classifier's (B, T, 2).
pub fn output_answer(model: &mut Assembly, logits: NodeId) {
    for (column, name) in ["start_logits", "end_logits"].into_iter().enumerate() {
        let part = model.add(name, Slice::at(2, column), &[logits]);
        model.graph.output(name, part);
    }
}

/// The last layer of a head that predicts tokens, whose weight may be the table of the embedding.
#[derive(Clone, Copy, Debug)]
pub struct TokenLogits {
    /// The layer's name.
    pub name: &'static str,
    /// The name of the embedding.
    pub table: &'static str,
    /// The name of the tensor that is the layer's bias, if it has one.
    pub bias: Option<&'static str>,
    /// The number of tokens.
    pub vocabulary: usize,
    /// Whether the configuration ties the weight to the table.
    pub is_tied: bool,
}

impl TokenLogits {
    /// Describes a layer without a bias, which is tied unless `tie_word_embeddings` says otherwise.
    pub fn read(
        config: &Config,
        name: &'static str,
        table: &'static str,
        vocabulary: usize,
    ) -> Result<Self> {
        let is_tied = config.get("tie_word_embeddings")?.unwrap_or(true);
        Ok(Self { name, table, bias: None, vocabulary, is_tied })
    }

    /// Lets a file hold a tied table only as this layer's weight. Call it before the table is added.
    pub fn find_table(&self, model: &mut Assembly) -> Result<()> {
        let table = format!("{}.weight", self.table);
        if self.is_tied && !model.has(&table) {
            model.tie(&table, &format!("{}.weight", self.name))?;
        }
        Ok(())
    }

    /// Adds the layer on `x`, which has the body's width, and the output `logits`.
    pub fn add(&self, model: &mut Assembly, body: &Body, x: NodeId) -> Result<()> {
        let Self { name, vocabulary, .. } = *self;
        let own_bias = format!("{name}.bias");
        let is_tied = self.is_tied
            && model.tie(&format!("{}.weight", self.table), &format!("{name}.weight"))?;
        let linear = Linear::new(body.width, vocabulary);
        let logits = match (body.table.filter(|_| is_tied), self.bias) {
            (Some(table), None) => model.graph.tied_head(name, table, x),
            (Some(table), Some(bias)) => {
                // Where a file holds the bias under both names, the layer's own counts.
                let is_shared = bias == own_bias || model.tie(bias, &own_bias)?;
                let bias = if is_shared { bias } else { &own_bias };
                let product = model.graph.tied_head(name, table, x);
                let bias = model.add(bias, Constant::new(&[vocabulary], Init::Constant(0.0)), &[]);
                model.add(&format!("{name}.add"), Add::new(), &[product, bias])
            }
            (None, None) => model.add(name, linear.no_bias(), &[x]),
            (None, Some(bias)) => {
                if bias != own_bias {
                    model.tie(&own_bias, bias)?;
                }
                model.add(name, linear, &[x])
            }
        };
        model.graph.output("logits", logits);
        Ok(())
    }
}
