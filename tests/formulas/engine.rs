//! What holds for every built-in layer holds for these: no allocation, and the same bits on any threads.

use std::sync::mpsc::channel;

use gemmnet::formula::Expr;
use gemmnet::layer::{Constant, CumSum, Gather, ScatterAdd, SegmentMean};
use gemmnet::loss::Formula;
use gemmnet::ndarray::{Array1, Array3, array};
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Dataset, Init, Network, Trainer, Workspace};

use crate::common::{assert_same_bits, random};
use crate::counter::allocations;

const WIDTH: usize = 3;

/// Uses each new layer and each reduction, and broadcasts a parameter along each axis of (B, T, 3).
fn every_new_layer(steps: usize) -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[steps, WIDTH]);
    let list = graph.fixed_input("list", &[steps]);
    let [by_column, by_step, scalar] = [&[WIDTH][..], &[steps, 1], &[1]]
        .map(|shape| graph.add(Constant::new(shape, Init::Normal(0.5)), &[]));
    let y = graph.formula([x, by_column, by_step, scalar], |[x, a, b, c]| {
        let z = (x * a + b).tanh() * c.exp() * Expr::constant(&array![1.0, 2.0, 3.0]);
        z - z.mean(1) + z.logsumexp(-1) + z.amax(1).sin() * z.sum(2)
    });
    let picked = graph.add(Gather::new(1), &[y, list]);
    let sums = graph.add(ScatterAdd::new(1, steps), &[picked, list]);
    let means = graph.add(SegmentMean::like(1), &[y, list, x]);
    let totals = graph.add(CumSum::new(2), &[y]);
    let y = graph.formula([sums, means, totals], |[a, b, c]| a.gt(b).select(a, b.erf()) + c);
    graph.output("y", y);
    graph.seed(5).build().unwrap()
}

fn list(steps: usize) -> Array1<usize> {
    (0..steps).map(|step| step * step % steps).collect()
}

fn data(rows: usize, steps: usize) -> Dataset<'static> {
    let data =
        Dataset::new(random((rows, steps, WIDTH), 1), random((rows, steps, WIDTH), 2)).unwrap();
    let weights = random((rows, steps), 3).mapv(|weight| weight.max(0.0));
    data.weighted(weights).unwrap().fixed_input("list", list(steps)).unwrap()
}

fn trainer() -> Trainer<'static> {
    Trainer::new(Formula::new(|y, t| (y - t).powf(2.0).mean(1).sqrt()), Adam::new(0.01))
}

#[test]
fn a_warm_step_allocates_nothing() {
    let (sender, counts) = channel();
    let mut before = allocations();
    let mut trainer = trainer().threads(1).batch_size(4).epochs(1).on_step(move |_, _| {
        sender.send(allocations() - before).unwrap();
        before = allocations();
        Ok(Control::Continue)
    });
    trainer.fit(&mut every_new_layer(20), &data(20, 20)).unwrap();
    let counts: Vec<_> = counts.try_iter().collect();
    assert!(counts[0] > 0 && counts[1..] == [0; 4], "{counts:?}");
}

#[test]
fn a_warm_prediction_allocates_nothing() {
    let network = every_new_layer(20);
    let x = Array3::<f32>::ones((4, 20, WIDTH));
    let list = list(20);
    let mut workspace = Workspace::new().threads(1);
    let counts = [(); 2].map(|()| {
        let before = allocations();
        network.predict_named_with(&mut workspace, &[("x", &x), ("list", &list)]).unwrap();
        allocations() - before
    });
    assert!(counts[0] > 0 && counts[1] == 0, "{counts:?}");
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let data = data(50, 1_001);
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let mut network = every_new_layer(1_001);
        let mut trainer = trainer().threads(threads).batch_size(50).epochs(1);
        trainer.fit(&mut network, &data).unwrap();
        let loss = trainer.evaluate(&network, &data).unwrap().loss;
        (network, loss)
    });
    for other in [two, five] {
        assert_same_bits("threads", &other.0, &one.0);
        assert_eq!(other.1, one.1);
    }
}

#[test]
fn a_run_that_is_resumed_ends_with_the_same_bits() {
    let data = data(12, 6);
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = folder.path().join("run.safetensors");
    let mut whole = every_new_layer(6);
    trainer().epochs(4).fit(&mut whole, &data).unwrap();

    trainer().epochs(2).checkpoint(&checkpoint).fit(&mut every_new_layer(6), &data).unwrap();
    let mut resumed = every_new_layer(6);
    trainer().epochs(4).checkpoint(&checkpoint).fit(&mut resumed, &data).unwrap();
    assert_same_bits("resumed", &resumed, &whole);
}

#[test]
fn a_network_loads_with_nothing_registered() {
    let network = every_new_layer(6);
    let loaded = Network::from_bytes(&network.to_bytes().unwrap()).unwrap();
    let inputs = [("x", &random((2, 6, WIDTH), 1) as _), ("list", &list(6) as _)];
    assert_eq!(loaded.predict_named(&inputs).unwrap(), network.predict_named(&inputs).unwrap());
    assert_eq!(loaded.summary(2).unwrap().to_string(), network.summary(2).unwrap().to_string());
}
