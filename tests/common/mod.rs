//! Data, networks and assertions that several test binaries share.

// No binary uses all of them.
#![allow(dead_code)]

use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Constant, Dropout, Embedding, L2Normalize, LayerNorm,
    Linear, LogSoftmax, MatMul, Mean, Mul, Reshape, Scale, Softmax, StopGradient,
};
use gemmnet::loss::Loss;
use gemmnet::ndarray::{Array, Array1, Array2, ArrayRef, ArrayView2, Dimension, IntoDimension};
use gemmnet::optim::{AdaDelta, AdaGrad, Adam, AdamW, RmsProp, Sgd};
use gemmnet::{Init, Network, Result, Trainer};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

pub const ACTIVATIONS: [Activation; 9] = [
    Activation::Relu,
    Activation::LeakyRelu(0.2),
    Activation::Elu(1.5),
    Activation::Sigmoid,
    Activation::Tanh,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Silu,
    Activation::Softplus,
];

/// Uniform between −1 and 1.
pub fn random<S: IntoDimension>(shape: S, seed: u64) -> Array<f32, S::Dim> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array::from_shape_simple_fn(shape.into_dimension(), || rng.random_range(-1.0..1.0))
}

/// Examples whose class is the place of the largest of their first `classes` values.
pub fn classified(dim: (usize, usize), classes: usize) -> (Array2<f32>, Array1<usize>) {
    let x = random(dim, 1);
    let label = |row| (0..classes).max_by(|&a, &b| x[[row, a]].total_cmp(&x[[row, b]])).unwrap();
    let labels = (0..dim.0).map(label).collect();
    (x, labels)
}

/// `a · b` in f64, without BLAS.
pub fn product_by_loops<A: Copy + Into<f64>>(
    a: ArrayView2<'_, A>,
    b: ArrayView2<'_, A>,
) -> Array2<f64> {
    let [rows, columns] = [a.view(), b.t()].map(|x| x.as_standard_layout().mapv(A::into));
    Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| (&rows.row(i) * &columns.row(j)).sum())
}

/// Every parameter, one after another.
pub fn weights(network: &Network) -> Array1<f32> {
    network.params().flat_map(|(_, param)| param.value()).copied().collect()
}

#[track_caller]
pub fn assert_same_bits(case: &str, found: &Network, expected: &Network) {
    assert_eq!(found.params().count(), expected.params().count(), "{case}");
    for ((name, found), (_, expected)) in found.params().zip(expected.params()) {
        let [found, expected] = [found, expected].map(|param| param.value().mapv(f32::to_bits));
        assert!(found == expected, "{case}: `{name}` differs");
    }
}

/// No difference may exceed `tolerance` times the largest expected magnitude.
#[track_caller]
pub fn assert_close<A: Copy + Into<f64>, B: Copy + Into<f64>>(
    case: &str,
    found: &ArrayRef<A, impl Dimension>,
    expected: &ArrayRef<B, impl Dimension>,
    tolerance: f64,
) {
    assert_eq!(found.shape(), expected.shape(), "{case}");
    let scale = expected.iter().map(|&value| value.into().abs()).fold(0.0, f64::max);
    for (at, (&found, &expected)) in found.iter().zip(expected.iter()).enumerate() {
        let (found, expected): (f64, f64) = (found.into(), expected.into());
        let close = (found - expected).abs() <= tolerance * scale;
        assert!(close, "{case}: value {at} is {found}, not {expected} (largest {scale})");
    }
}

/// The result must be an error whose message has all of these parts.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted, instead of an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// Chooses whether a Linear's weight gradient goes tile by tile into the optimizer, or is stored.
pub trait FusedUpdate {
    fn fused_update(self, is_fused: bool) -> Self;
}

impl FusedUpdate for Trainer<'_> {
    /// The norm needs every gradient stored, and changes nothing else.
    fn fused_update(self, is_fused: bool) -> Self {
        if is_fused { self } else { self.track_gradient_norm() }
    }
}

/// A trainer for each built-in optimizer.
pub fn every_optimizer<'a>(loss: impl Loss + Clone + 'a) -> [(&'static str, Trainer<'a>); 8] {
    let loss = || loss.clone();
    [
        ("SGD", Trainer::new(loss(), Sgd::new(0.01))),
        ("momentum", Trainer::new(loss(), Sgd::new(0.01).momentum(0.9).weight_decay(1e-3))),
        ("Nesterov", Trainer::new(loss(), Sgd::new(0.01).momentum(0.9).nesterov())),
        ("AdaGrad", Trainer::new(loss(), AdaGrad::new(0.01).l1_decay(1e-4))),
        ("RMSProp", Trainer::new(loss(), RmsProp::new(1e-3))),
        ("AdaDelta", Trainer::new(loss(), AdaDelta::new(1.0))),
        ("Adam", Trainer::new(loss(), Adam::new(1e-3))),
        ("AdamW", Trainer::new(loss(), AdamW::new(1e-3))),
    ]
}

const TOKENS: usize = 8;
const VOCABULARY: usize = 20;

/// Rows of tokens for [`every_layer`], and their classes.
pub fn tokens(rows: usize) -> (Array2<usize>, Array1<usize>) {
    let (x, labels) = classified((rows, TOKENS), 5);
    (x.mapv(|x| ((x + 1.0) / 2.0 * VOCABULARY as f32) as usize), labels)
}

/// A classifier of [`tokens`] that uses each built-in layer, one of them twice.
pub fn every_layer(width: usize) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("input", &[TOKENS]);
    let x = graph.add(Embedding::new(VOCABULARY, width), &[tokens]);
    let position = graph.add(Constant::new(&[TOKENS, width], Init::Normal(0.1)), &[]);
    let x = graph.add(Add::new(), &[x, position]);
    let normal = graph.add(LayerNorm::new(width), &[x]);

    let queries = graph.add(Linear::new(width, width), &[normal]);
    let keys = graph.reuse(queries, &[x]);
    let scores = graph.add(MatMul::new().transpose_right(), &[queries, keys]);
    let scores = graph.add(Scale::new(0.1), &[scores]);
    let attention = graph.add(Softmax::new(), &[scores]);
    let x = graph.add(MatMul::new(), &[attention, normal]);
    let mixer = graph.add(Constant::new(&[width, width], Init::Xavier), &[]);
    let x = graph.add(MatMul::new(), &[x, mixer]);
    let x = graph.add(Dropout::new(0.2), &[x]);
    let x = graph.add(Activation::Gelu, &[x]);

    let mean = graph.add(Mean::new(1), &[x]);
    let direction = graph.add(L2Normalize::new(), &[mean]);
    let flat = graph.add(Reshape::new(&[TOKENS * width]), &[x]);
    let dense = graph.add(Linear::new(TOKENS * width, width).no_bias(), &[flat]);
    let dense = graph.add(BatchNorm::new(width), &[dense]);
    let fixed = graph.add(StopGradient::new(), &[dense]);
    let mut parts = vec![graph.add(Mul::new(), &[direction, fixed])];
    for activation in ACTIVATIONS {
        let z = graph.add(Linear::new(width, width), &[dense]);
        parts.push(graph.add(activation, &[z]));
    }
    let joined = graph.add(Concat::new(1), &parts);
    let logits = graph.add(Linear::new(parts.len() * width, 5), &[joined]);
    let output = graph.add(LogSoftmax::new(), &[logits]);
    graph.output("output", output);
    graph.seed(3).build().unwrap()
}
