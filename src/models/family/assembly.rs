//! A graph whose layers take their weights from a file as they are added.

use std::collections::BTreeSet;
use std::fmt;

use super::Names;
use crate::blas::Narrow;
use crate::error::{Error, Result};
use crate::io::{StateDict, check_fit, misfit};
use crate::layer::{Dropout, Layer, Linear, Param};
use crate::memory::aligned;
use crate::network::{GraphBuilder, Network, NodeId};
use crate::param::{Init, Role, Stored};

/// Builds a network, and fills each layer from the model's tensors as it is added.
///
/// Tensors that are missing, extra or misshapen are reported together at the end. Nothing is
/// allocated for them, whatever sizes the configuration claims, and no weight is drawn at random
/// unless the caller has asked for a new head.
pub struct Assembly {
    /// The graph, for inputs and outputs. A layer that is added to it directly takes no tensors.
    pub graph: GraphBuilder,
    names: Names,
    weights: StateDict,
    /// Whether each weight that may be narrow is rounded to int8 as it is read.
    as_int8: bool,
    /// The tensors that no layer has taken.
    unclaimed: BTreeSet<String>,
    /// The outputs of the head's classifier.
    classes: usize,
    /// Layers of the head are being added, and it is a new one.
    is_head_new: bool,
    /// What the name of each layer that is added starts with.
    scope: String,
    missing: Vec<String>,
    misshapen: Vec<String>,
    first_error: Option<Error>,
}

impl Assembly {
    /// Starts from tensors that have the [names of parameters](Names::for_params).
    pub(crate) fn new(names: Names, weights: StateDict, as_int8: bool) -> Self {
        Self {
            graph: Network::graph(),
            names,
            unclaimed: weights.shapes().map(|(name, _)| name.to_owned()).collect(),
            weights,
            as_int8,
            classes: 0,
            is_head_new: false,
            scope: String::new(),
            missing: Vec::new(),
            misshapen: Vec::new(),
            first_error: None,
        }
    }

    /// Tells whether the file has a tensor of this full name, without the family's prefix.
    pub fn has(&self, tensor: &str) -> bool {
        self.weights.shape(tensor).is_some()
    }

    /// Lets a file hold a parameter under its own name, that of a `twin`, or both. Returns false if it
    /// holds both and they differ, which in transformers unties them.
    pub fn tie(&mut self, tensor: &str, twin: &str) -> Result<bool> {
        if !self.has(twin) {
            return Ok(true);
        }
        if !self.has(tensor) {
            self.weights.rename(twin, tensor);
            self.unclaimed.insert(tensor.to_owned());
        } else if self.weights.tensor(tensor)? != self.weights.tensor(twin)? {
            return Ok(false);
        }
        self.unclaimed.remove(twin);
        Ok(true)
    }

    /// Puts `name` and a dot before the name of every layer that `build` adds.
    pub fn scope<T>(&mut self, name: &str, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        self.scope.extend([name, "."]);
        let built = build(self);
        self.scope.truncate(outer);
        built
    }

    /// Applies a layer, whose parameters take the tensors `name.weight` and so on. A
    /// [`Constant`](crate::layer::Constant) takes the tensor `name`, as an `nn.Parameter` does.
    ///
    /// In a new head, a layer of which the file has no tensor starts from random weights.
    pub fn add(&mut self, name: &str, mut layer: impl Layer + Clone, inputs: &[NodeId]) -> NodeId {
        let name = format!("{}{name}", self.scope);
        let tensor_of = |param| tensor_name(&name, &layer, param);
        let tensors: Vec<_> = layer.params().iter().map(tensor_of).collect();
        let is_drawn = self.is_head_new && !tensors.iter().any(|tensor| self.has(tensor));
        if !is_drawn {
            for (param, tensor) in layer.params_mut().iter_mut().zip(&tensors) {
                if let Err(error) = self.fill(param, tensor) {
                    self.first_error.get_or_insert(error);
                }
            }
        }
        self.graph.add_named(&name, layer, inputs)
    }

