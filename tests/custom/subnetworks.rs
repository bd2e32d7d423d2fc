//! Networks inside other graphs.

use gemmnet::layer::{Add, Linear, Scale};
use gemmnet::loss::{Link, Mse};
use gemmnet::ndarray::{Array2, array};
use gemmnet::network::GraphBuilder;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Gradients, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, random};

fn regressor() -> (Network, Array2<f32>) {
    let x = random((20, 3), 1) * 50.0 + 1000.0;
    let mut net = Network::mlp(&[3, 5, 1]).build().unwrap();
    let data = Dataset::new(&x, x.column(0)).unwrap();
    Trainer::new(Mse::new(), Adam::new(0.01)).standardize().fit(&mut net, &data).unwrap();
    drop(data);
    (net, x)
}

/// Includes a network whole, and lets `finish` say what becomes of its output.
fn wrapped(
    inner: &Network,
    finish: impl FnOnce(&mut GraphBuilder, gemmnet::network::NodeId),
) -> gemmnet::Result<Network> {
    let mut graph = Network::graph();
    let part = graph.include("inner", inner);
    let inputs = graph.inputs_of(part, "");
    let y = graph.apply(part, &inputs, "output");
    finish(&mut graph, y);
    graph.build()
}

#[test]
fn scalings_links_metadata_and_frozen_flags_come_along() {
    let (mut inner, x) = regressor();
    inner.set_metadata("unit", "euro");
    inner.set_frozen("0", true).unwrap();
    let net = wrapped(&inner, |graph, y| graph.output("price", y)).unwrap();
    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(net.predict(&x).unwrap(), inner.predict(&x).unwrap());
    assert_eq!(net.link("price").unwrap(), Some(Link::Identity));
    assert_eq!(net.metadata("inner.unit"), Some("euro"));
    assert!(net.param("inner.0.weight").unwrap().is_frozen());
}

#[test]
fn bytes_are_still_read_as_pixels() {
    let mut inner = Network::mlp(&[2, 3]).build().unwrap();
    inner.set_pixel_scaling("input", &[0.5], &[0.25]).unwrap();
    let net = wrapped(&inner, |graph, y| graph.output("y", y)).unwrap();
    let bytes = array![[0_u8, 255]];
    assert_eq!(net.predict(&bytes).unwrap(), inner.predict(&array![[-2.0, 2.0]]).unwrap());
}

#[test]
fn a_scaling_that_would_be_lost_is_refused_until_it_is_removed() {
    let (mut inner, _) = regressor();
    let on_own_input = |inner: &Network| {
        let mut graph = Network::graph();
        let part = graph.include("inner", inner);
        let x = graph.input("x", &[3]);
        let y = graph.apply(part, &[("input", x)], "output");
        graph.output("y", y);
        graph.build()
    };
    let doubled = |inner: &Network| {
        wrapped(inner, |graph, y| {
            let doubled = graph.add(Scale::new(2.0), &[y]);
            graph.output("y", doubled);
        })
    };
    assert_refused(on_own_input(&inner), &["`inner`", "input `input`", "inputs_of"]);
    assert_refused(doubled(&inner), &["output `output`", "standardised"]);
    assert_refused(inner.remove_scaling("x"), &["`x`", "input", "output"]);
    inner.remove_scaling("input").unwrap();
    inner.remove_scaling("output").unwrap();
    assert!(on_own_input(&inner).is_ok() && doubled(&inner).is_ok());
}

#[test]
fn two_applications_add_their_gradients() {
    let inner = Network::mlp(&[3, 4, 2]).build().unwrap();
    let mut graph = Network::graph();
    let part = graph.include("inner", &inner);
    let results = ["a.", "b."].map(|prefix| {
        let inputs = graph.inputs_of(part, prefix);
        graph.apply(part, &inputs, "output")
    });
    let sum = graph.add(Add::new(), &results);
    graph.output("output", sum);
    let net = graph.build().unwrap();

    let (a, b, dy) = (random((5, 3), 1), random((5, 3), 2), random((5, 2), 3));
    let gradient = |net: &Network, inputs: &[(&str, &dyn gemmnet::data::AnyArray)], name: &str| {
        let (mut workspace, mut gradients) = (Workspace::new(), Gradients::new());
        let pass = net.forward_named(&mut workspace, inputs).unwrap();
        pass.backward(net, &[("output", &dy)], &mut gradients).unwrap();
        gradients.get(name).unwrap().to_owned()
    };
    let expected = gradient(&inner, &[("input", &a)], "0.weight")
        + gradient(&inner, &[("input", &b)], "0.weight");
    let found = gradient(&net, &[("a.input", &a), ("b.input", &b)], "inner.0.weight");
    assert_close("the shared weight", &found, &expected, 1e-6);
}

