//! Exported files, decoded by another protobuf library with types generated from ONNX's schema.
#![cfg(feature = "onnx")]

use std::collections::HashSet;

use gemmnet::Network;
use gemmnet::layer::{Activation, BatchNorm, Embedding, Linear, MatMul, Mean, Mul};
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::tensor_proto::DataType;
use onnx_protobuf::tensor_shape_proto::dimension::Value;
use onnx_protobuf::{GraphProto, Message, ModelProto, NodeProto, TensorProto, ValueInfoProto};

use crate::common::every_layer;

fn exported(network: &Network) -> GraphProto {
    ModelProto::parse_from_bytes(&network.to_onnx().unwrap()).unwrap().graph.unwrap()
}

/// Writes a node as `Gemm transB=1`, with each attribute read as the type that it declares.
fn describe(node: &NodeProto) -> String {
    let attributes = node.attribute.iter().map(|attribute| {
        let value = match attribute.type_.unwrap() {
            AttributeType::FLOAT => format!("{:?}", attribute.f),
            AttributeType::INT => format!("{:?}", attribute.i),
            AttributeType::INTS => format!("{:?}", attribute.ints),
            other => panic!("an attribute of type {other:?}"),
        };
        format!(" {}={value}", attribute.name)
    });
    node.op_type.clone() + &attributes.collect::<String>()
}

/// Writes an input or an output of floats as `x (batch, 4)`.
fn describe_port(port: &ValueInfoProto) -> String {
    let tensor = port.type_.tensor_type();
    assert_eq!(tensor.elem_type, DataType::FLOAT as i32);
    let extents = tensor.shape.as_ref().unwrap().dim.iter().map(|extent| match &extent.value {
        Some(Value::DimValue(length)) => length.to_string(),
        Some(Value::DimParam(name)) => name.clone(),
        other => panic!("an extent of {other:?}"),
    });
    format!("{} ({})", port.name, extents.collect::<Vec<_>>().join(", "))
}

fn floats(tensor: &TensorProto) -> Vec<f32> {
    assert_eq!(tensor.data_type, DataType::FLOAT as i32);
    tensor.raw_data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

fn classifier() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4]);
    let hidden = graph.add(Linear::new(4, 3), &[x]);
    let hidden = graph.add(BatchNorm::new(3), &[hidden]);
    let hidden = graph.add(Activation::LeakyRelu(0.25), &[hidden]);
    let logits = graph.add(Linear::new(3, 2).no_bias(), &[hidden]);
    graph.output("logits", logits);
    graph.build().unwrap()
}

