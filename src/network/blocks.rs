//! Groups of layers that are added under one name, with the tensors of PyTorch's modules.

use super::{GraphBuilder, NodeId};
use crate::error::Error;
use crate::layer::{
    Activation, Add, Attention, Dropout, LayerNorm, Linear, MatMul, RecurrentLayer, Slice,
};
use crate::param::Init;

/// The settings of [`GraphBuilder::multi_head_attention`].
#[derive(Clone, Copy, Debug)]
pub struct MultiHeadAttention {
    width: usize,
    heads: usize,
    attention: Attention,
    has_bias: bool,
}

/// The settings of [`GraphBuilder::transformer_layer`].
#[derive(Clone, Copy, Debug)]
pub struct TransformerLayer {
    attention: MultiHeadAttention,
    hidden: usize,
    activation: Activation,
    dropout: f32,
    epsilon: f32,
    norm_first: bool,
}

/// The nodes of [`GraphBuilder::recurrent`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Recurrence {
    /// The hidden state after every step, as (B, T, directions · hidden).
    pub steps: NodeId,
    /// Each direction's hidden state after its last real step, as (B, directions · hidden).
    pub hidden: NodeId,
    /// The whole last state, in the shape that the layer takes as a first state.
    pub state: NodeId,
}

impl MultiHeadAttention {
    /// Describes attention with biases and no dropout, whose heads share this width.
    pub fn new(width: usize, heads: usize) -> Self {
        Self { width, heads, attention: Attention::new(heads), has_bias: true }
    }

    /// Hides from each step the later ones.
    pub fn causal(self) -> Self {
        Self { attention: self.attention.causal(), ..self }
    }

    /// Drops each weight of the softmax with this probability, in training.
    pub fn dropout(self, probability: f32) -> Self {
        Self { attention: self.attention.dropout(probability), ..self }
    }

    /// Leaves the biases of both projections out.
    pub fn no_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }
}

impl TransformerLayer {
    /// Describes a layer whose feed-forward part has `hidden` features. As in PyTorch, it has ReLU and
    /// a dropout of 0.1, and normalises after each sum.
    pub fn new(width: usize, heads: usize, hidden: usize) -> Self {
        let attention = MultiHeadAttention::new(width, heads);
        let activation = Activation::Relu;
        Self { attention, hidden, activation, dropout: 0.1, epsilon: 1e-5, norm_first: false }
    }

    /// Normalises the input of each part, instead of each sum.
    pub fn norm_first(self) -> Self {
        Self { norm_first: true, ..self }
    }

    /// Hides from each step the later ones.
    pub fn causal(self) -> Self {
        Self { attention: self.attention.causal(), ..self }
    }

    /// Sets the probability of all four dropouts.
    pub fn dropout(self, probability: f32) -> Self {
        Self { dropout: probability, ..self }
    }

    /// Sets the activation of the feed-forward part.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Sets the ε of both normalisations, which is 10⁻⁵ by default.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Leaves every bias out.
    pub fn no_bias(self) -> Self {
        Self { attention: self.attention.no_bias(), ..self }
    }
}

impl GraphBuilder {
    /// Adds `nn.MultiheadAttention(batch_first=True)`, with the parameters `name.in_proj_weight`,
    /// `name.out_proj.weight` and their biases.
    ///
    /// The inputs are `[x]` for self-attention, or `[queries, keys, values]`. One more is a (B, T) mask of
    /// the keys, in which 1 keeps: the opposite of PyTorch's `key_padding_mask`.
    pub fn multi_head_attention(
        &mut self,
        name: &str,
        settings: MultiHeadAttention,
        inputs: &[NodeId],
    ) -> NodeId {
        let MultiHeadAttention { width, heads, attention, has_bias } = settings;
        if !width.is_multiple_of(heads) {
            let expected = format!("a number that divides the width of {width}");
            self.fail(Error::setting(format_args!("`{name}`: heads"), expected, heads));
        }
        let (sources, mask) =
            inputs.split_at(inputs.len().min(if inputs.len() < 3 { 1 } else { 3 }));
        let in_proj =
            Linear::new(width, width.saturating_mul(3)).init(Init::Xavier, Init::Constant(0.0));
        let first = self.add_named(
            name,
            in_proj.with_bias(has_bias).prefixed("in_proj_"),
            &sources[..sources.len().min(1)],
        );
        let mut operands = vec![first];
        // A node that is several of the sources is projected once.
        for (index, &source) in sources.iter().enumerate().skip(1) {
            let earlier = sources[..index].iter().position(|&other| other == source);
            operands.push(
                earlier.map_or_else(|| self.reuse(first, &[source]), |earlier| operands[earlier]),
            );
        }
        self.scope(name, |graph| {
            if operands.iter().all(|&operand| operand == first) {
                operands.truncate(1);
            } else {
                for ((operand, name), part) in operands.iter_mut().zip(["q", "k", "v"]).zip(0..) {
                    let columns = width.saturating_mul(part)..width.saturating_mul(part + 1);
                    *operand = graph.add_named(name, Slice::new(2, columns), &[*operand]);
                }
            }
            let heads = graph.add_named("heads", attention, &[&operands, mask].concat());
            let out_proj = Linear::new(width, width).init(Init::PyTorch, Init::Constant(0.0));
            graph.add_named("out_proj", out_proj.with_bias(has_bias), &[heads])
        })
    }

