//! Image layers in model files and in ONNX. `make interop` runs both in other libraries.

use gemmnet::io::StateDict;
use gemmnet::{Network, Shape};

use crate::common::assert_same_bits;
use crate::images::networks::{EXAMPLE, every_image_layer, images, trained};

#[test]
fn a_loaded_network_has_the_same_layers_and_bits() {
    for example in [EXAMPLE, [3, Shape::ANY, Shape::ANY]] {
        let net = trained(every_image_layer(&example));
        let loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
        assert_same_bits("loaded", &loaded, &net);
        assert_eq!(loaded.summary(2).unwrap().to_string(), net.summary(2).unwrap().to_string());
        assert_eq!(loaded.predict(&images(3)).unwrap(), net.predict(&images(3)).unwrap());
    }
}

#[test]
fn weights_have_pytorchs_axes_in_files() {
    let weights = StateDict::from_bytes(&every_image_layer(&EXAMPLE).to_bytes().unwrap()).unwrap();
    let mut kernels: Vec<_> =
        weights.shapes().map(|(_, shape)| shape).filter(|shape| shape.len() > 2).collect();
    kernels.sort();
    let expected: [&[usize]; 6] = [
        &[5, 14, 3],
        &[24, 1, 3, 3],
        &[24, 2, 2, 2],
        &[24, 3, 3, 3],
        &[24, 24, 1, 1],
        &[24, 24, 3, 3],
    ];
    assert_eq!(kernels, expected);
}

#[cfg(feature = "onnx")]
#[test]
fn a_convolution_is_one_onnx_operator_with_its_geometry() {
    use gemmnet::layer::Conv2d;
    use onnx_protobuf::{Message, ModelProto};

    let conv = Conv2d::new(4, 6, [4, 3]).dilation([1, 2]).same_padding().groups(2);
    let net = Network::sequential(&[4, 9, 9]).layer(conv).build().unwrap();
    let graph = ModelProto::parse_from_bytes(&net.to_onnx().unwrap()).unwrap().graph.unwrap();
    let node = &graph.node[0];
    assert_eq!(node.op_type, "Conv");
    assert_eq!(node.input, ["input", "0.weight", "0.bias"]);
    assert_eq!(graph.initializer[0].dims, [6, 2, 4, 3]);
    let setting = |name| node.attribute.iter().find(|own| own.name == name).unwrap();
    assert_eq!(setting("pads").ints, [1, 2, 2, 2]);
    assert_eq!(setting("dilations").ints, [1, 2]);
    assert_eq!(setting("group").i, 2);
}
