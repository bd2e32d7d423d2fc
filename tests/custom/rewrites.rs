//! Rewrites that use public items only.

use gemmnet::layer::{Activation, Add, Linear, Mul};
use gemmnet::loss::Mse;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Error, Network, Trainer};

use crate::common::{assert_close, assert_refused, random};

#[test]
fn an_adapter_beside_a_shared_layer_is_shared_too() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4]);
    let once = graph.add_named("fc", Linear::new(4, 4).no_bias(), &[x]);
    let twice = graph.reuse(once, &[once]);
    graph.output("y", twice);
    let mut net = graph.build().unwrap();
    net.rewrite(|graph, node| {
        let down = graph.add("fc.down", Linear::new(4, 1).no_bias(), &graph.inputs(node))?;
        let up = graph.add("fc.up", Linear::new(1, 4).no_bias(), &[down])?;
        graph.add("fc.sum", Add::new(), &[node, up]).map(Some)
    })
    .unwrap();

    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(net.params().count(), 3);
    let weight = |layer: &str| net.param(&format!("{layer}.weight")).unwrap().value().to_owned();
    let merged = weight("fc") + weight("fc.up").dot(&weight("fc.down"));
    let x = random((3, 4), 1);
    assert_close("y", &net.predict(&x).unwrap(), &x.dot(&merged.t()).dot(&merged.t()), 1e-6);
}

#[test]
fn a_pattern_becomes_one_layer_and_what_only_it_read_goes() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4]);
    let gate = graph.add_named("gate", Activation::Sigmoid, &[x]);
    let y = graph.add_named("product", Mul::new(), &[x, gate]);
    graph.add_named("spare", Linear::new(4, 1), &[y]);
    graph.output("y", y);
    let original = graph.build().unwrap();

    let mut net = original.clone();
    net.rewrite(|graph, node| match (graph.layer::<Mul>(node), &graph.inputs(node)[..]) {
        (Some(_), &[x, gate])
            if graph.layer(gate) == Some(&Activation::Sigmoid) && graph.inputs(gate) == [x] =>
        {
            graph.add("silu", Activation::Silu, &[x]).map(Some)
        }
        _ => Ok(None),
    })
    .unwrap();
    let summary = net.summary(1).unwrap();
    assert!(summary.shape("silu").is_ok() && summary.shape("spare").is_ok());
    assert!(summary.shape("gate").is_err() && summary.shape("product").is_err());
    let x = random((3, 4), 1);
    assert_close("y", &net.predict(&x).unwrap(), &original.predict(&x).unwrap(), 1e-6);
}

#[test]
fn a_failed_rewrite_leaves_the_network_as_it_was() {
    let x = random((8, 3), 1);
    let mut net = Network::mlp(&[3, 4, 1]).build().unwrap();
    let data = Dataset::new(&x, x.column(0)).unwrap();
    Trainer::new(Mse::new(), Adam::new(0.01)).standardize().fit(&mut net, &data).unwrap();
    let before = net.to_bytes().unwrap();

    let mut replace_last = |layer: Linear| {
        net.rewrite(|graph, node| match graph.layer_name(node) {
            Some("2") => graph.add("2", layer.clone(), &graph.inputs(node)).map(Some),
            _ => Ok(None),
        })
    };
    assert_refused(replace_last(Linear::new(5, 1)), &["layer `2`", "5"]);
    assert_refused(replace_last(Linear::new(4, 2)), &["output `output`", "scaling"]);
    assert_refused(net.rewrite(|_, _| Err(Error::other("not now"))), &["not now"]);
    let foreign = Network::graph().input("x", &[3]);
    assert_refused(net.rewrite(|_, _| Ok(Some(foreign))), &["different builder"]);
    assert_eq!(net.to_bytes().unwrap(), before);
}
