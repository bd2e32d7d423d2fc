//! The padding of `Ragged` rows neither counts nor costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gemmnet::data::Ragged;
use gemmnet::layer::{Backward, Conv1d, Embedding, Forward, Layer, Linear, Max, Mean, Permute};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Axis, array, s};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Result, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits};

/// Passes its input on, and counts the values.
#[derive(Clone, Default)]
struct Counter(Arc<AtomicUsize>);

impl Layer for Counter {
    fn kind(&self) -> &'static str {
        "Counter"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.input(0);
        self.0.fetch_add(x.len(), Relaxed);
        pass.output().assign(&x);
        Ok(())
    }

    fn backward(&self, _: &mut Backward<'_>) -> Result<()> {
        Ok(())
    }

    fn keeps_rows_apart(&self) -> bool {
        true
    }
}

fn sentences(lengths: impl IntoIterator<Item = usize>) -> Vec<Array1<usize>> {
    let sentence = |(row, length)| (0..length).map(|at: usize| 1 + (row + at * at) % 7).collect();
    lengths.into_iter().enumerate().map(sentence).collect()
}

/// Classifies the mean of the vectors of the tokens that an optional mask keeps.
fn classifier(counter: Counter) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let mask = graph.optional_input("mask", 1.0);
    let tokens = graph.add(counter, &[tokens]);
    let vectors = graph.add_named("vectors", Embedding::new(8, 3), &[tokens]);
    let mean = graph.add(Mean::new(1), &[vectors, mask]);
    let logits = graph.add(Linear::new(3, 2), &[mean]);
    graph.output("logits", logits);
    graph.build().unwrap()
}

/// Asserts that these rows of a prediction of all sentences are what each gives alone.
#[track_caller]
fn assert_as_alone(net: &Network, all: &[Array1<usize>], rows: &[usize]) {
    let together = net.predict(&Ragged::new(all).unwrap()).unwrap();
    for &row in rows {
        let alone = net.predict(&all[row].view().insert_axis(Axis(0))).unwrap();
        assert_close("alone", &together.row(row), &alone.row(0), 1e-5);
    }
}

#[test]
fn a_ragged_input_brings_its_own_mask_to_predictions_and_passes() {
    let net = classifier(Counter::default());
    let all = sentences([2, 9, 1, 4]);
    assert_as_alone(&net, &all, &[0, 1, 2, 3]);

    let tokens = Ragged::new(&all).unwrap();
    let mut workspace = Workspace::new();
    let pass = net.forward(&mut workspace, &tokens).unwrap();
    assert_eq!(pass.data("mask").unwrap().sum_axis(Axis(1)), array![2.0, 9.0, 1.0, 4.0].into_dyn());
}

#[test]
fn a_ragged_input_brings_its_own_mask_to_training() {
    let tokens = Ragged::new(sentences([2, 9, 1, 4])).unwrap();
    let without = Dataset::builder().input("tokens", &tokens).target("logits", array![0, 1, 1, 0]);
    let with = without.clone().input("mask", tokens.mask()).build().unwrap();
    let without = without.build().unwrap();
    let train = |data: &Dataset<'_>| {
        let mut net = classifier(Counter::default());
        let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.5)).batch_size(2);
        trainer.fit(&mut net, data).unwrap();
        net
    };
    assert_same_bits("left out", &train(&without), &train(&with));
    assert_same_bits("augmented", &train(&without.augment(|_| Ok(()))), &train(&with));
}

#[test]
fn the_work_of_a_prediction_follows_the_real_steps() {
    for (rows, long_every) in [(20_001, 20_001), (2_000, 100), (50, 50)] {
        let all = sentences((0..rows).map(|row| if row % long_every == 7 { 2_000 } else { 5 }));
        let counter = Counter::default();
        let net = classifier(counter.clone());
        net.predict(&Ragged::new(&all).unwrap()).unwrap();
        let real: usize = all.iter().map(Array1::len).sum();
        let computed = counter.0.load(Relaxed);
        assert!(computed <= 3 * real, "{computed} steps were computed for {real}");
        assert_as_alone(&net, &all, &[0, 6, 7, 8, rows - 1]);
    }
}

#[test]
fn a_result_for_each_step_is_padded_to_the_longest_row() {
    let counter = Counter::default();
    let net = classifier(counter.clone());
    let all = sentences((0..40).map(|row| if row == 20 { 900 } else { 3 }));
    let tokens = Ragged::new(&all).unwrap();
    let found = net.predict_part(&[("tokens", &tokens)], &["vectors"]).unwrap();
    assert_eq!(found["vectors"].shape(), [40, 900, 3]);
    assert!(counter.0.load(Relaxed) < 3_000);
    let table = net.param("vectors.weight").unwrap().value();
    for (row, sentence) in all.iter().enumerate() {
        let expected = table.select(Axis(0), sentence.as_slice().unwrap());
        assert_eq!(found["vectors"].slice(s![row, ..sentence.len(), ..]), expected);
    }
}

#[test]
fn rows_too_short_for_a_layer_are_padded_until_they_fit() {
    let net = Network::sequential(&[Shape::ANY])
        .layer(Embedding::new(8, 3))
        .layer(Permute::new(&[0, 2, 1]))
        .layer(Conv1d::new(3, 2, 7))
        .layer(Max::new(2))
        .build()
        .unwrap();
    let mut all = sentences((0..300).map(|row| if row == 299 { 500 } else { 2 }));
    assert_as_alone(&net, &all, &[299]);

    all[298][1] = 8;
    assert_refused(net.predict(&Ragged::new(&all).unwrap()), &["row 298, column 1"]);
}
