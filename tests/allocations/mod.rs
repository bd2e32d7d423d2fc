//! On one thread, warm steps and warm predictions allocate nothing.

#[path = "../../examples/own_layers/dense.rs"]
mod dense;
#[path = "../../examples/own_layers/unit_rows.rs"]
mod unit_rows;

use std::sync::mpsc::channel;

use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Huber, Mae, Mse, Poisson};
use gemmnet::ndarray::s;
use gemmnet::optim::{Adam, Optimizer, Schedule};
use gemmnet::train::Control;
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::common::{FusedUpdate, classified, every_layer, every_optimizer, random, tokens};
use crate::counter::allocations;

/// Counts from the end of each step to the end of the next. A step is warm once a batch of its size
/// has been seen, and the count of an epoch's first step holds the records of the epoch before.
fn assert_warm_steps(
    case: &str,
    mut network: Network,
    trainer: Trainer<'static>,
    data: &Dataset<'_>,
) {
    let ((sender, counts), mut before) = (channel(), allocations());
    let mut trainer = trainer.threads(1).batch_size(8).epochs(2).on_step(move |_, _| {
        sender.send(allocations() - before).unwrap();
        before = allocations();
        Ok(Control::Continue)
    });
    trainer.fit(&mut network, data).unwrap();
    let counts: Vec<_> = counts.try_iter().collect();
    let ([cold, whole @ .., _short], [_, later @ ..]) = counts.split_at(counts.len() / 2) else {
        panic!("{case}: too few steps");
    };
    assert!(*cold > 0 && !whole.is_empty(), "{case}: {counts:?}");
    assert!(whole.iter().chain(later).all(|&count| count == 0), "{case}: {counts:?}");
}

#[test]
fn a_step_with_every_layer_and_each_optimizer() {
    let (x, labels) = tokens(35);
    let data = Dataset::new(x, labels).unwrap();
    for fused in [true, false] {
        for (name, trainer) in every_optimizer(CrossEntropy::new()) {
            assert_warm_steps(name, every_layer(6), trainer.fused_update(fused), &data);
        }
    }
}

#[test]
fn a_step_with_layers_from_outside_the_crate() {
    let (x, labels) = classified((35, 6), 3);
    let hidden = Network::sequential(&[6]).layer(dense::Dense::new(6, 5));
    let network = hidden.layer(unit_rows::UnitRows).layer(dense::Dense::new(5, 3)).build().unwrap();
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(1e-3));
    assert_warm_steps("own layers", network, trainer, &Dataset::new(x, labels).unwrap());
}

#[test]
fn a_step_of_a_network_that_is_cut_into_tiles() {
    let (x, labels) = classified((35, 784), 10);
    let network = Network::mlp(&[784, 256, 128, 10]).build().unwrap();
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(1e-3));
    assert_warm_steps("tiles", network, trainer, &Dataset::new(x, labels).unwrap());
}

#[test]
fn a_step_with_each_loss_option_and_kind_of_data() {
    let (x, targets) = (random((4, 35), 1).mapv(f64::from), random((35, 3), 2).abs());
    let plain = Dataset::new(x.t(), &targets).unwrap();
    let weighted = plain.clone().weighted(targets.column(0)).unwrap();
    let augmented = plain.clone().augment(|example| {
        example.input(0).reverse();
        Ok(())
    });
    let adam = || Adam::new(1e-3);
    for data in [plain, weighted, augmented] {
        let smoothed = CrossEntropy::new().label_smoothing(0.1).class_weights(&[1.0, 2.0, 3.0]);
        for (name, trainer) in [
            ("cross-entropy", Trainer::new(smoothed, adam())),
            ("binary, clipped", Trainer::new(BinaryCrossEntropy::new(), adam()).clip_norm(0.1)),
            ("MSE, standardised", Trainer::new(Mse::new(), adam()).standardize()),
            ("MAE, accumulated", Trainer::new(Mae::new(), adam()).accumulate(2)),
            (
                "Huber, scheduled",
                Trainer::new(Huber::new(), adam()).schedule(Schedule::one_cycle(5)),
            ),
            ("Poisson", Trainer::new(Poisson::new(), adam())),
        ] {
            assert_warm_steps(name, Network::mlp(&[4, 6, 3]).build().unwrap(), trainer, &data);
        }
    }
}

