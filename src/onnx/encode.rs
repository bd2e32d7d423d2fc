//! A program as the bytes of an ONNX model.

use std::collections::HashSet;

use prost::Message;

use super::{AxisExtent, Constant, Endpoint, Operator, Program, Setting};
use crate::error::{Error, Result};

/// This is the first opset that has LayerNormalization, and `IR_VERSION` came with it.
const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// Protobuf allows no larger message.
const MAX_BYTES: usize = i32::MAX as usize;

impl Program {
    /// Returns the bytes of an ONNX file that holds this program.
    pub(crate) fn encode(self) -> Result<Vec<u8>> {
        // No operator reads BatchNorm's counter, and runtimes warn of a constant that none reads.
        let read: HashSet<_> = self.operators.iter().flat_map(|op| &op.inputs).collect();
        let constants = self.constants.into_iter().filter(|constant| read.contains(&constant.name));
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: env!("CARGO_PKG_NAME").to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph: Some(proto::Graph {
                initializer: constants.map(tensor).collect(),
                node: self.operators.into_iter().map(node).collect(),
                name: "network".to_owned(),
                input: self.inputs.into_iter().map(value_info).collect(),
                output: self.outputs.into_iter().map(value_info).collect(),
            }),
            opset_import: vec![proto::OperatorSetId { domain: String::new(), version: OPSET }],
        };
        match model.encoded_len() {
            ..=MAX_BYTES => Ok(model.encode_to_vec()),
            size => Err(Error::setting("the model", format!("at most {MAX_BYTES} bytes"), size)),
        }
    }
}

