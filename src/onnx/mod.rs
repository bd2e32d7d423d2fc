//! A list of ONNX operators with their constants, to which each layer appends its own in
//! [`Layer::export`](crate::layer::Layer::export).
//!
//! Values go by name. The operators are those of opset 17, and any axis may have any extent that the
//! network allows.
#![cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "layers always know their operators"))]

#[cfg(feature = "onnx")]
mod encode;
mod shapes;

use std::collections::HashSet;

use crate::error::{Error, Result};

/// The ONNX model that is being written.
pub struct Program {
    inputs: Vec<Endpoint>,
    outputs: Vec<Endpoint>,
    operators: Vec<Operator>,
    constants: Vec<Constant>,
    /// Inputs, outputs, constants and results share one set of names.
    names: HashSet<String>,
    /// The inputs, and the results that depend on any of them.
    varying: HashSet<String>,
    /// The node whose operators are being appended.
    scope: String,
}

/// An input or an output of the model.
pub(crate) struct Endpoint {
    pub name: String,
    pub element: Element,
    pub extents: Vec<AxisExtent>,
}

pub(crate) enum AxisExtent {
    Fixed(usize),
    Free(String),
}

/// The value of an operator's attribute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Setting {
    /// A real number.
    Float(f32),
    /// A whole number.
    Int(i64),
    /// A list of whole numbers.
    Ints(Vec<i64>),
    /// A string.
    Text(&'static str),
}

/// The type of a tensor's values. The numbers are ONNX's.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Element {
    /// `f32`
    Float = 1,
    /// `i32`
    Int32 = 6,
    /// `i64`
    Int64 = 7,
    /// `bool`
    Bool = 9,
    /// `f64`
    Double = 11,
}

/// The names of the values that one node reads.
#[non_exhaustive]
pub struct OnnxOperands<'a> {
    /// The inputs, which hold `f32`s unless the layer takes them as indices or only moves them.
    pub inputs: Vec<&'a str>,
    /// How many axes each input has.
    pub ranks: Vec<usize>,
    /// The parameters, each in its [`shape`](crate::layer::Param::shape).
    pub params: Vec<&'a str>,
}

impl OnnxOperands<'_> {
    /// Returns the first input, followed by the first `count` parameters.
    pub fn input_and_params(&self, count: usize) -> Vec<&str> {
        [&self.inputs[..1], &self.params[..count]].concat()
    }

    /// Returns the index of the first input's last axis.
    pub fn last_axis(&self) -> i64 {
        self.ranks[0] as i64 - 1
    }
}

struct Operator {
    kind: &'static str,
    inputs: Vec<String>,
    outputs: Vec<String>,
    settings: Vec<(&'static str, Setting)>,
}

struct Constant {
    name: String,
    shape: Vec<usize>,
    element: Element,
    bytes: Vec<u8>,
}

impl Program {
    pub(crate) fn new(inputs: Vec<Endpoint>, outputs: Vec<Endpoint>) -> Result<Self> {
        let mut names = HashSet::new();
        let varying = inputs.iter().map(|port| port.name.clone()).collect();
        match inputs.iter().chain(&outputs).find(|port| !names.insert(port.name.clone())) {
            Some(Endpoint { name, .. }) => Err(Error::invalid(format!(
                "an input and an output are both named `{name}`: rename one"
            ))),
            None => Ok(Self {
                inputs,
                outputs,
                names,
                varying,
                operators: Vec::new(),
                constants: Vec::new(),
                scope: String::new(),
            }),
        }
    }

    /// Names what follows after this node.
    pub(crate) fn enter(&mut self, node: &str) {
        node.clone_into(&mut self.scope);
    }

    /// Appends an operator such as `"Add"`, and names its result.
    pub fn op(&mut self, kind: &'static str, inputs: &[&str]) -> String {
        self.op_with(kind, inputs, [])
    }

    /// Appends an operator with attributes, and names its result.
    pub fn op_with(
        &mut self,
        kind: &'static str,
        inputs: &[&str],
        settings: impl Into<Vec<(&'static str, Setting)>>,
    ) -> String {
        let [output] = self.op_with_outputs(kind, inputs, settings);
        output
    }

    /// Appends an operator with several results, and names them.
    pub fn op_with_outputs<const N: usize>(
        &mut self,
        kind: &'static str,
        inputs: &[&str],
        settings: impl Into<Vec<(&'static str, Setting)>>,
    ) -> [String; N] {
        let outputs = [(); N].map(|()| self.unused_name(format!("{}/{kind}", self.scope)));
        if inputs.iter().any(|input| self.varies(input)) {
            self.varying.extend(outputs.clone());
        }
        let inputs = inputs.iter().map(|&input| input.to_owned()).collect();
        self.operators.push(Operator {
            kind,
            inputs,
            outputs: outputs.to_vec(),
            settings: settings.into(),
        });
        outputs
    }

    /// Tells whether a value depends on an input of the model.
    pub fn varies(&self, value: &str) -> bool {
        self.varying.contains(value)
    }

    /// Appends an operator whose second input is a constant number.
    pub fn with_scalar(&mut self, kind: &'static str, x: &str, scalar: f32) -> String {
        let scalar = self.floats(&[], &[scalar]);
        self.op(kind, &[x, &scalar])
    }

    pub(crate) fn yield_output(&mut self, output: &str, value: &str) {
        let inputs = vec![value.to_owned()];
        let outputs = vec![output.to_owned()];
        self.operators.push(Operator { kind: "Identity", inputs, outputs, settings: Vec::new() });
    }

    /// Swaps the last two of a value's `rank` axes.
    pub fn transposed(&mut self, x: &str, rank: usize) -> String {
        let mut axes: Vec<_> = (0..rank as i64).collect();
        axes.swap(rank - 2, rank - 1);
        self.permuted(x, &axes)
    }

    /// Adds a constant of this shape, with its values in row-major order.
    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.constant(format!("{}/floats", self.scope), shape, Element::Float, bytes)
    }

    /// Shapes a vector so that it broadcasts along axis 1 of a value with `rank` axes.
    pub fn per_channel(&mut self, vector: &str, rank: usize) -> String {
        let extents: Vec<_> = (1..rank.max(2)).map(|axis| if axis == 1 { -1 } else { 1 }).collect();
        let shape = self.integers(&extents);
        self.op("Reshape", &[vector, &shape])
    }

    /// Adds a constant `f64` scalar.
    pub fn double(&mut self, value: f64) -> String {
        let bytes = value.to_le_bytes().to_vec();
        self.constant(format!("{}/double", self.scope), &[], Element::Double, bytes)
    }

    /// Adds a constant `i64` scalar.
    pub fn integer(&mut self, value: i64) -> String {
        let bytes = value.to_le_bytes().to_vec();
        self.constant(format!("{}/integer", self.scope), &[], Element::Int64, bytes)
    }

    /// Adds a constant vector of `i64`s.
    pub fn integers(&mut self, values: &[i64]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.constant(format!("{}/integers", self.scope), &[values.len()], Element::Int64, bytes)
    }

    pub(crate) fn constant(
        &mut self,
        name: String,
        shape: &[usize],
        element: Element,
        bytes: Vec<u8>,
    ) -> String {
        let name = self.unused_name(name);
        self.constants.push(Constant { name: name.clone(), shape: shape.to_vec(), element, bytes });
        name
    }

    fn unused_name(&mut self, mut name: String) -> String {
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}