#[test]
fn a_saved_file_names_its_versions_and_its_producer() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    classifier().save_onnx(&path).unwrap();
    let model = ModelProto::parse_from_bytes(&std::fs::read(path).unwrap()).unwrap();
    let opsets: Vec<_> = model.opset_import.iter().map(|set| (&*set.domain, set.version)).collect();
    assert_eq!((model.ir_version, opsets), (8, vec![("", 17)]));
    assert_eq!(model.producer_name, "gemmnet");
    assert_eq!(model.producer_version, env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_chain_has_its_operators_attributes_and_shapes() {
    let graph = exported(&classifier());
    let operators: Vec<_> = graph.node.iter().map(describe).collect();
    let expected = [
        "Gemm transB=1",
        "BatchNormalization epsilon=1e-5",
        "LeakyRelu alpha=0.25",
        "Gemm transB=1",
        "Identity",
    ];
    assert_eq!(operators, expected);
    assert!(graph.node.windows(2).all(|pair| pair[1].input[0] == pair[0].output[0]));
    let ports: Vec<_> = graph.input.iter().chain(&graph.output).map(describe_port).collect();
    assert_eq!(ports, ["x (batch, 4)", "logits (batch, 2)"]);
}

#[test]
fn the_initializers_are_the_parameters_in_the_order_that_operators_take_them() {
    let network = classifier();
    let graph = exported(&network);
    let params: Vec<_> = network.params().filter(|(name, _)| !name.ends_with("tracked")).collect();
    let operands: Vec<_> = graph.node.iter().flat_map(|node| &node.input[1..]).collect();
    assert_eq!((params.len(), graph.initializer.len(), operands.len()), (7, 7, 7));
    let shapes: [&[i64]; 7] = [&[3, 4], &[3], &[3], &[3], &[3], &[3], &[2, 3]];
    for (((name, param), operand), shape) in params.into_iter().zip(operands).zip(shapes) {
        assert_eq!(*operand, name);
        let tensor = graph.initializer.iter().find(|tensor| tensor.name == name).unwrap();
        assert_eq!(tensor.dims, shape, "{name}");
        assert_eq!(floats(tensor), param.value().iter().copied().collect::<Vec<_>>(), "{name}");
    }
}

#[test]
fn a_list_of_integers_keeps_its_zero() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[5, 4]);
    let scores = graph.add(MatMul::new().transpose_right(), &[x, x]);
    graph.output("scores", scores);
    let graph = exported(&graph.build().unwrap());
    let operators: Vec<_> = graph.node.iter().map(describe).collect();
    assert_eq!(operators, ["Transpose perm=[0, 2, 1]", "MatMul", "Identity"]);
    assert_eq!(describe_port(&graph.output[0]), "scores (batch, 5, 5)");
}

#[test]
fn with_every_layer_each_value_is_defined_once_and_before_its_use() {
    let graph = exported(&every_layer(6));
    let mut defined: HashSet<_> = graph.input.iter().map(|input| &input.name).collect();
    for tensor in &graph.initializer {
        let size = if tensor.data_type == DataType::INT64 as i32 { 8 } else { 4 };
        assert_eq!(tensor.raw_data.len() as i64, size * tensor.dims.iter().product::<i64>());
        assert!(defined.insert(&tensor.name), "{} is defined twice", tensor.name);
    }
    for node in &graph.node {
        assert!(node.input.iter().all(|input| defined.contains(input)), "{}", describe(node));
        assert!(node.output.iter().all(|output| defined.insert(output)), "{}", describe(node));
    }
    assert!(graph.output.iter().all(|output| defined.contains(&output.name)));
    let operators: HashSet<_> = graph.node.iter().map(describe).collect();
    assert!(
        operators.contains("Cast to=7") && operators.contains("Elu alpha=1.5"),
        "{operators:?}"
    );
}

#[test]
fn an_input_is_int64_if_layers_take_it_only_as_indices_or_a_mask() {
    let mut graph = Network::graph();
    let [ids, mask, both] = ["ids", "mask", "both"].map(|name| graph.input(name, &[3]));
    let vectors = graph.add(Embedding::new(5, 3), &[ids]);
    let means = [mask, both].map(|mask| graph.add(Mean::new(1), &[vectors, mask]));
    let product = graph.add(Mul::new(), &means);
    let y = graph.add(Mul::new(), &[product, both]);
    graph.output("y", y);
    let graph = exported(&graph.build().unwrap());
    let types = graph.input.iter().map(|port| port.type_.tensor_type().elem_type);
    assert!(types.eq([DataType::INT64, DataType::INT64, DataType::FLOAT].map(|own| own as i32)));
}

#[test]
fn named_axes_keep_their_names_also_in_an_input_that_follows() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[gemmnet::Shape::ANY, 2]);
    graph.name_axes(x, &["steps"]);
    let gain = graph.optional_input("gain", 1.0);
    let y = graph.add(Mul::new(), &[x, gain]);
    graph.output("y", y);
    let ports: Vec<_> = exported(&graph.build().unwrap()).input.iter().map(describe_port).collect();
    assert_eq!(ports, ["x (batch, steps, 2)", "gain (batch, steps, 2)"]);
}
