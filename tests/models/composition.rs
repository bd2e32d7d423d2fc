//! A sentence encoder inside larger graphs. `real` runs the same checks on MiniLM.

use std::path::Path;

use gemmnet::check::GradientCheck;
use gemmnet::layer::{Concat, Linear, MatMul, Scale};
use gemmnet::loss::{CrossEntropy, Link, Mse};
use gemmnet::models::{self, Loader, Tokenizer};
use gemmnet::ndarray::{Array2, Axis, array, concatenate};
use gemmnet::network::Sampler;
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Trainer, Workspace};
use serde_json::json;

use crate::common::{assert_close, assert_refused, assert_same_bits};
use crate::folders::{fixture, with_settings};
use crate::tiny::load;

const TEXTS: [&str; 4] = ["the cat sat", "it rained all day long", "a dog", "what is the time"];
const ANSWERS: [&str; 4] = ["on the mat", "take a coat", "it barks at the moon", "noon"];

#[derive(Clone, Copy)]
pub struct Recipe {
    pub rate: f32,
    pub epochs: usize,
}

/// Random weights need many steps to outweigh dropout.
const FOR_TINY: Recipe = Recipe { rate: 3e-3, epochs: 100 };

fn encoder(folder: &Path) -> (Network, usize) {
    let net = Loader::new(folder).embedding().load().unwrap();
    let width = embed(&net, &TEXTS).ncols();
    (net, width)
}

fn embed(encoder: &Network, texts: &[&str]) -> Array2<f32> {
    Tokenizer::of(encoder).unwrap().encode(texts).unwrap().predict(encoder).unwrap()
}

/// Returns the encoder with the weights that it has inside `whole`, which must have changed.
fn tuned(encoder: &Network, whole: &Network) -> Network {
    let mut tuned = encoder.clone();
    tuned.load_weights_from(whole, "encoder").unwrap();
    assert_ne!(embed(&tuned, &TEXTS), embed(encoder, &TEXTS));
    tuned
}

/// Computes a Linear of the network with ndarray.
fn linear(net: &Network, layer: &str, x: &Array2<f32>) -> Array2<f32> {
    let param = |name: &str| net.param(&format!("{layer}.{name}")).unwrap().value().to_owned();
    x.dot(&param("weight").t()) + param("bias")
}

/// Trains until the loss has fallen, and returns the network as its file gives it back.
fn trained(mut net: Network, trainer: Trainer<'_>, data: &Dataset<'_>, recipe: Recipe) -> Network {
    let mut trainer = trainer.epochs(1);
    trainer.fit(&mut net, data).unwrap();
    let before = trainer.evaluate(&net, data).unwrap().loss;
    trainer = trainer.epochs(recipe.epochs);
    trainer.fit(&mut net, data).unwrap();
    let after = trainer.evaluate(&net, data).unwrap().loss;
    assert!(after < before, "the loss went from {before} to {after}");
    Network::from_bytes(&net.to_bytes().unwrap()).unwrap()
}

pub fn check_two_heads(folder: &Path, recipe: Recipe) {
    let (bert, width) = encoder(folder);
    let mut graph = Network::graph();
    let encoder = graph.include("encoder", &bert);
    let text = graph.inputs_of(encoder, "");
    let vector = graph.apply(encoder, &text, "embedding");
    for (head, outputs) in [("topic", 3), ("urgency", 1)] {
        let y = graph.add_named(head, Linear::new(width, outputs), &[vector]);
        graph.output(head, y);
    }
    let net = graph.build().unwrap();

    let tokens = Tokenizer::of(&net).unwrap().encode(&TEXTS).unwrap();
    let data = Dataset::builder().tokens(&tokens).target("topic", [0, 1, 0, 2]);
    let data = data.target("urgency", [0.1, 0.9, 0.3, 0.5]).build().unwrap();
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(recipe.rate));
    let net = trained(net, trainer.output_loss("urgency", Mse::new(), 1.0), &data, recipe);

    let tokens = Tokenizer::of(&net).unwrap().encode(&TEXTS).unwrap();
    let outputs = net.predict_named(&tokens.inputs()).unwrap();
    let vectors = embed(&tuned(&bert, &net), &TEXTS);
    for head in ["topic", "urgency"] {
        assert_close(head, &outputs[head], &linear(&net, head, &vectors), 1e-5);
    }
    assert_eq!(net.link("topic").unwrap(), Some(Link::Softmax));
}

