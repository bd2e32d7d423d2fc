//! The networks and data that these tests share.

use std::collections::BTreeMap;

use gemmnet::layer::{
    Activation, Add, Backward, BatchNorm, Concat, Constant, Dropout, Embedding, Forward,
    L2Normalize, Layer, LayerNorm, Linear, LogSoftmax, MatMul, Mean, Mul, Param, Reshape, Scale,
    Softmax, StopGradient,
};
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array1, Array2, ArrayD};
use gemmnet::network::{GraphBuilder, Normalization};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Init, Network, Result, Shape, Trainer};

pub type Arrays = BTreeMap<String, ArrayD<f32>>;

/// Scattered values from −1 to 1, by integer arithmetic, so that no library's release changes them.
pub fn values(rows: usize, columns: usize, seed: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(row, column)| {
        let place = row * columns + column + 1000 * seed;
        ((place * place * 31 + place * 7919) % 2003) as f32 / 1001.0 - 1.0
    })
}

/// Six features, far from standard, and one of three classes for each row.
pub fn classes(rows: usize) -> Dataset<'static> {
    let x = values(rows, 6, 1);
    let label = |row| usize::from(x[[row, 0]] > 0.0) + usize::from(x[[row, 1]] > x[[row, 2]]);
    let labels = Array1::from_shape_fn(rows, label);
    Dataset::new(x * 3.0 + 5.0, labels).unwrap()
}

/// For [`classes`], with dropout and running statistics.
pub fn classifier(seed: u64) -> Network {
    let builder = Network::mlp(&[6, 16, 3]).normalization(Normalization::Batch).dropout(0.2);
    builder.seed(seed).build().unwrap()
}

pub fn activations(slope: f32, alpha: f32) -> [Activation; 9] {
    [
        Activation::Relu,
        Activation::LeakyRelu(slope),
        Activation::Elu(alpha),
        Activation::Sigmoid,
        Activation::Tanh,
        Activation::Gelu,
        Activation::GeluTanh,
        Activation::Silu,
        Activation::Softplus,
    ]
}

/// Every built-in layer, a shared layer, and broadcasting. `scripts/interop/modules.py` mirrors it.
fn every_layer_graph(fixed_input: bool) -> GraphBuilder {
    let mut graph = Network::graph();
    let (x, tokens) = (graph.input("x", &[6]), graph.input("tokens", &[3]));

    let z = graph.add_named("fc", Linear::new(6, 8).no_bias(), &[x]);
    let z = graph.add_named("norm", BatchNorm::new(8).epsilon(1e-3).momentum(0.2), &[z]);
    let activated = activations(0.2, 0.7).map(|activation| graph.add(activation, &[z]));
    let activated = graph.add(Concat::new(1), &activated);
    let dropped = graph.add(Dropout::new(0.25), &[activated]);
    let features = graph.add_named("mix", Linear::new(72, 4), &[dropped]);

    let embedded = graph.add_named("embed", Embedding::new(5, 4), &[tokens]);
    let places = graph.add_named("places", Constant::new(&[3, 4], Init::Normal(0.5)), &[]);
    let sequence = graph.add(Add::new(), &[embedded, places]);
    let sequence = graph.add_named("token_norm", BatchNorm::new(3), &[sequence]);
    let queries = graph.add_named("shared", Linear::new(4, 4), &[sequence]);
    let keys = graph.reuse(queries, &[embedded]);
    let scores = graph.add(MatMul::new().transpose_right(), &[queries, keys]);
    let scores = graph.add(Scale::new(0.5), &[scores]);
    let weights = graph.add(Softmax::new(), &[scores]);
    let attended = graph.add(MatMul::new().transpose_left(), &[weights, sequence]);
    let attended = graph.add_named("layer_norm", LayerNorm::new(4).epsilon(1e-4), &[attended]);
    let pooled = graph.add(Mean::new(1), &[attended]);

    let gate = graph.add(StopGradient::new(), &[features]);
    let gated = graph.add(Mul::new(), &[pooled, gate]);
    let joined = graph.add(Add::new(), &[gated, features]);
    let unit = graph.add(L2Normalize::new(), &[joined]);
    let grid = graph.add(Reshape::new(&[2, 2]), &[unit]);
    let grid = graph.add(LogSoftmax::new(), &[grid]);
    let amounts = graph.add_named("amounts", Linear::new(4, 2), &[joined]);
    let logits = graph.add_named("head", Linear::new(4, 3), &[joined]);
    graph.output("logits", logits);
    graph.output("amounts", amounts);
    graph.output("grid", grid);
    graph.output("activated", activated);
    if fixed_input {
        let basis = graph.fixed_input("basis", &[4, 2]);
        let projected = graph.add(MatMul::new(), &[unit, basis]);
        graph.output("projected", projected);
    }
    graph
}