#[test]
fn a_step_of_a_custom_loop() {
    let (mut network, x, slope) = (every_layer(6), tokens(8).0, random((8, 5), 1));
    let mut workspace = Workspace::new().threads(1).input_gradients(true);
    let (mut gradients, mut adam) = (Gradients::new(), Adam::new(1e-3));
    for step in 0..3 {
        let before = allocations();
        let pass = network.forward(&mut workspace, &x).unwrap();
        pass.backward(&network, &[("output", &slope)], &mut gradients).unwrap();
        gradients.clip_norm(0.5);
        adam.step(&mut network, &gradients).unwrap();
        assert_eq!(allocations() == before, step > 0, "step {step}");
    }
}

#[test]
fn a_prediction_of_any_rows_up_to_the_most_seen() {
    let (x, mut served) = (tokens(600).0, every_layer(6));
    served.optimize_for_serving().unwrap();
    for network in [every_layer(6), served] {
        let mut workspace = Workspace::new().threads(1);
        network.predict_with(&mut workspace, &x).unwrap();
        let before = allocations();
        for rows in [s![..;1, ..], s![..1;1, ..], s![..40;-1, ..], s![..;2, ..]] {
            network.predict_with(&mut workspace, &x.slice(rows)).unwrap();
        }
        assert_eq!(allocations(), before);
    }
}

#[test]
fn predictions_of_different_parts_in_turn() {
    let (network, x, mut workspace) = (every_layer(6), tokens(9).0, Workspace::new().threads(1));
    for round in 0..3 {
        let before = allocations();
        network.predict_part_with(&mut workspace, &[("input", &x)], &["3", "7"]).unwrap();
        let outputs = network.predict_named_with(&mut workspace, &[("input", &x)]).unwrap();
        assert_eq!(outputs.get("output").unwrap().shape(), [9, 5]);
        assert_eq!(allocations() == before, round > 0, "round {round}");
    }
}

#[test]
fn a_step_with_computed_extents_and_long_indices() {
    use gemmnet::layer::{Embedding, Expand, Extent, Reshape, Slice};

    const LONG: usize = 1 << 24;
    let rows = || Extent::of(0, 0);
    let network = Network::sequential(&[2])
        .layer(Embedding::new(LONG + 8, 1).init(gemmnet::Init::Constant(0.0)))
        .layer(Expand::to([rows(), 2.into(), 3.into()]))
        .layer(Reshape::to([rows(), Extent::of(0, 1) * 3]))
        .layer(Slice::between(1, 0, Extent::of(0, 1) / 2))
        .build()
        .unwrap();
    let (ids, labels) = classified((35, 2), 2);
    let data = Dataset::new(ids.mapv(|x| LONG + usize::from(x > 0.0)), labels).unwrap();
    let trainer = Trainer::new(CrossEntropy::new(), gemmnet::optim::Sgd::new(0.1));
    assert_warm_steps("extents", network, trainer, &data);
}

#[test]
fn a_step_with_windows_a_fixed_input_missing_targets_and_its_norm() {
    use gemmnet::data::Windows;
    use gemmnet::layer::{Add, Linear};

    let mut graph = Network::graph();
    let past = graph.input("past", &[gemmnet::Shape::ANY, 3]);
    let shift = graph.fixed_input("shift", &[3]);
    let shifted = graph.add(Add::new(), &[past, shift]);
    let future = graph.add(Linear::new(3, 3), &[shifted]);
    graph.output("future", future);
    let network = graph.build().unwrap();

    let series = random((42, 3), 1);
    let with_gaps = series.mapv(|value| if value > 0.5 { f32::NAN } else { value });
    let (past, future) = Windows::new(series, 4).unwrap().followed_by(with_gaps, 4).unwrap();
    let arrays = Dataset::builder().input("past", past).partial_target("future", future).build();
    let source = Dataset::from_fn(35, &[3], |example| {
        example.input(0).fill(1.0);
        example.target(0)[0] = f32::NAN;
        Ok(())
    });
    let source = source.unwrap().input_lengths(0, |_| 4).unwrap().target_lengths(0, |_| 4);
    for data in [arrays, source.unwrap().allow_missing(0)] {
        let data = data.unwrap().fixed_input("shift", [0.5, 1.0, 2.0]).unwrap();
        let trainer = Trainer::new(Mse::new(), Adam::new(1e-3)).standardize().track_gradient_norm();
        #[cfg(feature = "tensorboard")]
        let folder = tempfile::tempdir().unwrap();
        #[cfg(feature = "tensorboard")]
        let trainer = trainer.tensorboard(folder.path(), 1);
        assert_warm_steps("watched", network.clone(), trainer, &data);
    }
}
