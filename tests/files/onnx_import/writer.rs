//! Small ONNX files, written with another protobuf library than the importer's.

use gemmnet::ndarray::{Array, ArrayD, Dimension};
use gemmnet::{Network, Result};
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::tensor_proto::DataType;
use onnx_protobuf::tensor_shape_proto::Dimension as Extent;
use onnx_protobuf::{
    AttributeProto, GraphProto, Message, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
    ValueInfoProto,
};

use crate::networks::values;

/// A model whose one output is `y`.
#[derive(Clone)]
pub struct Model {
    pub graph: GraphProto,
    pub opset: i64,
}

impl Model {
    /// Starts a model with an input `x` of a shape such as `"batch 3 4"`.
    pub fn of(shape: &str) -> Self {
        let mut graph = GraphProto::new();
        graph.output.push(ValueInfoProto { name: "y".into(), ..Default::default() });
        Self { graph, opset: 17 }.input("x", shape)
    }

    pub fn opset(self, opset: i64) -> Self {
        Self { opset, ..self }
    }

    pub fn input(mut self, name: &str, shape: &str) -> Self {
        let mut input = ValueInfoProto { name: name.into(), ..Default::default() };
        let tensor = input.type_.mut_or_insert_default().mut_tensor_type();
        tensor.elem_type = DataType::FLOAT as i32;
        tensor.shape.mut_or_insert_default().dim.extend(shape.split_whitespace().map(|word| {
            let mut extent = Extent::new();
            match word.parse() {
                Ok(number) => extent.set_dim_value(number),
                Err(_) => extent.set_dim_param(word.into()),
            }
            extent
        }));
        self.graph.input.push(input);
        self
    }

    pub fn tensor(
        mut self,
        name: &str,
        element: DataType,
        dims: &[i64],
        raw_data: Vec<u8>,
    ) -> Self {
        self.graph.initializer.push(TensorProto {
            name: name.into(),
            data_type: element as i32,
            dims: dims.to_vec(),
            raw_data,
            ..Default::default()
        });
        self
    }

    pub fn floats(self, name: &str, array: Array<f32, impl Dimension>) -> Self {
        let dims: Vec<_> = array.shape().iter().map(|&extent| extent as i64).collect();
        self.tensor(name, DataType::FLOAT, &dims, crate::raw::f32_bytes(&array))
    }

    /// Adds an initializer of scattered values.
    pub fn weight(self, name: &str, shape: &[usize]) -> Self {
        let seed = self.graph.initializer.len();
        self.floats(name, scattered(shape, seed))
    }

    pub fn ints(self, name: &str, list: &[i64]) -> Self {
        let bytes = list.iter().flat_map(|int| int.to_le_bytes()).collect();
        self.tensor(name, DataType::INT64, &[list.len() as i64], bytes)
    }

    /// Adds nodes, written as `z = Gather(x, i) axis=1; y = Transpose(z) perm=[1,0]`. An operand that is
    /// a number becomes an initializer without axes.
    pub fn nodes(self, text: &str) -> Self {
        text.split(';').fold(self, |model, text| model.node(text.trim()))
    }

    fn node(mut self, text: &str) -> Self {
        let (outputs, rest) = text.split_once(" = ").unwrap();
        let (operator, rest) = rest.split_once('(').unwrap();
        let (inputs, attributes) = rest.split_once(')').unwrap();
        let names =
            |list: &str| list.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
        for name in names(inputs) {
            self = match (name.parse::<i64>(), name.parse::<f32>()) {
                _ if self.graph.initializer.iter().any(|tensor| tensor.name == name) => self,
                (Ok(int), _) => {
                    self.tensor(&name, DataType::INT64, &[], int.to_le_bytes().to_vec())
                }
                (_, Ok(real)) => self.floats(&name, gemmnet::ndarray::arr0(real)),
                _ => self,
            };
        }
        self.graph.node.push(NodeProto {
            op_type: operator.into(),
            input: names(inputs),
            output: names(outputs),
            attribute: attributes.split_whitespace().map(attribute).collect(),
            ..Default::default()
        });
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut model = ModelProto { graph: Some(self.graph.clone()).into(), ..Default::default() };
        model.opset_import.push(OperatorSetIdProto { version: self.opset, ..Default::default() });
        model.write_to_bytes().unwrap()
    }

    pub fn load(&self) -> Result<Network> {
        Network::from_onnx(&self.bytes())
    }

    #[track_caller]
    pub fn run(&self, x: Array<f32, impl Dimension>) -> ArrayD<f32> {
        self.load().unwrap().predict_named(&[("x", &x)]).unwrap().remove("y").unwrap()
    }
}

fn attribute(text: &str) -> AttributeProto {
    let (name, value) = text.split_once('=').unwrap();
    let mut attribute = AttributeProto { name: name.into(), ..Default::default() };
    let kind = if let Ok(int) = value.parse() {
        attribute.i = int;
        AttributeType::INT
    } else if let Ok(real) = value.parse() {
        attribute.f = real;
        AttributeType::FLOAT
    } else if let Ok(ints) = serde_json::from_str(value) {
        attribute.ints = ints;
        AttributeType::INTS
    } else {
        attribute.s = value.into();
        AttributeType::STRING
    };
    AttributeProto { type_: kind.into(), ..attribute }
}

pub fn scattered(shape: &[usize], seed: usize) -> ArrayD<f32> {
    values(1, shape.iter().product(), seed).into_shape_with_order(shape).unwrap()
}

/// Returns 0, 1, 2… in this shape.
pub fn counting(shape: &[usize]) -> ArrayD<f32> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product::<usize>()).map(|n| n as f32).collect())
        .unwrap()
}