    /// Applies the last Linear layer of a head, from `width` values to one for each class. In a new
    /// head it always starts from random weights.
    pub fn classifier(&mut self, name: &str, width: usize, x: NodeId) -> NodeId {
        let linear = Linear::new(width, self.classes);
        match self.is_head_new {
            true => self.graph.add_named(&format!("{}{name}", self.scope), linear, &[x]),
            false => self.add(name, linear, &[x]),
        }
    }

    /// Applies dropout, unless it would drop nothing.
    pub fn dropout(&mut self, name: &str, probability: f32, x: NodeId) -> NodeId {
        if probability > 0.0 { self.add(name, Dropout::new(probability), &[x]) } else { x }
    }

    /// Ends the body. The head has so many classes, and may be a new one.
    pub(crate) fn begin_head(&mut self, classes: usize, is_new: bool) {
        self.classes = classes;
        self.is_head_new = is_new;
    }

    /// Lets the tensors of the published head go unused.
    pub(crate) fn set_head_aside(&mut self) {
        self.unclaimed.retain(|name| !self.names.is_of_head(name));
    }

    /// Checks that the layers and the file's tensors matched one to one, and builds the network.
    pub(crate) fn finish(mut self, seed: u64) -> Result<Network> {
        self.first_error.map_or(Ok(()), Err)?;
        self.unclaimed.retain(|name| !self.names.is_spare(name));
        let extra = self.unclaimed.into_iter().collect();
        check_fit(self.weights.origin(), self.missing, extra, self.misshapen)?;
        self.graph.seed(seed).build()
    }

    fn fill(&mut self, param: &mut Param, tensor: &str) -> Result<()> {
        let Some(found) = self.weights.shape(tensor) else {
            // PyTorch's strict loading does without this counter too.
            self.missing.extend((param.role != Role::StepCounter).then(|| tensor.to_owned()));
            return Ok(());
        };
        self.unclaimed.remove(tensor);
        let transposed =
            is_transposed(&self.weights, &self.names, tensor).then(|| transposed(param));
        let stored = transposed.as_ref().unwrap_or(param);
        self.misshapen.extend(misfit(tensor, stored.shape(), found));
        if self.missing.is_empty() && self.misshapen.is_empty() {
            param.adopt(read_param(&self.weights, &self.names, tensor, param, self.as_int8)?);
        }
        Ok(())
    }
}

impl fmt::Debug for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembly").field("unclaimed", &self.unclaimed).finish_non_exhaustive()
    }
}

/// Returns the name of the tensor that holds a parameter of the layer called `name`.
pub(crate) fn tensor_name(name: &str, layer: &dyn Layer, param: &Param) -> String {
    match layer.kind() {
        "Constant" => name.to_owned(),
        _ => format!("{name}.{}", param.name()),
    }
}

/// Reads the values of a parameter from a tensor, which its family may store transposed.
pub(crate) fn read_param(
    weights: &StateDict,
    names: &Names,
    tensor: &str,
    param: &Param,
    as_int8: bool,
) -> Result<Stored> {
    if !is_transposed(weights, names, tensor) {
        return weights.stored(tensor, param, as_int8);
    }
    let values = aligned::copy(weights.matrix(tensor, &transposed(param))?.t())?;
    match as_int8 && param.can_be_narrow() {
        true => Narrow::quantized(values.view()).map(Stored::from),
        false => Ok(values.into()),
    }
}

/// A weight in int8 is never transposed, because each of its rows ends in a scale.
fn is_transposed(weights: &StateDict, names: &Names, tensor: &str) -> bool {
    names.is_transposed(tensor) && !weights.is_int8(tensor)
}

/// Declares a weight with the axes of this one in reverse.
pub(crate) fn transposed(weight: &Param) -> Param {
    let shape: Vec<_> = weight.shape().iter().rev().copied().collect();
    Param::new(weight.name(), &shape, Init::Constant(0.0))
}