fn value_info(endpoint: Endpoint) -> proto::ValueInfo {
    let Endpoint { name, element, extents } = endpoint;
    let dimensions = extents.into_iter().map(|extent| match extent {
        AxisExtent::Fixed(extent) => proto::Dimension { value: Some(extent as i64), param: None },
        AxisExtent::Free(name) => proto::Dimension { value: None, param: Some(name) },
    });
    let shape = proto::TensorShape { dim: dimensions.collect() };
    let tensor_type = proto::TensorType { elem_type: element as i32, shape };
    proto::ValueInfo { name, r#type: proto::Type { tensor_type } }
}

fn node(operator: Operator) -> proto::Node {
    let Operator { kind, inputs, outputs, settings } = operator;
    proto::Node {
        input: inputs,
        name: outputs[0].clone(),
        output: outputs,
        op_type: kind.to_owned(),
        attribute: settings.into_iter().map(|(name, setting)| attribute(name, setting)).collect(),
    }
}

fn attribute(name: &str, setting: Setting) -> proto::Attribute {
    let named = proto::Attribute { name: name.to_owned(), ..Default::default() };
    match setting {
        Setting::Float(f) => proto::Attribute { r#type: proto::FLOAT, f: Some(f), ..named },
        Setting::Int(i) => proto::Attribute { r#type: proto::INT, i: Some(i), ..named },
        Setting::Ints(ints) => proto::Attribute { r#type: proto::INTS, ints, ..named },
        Setting::Text(s) => proto::Attribute { r#type: proto::STRING, s: Some(s.into()), ..named },
    }
}

fn tensor(constant: Constant) -> proto::Tensor {
    let Constant { name, shape, element, bytes } = constant;
    let dims = shape.into_iter().map(|extent| extent as i64).collect();
    proto::Tensor { dims, data_type: element as i32, name, raw_data: bytes }
}

/// The messages and fields of `onnx.proto` that an export uses, with their numbers there.
///
/// ONNX tells a zero from an absent value, so a field that may be zero is optional or required.
mod proto {
    use prost::Message;

    // These are values of `AttributeProto.AttributeType`.
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const INTS: i32 = 7;

    #[derive(Message)]
    pub struct Model {
        #[prost(int64, tag = 1)]
        pub ir_version: i64,
        #[prost(string, tag = 2)]
        pub producer_name: String,
        #[prost(string, tag = 3)]
        pub producer_version: String,
        #[prost(message, optional, tag = 7)]
        pub graph: Option<Graph>,
        #[prost(message, repeated, tag = 8)]
        pub opset_import: Vec<OperatorSetId>,
    }

    #[derive(Message)]
    pub struct OperatorSetId {
        #[prost(string, required, tag = 1)]
        pub domain: String,
        #[prost(int64, tag = 2)]
        pub version: i64,
    }

    #[derive(Message)]
    pub struct Graph {
        #[prost(message, repeated, tag = 1)]
        pub node: Vec<Node>,
        #[prost(string, tag = 2)]
        pub name: String,
        #[prost(message, repeated, tag = 5)]
        pub initializer: Vec<Tensor>,
        #[prost(message, repeated, tag = 11)]
        pub input: Vec<ValueInfo>,
        #[prost(message, repeated, tag = 12)]
        pub output: Vec<ValueInfo>,
    }

    #[derive(Message)]
    pub struct Node {
        #[prost(string, repeated, tag = 1)]
        pub input: Vec<String>,
        #[prost(string, repeated, tag = 2)]
        pub output: Vec<String>,
        #[prost(string, tag = 3)]
        pub name: String,
        #[prost(string, tag = 4)]
        pub op_type: String,
        #[prost(message, repeated, tag = 5)]
        pub attribute: Vec<Attribute>,
    }

    #[derive(Message)]
    pub struct Attribute {
        #[prost(string, tag = 1)]
        pub name: String,
        #[prost(float, optional, tag = 2)]
        pub f: Option<f32>,
        #[prost(int64, optional, tag = 3)]
        pub i: Option<i64>,
        #[prost(string, optional, tag = 4)]
        pub s: Option<String>,
        #[prost(int64, repeated, packed = "false", tag = 8)]
        pub ints: Vec<i64>,
        #[prost(int32, tag = 20)]
        pub r#type: i32,
    }

    #[derive(Message)]
    pub struct Tensor {
        #[prost(int64, repeated, packed = "false", tag = 1)]
        pub dims: Vec<i64>,
        #[prost(int32, tag = 2)]
        pub data_type: i32,
        #[prost(string, tag = 8)]
        pub name: String,
        #[prost(bytes = "vec", required, tag = 9)]
        pub raw_data: Vec<u8>,
    }

    #[derive(Message)]
    pub struct ValueInfo {
        #[prost(string, tag = 1)]
        pub name: String,
        #[prost(message, required, tag = 2)]
        pub r#type: Type,
    }

    #[derive(Message)]
    pub struct Type {
        #[prost(message, required, tag = 1)]
        pub tensor_type: TensorType,
    }

    #[derive(Message)]
    pub struct TensorType {
        #[prost(int32, tag = 1)]
        pub elem_type: i32,
        #[prost(message, required, tag = 2)]
        pub shape: TensorShape,
    }

    #[derive(Message)]
    pub struct TensorShape {
        #[prost(message, repeated, tag = 1)]
        pub dim: Vec<Dimension>,
    }

    #[derive(Message)]
    pub struct Dimension {
        #[prost(int64, optional, tag = 1)]
        pub value: Option<i64>,
        #[prost(string, optional, tag = 2)]
        pub param: Option<String>,
    }
}

#[cfg(test)]
mod tests {
    use super::{Message, Setting, attribute};

    #[test]
    fn an_attribute_of_zero_is_written() {
        // Between the name and the type stand field 3 as a varint, or field 2 as four bytes.
        let bytes = |setting| attribute("a", setting).encode_to_vec();
        assert_eq!(bytes(Setting::Int(0)), b"\x0a\x01a\x18\0\xa0\x01\x02");
        assert_eq!(bytes(Setting::Float(0.0)), b"\x0a\x01a\x15\0\0\0\0\xa0\x01\x01");
    }
}