    /// Adds `nn.TransformerEncoderLayer(batch_first=True)`, whose parameters are under `name.self_attn`,
    /// `name.linear1`, `name.linear2`, `name.norm1` and `name.norm2`.
    ///
    /// The inputs are (B, T, width) and, if there is padding, a (B, T) mask in which 1 keeps.
    pub fn transformer_layer(
        &mut self,
        name: &str,
        settings: TransformerLayer,
        inputs: &[NodeId],
    ) -> NodeId {
        let TransformerLayer { attention, hidden, activation, dropout, .. } = settings;
        let MultiHeadAttention { width, has_bias, .. } = attention;
        let (&[x] | &[x, _]) = inputs else {
            self.fail(Error::shape(
                format_args!("`{name}`: number of inputs"),
                "1, or 2 with a mask",
                inputs.len(),
            ));
            return self.add_named(name, activation, inputs);
        };
        self.scope(name, |graph| {
            let x = graph.residual(&settings, 1, x, |graph, x| {
                graph.multi_head_attention(
                    "self_attn",
                    attention.dropout(dropout),
                    &[&[x], &inputs[1..]].concat(),
                )
            });
            graph.residual(&settings, 2, x, |graph, x| {
                let x = graph.add_named(
                    "linear1",
                    Linear::new(width, hidden).with_bias(has_bias),
                    &[x],
                );
                let x = graph.add_named("activation", activation, &[x]);
                let x = graph.add_named("dropout", Dropout::new(dropout), &[x]);
                graph.add_named("linear2", Linear::new(hidden, width).with_bias(has_bias), &[x])
            })
        })
    }

    /// Adds part number `number` of a transformer layer, with its normalisation, dropout and sum.
    fn residual(
        &mut self,
        settings: &TransformerLayer,
        number: usize,
        x: NodeId,
        part: impl FnOnce(&mut Self, NodeId) -> NodeId,
    ) -> NodeId {
        let TransformerLayer { attention, dropout, epsilon, norm_first, .. } = *settings;
        let normalize = |graph: &mut Self, x| {
            let norm =
                LayerNorm::new(attention.width).epsilon(epsilon).with_bias(attention.has_bias);
            graph.add_named(&format!("norm{number}"), norm, &[x])
        };
        let input = if norm_first { normalize(self, x) } else { x };
        let change = part(self, input);
        let change = self.add_named(&format!("dropout{number}"), Dropout::new(dropout), &[change]);
        let sum = self.add_named(&format!("sum{number}"), Add::new(), &[x, change]);
        if norm_first { sum } else { normalize(self, sum) }
    }

    /// Adds a Linear without a bias whose weight is the table of an [`Embedding`](crate::layer::Embedding):
    /// `x · tableᵀ`. The table stays one parameter, which gets both gradients.
    pub fn tied_head(&mut self, name: &str, embedding: NodeId, x: NodeId) -> NodeId {
        let table = self.reuse(embedding, &[]);
        self.add_named(name, MatMul::new().transpose_right(), &[x, table])
    }

    /// Adds an [`Lstm`](crate::layer::Lstm) or a [`Gru`](crate::layer::Gru) on its usual inputs, with
    /// nodes for its last state as well as for its steps.
    pub fn recurrent(
        &mut self,
        name: &str,
        layer: impl RecurrentLayer,
        inputs: &[NodeId],
    ) -> Recurrence {
        let layer = layer.into_recurrent().appending_state(true);
        let parts = layer.state_parts();
        let all = self.add_named(name, layer, inputs);
        self.scope(name, |graph| {
            let mut take =
                |name, slice: Slice| graph.add_named(name, slice.counted_from_end(), &[all]);
            Recurrence {
                steps: take("steps", Slice::new(1, parts..)),
                hidden: take("hidden", Slice::at(1, parts - 1)),
                state: take("state", Slice::new(1, ..parts)),
            }
        })
    }
}