pub fn check_beside_columns(folder: &Path, recipe: Recipe) {
    let (bert, width) = encoder(folder);
    let mut graph = Network::graph();
    let encoder = graph.include("encoder", &bert);
    let text = graph.inputs_of(encoder, "");
    let vector = graph.apply(encoder, &text, "embedding");
    let columns = graph.input("columns", &[2]);
    let both = graph.add(Concat::new(1), &[vector, columns]);
    let logits = graph.add_named("head", Linear::new(width + 2, 2), &[both]);
    graph.output("logits", logits);
    let net = graph.build().unwrap();

    let table = array![[1200.0_f32, 3.0], [800.0, 1.0], [950.0, 4.0], [2000.0, 2.0]];
    let tokens = Tokenizer::of(&net).unwrap().encode(&TEXTS).unwrap();
    let data = Dataset::builder().tokens(&tokens).input("columns", &table);
    let data = data.target("logits", [0, 1, 1, 0]).build().unwrap();
    let net = trained(
        net,
        Trainer::new(CrossEntropy::new(), Adam::new(recipe.rate)).standardize(),
        &data,
        recipe,
    );

    let mut inputs = tokens.inputs();
    inputs.push(("columns", &table));
    let scaled = (&table - table.mean_axis(Axis(0)).unwrap()) / table.std_axis(Axis(0), 0.0);
    let both = concatenate![Axis(1), embed(&tuned(&bert, &net), &TEXTS), scaled];
    let outputs = net.predict_named(&inputs).unwrap();
    assert_close("logits", &outputs["logits"], &linear(&net, "head", &both), 1e-5);
}

fn two_towers(bert: &Network) -> Network {
    let mut graph = Network::graph();
    let encoder = graph.include("encoder", bert);
    let towers = ["query.", "answer."].map(|prefix| {
        let text = graph.inputs_of(encoder, prefix);
        graph.apply(encoder, &text, "embedding")
    });
    let products = graph.add(MatMul::new().transpose_right(), &towers);
    let scores = graph.add(Scale::new(2.0), &[products]);
    graph.output("scores", scores);
    graph.build().unwrap()
}

pub fn check_two_towers(folder: &Path, recipe: Recipe) {
    let (bert, _) = encoder(folder);
    let net = two_towers(&bert);
    let tokenizer = Tokenizer::of(&net).unwrap();
    let queries = tokenizer.encode(&TEXTS).unwrap().prefixed("query.");
    let answers = tokenizer.encode(&ANSWERS).unwrap().prefixed("answer.");
    let data = Dataset::builder().tokens(&queries).tokens(&answers).own_place_target("scores");
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(recipe.rate));
    let net = trained(net, trainer, &data.build().unwrap(), recipe);
    assert_eq!(net.params().count(), bert.params().count());

    // The tuned encoder goes back into a folder like the one that it came from.
    let saved = tempfile::tempdir().unwrap();
    models::save(&tuned(&bert, &net), &saved).unwrap();
    let alone = models::load(&saved).unwrap();
    let expected = embed(&alone, &TEXTS).dot(&embed(&alone, &ANSWERS).t()) * 2.0;
    let outputs = net.predict_named(&[queries.inputs(), answers.inputs()].concat()).unwrap();
    assert_close("scores", &outputs["scores"], &expected, 1e-5);
}

#[test]
fn an_encoder_takes_two_heads() {
    check_two_heads(&fixture("bert"), FOR_TINY);
}

#[test]
fn an_encoder_stands_beside_the_columns_of_a_table() {
    check_beside_columns(&fixture("bert"), FOR_TINY);
}

#[test]
fn one_encoder_is_both_towers() {
    check_two_towers(&fixture("bert"), FOR_TINY);
}

#[test]
fn the_gradients_of_both_towers_add_up() {
    let net = two_towers(&encoder(&fixture("bert")).0);
    let tokenizer = Tokenizer::of(&net).unwrap();
    let queries = tokenizer.encode(&TEXTS).unwrap().prefixed("query.");
    let answers = tokenizer.encode(&ANSWERS).unwrap().prefixed("answer.");
    let inputs = [queries.inputs(), answers.inputs()].concat();
    let names = inputs.iter().map(|&(name, _)| name);
    names
        .fold(GradientCheck::new().elements(4), GradientCheck::skip)
        .network(&net, &inputs)
        .unwrap();
}

