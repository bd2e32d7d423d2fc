//! Networks with an output for each way to use each layer. `modules.py` has them in PyTorch.

use gemmnet::layer::*;
use gemmnet::network::{GraphBuilder, MultiHeadAttention, NodeId, TransformerLayer};
use gemmnet::{Init, Network, Shape};

/// The inputs that every network has, whether or not it reads them.
#[derive(Clone, Copy)]
struct Inputs {
    x: NodeId,
    memory: NodeId,
    mask: NodeId,
    memory_mask: NodeId,
    tokens: NodeId,
    state: NodeId,
}

type Outputs = Vec<(&'static str, NodeId)>;

pub fn all() -> [(&'static str, Network); 5] {
    [
        ("attention", network(attention)),
        ("blocks", network(blocks)),
        ("recurrent", network(recurrent)),
        ("small", network(small)),
        ("biased", network(biased)),
    ]
}

fn network(layers: fn(&mut GraphBuilder, Inputs) -> Outputs) -> Network {
    let mut graph = Network::graph();
    let [x, memory] = ["x", "memory"].map(|name| graph.input(name, &[Shape::ANY, 12]));
    let [mask, memory_mask, tokens] =
        ["mask", "memory_mask", "tokens"].map(|name| graph.input(name, &[Shape::ANY]));
    let state = graph.input("state", &[2, 6]);
    for (name, node) in layers(&mut graph, Inputs { x, memory, mask, memory_mask, tokens, state }) {
        graph.output(name, node);
    }
    graph.build().unwrap()
}

fn attention(
    graph: &mut GraphBuilder,
    Inputs { x, memory, mask, memory_mask, .. }: Inputs,
) -> Outputs {
    let keys = graph.add_named("key", Linear::new(12, 4), &[memory]);
    let values = graph.add_named("value", Linear::new(12, 6), &[memory]);
    let fused = graph.add_named("fused", Linear::new(12, 16), &[x]);
    let causal = |heads| Attention::new(heads).causal();
    vec![
        ("plain", graph.add(Attention::new(3), &[x, x, x])),
        ("causal", graph.add(causal(2), &[x])),
        ("masked", graph.add(causal(4), &[x, x, x, mask])),
        ("cross", graph.add(Attention::new(2), &[x, memory, memory, memory_mask])),
        ("grouped", graph.add(causal(6).key_heads(2).rotary(100.0), &[x, keys, values])),
        ("more_queries", graph.add(causal(3).rotary(50.0), &[memory, x, x])),
        ("rotary", graph.add(causal(2).key_heads(1).rotary(10_000.0), &[fused, mask])),
    ]
}

fn blocks(
    graph: &mut GraphBuilder,
    Inputs { x, memory, memory_mask, tokens, .. }: Inputs,
) -> Outputs {
    let (own, cross) =
        (MultiHeadAttention::new(12, 3).causal(), MultiHeadAttention::new(12, 2).no_bias());
    let last = TransformerLayer::new(12, 4, 7);
    let first = TransformerLayer::new(12, 2, 5).norm_first().causal().no_bias();
    let first = first.activation(Activation::Gelu).epsilon(1e-3);
    let table = graph.add_named("table", Embedding::new(7, 12).padding_index(2), &[tokens]);
    let embedded = graph.add_named("places", Positions::learned(9, 12), &[table]);
    let normal = graph.add_named("rms", RmsNorm::new(12).epsilon(1e-4), &[embedded]);
    let odd = graph.add(Slice::new(2, ..5), &[x]);
    vec![
        ("own", graph.multi_head_attention("own", own, &[x])),
        ("cross", graph.multi_head_attention("cross", cross, &[x, memory, memory, memory_mask])),
        ("last", graph.transformer_layer("last", last, &[memory, memory_mask])),
        ("first", graph.transformer_layer("first", first, &[x])),
        ("tied", graph.tied_head("head", table, normal)),
        ("sinusoidal", graph.add(Positions::sinusoidal(), &[odd])),
    ]
}

fn recurrent(graph: &mut GraphBuilder, Inputs { x, mask, state, .. }: Inputs) -> Outputs {
    let hidden = graph.add(Slice::new(1, ..1), &[state]);
    let lstm = graph.recurrent("both_lstm", Lstm::new(12, 3).bidirectional(), &[x, mask, state]);
    let gru = graph.recurrent("both_gru", Gru::new(12, 2).bidirectional(), &[x, mask]);
    vec![
        ("lstm", graph.add_named("lstm", Lstm::new(12, 5), &[x])),
        ("gru", graph.add_named("gru", Gru::new(12, 6), &[x, hidden])),
        ("lstm_steps", lstm.steps),
        ("lstm_state", lstm.state),
        ("lstm_hidden", lstm.hidden),
        ("gru_steps", gru.steps),
        ("gru_hidden", gru.hidden),
    ]
}

fn small(graph: &mut GraphBuilder, Inputs { x, mask, .. }: Inputs) -> Outputs {
    let constants: [(_, &[usize]); 3] =
        [("token", &[1, 1, 12]), ("tokens_of_two_axes", &[2, 12]), ("offset", &[12])];
    let [token, two_tokens, offset] = constants
        .map(|(name, shape)| graph.add_named(name, Constant::new(shape, Init::Normal(1.0)), &[]));
    let grid = graph.add(Reshape::new(&[Shape::ANY, 3, 4]), &[x]);
    let later = graph.add(Slice::new(1, 1..), &[x]);
    let inner = graph.add(Slice::new(1, 1..).counted_from_end(), &[later]);
    let exponential = graph.add(Exp::new(), &[x]);
    let positive = graph.add(Scale::new(0.5).offset(1.0), &[exponential]);
    let first = graph.add(Slice::new(1, 0..1), &[positive]);
    vec![
        ("permuted", graph.add(Permute::new(&[0, 3, 1, 2]), &[grid])),
        ("sliced", graph.add(Slice::new(2, 2..=6), &[inner])),
        ("last", graph.add(Slice::at(1, 0).counted_from_end(), &[x])),
        ("difference", graph.add(Sub::new(), &[offset, x])),
        ("quotient", graph.add(Div::new(), &[x, first])),
        ("logarithm", graph.add(Log::new(), &[positive])),
        ("sum", graph.add(Sum::new(2), &[x])),
        ("max", graph.add(Max::new(2), &[x])),
        ("masked_sum", graph.add(Sum::new(1), &[x, mask])),
        ("masked_mean", graph.add(Mean::new(1), &[x, mask])),
        ("masked_max", graph.add(Max::new(1), &[x, mask])),
        ("with_tokens", graph.add(Concat::new(1), &[token, x, two_tokens])),
        ("normal", graph.add_named("norm", LayerNorm::new(12).no_bias(), &[x])),
    ]
}

fn biased(graph: &mut GraphBuilder, inputs: Inputs) -> Outputs {
    let Inputs { x, memory, mask, memory_mask, .. } = inputs;
    let near = graph.add_named("near", Constant::new(&[2, 5], Init::Normal(1.0)), &[]);
    let keys = graph.add_named("key", Linear::new(12, 6), &[memory]);
    let pairs = graph.add(MatMul::new().transpose_right(), &[x, memory]);
    let pairs = graph.add(Activation::Tanh, &[pairs]);
    let by_key = graph.add(Slice::new(1, ..1), &[pairs]);
    let by_key = graph.add(Reshape::new(&[1, 1, Shape::ANY]), &[by_key]);
    let by_head = graph.add_named("head", Linear::new(12, 4).no_bias(), &[memory]);
    let by_head = graph.add(Permute::new(&[0, 2, 1]), &[by_head]);
    let by_head = graph.add(Reshape::new(&[4, 1, Shape::ANY]), &[by_head]);
    let relative = Attention::new(2).relative_bias();
    let grouped = Attention::new(4).key_heads(2).bias();
    vec![
        ("scaled", graph.add(Attention::new(3).scale(0.25), &[x, x, x])),
        ("relative", graph.add(relative.causal().scale(1.0), &[x, near, mask])),
        ("relative_cross", graph.add(relative, &[x, memory, memory, near])),
        ("by_key", graph.add(grouped, &[x, keys, keys, by_key])),
        ("by_head", graph.add(grouped.scale(0.5), &[x, keys, keys, by_head, memory_mask])),
    ]
}