pub fn untrained_every_layer() -> Network {
    every_layer_graph(true).seed(1).build().unwrap()
}

/// Trained a little, so that it has scaling, links, and no parameter at its first value.
pub fn every_layer() -> Network {
    // The trainer cannot feed a fixed input, so a twin without it learns the weights.
    let mut twin = every_layer_graph(false).seed(2).build().unwrap();
    let mut inputs = every_layer_inputs(40);
    let data = Dataset::builder()
        .input("x", inputs.remove("x").unwrap())
        .input("tokens", inputs.remove("tokens").unwrap())
        .target("logits", Array1::from_shape_fn(40, |row| row % 3))
        .target("amounts", values(40, 2, 4) * 2.0 + 1.0);
    Trainer::new(CrossEntropy::new(), Adam::new(0.01))
        .output_loss("amounts", Mse::new(), 0.5)
        .standardize()
        .batch_size(8)
        .epochs(3)
        .fit(&mut twin, &data.build().unwrap())
        .unwrap();
    let mut net = untrained_every_layer();
    let weights = gemmnet::io::StateDict::from_bytes(&twin.to_bytes().unwrap()).unwrap();
    net.load_state_dict(&weights).unwrap();
    net.set_frozen("embed", true).unwrap();
    net.param_mut("head.bias").unwrap().set_learning_rate_multiplier(2.0).unwrap();
    net.param_mut("head.bias").unwrap().set_decay_multiplier(0.0).unwrap();
    net
}

pub fn every_layer_inputs(rows: usize) -> Arrays {
    let tokens = values(rows, 3, 2).mapv(|value| (2.0 * value + 2.0).round());
    let arrays =
        [("x", values(rows, 6, 1) * 3.0 + 5.0), ("tokens", tokens), ("basis", values(4, 2, 3))];
    arrays.map(|(name, array)| (name.to_owned(), array.into_dyn())).into()
}

pub fn run(net: &Network, inputs: &Arrays) -> Result<Arrays> {
    net.predict_named(
        &inputs.iter().map(|(name, array)| (name.as_str(), array as _)).collect::<Vec<_>>(),
    )
}

/// Of two sets of outputs, which must have the same names and shapes, and no NaN.
pub fn largest_difference(ours: &Arrays, theirs: &Arrays) -> f32 {
    assert!(ours.keys().eq(theirs.keys()), "{:?} against {:?}", ours.keys(), theirs.keys());
    let differences = ours.iter().flat_map(|(name, ours)| {
        assert_eq!(ours.shape(), theirs[name].shape(), "{name}");
        (ours - &theirs[name]).abs()
    });
    differences.inspect(|difference| assert!(difference.is_finite())).fold(0.0, f32::max)
}

/// The bits of every parameter.
pub fn bits(net: &Network) -> Vec<u32> {
    net.params().flat_map(|(_, param)| param.value()).map(|value| value.to_bits()).collect()
}

/// A user's own layer: it multiplies by one learned number.
#[derive(Clone)]
struct Gain([Param; 1]);

impl Layer for Gain {
    fn kind(&self) -> &'static str {
        "Gain"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let y = &pass.input(0) * self.0[0].value()[[0, 0]];
        pass.output().assign(&y);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = &pass.output_gradient() * self.0[0].value()[[0, 0]];
        pass.input_gradient(0).into_iter().for_each(|mut dx| dx += &dy);
        Ok(())
    }

    fn params(&self) -> &[Param] {
        &self.0
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.0
    }
}

/// For [`classes`].
pub fn with_own_layer(seed: u64) -> Network {
    let gain = Gain([Param::new("gain", &[1], Init::Uniform(2.0))]);
    Network::sequential(&[6]).layer(Linear::new(6, 3)).layer(gain).seed(seed).build().unwrap()
}

/// Asserts that `result` is an error whose message has all of these parts.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not in: {message}");
}
