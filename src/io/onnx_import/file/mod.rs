//! The contents of an ONNX file, checked and put in order.

mod attribute;
mod external;
mod graph;
mod messages;
mod tensor;

use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

pub use attribute::Attribute;
pub use graph::{Graph, Input, InputExtent, Node};
pub use tensor::{Element, Tensor, Values};

use crate::error::{Error, Result};
use external::ExternalFiles;
use graph::Reader;
use messages::{ModelProto, OperatorSetIdProto};

/// Earlier opsets broadcast in another way. Those after 21 only add types to the operators here.
const OPSETS: std::ops::RangeInclusive<i64> = 7..=25;

pub struct Model {
    pub graph: Graph,
    /// The version of ONNX's own operators, if the file uses any.
    opset: Option<i64>,
    /// How many values all tensors hold together.
    pub values: usize,
}

impl Model {
    /// Reads a file's bytes, and any external data that lies beside its `path`.
    pub fn read(bytes: Bytes, path: Option<&Path>) -> Result<Self> {
        let model: ModelProto = decode(bytes)?;
        let mut opset = None;
        for import in model.opset_import {
            let import: OperatorSetIdProto = decode(import)?;
            if is_standard(import.domain()) {
                opset = import.version;
            }
        }
        let graph = model.graph.ok_or_else(|| Error::invalid("it holds no ONNX graph"))?;
        let mut reader = Reader::new(ExternalFiles::beside(path));
        let graph = reader.graph(graph, 0)?;
        Ok(Self { graph, opset, values: reader.values })
    }

    pub fn opset(&self) -> Result<i64> {
        let expected = format!("from {} to {}", OPSETS.start(), OPSETS.end());
        match self.opset {
            Some(opset) if OPSETS.contains(&opset) => Ok(opset),
            Some(opset) => Err(Error::setting("the opset", expected, opset)),
            None => Err(Error::invalid("it names no opset, and may be cut short")),
        }
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|cause| {
        Error::invalid(format!("it is cut short, damaged, or not an ONNX model: {cause}"))
    })
}
