//! The numbers of layers within scopes, and files from before they counted from 0.

use gemmnet::layer::{Activation, Linear};
use gemmnet::loss::Mse;
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_refused, random, weights};

fn linear(graph: &mut GraphBuilder, x: NodeId) -> NodeId {
    graph.add(Linear::new(3, 3).no_bias(), &[x])
}

#[test]
fn a_scope_counts_its_own_children_as_a_sequential_does() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[3]);
    let x = linear(&mut graph, x);
    let x = graph.scope("features", |graph| {
        let x = linear(graph, x);
        let x = graph.add(Activation::Relu, &[x]);
        let x = graph.scope("2", |graph| {
            let x = linear(graph, x);
            linear(graph, x)
        });
        linear(graph, x)
    });
    let x = graph.scope("features", |graph| linear(graph, x));
    let x = graph.scope("head", |graph| {
        let x = graph.add_named("1", Activation::Relu, &[x]);
        linear(graph, x)
    });
    let y = linear(&mut graph, x);
    graph.output("y", y);
    let network = graph.build().unwrap();
    let layers: Vec<_> = network.params().map(|(name, _)| name.replace(".weight", "")).collect();
    let features = ["features.0", "features.2.0", "features.2.1", "features.3", "features.4"];
    assert_eq!(layers, [&["0"], &features[..], &["head.2", "9"]].concat());
}

/// Builds two layers and then a block of three, whose names are `numbers` if there are any. Release
/// 0.2 named them 2, 3 and 4, so that its `block.2` is not today's.
fn with_block(numbers: Option<[usize; 3]>, seed: u64) -> Network {
    let mut graph = Network::graph();
    let mut x = graph.input("x", &[3]);
    for _ in 0..2 {
        x = linear(&mut graph, x);
    }
    for place in 0..3 {
        let layer = Linear::new(3, 3);
        x = graph.scope("block", |graph| match numbers {
            Some(numbers) => graph.add_named(&numbers[place].to_string(), layer, &[x]),
            None => graph.add(layer, &[x]),
        });
    }
    graph.output("y", x);
    graph.seed(seed).build().unwrap()
}

const RELEASED: Option<[usize; 3]> = Some([2, 3, 4]);

#[test]
fn a_file_with_the_released_numbers_keeps_them_and_fills_a_network_built_in_code() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let saved = with_block(RELEASED, 1);
    saved.save(&path).unwrap();
    assert!(Network::load(&path).unwrap().param("block.4.weight").is_ok());

    let mut built = with_block(None, 2);
    built.load_weights(&path).unwrap();
    assert_eq!(weights(&built), weights(&saved));

    with_block(Some([2, 3, 5]), 1).save(&path).unwrap();
    assert_refused(built.load_weights(&path), &["block.5.weight"]);
}

#[test]
fn a_checkpoint_with_the_released_numbers_resumes_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let data = Dataset::new(random((16, 3), 1), random((16, 3), 2)).unwrap();
    let trainer = |epochs| Trainer::new(Mse::new(), Adam::new(0.01)).batch_size(4).epochs(epochs);
    let start = |numbers, frozen| {
        let mut network = with_block(numbers, 1);
        network.param_mut(frozen).unwrap().set_frozen(true);
        network
    };
    trainer(2).checkpoint(&path).fit(&mut start(RELEASED, "block.2.bias"), &data).unwrap();

    let mut resumed = start(None, "block.0.bias");
    let mut unbroken = resumed.clone();
    resumed.param_mut("0.weight").unwrap().value_mut().fill(0.0);
    trainer(4).checkpoint(&path).fit(&mut resumed, &data).unwrap();
    trainer(4).fit(&mut unbroken, &data).unwrap();
    assert_eq!(weights(&resumed), weights(&unbroken));
}
