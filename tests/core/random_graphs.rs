//! Seeded graphs of any layers in any order: whatever builds must also work.

use gemmnet::check::GradientCheck;
use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Constant, Dropout, L2Normalize, LayerNorm, Linear,
    LogSoftmax, Mean, Mul, Reshape, Scale, Softmax,
};
use gemmnet::loss::Mse;
use gemmnet::ndarray::ArrayD;
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Gradients, Init, Network, Trainer, Workspace};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{FusedUpdate, assert_close, assert_same_bits, random};
use crate::core::products::flagged;

const GRAPHS: u64 = 300;
const LAYERS: usize = 6;

fn extents(rng: &mut impl Rng) -> Vec<usize> {
    (0..rng.random_range(0..3)).map(|_| rng.random_range(1..4)).collect()
}

/// Applies a layer to the newest node, and to any other if it takes two. The shapes may not fit.
fn add_layer(graph: &mut GraphBuilder, nodes: &[NodeId], seed: u64) -> NodeId {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let (x, any) = ([nodes[nodes.len() - 1]], nodes[rng.random_range(0..nodes.len())]);
    let kind = rng.random_range(0..24);
    let other = match kind >= 13 && rng.random_ratio(1, 3) {
        true => graph.add(Constant::new(&extents(rng), Init::Uniform(1.0)), &[]),
        false => any,
    };
    let pair = if rng.random() { [x[0], other] } else { [other, x[0]] };
    let (width, axis) = (rng.random_range(1..4), rng.random_range(0..3));
    match kind {
        0 | 1 => graph.add(Linear::new(width, axis + 1), &x),
        2 => graph.add(Activation::Tanh, &x),
        3 => graph.add(Softmax::new(), &x),
        4 => graph.add(LogSoftmax::new(), &x),
        5 => graph.add(Dropout::new(0.3), &x),
        6 => graph.add(LayerNorm::new(width).epsilon(0.5), &x),
        7 => graph.add(BatchNorm::new(width).epsilon(0.5), &x),
        8 => {
            // A row of zeros has no direction to differentiate.
            let positive = graph.add(Activation::Sigmoid, &x);
            graph.add(L2Normalize::new(), &[positive])
        }
        9 => graph.add(Scale::new(-0.5), &x),
        10 => graph.add(Reshape::new(&extents(rng)), &x),
        11 => graph.add(Mean::new(axis), &x),
        12 => graph.reuse(any, &x),
        13 | 14 => graph.add(Add::new(), &pair),
        15 | 16 => graph.add(Mul::new(), &pair),
        17 | 18 => graph.add(Concat::new(axis), &pair),
        _ => graph.add(flagged(&[1, 1], &[1, 1])[rng.random_range(0..4)].0, &pair),
    }
}

/// Calls `check` with each graph, and with what makes a batch of so many rows for it.
fn for_graphs(mut check: impl FnMut(&str, Network, &dyn Fn(usize) -> ArrayD<f32>)) {
    for seed in 0..GRAPHS {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let example = extents(&mut rng);
        let build = |layers: &[u64]| {
            let mut graph = Network::graph();
            let mut nodes = vec![graph.input("input", &example)];
            for &layer in layers {
                nodes.push(add_layer(&mut graph, &nodes, layer));
            }
            // Where everything cancels, differences need an offset to judge their rounding by.
            let offset = graph.add(Constant::new(&[], Init::Constant(1.0)), &[]);
            let output = graph.add(Add::new(), &[nodes[layers.len()], offset]);
            graph.output("output", output);
            graph.build()
        };
        let batch = |rows| random([&[rows], &example[..]].concat(), seed);
        // BatchNorm cannot train on a mean of the batch, and the cube of the rows would be slow.
        let suits = |network: Network| match network.forward(&mut Workspace::new(), &batch(20)) {
            Ok(pass) => pass.output("output").unwrap().len() < 20 * 20 * 20,
            Err(error) if error.to_string().contains("at least 2 rows") => false,
            Err(error) => panic!("graph {seed}: {error}"),
        };
        let mut layers = Vec::new();
        while layers.len() < LAYERS {
            layers.push(rng.random());
            if !build(&layers).is_ok_and(suits) {
                layers.pop();
            }
        }
        let network = build(&layers).unwrap();
        let case = format!("graph {seed}\n{}\n", network.summary(4).unwrap());
        check(&case, network, &batch);
    }
}

#[test]
fn their_gradients_match_finite_differences() {
    for_graphs(|case, network, batch| {
        let checked = GradientCheck::new().network(&network, &[("input", &batch(4))]);
        checked.unwrap_or_else(|error| panic!("{case}{error}"));
    });
}

#[test]
fn a_long_prediction_equals_one_pass_over_all_its_rows() {
    let mut workspace = Workspace::new().training(false);
    for_graphs(|case, network, batch| {
        let x = batch(260);
        let pass = network.forward(&mut workspace, &x).unwrap();
        assert_close(case, &network.predict(&x).unwrap(), &pass.output("output").unwrap(), 1e-5);
    });
}

#[test]
fn no_rows_or_one_give_finite_values_or_an_error() {
    let (mut workspace, mut gradients) = (Workspace::new().input_gradients(true), Gradients::new());
    for_graphs(|case, network, batch| {
        for x in [batch(0), batch(1)] {
            let Ok(pass) = network.forward(&mut workspace, &x) else { continue };
            let output = pass.output("output").unwrap().to_owned();
            assert_eq!(network.predict(&x).unwrap().dim(), output.dim(), "{case}");
            let pass = pass.backward(&network, &[("output", &output)], &mut gradients).unwrap();
            let slopes = pass.gradient("input").into_iter().flatten();
            assert!(slopes.chain(&output).all(|value| value.is_finite()), "{case}");
        }
    });
}

#[test]
fn they_train_to_the_same_bits_with_or_without_fusion() {
    let mut trained = 0;
    for_graphs(|case, network, batch| {
        let x = batch(6);
        let targets = random((6, network.predict(&x).unwrap().ncols()), 1);
        let data = Dataset::new(x, targets).unwrap();
        let [fused, stored] = [true, false].map(|fused| {
            let (mut network, sgd) = (network.clone(), Sgd::new(0.01).momentum(0.9));
            let mut trainer = Trainer::new(Mse::new(), sgd).epochs(2).fused_update(fused);
            trainer.fit(&mut network, &data).map(|_| network).map_err(|error| error.to_string())
        });
        assert_eq!(fused.as_ref().err(), stored.as_ref().err(), "{case}");
        if let (Ok(fused), Ok(stored)) = (fused, stored) {
            assert_same_bits(case, &fused, &stored);
            trained += 1;
        }
    });
    assert!(trained > GRAPHS / 3, "only {trained} could be trained");
}
