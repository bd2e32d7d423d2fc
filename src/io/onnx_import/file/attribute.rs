//! The settings of a node.

use super::decode;
use super::graph::{Graph, Reader};
use super::messages::AttributeProto;
use super::tensor::Tensor;
use crate::error::Result;

pub enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Tensor),
    Graph(Graph),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
    /// No supported operator takes a setting of its type.
    Other,
}

impl Reader<'_> {
    /// Reads a setting of a node that lies within so many others.
    pub(super) fn attribute(&mut self, proto: AttributeProto, depth: usize) -> Result<Attribute> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        // The numbers are those of `AttributeProto.AttributeType`.
        Ok(match proto.r#type() {
            1 => Attribute::Float(proto.f()),
            2 => Attribute::Int(proto.i()),
            3 => Attribute::Text(text(proto.s())),
            4 => Attribute::Tensor(self.tensor(decode(proto.t.unwrap_or_default())?)?),
            5 => Attribute::Graph(self.graph(proto.g.unwrap_or_default(), depth + 1)?),
            6 => Attribute::Floats(proto.floats),
            7 => Attribute::Ints(proto.ints),
            8 => Attribute::Texts(proto.strings.iter().map(|bytes| text(bytes)).collect()),
            _ => Attribute::Other,
        })
    }
}
