//! Shared and lent memory never changes a result. A `Pass` shares nothing, so it is the yardstick.

use gemmnet::layer::{
    Activation, Add, Concat, Constant, Dropout, Linear, Mul, Reshape, Softmax, StopGradient,
};
use gemmnet::loss::{Loss, Mse};
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Dataset, Gradients, Init, Network, Trainer, Workspace};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{FusedUpdate, assert_close, random, weights};

const WIDTH: usize = 4;
const NODES: usize = 14;

/// A graph of views, epilogues, fan-out and dead ends, whose nodes are named by their numbers.
fn tangle(seed: u64) -> Network {
    let (mut rng, mut graph) = (Xoshiro256PlusPlus::seed_from_u64(seed), Network::graph());
    let mut nodes = vec![graph.input("input", &[WIDTH])];
    for index in 0..NODES {
        let any = nodes[rng.random_range(0..nodes.len())];
        let last = if rng.random_bool(0.75) { nodes[index] } else { nodes[index / 2] };
        let name = &format!("node{index}");
        nodes.push(match rng.random_range(0..12) {
            0..=2 => graph.add_named(name, Linear::new(WIDTH, WIDTH), &[last]),
            3 => graph.add_named(name, Activation::Relu, &[last]),
            4 => graph.add_named(name, Activation::Gelu, &[last]),
            5 => graph.add_named(name, Reshape::new(&[WIDTH]), &[last]),
            6 => graph.add_named(name, Dropout::new(0.0), &[last]),
            7 => graph.add_named(name, StopGradient::new(), &[last]),
            8 => graph.add_named(name, Softmax::new(), &[last]),
            9 => graph.add_named(name, Mul::new(), &[last, any]),
            10 => graph.add_named(name, Add::new(), &[any, last]),
            _ => {
                let constant = graph.add(Constant::new(&[1, WIDTH], Init::Normal(1.0)), &[]);
                let mapped = graph.add(Linear::new(WIDTH, WIDTH), &[constant]);
                graph.add_named(name, Add::new(), &[last, mapped])
            }
        });
    }
    let joined = graph.add(Concat::new(1), &[nodes[NODES], nodes[NODES / 2]]);
    let output = graph.add(Linear::new(2 * WIDTH, 2), &[joined]);
    graph.output("output", output);
    graph.seed(seed).build().unwrap()
}

#[test]
fn any_nodes_of_any_graph_are_predicted_as_a_pass_computes_them() {
    let (x, mut lean) = (random((5, WIDTH), 1), Workspace::new());
    for seed in 0..200 {
        let (net, mut whole) = (tangle(seed), Workspace::new().training(false));
        let pass = net.forward(&mut whole, &x).unwrap();
        assert_eq!(net.predict_with(&mut lean, &x).unwrap(), pass.output("output").unwrap());
        let names = [seed, seed / 3 + 5].map(|node| format!("node{}", node as usize % NODES));
        let found =
            net.predict_part_with(&mut lean, &[("input", &x)], &[&names[0], &names[1]]).unwrap();
        for name in &names {
            assert_eq!(found.get(name).unwrap(), pass.data(name).unwrap(), "graph {seed}, {name}");
        }
    }
}

#[test]
fn the_trainer_steps_any_graph_as_a_custom_loop_does() {
    let (x, y) = (random((6, WIDTH), 1), random((6, 2), 2));
    let data = Dataset::new(&x, &y).unwrap();
    for seed in 0..200 {
        let (mut expected, mut workspace, mut gradients) =
            (tangle(seed), Workspace::new(), Gradients::new());
        for _ in 0..2 {
            let pass = expected.forward(&mut workspace, &x).unwrap();
            let (_, slope) = Mse::new().mean(pass.output("output").unwrap(), &y, None).unwrap();
            pass.backward(&expected, &[("output", &slope)], &mut gradients).unwrap();
            Sgd::new(0.1).step(&mut expected, &gradients).unwrap();
        }
        for fused in [true, false] {
            let (mut found, trainer) = (tangle(seed), Trainer::new(Mse::new(), Sgd::new(0.1)));
            trainer.shuffle(false).epochs(2).fused_update(fused).fit(&mut found, &data).unwrap();
            assert_close(&format!("graph {seed}"), &weights(&found), &weights(&expected), 1e-6);
        }
    }
}

#[test]
fn a_view_lies_where_its_source_does() {
    let chain = Network::sequential(&[6]).layer(Linear::new(6, 6)).layer(Reshape::new(&[2, 3]));
    let net = chain.layer(Dropout::new(0.5)).build().unwrap();
    let mut workspace = Workspace::new().training(false);
    let pass = net.forward(&mut workspace, &random((2, 6), 1)).unwrap();
    let [linear, reshaped, kept] = ["0", "1", "2"].map(|node| pass.data(node).unwrap().as_ptr());
    assert!(linear == reshaped && reshaped == kept);
}

#[test]
fn histories_that_are_kept_or_dropped_each_hold_their_own_epochs() {
    let (mut net, data) = (
        Network::mlp(&[2, 1]).build().unwrap(),
        Dataset::new(random((4, 2), 1), random(4, 2)).unwrap(),
    );
    let (mut trainer, mut kept) = (Trainer::new(Mse::new(), Sgd::new(0.1)), Vec::new());
    for call in 1..=20 {
        kept.push((call, trainer.fit(&mut net, &data).unwrap()));
        kept.retain(|&(earlier, _)| earlier % 7 == 0 || earlier == call && call % 5 != 0);
        for (epochs, history) in &kept {
            assert!(history.epochs().iter().map(|epoch| epoch.epoch).eq(1..=*epochs));
        }
    }
}

#[test]
fn a_profile_runs_a_node_that_no_output_reads_as_the_trainer_does() {
    let mut graph = Network::graph();
    let x = graph.input("input", &[64]);
    graph.add_named("unread", Linear::new(64, 64), &[x]);
    let output = graph.add(Linear::new(64, 2), &[x]);
    graph.output("output", output);
    let profile = graph.build().unwrap().profile(&Workspace::new(), 32, 2).unwrap();
    let unread = profile.nodes().iter().find(|node| node.name == "unread").unwrap();
    assert!(!unread.forward.is_zero() && unread.backward.is_zero());
}
