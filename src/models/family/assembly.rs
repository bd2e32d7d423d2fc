//! A graph whose layers take their weights from a file as they are added.

use std::collections::BTreeMap;

use super::Family;
use crate::array::Tuple;
use crate::error::{Error, Result};
use crate::io::TensorFile;
use crate::layer::{Dropout, Layer, Param};
use crate::memory::aligned;
use crate::network::{GraphBuilder, Network, NodeId};
use crate::param::{Init, Role};

/// It draws no weight that the file has, and allocates none that the file lacks, whatever sizes the
/// configuration claims. Mistakes are reported by [`finish`](Self::finish).
pub(crate) struct Assembly {
    pub graph: GraphBuilder,
    family: &'static dyn Family,
    file: TensorFile<'static>,
    /// The published name of each tensor that no layer has taken, under its parameter's name.
    unclaimed: BTreeMap<String, String>,
    /// The file's head is set aside, and any new one is drawn.
    replaces_head: bool,
    /// What the name of each layer that is added starts with.
    scope: String,
    missing: Vec<String>,
    misshapen: Vec<String>,
    first_error: Option<Error>,
}

impl Assembly {
    pub fn new(
        family: &'static dyn Family,
        file: TensorFile<'static>,
        replaces_head: bool,
    ) -> Result<Self> {
        let mut unclaimed = BTreeMap::new();
        for name in file.names() {
            if let Some(twin) = unclaimed.insert(family.own_name(name), name.to_owned()) {
                return Err(file.wrong(format!("`{name}` and `{twin}` are the same parameter")));
            }
        }
        Ok(Self {
            graph: Network::graph(),
            family,
            file,
            unclaimed,
            replaces_head,
            scope: String::new(),
            missing: Vec::new(),
            misshapen: Vec::new(),
            first_error: None,
        })
    }

    /// Tells whether the file has a tensor for a parameter that has not been added yet.
    pub fn has(&self, param: &str) -> bool {
        self.unclaimed.contains_key(param)
    }

    /// Lets a parameter that the file lacks take the tensor of another that it is tied to.
    pub fn fall_back(&mut self, param: &str, twin: &str) {
        if !self.has(param)
            && let Some(published) = self.unclaimed.remove(twin)
        {
            self.unclaimed.insert(param.to_owned(), published);
        }
    }

    /// Tells whether the file has tensors for two parameters that have not been added yet, and they
    /// differ.
    pub fn differ(&self, param: &str, twin: &str) -> Result<bool> {
        let (Some(first), Some(second)) = (self.unclaimed.get(param), self.unclaimed.get(twin))
        else {
            return Ok(false);
        };
        let shape = self.file.shape(first)?;
        if shape != self.file.shape(second)? {
            return Ok(true);
        }
        let like = Param::new("weight", shape, Init::Constant(0.0));
        Ok(self.file.matrix(first, &like)? != self.file.matrix(second, &like)?)
    }

    /// Puts a prefix before the name of every layer that `build` adds.
    pub fn scope<T>(&mut self, prefix: &str, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        self.scope.extend([prefix, "."]);
        let built = build(self);
        self.scope.truncate(outer);
        built
    }

    /// Applies a layer, with the file's values for its parameters.
    pub fn add(&mut self, name: &str, mut layer: impl Layer + Clone, inputs: &[NodeId]) -> NodeId {
        let name = format!("{}{name}", self.scope);
        for param in layer.params_mut() {
            if let Err(error) = self.fill(&format!("{name}.{}", param.name()), param) {
                self.first_error.get_or_insert(error);
            }
        }
        self.graph.add_named(&name, layer, inputs)
    }

    /// Applies a layer of the head, which starts from random weights if the head is new.
    pub fn add_to_head(&mut self, name: &str, layer: impl Layer + Clone, x: NodeId) -> NodeId {
        match self.replaces_head {
            true => self.graph.add_named(name, layer, &[x]),
            false => self.add(name, layer, &[x]),
        }
    }

    /// Applies dropout, unless it would drop nothing.
    pub fn dropout(&mut self, name: &str, probability: f32, x: NodeId) -> NodeId {
        if probability > 0.0 { self.add(name, Dropout::new(probability), &[x]) } else { x }
    }

    /// Checks that the layers and the file's tensors matched one to one, and builds the network.
    pub fn finish(mut self, seed: u64) -> Result<Network> {
        self.first_error.map_or(Ok(()), Err)?;
        self.unclaimed.retain(|name, _| {
            !(self.family.is_spare(name) || self.replaces_head && self.family.is_of_head(name))
        });
        let extra: Vec<_> = self.unclaimed.into_values().collect();
        self.file.check_fit(self.missing, extra, self.misshapen)?;
        self.graph.seed(seed).build()
    }

    fn fill(&mut self, name: &str, param: &mut Param) -> Result<()> {
        let Some(published) = self.unclaimed.remove(name) else {
            // PyTorch's strict loading does without this counter too.
            self.missing.extend((param.role != Role::StepCounter).then(|| name.to_owned()));
            return Ok(());
        };
        let transposed = self.family.is_transposed(name).then(|| transposed(param));
        let stored = transposed.as_ref().unwrap_or(param);
        let found = self.file.shape(&published)?;
        if found != stored.shape() {
            let (expected, found) = (Tuple(stored.shape()), Tuple(found));
            self.misshapen.push(format!("{published} (expected {expected}, found {found})"));
        } else if self.missing.is_empty() && self.misshapen.is_empty() {
            let values = self.file.matrix(&published, stored)?;
            param.adopt(if transposed.is_some() { aligned::copy(values.t())? } else { values });
        }
        Ok(())
    }
}

/// Declares a weight with the axes of this one in reverse.
pub(crate) fn transposed(weight: &Param) -> Param {
    let shape: Vec<_> = weight.shape().iter().rev().copied().collect();
    Param::new(weight.name(), &shape, Init::Constant(0.0))
}
