//! Import from ONNX. Each module imports from those before it.
//!
//! | module | job |
//! |---|---|
//! | `file/` | the messages, tensors and nodes of a file |
//! | `size`, `number` | symbolic extents, and the numbers of constant folding |
//! | `draft/` | the network as nodes with symbolic shapes, which fold and simplify as they are added |
//! | `emit/` | the layers for a draft's nodes |
//! | `patterns/` | layers that were exported in pieces |
//! | `operators/` | the table of operators, and the nodes for each |
//! | `translate/`, `inputs` | the walk through a graph, and its inputs |

mod draft;
mod emit;
mod file;
mod inputs;
mod number;
mod operators;
mod patterns;
mod size;
mod translate;

use std::collections::BTreeMap;
use std::path::Path;

use prost::bytes::Bytes;

use super::architecture::check_size;
use super::published::{read_start, refuse_pointer};
use crate::error::{Error, Result};
use crate::memory::collect;
use crate::network::Network;
use draft::{Draft, Op};
use emit::Emitter;
use file::Model;
use inputs::{Batch, Declared, Reading};
use operators::Value;
use size::Axis;
use translate::Translator;

/// Protobuf allows no larger message.
const MAX_BYTES: u64 = i32::MAX as u64;

impl Network {
    /// Reads an ONNX model, with any external data beside it, as a network of built-in layers and formulas.
    ///
    /// Inputs, outputs and initializers keep their names, and symbolic dimensions become free axes. All
    /// values are computed as `f32`. An operator or a setting that is not supported is an
    /// [`Error::Format`] that names it.
    ///
    /// ```no_run
    /// use gemmnet::{Network, ndarray::Array4};
    ///
    /// let net = Network::load_onnx("resnet18.onnx")?;
    /// let logits = net.predict(&Array4::<f32>::zeros((8, 3, 224, 224)))?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn load_onnx(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let too_long =
            || Error::format(path.display(), format!("it is longer than {MAX_BYTES} bytes"));
        if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
            return Err(too_long());
        }
        let bytes = read_start(path, MAX_BYTES)?;
        refuse_pointer(path, &bytes)?;
        import(bytes.into(), Some(path)).map_err(|error| in_file(error, path.display()))
    }

    /// Reads the bytes of an ONNX model without external data, as [`load_onnx`](Self::load_onnx) does.
    pub fn from_onnx(bytes: &[u8]) -> Result<Self> {
        const SUBJECT: &str = "the ONNX model";
        import(collect(bytes.iter().copied(), SUBJECT)?.into(), None)
            .map_err(|error| in_file(error, SUBJECT))
    }
}

fn in_file(error: Error, file: impl std::fmt::Display) -> Error {
    match error {
        Error::Io { .. } | Error::OutOfMemory { .. } => error,
        _ => Error::format(file, error),
    }
}

/// Tries each way to read the inputs, from the most useful on. All give the file's values at its sizes.
fn import(bytes: Bytes, path: Option<&Path>) -> Result<Network> {
    let model = Model::read(bytes, path)?;
    translate::check_operators(&model.graph)?;
    let declared = model.graph.inputs.iter().map(Declared::read).collect::<Result<Vec<_>>>()?;
    let mut import = Import { model: &model, declared, implied_extents: BTreeMap::new() };

    if let Some(rows) = import.declared.first().and_then(Declared::fixed_rows)
        && let Ok(network) = import.build(Reading { batch: Batch::Widened(rows), names_axes: true })
        && let wiring = &network.graph.wiring
        && wiring.keeps_rows_apart(wiring.outputs.iter().map(|output| output.node))
    {
        return Ok(network);
    }
    let mut first_error = None;
    for batch in [Batch::Free, Batch::Absent] {
        for names_axes in [true, false] {
            match import.build(Reading { batch, names_axes }) {
                Ok(network) => return Ok(network),
                Err(error) => first_error.get_or_insert(error),
            };
        }
    }
    Err(first_error.expect("every reading has failed"))
}

struct Import<'a> {
    model: &'a Model,
    declared: Vec<Declared<'a>>,
    implied_extents: BTreeMap<Axis, usize>,
}

impl Import<'_> {
    /// An exporter may call an axis free, and yet write its extent into a Reshape. It is fixed then.
    fn build(&mut self, reading: Reading) -> Result<Network> {
        self.build_with(reading, &BTreeMap::new()).or_else(|error| {
            let mut implied = std::mem::take(&mut self.implied_extents);
            implied.retain(|place, _| place.axis > 0 || reading.batch == Batch::Absent);
            if implied.is_empty() {
                Err(error)
            } else {
                self.build_with(reading, &implied).or(Err(error))
            }
        })
    }

    fn build_with(&mut self, reading: Reading, fixed: &BTreeMap<Axis, usize>) -> Result<Network> {
        let file = &self.model.graph;
        let mut graph = Network::graph();
        let inputs = reading.add_inputs(&mut graph, &self.declared, fixed);
        let declared_rows =
            if let Batch::Widened(rows) = reading.batch { Some(rows) } else { None };
        let mut draft = Draft::new(self.model.values, declared_rows);
        let mut values = Vec::new();
        for (number, (input, shape)) in self.declared.iter().zip(inputs.shapes).enumerate() {
            let id = draft.push(Op::Input(number), &[], shape);
            let id = id.map_err(|error| error.within(format_args!("input `{}`", input.name)))?;
            draft.bind(id, input.name, false);
            values.push(Value { id, element: input.element });
        }

        let outputs = Translator::translate(&mut draft, file, self.model.opset()?, values);
        self.implied_extents = std::mem::take(&mut draft.implied_extents);
        let results =
            outputs?.iter().map(|output| draft.computed(output.id)).collect::<Result<Vec<_>>>()?;
        let input_names = self.declared.iter().map(|input| input.name.to_owned()).collect();
        let nodes =
            Emitter::new(&mut draft, &mut graph, &inputs.nodes, input_names).emit(&results)?;
        file.outputs.iter().zip(nodes).for_each(|(name, node)| graph.output(name, node));
        let network = graph.build()?;
        check_size(&network.graph)?;
        Ok(network)
    }
}