/// Returns a network that applies each of these under its name, to inputs of its own.
fn side_by_side(parts: &[(&str, &Network)]) -> Network {
    let mut graph = Network::graph();
    for &(name, net) in parts {
        let part = graph.include(name, net);
        let prefix = if parts.len() > 1 { format!("{name}.") } else { String::new() };
        let inputs = graph.inputs_of(part, &prefix);
        let output = graph.apply(part, &inputs, net.output_names().next().unwrap());
        graph.output(name, output);
    }
    Network::from_bytes(&graph.build().unwrap().to_bytes().unwrap()).unwrap()
}

#[test]
fn each_included_model_keeps_its_tokenizer_labels_and_link() {
    let (classifier, gpt2) = (load("bert-classifier"), load("gpt2"));
    let both = side_by_side(&[("judge", &classifier), ("writer", &gpt2)]);
    let nested = side_by_side(&[("all", &both)]);
    assert_refused(Tokenizer::of(&both), &["judge", "writer", "of_subnetwork"]);
    assert_refused(Tokenizer::of_subnetwork(&both, "reader"), &["reader", "judge"]);
    for (name, original) in [("judge", &classifier), ("writer", &gpt2)] {
        let expected = Tokenizer::of(original).unwrap().ids(TEXTS[1]).unwrap();
        for (net, name) in [(&both, name.to_owned()), (&nested, format!("all.{name}"))] {
            let tokenizer = Tokenizer::of_subnetwork(net, &name).unwrap();
            assert_eq!(tokenizer.ids(TEXTS[1]).unwrap(), expected);
        }
    }
    assert_eq!(both.link("judge").unwrap(), Some(Link::Softmax));
    assert_eq!(models::labels_of_subnetwork(&both, "judge").unwrap(), ["bad", "fair", "good"]);
    assert_refused(models::labels(&both), &["includes", "judge"]);
    assert_refused(models::save(&both, tempfile::tempdir().unwrap()), &["load_weights_from"]);
}

#[test]
fn an_included_language_model_ends_where_it_did() {
    let continuation = |net: &Network| -> Vec<usize> {
        let mut workspace = Workspace::new();
        let tokens = net.generate(&mut workspace, &[5, 9, 2], Sampler::new(1)).unwrap();
        tokens.take(20).map(Result::unwrap).collect()
    };
    let end = continuation(&load("gpt2"))[4];
    let gpt2 = models::load(with_settings("gpt2", json!({"eos_token_id": end}))).unwrap();
    let expected = continuation(&gpt2);
    assert!(expected.len() <= 5);
    assert_eq!(continuation(&side_by_side(&[("writer", &gpt2)])), expected);
}

#[test]
fn two_towers_resume_from_a_checkpoint_with_the_same_bits() {
    let start = two_towers(&encoder(&fixture("bert")).0);
    let tokenizer = Tokenizer::of(&start).unwrap();
    let queries = tokenizer.encode(&TEXTS).unwrap().prefixed("query.");
    let answers = tokenizer.encode(&ANSWERS).unwrap().prefixed("answer.");
    let data = Dataset::builder().tokens(&queries).tokens(&answers).own_place_target("scores");
    let data = data.build().unwrap();
    let trainer = || Trainer::new(CrossEntropy::new(), Adam::new(0.01)).batch_size(2).epochs(3);
    let mut unbroken = start.clone();
    trainer().fit(&mut unbroken, &data).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let mut steps = 0;
    let mut interrupted = trainer().checkpoint(&path).checkpoint_every(1).on_step(|_, _| {
        steps += 1;
        if steps == 3 { Err(gemmnet::Error::other("interrupted")) } else { Ok(Control::Continue) }
    });
    assert_refused(interrupted.fit(&mut start.clone(), &data), &["interrupted"]);
    drop(interrupted);
    assert!(Tokenizer::of(&Network::load(&path).unwrap()).is_ok());
    let mut resumed = start;
    trainer().checkpoint(&path).fit(&mut resumed, &data).unwrap();
    assert_same_bits("resumed", &resumed, &unbroken);
}

#[test]
fn a_rewritten_model_keeps_its_tokenizer_but_is_not_saved_as_the_published_one() {
    let mut net = load("bert");
    net.rewrite(|graph, node| match graph.layer_name(node) {
        Some("encoder.layer.0.intermediate.activation") => Ok(Some(graph.inputs(node)[0])),
        _ => Ok(None),
    })
    .unwrap();
    assert!(Tokenizer::of(&net).is_ok());
    assert_refused(models::save(&net, tempfile::tempdir().unwrap()), &["no longer the published"]);
}
