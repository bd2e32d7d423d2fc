//! Layouts, folded layers and served weights change nothing that a user sees.

use gemmnet::layer::*;
use gemmnet::ndarray::{Array2, Array4};
use gemmnet::{Gradients, Network, Shape, Workspace};

use crate::common::{assert_close, assert_same_bits, random};
use crate::images::TOLERANCE;
use crate::images::networks::{EXAMPLE, every_image_layer, images, trained};

/// Computes the output in a pass that keeps every node, and so folds no layer into another.
fn unfolded(net: &Network, x: &Array4<f32>) -> Array2<f32> {
    let mut workspace = Workspace::new().training(false);
    net.forward(&mut workspace, x).unwrap().output("output").unwrap().to_owned()
}

#[test]
fn folding_batch_norm_a_sum_and_an_activation_changes_no_bit() {
    let net = trained(every_image_layer(&EXAMPLE));
    for x in [images(1), images(14)] {
        assert_eq!(net.predict(&x).unwrap(), unfolded(&net, &x));
    }
}

#[test]
fn a_sum_that_broadcasts_or_has_a_second_reader_is_not_folded() {
    for size in [[1, 1], [1, 5], [4, 5]] {
        let mut graph = Network::graph();
        let x = graph.input("input", &[3, Shape::ANY, Shape::ANY]);
        let pooled = graph.add(AdaptiveAvgPool2d::new(size), &[x]);
        let full = graph.add(AdaptiveAvgPool2d::new([4, 5]), &[x]);
        let mut sum = full;
        for (convolved, added) in [(full, pooled), (pooled, full), (full, full)] {
            let z = graph.add(Conv2d::new(3, 3, 1), &[convolved]);
            let folded = graph.add(Add::new(), &[added, z]);
            let read_twice = graph.add(Conv2d::new(3, 3, 1), &[folded]);
            let doubled = graph.add(Add::new(), &[read_twice, read_twice]);
            sum = graph.add(Mul::new(), &[sum, doubled]);
        }
        let output = graph.add(MaxPool2d::new(2), &[sum]);
        graph.output("output", output);
        let (net, x) = (graph.build().unwrap(), images(2));
        assert_eq!(net.predict(&x).unwrap(), unfolded(&net, &x), "{size:?}");
    }
}

#[test]
fn a_served_network_predicts_saves_exports_and_trains_as_it_was_built() {
    let (net, x) = (trained(every_image_layer(&EXAMPLE)), images(5));
    let mut served = net.clone();
    served.optimize_for_serving().unwrap();
    assert_close("served", &served.predict(&x).unwrap(), &net.predict(&x).unwrap(), TOLERANCE);
    assert!(served.to_bytes().unwrap() == net.to_bytes().unwrap());
    #[cfg(feature = "onnx")]
    assert!(served.to_onnx().unwrap() == net.to_onnx().unwrap());

    let (net, served) = (trained(net), trained(served));
    assert_same_bits("trained on", &served, &net);
    assert_eq!(served.predict(&x).unwrap(), net.predict(&x).unwrap());
}

#[test]
fn a_weight_that_is_changed_after_serving_is_used() {
    let net = Network::sequential(&EXAMPLE).layer(Conv2d::new(3, 4, 3).no_bias());
    let (mut net, x) = (net.build().unwrap(), images(2));
    net.optimize_for_serving().unwrap();
    let before = net.predict(&x).unwrap();
    net.param_mut("0.weight").unwrap().value_mut().mapv_inplace(|w| -w);
    assert_eq!(net.predict(&x).unwrap(), -before);
}

#[test]
fn nodes_between_image_layers_are_shown_and_supplied_channels_first() {
    let (conv, pool) = (Conv2d::new(3, 4, 2), AvgPool2d::new(2));
    let net = Network::sequential(&EXAMPLE).layer(conv.clone()).layer(pool).build().unwrap();
    let mut conv = conv.seeded(0).unwrap();
    for (own, (_, param)) in conv.params_mut().iter_mut().zip(net.params()) {
        own.set(&param.value()).unwrap();
    }
    let (x, dy, mut workspace) = (images(2), random((2, 4, 9, 7), 2), Workspace::new());
    let z = conv.apply(&[&x]).unwrap();
    let pass = net.forward(&mut workspace, &x).unwrap();
    assert_eq!(pass.data("0").unwrap(), z);
    let pass = pass.backward(&net, &[("output", &dy)], &mut Gradients::new()).unwrap();
    assert_eq!(pass.gradient("0").unwrap(), pool.gradients(&[&z], &dy).unwrap().inputs[0]);

    assert_eq!(net.predict_part(&[("input", &x)], &["0"]).unwrap()["0"], z);
    let rest = net.predict_part(&[("0", &z)], &["1"]).unwrap();
    assert_eq!(rest["1"], pool.apply(&[&z]).unwrap());
}

#[test]
fn one_network_takes_images_of_any_size() {
    let free = Network::sequential(&[3, Shape::ANY, Shape::ANY]);
    let layers = |net: gemmnet::network::SequentialBuilder| {
        net.layer(Conv2d::new(3, 18, 3).stride(2).padding(1).dilation(1).groups(3).no_bias())
            .layer(BatchNorm::new(18))
            .layer(Activation::Relu)
            .layer(MaxPool2d::new(3).stride(2).padding(1).ceil_mode())
            .layer(ConvTranspose2d::new(18, 8, 3).stride(2).padding(1).output_padding(1))
            .layer(GroupNorm::new(2, 8))
            .layer(AvgPool2d::new([2, 1]))
            .layer(AdaptiveAvgPool2d::new(1))
            .layer(Flatten::new())
            .build()
            .unwrap()
    };
    let (free, mut workspace) = (layers(free), Workspace::new());
    for (height, width) in [(9, 30), (1, 1), (17, 4)] {
        let x = random((2, 3, height, width), 1);
        let fixed = layers(Network::sequential(&[3, height, width]));
        assert_eq!(free.predict_with(&mut workspace, &x).unwrap(), fixed.predict(&x).unwrap());
    }
}

#[test]
fn summary_and_profile_count_a_convolutions_products() {
    let net = every_image_layer(&EXAMPLE);
    let profile = net.profile(&Workspace::new(), 2, 1).unwrap();
    for node in profile.nodes().iter().filter(|node| node.kind.starts_with("Conv")) {
        assert!(node.forward_gflops() > 0.0 && node.backward_gflops() > 0.0, "{}", node.name);
    }
    let summary = net.summary(2).unwrap().to_string();
    for kind in ["Pad", "ConvTranspose2d", "Dropout2d", "Upsample", "PReLU", "AvgPool1d", "Flatten"]
    {
        assert!(summary.contains(kind) && profile.to_string().contains(kind), "{kind}");
    }

    let net = Network::sequential(&[4, 9, 7]).layer(Conv2d::new(4, 6, [3, 2]).groups(2));
    let summary = net.layer(ConvTranspose2d::new(6, 5, 2).stride(2)).build().unwrap().summary(8);
    let (summary, pixels) = (summary.unwrap(), 8 * 7 * 6);
    assert_eq!(summary.parameters(), (6 * 2 * 6 + 6) + (6 * 5 * 4 + 5));
    assert_eq!(summary.multiplications(), pixels * 6 * 2 * 6 + pixels * 6 * 5 * 4);
}
