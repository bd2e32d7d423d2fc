//! The output, every gradient and the running statistics of each layer, against PyTorch in f64.

use gemmnet::layer::*;
use gemmnet::network::SequentialBuilder;
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Gradients, Network, Workspace};

use crate::fixture::Case;
use crate::images::TOLERANCE;

/// Appends the layers of the case that has this name in `make_fixtures.py`.
fn layers(name: &str, net: SequentialBuilder) -> SequentialBuilder {
    match name {
        "conv" => net.layer(Conv2d::new(3, 4, 3)),
        "conv uneven" => {
            net.layer(Conv2d::new(2, 3, [3, 2]).stride([2, 3]).padding([1, 4]).dilation([4, 5]))
        }
        "conv unread rows" => net.layer(Conv2d::new(2, 2, 2).stride(3).no_bias()),
        "conv patches" => net.layer(Conv2d::new(1, 2, 16).stride(16)),
        "conv same" => net.layer(Conv2d::new(2, 3, [4, 3]).same_padding().dilation([1, 2])),
        "conv groups" => net.layer(Conv2d::new(4, 6, 2).groups(2)),
        "conv depthwise" => net.layer(Conv2d::new(9, 9, 3).stride(2).padding(1).groups(9)),
        "conv pointwise" => net.layer(Conv2d::new(5, 3, 1)),
        "conv winograd" => net.layer(Conv2d::new(16, 16, 3).padding(1)),
        "conv1d" => net.layer(Conv1d::new(4, 6, 3).stride(2).padding(1).dilation(2).groups(2)),
        "conv1d same" => net.layer(Conv1d::new(2, 3, 4).same_padding()),
        "transposed" => {
            net.layer(ConvTranspose2d::new(3, 2, 3).stride(2).padding(1).output_padding(1))
        }
        "transposed uneven" => {
            let layer = ConvTranspose2d::new(4, 6, [2, 3]).stride([3, 1]).padding([0, 2]);
            net.layer(layer.output_padding([2, 1]).groups(2).dilation([1, 2]))
        }
        "transposed pointwise" => net.layer(ConvTranspose2d::new(2, 3, 1).stride(2)),
        "max pool" => net.layer(MaxPool2d::new(2)),
        "max pool overlapping" => net.layer(MaxPool2d::new(3).stride(1).padding(1)),
        "max pool ceil" => net.layer(MaxPool2d::new([2, 3]).stride(2).padding(1).ceil_mode()),
        "max pool 1d" => net.layer(MaxPool1d::new(3).stride(2).padding(1)),
        "average pool" => net.layer(AvgPool2d::new([2, 1])),
        "average pool ceil" => net.layer(AvgPool2d::new([2, 3]).stride(2).padding(1).ceil_mode()),
        "average pool without padding" => {
            net.layer(AvgPool2d::new(3).stride(2).padding(1).exclude_padding())
        }
        "average pool 1d" => net.layer(AvgPool1d::new(3).stride(2).padding(1).ceil_mode()),
        "adaptive pool" => net.layer(AdaptiveAvgPool2d::new([3, 4])),
        "global pool" => net.layer(AdaptiveAvgPool2d::new(1)),
        "nearest" => net.layer(Upsample::nearest([2, 3])),
        "bilinear" => net.layer(Upsample::bilinear([3, 2])),
        "zero pad" => net.layer(Pad::zeros(&[1, 2, 0, 3])),
        "reflection pad" => net.layer(Pad::reflect(&[2, 1, 1, 0])),
        "replication pad" => net.layer(Pad::replicate(&[3, 1])),
        "group norm" => net.layer(GroupNorm::new(2, 6).epsilon(0.01)),
        "prelu" => net.layer(PRelu::new(3)),
        "prelu of one slope" => net.layer(PRelu::new(1)),
        "relu6" => net.layer(Activation::Relu6),
        "hardswish" => net.layer(Activation::Hardswish),
        "flatten" => {
            net.layer(Conv2d::new(2, 3, 2)).layer(Flatten::new()).layer(Linear::new(18, 4))
        }
        "block" | "block in evaluation" => net
            .layer(Conv2d::new(2, 5, 3).no_bias())
            .layer(BatchNorm::new(5))
            .layer(Activation::Relu)
            .layer(AvgPool2d::new(2)),
        _ => panic!("no layers for `{name}`"),
    }
}

#[test]
fn every_layer_gives_pytorchs_output_gradients_and_statistics() {
    for case in Case::all(include_str!("layers.json")) {
        let x = case.get("input x0");
        let built = layers(&case.name, Network::sequential(&x.shape()[1..])).build().unwrap();
        // The network goes through its file, so that every setting must be in its record.
        let start = Network::from_bytes(&case.start(built).to_bytes().unwrap()).unwrap();

        let training = !case.name.ends_with("in evaluation");
        let mut workspace = Workspace::new().training(training).input_gradients(true);
        let pass = start.forward(&mut workspace, x).unwrap();
        let shape = case.get("output").shape();
        let outputs = start.predict_named(&[("input", x)]).unwrap();
        assert_eq!(outputs["output"].shape(), shape, "{}", case.name);
        case.check("output", &pass.output("output").unwrap().to_shape(shape).unwrap(), TOLERANCE);

        let (mut gradients, seed) = (Gradients::new(), case.get("gradient output"));
        let pass = pass.backward(&start, &[("output", seed)], &mut gradients).unwrap();
        case.check("gradient x0", &pass.gradient("input").unwrap(), TOLERANCE);
        for (name, param) in start.params().filter(|(_, param)| param.is_trainable()) {
            let found = gradients.get(name).unwrap().into_shape_with_order(param.shape()).unwrap();
            case.check(&format!("gradient {name}"), &found, TOLERANCE);
        }

        let mut end = start.clone();
        Sgd::new(0.0).step(&mut end, &gradients).unwrap();
        case.check_moves(&start, &end, TOLERANCE);
    }
}
