//! Training with image layers: it learns, repeats its bits, resumes and allocates nothing.

use std::sync::mpsc::channel;

use gemmnet::check::GradientCheck;
use gemmnet::data::{ImageAugmentation, Pixels};
use gemmnet::layer::*;
use gemmnet::ndarray::Array3;
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Workspace};

use crate::common::{assert_same_bits, random};
use crate::counter::allocations;
use crate::images::networks::{EXAMPLE, colours, every_image_layer, images, trainer};

#[test]
fn a_network_of_every_layer_learns() {
    let (mut net, data) = (every_image_layer(&EXAMPLE), colours(48));
    let history = trainer().threads(1).epochs(8).validation(&data).fit(&mut net, &data).unwrap();
    assert_eq!(history.epochs()[7].validation.unwrap().accuracy, Some(1.0));
}

#[test]
fn gradients_add_up_where_images_fan_out_and_weights_are_shared() {
    let mut graph = Network::graph();
    let x = graph.input("input", &[2, 4, 5]);
    let first = graph.add(Conv2d::new(2, 3, 3).padding(1), &[x]);
    let again = graph.add(Conv2d::new(3, 3, 3).padding(1), &[first]);
    let bent = graph.add(Activation::Tanh, &[again]);
    let twice = graph.reuse(again, &[bent]);
    let gate = graph.add(AdaptiveAvgPool2d::new(1), &[first]);
    let gated = graph.add(Mul::new(), &[twice, gate]);
    let side = graph.add(Conv2d::new(2, 2, 1), &[x]);
    let joined = graph.add(Concat::new(1), &[gated, side, first]);
    let normal = graph.add(BatchNorm::new(8), &[joined]);
    let taller = graph.add(Concat::new(2), &[normal, joined]);
    let output = graph.add(AvgPool2d::new(2), &[taller]);
    graph.output("output", output);
    let (net, x) = (graph.build().unwrap(), random((3, 2, 4, 5), 1));
    GradientCheck::new().training(true).network(&net, &[("input", &x)]).unwrap();
}

#[test]
fn the_bits_are_the_same_on_any_number_of_threads() {
    let run = |threads| {
        let mut net = every_image_layer(&EXAMPLE);
        trainer().batch_size(37).threads(threads).fit(&mut net, &colours(40)).unwrap();
        let mut workspace = Workspace::new().threads(threads);
        let mut predict =
            |rows| net.predict_with(&mut workspace, &images(rows)).unwrap().to_owned();
        ([predict(1), predict(30)], net)
    };
    let (predictions, net) = run(1);
    for threads in [2, 3, 7] {
        let found = run(threads);
        assert_same_bits(&format!("{threads} threads"), &found.1, &net);
        assert_eq!(found.0, predictions);
    }
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() {
    let (folder, data) = (tempfile::tempdir().unwrap(), colours(30));
    let [mut unbroken, mut stopped, mut resumed] = [(); 3].map(|()| every_image_layer(&EXAMPLE));
    let saving = || trainer().epochs(2).checkpoint(folder.path().join("run"));
    trainer().epochs(2).fit(&mut unbroken, &data).unwrap();
    let mut steps = 0;
    let history = saving()
        .on_step(move |_, _| {
            steps += 1;
            Ok(if steps == 4 { Control::Stop } else { Control::Continue })
        })
        .fit(&mut stopped, &data);
    assert!(history.unwrap().was_interrupted());
    saving().fit(&mut resumed, &data).unwrap();
    assert_same_bits("resumed", &resumed, &unbroken);
}

#[test]
fn warm_steps_allocate_nothing() {
    let ((sender, counts), mut before) = (channel(), allocations());
    let mut trainer = trainer().threads(1).on_step(move |_, _| {
        sender.send(allocations() - before).unwrap();
        before = allocations();
        Ok(Control::Continue)
    });
    trainer.fit(&mut every_image_layer(&EXAMPLE), &colours(36)).unwrap();
    let counts: Vec<_> = counts.try_iter().collect();
    assert!(matches!(counts[..], [cold, 0, 0] if cold > 0), "{counts:?}");
}

#[test]
fn warm_predictions_allocate_nothing() {
    let (mut served, batches) = (every_image_layer(&EXAMPLE), [images(1), images(9)]);
    served.optimize_for_serving().unwrap();
    for net in [every_image_layer(&EXAMPLE), served] {
        let mut workspace = Workspace::new().threads(1);
        for round in 0..2 {
            let before = allocations();
            for x in &batches {
                net.predict_with(&mut workspace, x).unwrap();
            }
            assert_eq!(allocations() == before, round > 0);
        }
    }
}

#[test]
fn a_segmenter_repeats_its_bits_and_allocates_nothing_once_warm() {
    let bytes = random((36, 2, 24, 24), 1).mapv(|value| (128.0 * value + 128.0) as u8);
    let labels = Array3::from_shape_fn((36, 24, 24), |(image, y, x)| (image + y / 4 + x / 8) % 3);
    let data = Dataset::new(Pixels::new(bytes.view()), labels).unwrap();
    let data = data.augment_images(ImageAugmentation::new().rotate(15.0)).unwrap();
    let start = Network::sequential(&[2, 24, 24]).layer(Conv2d::new(2, 3, 3).padding(1));
    let mut alone = start.build().unwrap();
    let mut threaded = alone.clone();

    let (sender, counts) = channel();
    let mut before = allocations();
    let mut counting = trainer().threads(1).on_step(move |_, _| {
        sender.send(allocations() - before).unwrap();
        before = allocations();
        Ok(Control::Continue)
    });
    counting.fit(&mut alone, &data).unwrap();
    assert_eq!(counts.try_iter().skip(1).collect::<Vec<_>>(), [0, 0]);
    trainer().threads(3).fit(&mut threaded, &data).unwrap();
    assert_same_bits("threads", &threaded, &alone);

    let mut workspace = Workspace::new().threads(1);
    alone.predict_with(&mut workspace, &bytes).unwrap();
    let before = allocations();
    alone.predict_with(&mut workspace, &bytes).unwrap();
    assert_eq!(allocations(), before);
}
