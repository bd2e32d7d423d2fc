//! The messages of ONNX 1.21.0's schema, as far as the importer reads them.
//!
//! `scripts/generate-onnx-messages.py` writes this file. A message within another stays encoded, so
//! that its reader can limit their number and depth before they take any memory.

use prost::Message;
use prost::bytes::Bytes;

#[derive(Message)]
pub struct ModelProto {
    /// `GraphProto`
    #[prost(bytes = "bytes", optional, tag = 7)]
    pub graph: Option<Bytes>,
    /// `OperatorSetIdProto`
    #[prost(bytes = "bytes", repeated, tag = 8)]
    pub opset_import: Vec<Bytes>,
}

#[derive(Message)]
pub struct OperatorSetIdProto {
    #[prost(string, optional, tag = 1)]
    pub domain: Option<String>,
    #[prost(int64, optional, tag = 2)]
    pub version: Option<i64>,
}

#[derive(Message)]
pub struct GraphProto {
    /// `NodeProto`
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub node: Vec<Bytes>,
    /// `TensorProto`
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub initializer: Vec<Bytes>,
    /// `SparseTensorProto`
    #[prost(bytes = "bytes", repeated, tag = 15)]
    pub sparse_initializer: Vec<Bytes>,
    /// `ValueInfoProto`
    #[prost(bytes = "bytes", repeated, tag = 11)]
    pub input: Vec<Bytes>,
    /// `ValueInfoProto`
    #[prost(bytes = "bytes", repeated, tag = 12)]
    pub output: Vec<Bytes>,
}

#[derive(Message)]
pub struct NodeProto {
    #[prost(string, repeated, tag = 1)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub output: Vec<String>,
    #[prost(string, optional, tag = 3)]
    pub name: Option<String>,
    #[prost(string, optional, tag = 4)]
    pub op_type: Option<String>,
    #[prost(string, optional, tag = 7)]
    pub domain: Option<String>,
    /// `AttributeProto`
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub attribute: Vec<Bytes>,
}

#[derive(Message)]
pub struct AttributeProto {
    #[prost(string, optional, tag = 1)]
    pub name: Option<String>,
    #[prost(int32, optional, tag = 20)]
    pub r#type: Option<i32>,
    #[prost(float, optional, tag = 2)]
    pub f: Option<f32>,
    #[prost(int64, optional, tag = 3)]
    pub i: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = 4)]
    pub s: Option<Bytes>,
    /// `TensorProto`
    #[prost(bytes = "bytes", optional, tag = 5)]
    pub t: Option<Bytes>,
    /// `GraphProto`
    #[prost(bytes = "bytes", optional, tag = 6)]
    pub g: Option<Bytes>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = 8)]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = 9)]
    pub strings: Vec<Bytes>,
}

#[derive(Message)]
pub struct TensorProto {
    #[prost(int64, repeated, tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, optional, tag = 2)]
    pub data_type: Option<i32>,
    #[prost(string, optional, tag = 8)]
    pub name: Option<String>,
    #[prost(bytes = "bytes", optional, tag = 9)]
    pub raw_data: Option<Bytes>,
    #[prost(float, repeated, tag = 4)]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = 5)]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = 7)]
    pub int64_data: Vec<i64>,
    #[prost(double, repeated, tag = 10)]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = 11)]
    pub uint64_data: Vec<u64>,
    /// `StringStringEntryProto`
    #[prost(bytes = "bytes", repeated, tag = 13)]
    pub external_data: Vec<Bytes>,
    #[prost(int32, optional, tag = 14)]
    pub data_location: Option<i32>,
}

#[derive(Message)]
pub struct StringStringEntryProto {
    #[prost(string, optional, tag = 1)]
    pub key: Option<String>,
    #[prost(string, optional, tag = 2)]
    pub value: Option<String>,
}

#[derive(Message)]
pub struct ValueInfoProto {
    #[prost(string, optional, tag = 1)]
    pub name: Option<String>,
    /// `TypeProto`
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub r#type: Option<Bytes>,
}

#[derive(Message)]
pub struct TypeProto {
    /// `Tensor`
    #[prost(bytes = "bytes", optional, tag = 1)]
    pub tensor_type: Option<Bytes>,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int32, optional, tag = 1)]
    pub elem_type: Option<i32>,
    /// `TensorShapeProto`
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub shape: Option<Bytes>,
}

#[derive(Message)]
pub struct TensorShapeProto {
    /// `Dimension`
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub dim: Vec<Bytes>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = 1)]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = 2)]
    pub dim_param: Option<String>,
}
