//! Inputs that are the same for every batch.

use gemmnet::layer::{Add, Embedding, Linear, MatMul};
use gemmnet::loss::{Loss, Mse};
use gemmnet::ndarray::{Array2, s};
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Dataset, Gradients, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random, weights};

/// Scores each example against items, whose number is free and whose ids are a fixed input.
fn scorer() -> Network {
    let mut graph = Network::graph();
    let items = graph.fixed_input("items", &[Shape::ANY]);
    let x = graph.input("x", &[4]);
    let shift = graph.fixed_input("shift", &[4]);
    let vectors = graph.add(Embedding::new(5, 2), &[items]);
    let shifted = graph.add(Add::new(), &[x, shift]);
    let query = graph.add(Linear::new(4, 2), &[shifted]);
    let scores = graph.add(MatMul::new().transpose_right(), &[query, vectors]);
    graph.output("scores", scores);
    graph.build().unwrap()
}

const ITEMS: [usize; 3] = [4, 0, 4];
const SHIFT: [f32; 4] = [0.5, -1.0, 0.0, 2.0];

fn examples() -> Dataset<'static> {
    Dataset::new(random((10, 4), 1), random((10, 3), 2)).unwrap()
}

fn with_fixed(data: Dataset<'_>, items: [usize; 3]) -> Dataset<'_> {
    data.fixed_input("shift", SHIFT).unwrap().fixed_input("items", items).unwrap()
}

fn trainer() -> Trainer<'static> {
    Trainer::new(Mse::new(), Sgd::new(0.1)).batch_size(4).shuffle(false)
}

#[test]
fn the_trainer_steps_as_a_custom_loop_does() {
    let x = random((10, 4), 1);
    let y = random((10, 3), 2);
    let mut expected = scorer();
    let mut workspace = Workspace::new();
    let mut gradients = Gradients::new();
    for rows in [0..4, 4..8, 8..10] {
        let batch = x.slice(s![rows.clone(), ..]);
        let pass = expected
            .forward_named(&mut workspace, &[("items", &ITEMS), ("x", &batch), ("shift", &SHIFT)])
            .unwrap();
        let scores = pass.output("scores").unwrap();
        let (_, slope) = Mse::new().mean(scores, &y.slice(s![rows, ..]), None).unwrap();
        pass.backward(&expected, &[("scores", &slope)], &mut gradients).unwrap();
        Sgd::new(0.1).step(&mut expected, &gradients).unwrap();
    }
    let source = Dataset::from_fn(10, &[3], |example| {
        let row = example.row();
        x.row(row).assign_to(example.input(1));
        y.row(row).assign_to(example.target(0));
        Ok(())
    });
    for data in [examples(), source.unwrap()] {
        let data = with_fixed(data, ITEMS);
        for mut trainer in [trainer(), trainer().batch_size(2).accumulate(2).validation(&data)] {
            let mut found = scorer();
            trainer.fit(&mut found, &data).unwrap();
            assert_close("weights", &weights(&found), &weights(&expected), 1e-6);
        }
    }
}

#[test]
fn standardising_leaves_it_alone() {
    let data = with_fixed(examples(), ITEMS);
    let [all, named] = [trainer().standardize(), trainer().standardize_inputs(&["x"])].map(|own| {
        let mut network = scorer();
        own.standardize_targets(&[]).fit(&mut network, &data).unwrap();
        network
    });
    assert_same_bits("standardised", &all, &named);
    let refused = trainer().standardize_inputs(&["shift"]).fit(&mut scorer(), &data);
    assert_refused(refused, &["`shift`", "no rows"]);
}

#[test]
fn a_checkpoint_notices_other_values() {
    let folder = tempfile::tempdir().unwrap();
    let fit = |items| {
        let mut trainer = trainer().checkpoint(folder.path().join("run"));
        trainer.fit(&mut scorer(), &with_fixed(examples(), items))
    };
    fit(ITEMS).unwrap();
    fit(ITEMS).unwrap();
    assert_refused(fit([4, 0, 3]), &["other data"]);
}

#[test]
fn what_does_not_fit_is_named() {
    let fit = |data: gemmnet::Result<Dataset<'_>>| trainer().fit(&mut scorer(), &data?);
    let with_items = || examples().fixed_input("items", ITEMS).unwrap();
    assert_refused(fit(Ok(with_items())), &["`shift`", "Dataset::fixed_input"]);
    assert_refused(fit(with_items().fixed_input("shift", [1, 2])), &["`shift`", "(4)"]);
    assert_refused(fit(with_items().fixed_input("shift", [f32::NAN; 4])), &["`shift`", "NaN"]);
    assert_refused(fit(with_items().fixed_input("other", SHIFT)), &["no input named `other`"]);
    assert_refused(fit(with_items().fixed_input("items", ITEMS)), &["two fixed inputs"]);
    assert_refused(fit(with_items().fixed_input("x", [SHIFT])), &["`x`", "a batch axis"]);
    assert_refused(with_items().fixed_input("shift", Array2::<f32>::zeros((0, 4))), &["`shift`"]);
    assert_refused(fit(Ok(with_fixed(examples(), [0, 5, 1]))), &["`items`", "row 1", "found 5"]);
}