#[test]
fn only_what_lies_between_the_given_and_the_wanted_nodes_is_copied_and_only_once() {
    let inner = Network::mlp(&[3, 4, 5, 6, 2]).build().unwrap();
    let mut graph = Network::graph();
    let part = graph.include("inner", &inner);
    let hidden = graph.input("hidden", &[4]);
    for wanted in ["2", "4"] {
        let y = graph.apply(part, &[("1", hidden)], wanted);
        graph.output(wanted, y);
    }
    let net = graph.build().unwrap();
    let names: Vec<_> = net.params().map(|(name, _)| name).collect();
    assert_eq!(names, ["inner.2.weight", "inner.2.bias", "inner.4.weight", "inner.4.bias"]);
    assert_eq!(net.summary(1).unwrap().multiplications(), 4 * 5 + 5 * 6);
    let x = random((2, 4), 1);
    let expected = inner.predict_part(&[("1", &x)], &["4"]).unwrap();
    assert_eq!(net.predict_named(&[("hidden", &x)]).unwrap()["4"], expected["4"]);
}

#[test]
fn an_optional_input_follows_the_input_that_it_names() {
    let mut graph = Network::graph();
    let first = graph.input("first", &[Shape::ANY]);
    graph.optional_input("first_offset", 1.0);
    let second = graph.input("second", &[Shape::ANY]);
    let offset = graph.optional_input_like("offset", second, 10.0);
    let sum = graph.add(Add::new(), &[second, offset]);
    graph.output("sum", sum);
    graph.output("copy", first);
    let net = Network::from_bytes(&graph.build().unwrap().to_bytes().unwrap()).unwrap();
    let inputs = [("first", &array![[1.0]] as _), ("second", &array![[1.0, 2.0, 3.0]] as _)];
    assert_eq!(net.predict_named(&inputs).unwrap()["sum"], array![[11.0, 12.0, 13.0]].into_dyn());

    let mut graph = Network::graph();
    let x = graph.input("x", &[2]);
    let y = graph.add(Linear::new(2, 2), &[x]);
    graph.optional_input_like("mask", y, 1.0);
    assert_refused(graph.build(), &["`mask`", "an input"]);
}

#[test]
fn mistakes_are_named() {
    let inner = Network::mlp(&[3, 2]).build().unwrap();
    let attempt = |given: &[&str], wanted: &str| {
        let mut graph = Network::graph();
        let part = graph.include("inner", &inner);
        let x = graph.input("x", &[4]);
        let given: Vec<_> = given.iter().map(|&name| (name, x)).collect();
        let y = graph.apply(part, &given, wanted);
        graph.output("y", y);
        graph.build()
    };
    assert_refused(attempt(&["input"], "logits"), &["no output or node named `logits`"]);
    assert_refused(attempt(&["x"], "output"), &["no node named `x`"]);
    assert_refused(attempt(&[], "output"), &["needs a node for input `input`"]);
    assert_refused(attempt(&["input", "input"], "output"), &["given twice"]);
    assert_refused(attempt(&["input"], "output"), &["`inner.0`", "3", "4"]);
    let twice = wrapped(&inner, |graph, _| {
        graph.include("inner", &inner);
    });
    assert_refused(twice, &["a name of its own", "`inner`"]);
    let foreign = Network::graph().include("inner", &inner);
    let elsewhere = wrapped(&inner, |graph, y| {
        graph.apply(foreign, &[("input", y)], "output");
    });
    assert_refused(elsewhere, &["different builder"]);
    assert_refused(inner.clone().load_weights_from(&inner, "body"), &["`body.`"]);
}
