//! A weight in panels is the same weight, and a tied head is a Linear.

use gemmnet::layer::{Activation, Embedding, Layer, Linear};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::Array2;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random, weights};

const VOCABULARY: usize = 203;
const WIDTH: usize = 400;
const TOKENS: usize = 9;

/// Its head is tied, or else a Linear that starts as a copy of the table.
fn language_model(is_tied: bool) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("input", &[TOKENS]);
    let embedded = graph.add_named("table", Embedding::new(VOCABULARY, WIDTH), &[tokens]);
    let x = graph.add_named("mix", Linear::new(WIDTH, WIDTH), &[embedded]);
    let x = graph.add_named("features", Activation::Tanh, &[x]);
    let logits = match is_tied {
        true => graph.tied_head("head", embedded, x),
        false => graph.add_named("head", Linear::new(WIDTH, VOCABULARY).no_bias(), &[x]),
    };
    graph.output("output", logits);
    let mut net = graph.build().unwrap();
    if !is_tied {
        let table = net.param("table.weight").unwrap().value().to_owned();
        net.param_mut("head.weight").unwrap().set(&table).unwrap();
    }
    net
}

fn in_panels(mut net: Network) -> Network {
    let matrices = net.params_mut().filter(|(_, param)| param.shape().len() == 2);
    matrices.for_each(|(_, param)| param.store_in_panels().unwrap());
    net
}

fn tokens(rows: usize) -> Array2<usize> {
    Array2::from_shape_fn((rows, TOKENS), |(row, step)| (row * 31 + step * 25) % VOCABULARY)
}

#[test]
fn a_tied_head_gives_the_bits_of_a_linear_however_the_weight_is_stored() {
    for store in [|net| net, in_panels] {
        let [tied, untied] = [true, false].map(|is_tied| store(language_model(is_tied)));
        for rows in [1, 40] {
            assert!(tied.predict(&tokens(rows)).unwrap() == untied.predict(&tokens(rows)).unwrap());
        }
    }
}

#[test]
fn weights_in_panels_predict_save_and_give_gradients_as_arrays_do() {
    let plain = language_model(true);
    let served = in_panels(plain.clone());
    let x = tokens(40);
    let expected = plain.predict(&x).unwrap();
    let found = served.predict(&x).unwrap();
    assert_close("the logits", &found, &expected, 1e-5);
    assert!(served.clone().predict_with(&mut Workspace::new().threads(1), &x).unwrap() == found);

    let slope = random((40, TOKENS, VOCABULARY), 1);
    let [found, expected] = [&served, &plain].map(|net| {
        let mut workspace = Workspace::new();
        let mut gradients = Gradients::new();
        let pass = net.forward(&mut workspace, &x).unwrap();
        pass.backward(net, &[("output", &slope)], &mut gradients).unwrap();
        gradients.get("table.weight").unwrap().to_owned()
    });
    assert_close("the table's gradient", &found, &expected, 1e-5);
    assert_same_bits("the values", &served, &plain);
    assert!(served.to_bytes().unwrap() == plain.to_bytes().unwrap());
}

#[test]
fn a_weight_in_panels_can_be_changed_and_trained() {
    let x = tokens(8);
    let data = Dataset::new(&x, &x).unwrap();
    let [found, expected] =
        [in_panels(language_model(true)), language_model(true)].map(|mut net| {
            net.param_mut("mix.weight").unwrap().value_mut()[[399, 3]] = 2.0;
            Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).fit(&mut net, &data).unwrap();
            net
        });
    assert!(weights(&found) == weights(&expected));
    assert_refused(Linear::new(2, 2).params_mut()[0].store_in_panels(), &["no values yet"]);
}
