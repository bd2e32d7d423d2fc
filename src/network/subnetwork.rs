//! Putting a network inside another graph.

use std::sync::Arc;

use super::generate::END_TOKENS;
use super::{GraphBuilder, Network, NodeId};
use crate::error::{Error, Result};
use crate::graph::{GraphId, Inclusion};

/// What an included network carries is attached under this, its name and a slash.
const SUBNETWORKS: &str = "subnetwork/";
/// The user's own texts are attached under this. No key of gemmnet's starts with it.
pub(crate) const METADATA: &str = "user/";

/// A network that [`GraphBuilder::include`] has made ready to be applied in its graph.
#[derive(Clone, Copy, Debug)]
pub struct Subnetwork<'a> {
    network: &'a Network,
    builder: GraphId,
    /// Its place among the builder's inclusions.
    inclusion: usize,
}

impl GraphBuilder {
    /// Makes a network a part of this graph, to [`apply`](Self::apply) once or several times. Its layers
    /// are copied with their weights and frozen flags, and `name` and a dot go before their names and
    /// the keys of its [metadata](Network::metadata). Its tokenizer, labels and end tokens come along.
    ///
    /// ```
    /// use gemmnet::{Network, layer::Linear};
    ///
    /// let trained = Network::mlp(&[8, 16, 3]).build()?;
    /// let mut graph = Network::graph();
    /// let body = graph.include("body", &trained);
    /// let inputs = graph.inputs_of(body, "");
    /// let features = graph.apply(body, &inputs, "1"); // the node before its last layer
    /// let price = graph.add_named("price", Linear::new(16, 1), &[features]);
    /// graph.output("price", price);
    /// let net = graph.build()?;
    /// assert_eq!(net.param("body.0.weight")?.value(), trained.param("0.weight")?.value());
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn include<'a>(&mut self, name: &str, network: &'a Network) -> Subnetwork<'a> {
        let is_empty = name.is_empty();
        let name = self.scoped(name);
        if is_empty || name.contains('/') || self.inclusions.iter().any(|own| own.name == name) {
            self.fail(Error::invalid(format!(
                "each included network needs a name of its own, without a slash, found `{name}`"
            )));
        }
        if let Err(error) = network.graph.check_params() {
            self.fail(error);
        }
        for (key, text) in &network.attachments {
            self.attachments.entry(key_inside(&name, key)).or_insert_with(|| text.clone());
        }
        self.inclusions.push(Inclusion::new(name, &network.graph));
        Subnetwork { network, builder: self.id(), inclusion: self.inclusions.len() - 1 }
    }

    /// Adds an input for each of a subnetwork's, with `prefix` before its name and with the same shape,
    /// default and scaling. The result is what [`apply`](Self::apply) takes.
    pub fn inputs_of(&mut self, subnetwork: Subnetwork<'_>, prefix: &str) -> Vec<(String, NodeId)> {
        let network = subnetwork.network;
        let copies = self.copy_inputs(&network.graph.wiring, prefix);
        network.input_names().map(str::to_owned).zip(copies).collect()
    }

    /// Applies a subnetwork up to its output or node named `wanted`, and returns that node.
    ///
    /// `given` holds a node of this graph for each of its inputs that is needed, or for any later node
    /// to start from. Every application shares one set of weights, and what two compute from the same
    /// nodes is computed once. An output keeps its link and its scaling if it is made an
    /// [`output`](Self::output) of this graph.
    pub fn apply(
        &mut self,
        subnetwork: Subnetwork<'_>,
        given: &[(impl AsRef<str>, NodeId)],
        wanted: &str,
    ) -> NodeId {
        let Subnetwork { network, builder, inclusion } = subnetwork;
        if builder != self.id() {
            return self.failed_node(Error::invalid("a subnetwork comes from a different builder"));
        }
        let given: Vec<_> = given.iter().map(|(name, node)| (name.as_ref(), *node)).collect();
        self.copy_nodes(inclusion, &network.graph, &given, wanted).unwrap_or_else(|error| {
            let place = format!("subnetwork `{}`", self.inclusions[inclusion].name);
            self.failed_node(error.within(place))
        })
    }
}

/// Returns the key that an attachment has once its network is included under this name.
fn key_inside(name: &str, key: &str) -> String {
    if let Some(own) = key.strip_prefix(METADATA) {
        format!("{METADATA}{name}.{own}")
    } else if let Some(nested) = key.strip_prefix(SUBNETWORKS) {
        format!("{SUBNETWORKS}{name}.{nested}")
    } else if key == END_TOKENS {
        // The whole network generates, and ends where its first language model would.
        key.to_owned()
    } else {
        format!("{SUBNETWORKS}{name}/{key}")
    }
}

impl Network {
    /// Makes an input or an output take or give its values as the layers have them, without the scaling
    /// of `standardize` or of pixels.
    pub fn remove_scaling(&mut self, name: &str) -> Result<()> {
        let wiring = Arc::make_mut(&mut self.graph.wiring);
        if let Ok(input) = wiring.input(name) {
            wiring.inputs[input].scaling = None;
            wiring.inputs[input].bytes = None;
            return Ok(());
        }
        let output = wiring.output(name).map_err(|_| {
            let inputs = wiring.inputs.iter().map(|input| &input.name);
            let outputs = wiring.outputs.iter().map(|output| &output.name);
            Error::unknown_name("input or output", name, inputs.chain(outputs))
        })?;
        wiring.outputs[output].scaling = None;
        Ok(())
    }

    /// Takes back the weights that this network has inside `whole`, which included it under `name`.
    /// Layers that `whole` left out keep theirs. After an error the network is unchanged.
    pub fn load_weights_from(&mut self, whole: &Self, name: &str) -> Result<()> {
        let prefix = format!("{name}.");
        let mut updated = self.clone();
        let mut is_found = false;
        for (full_name, param) in whole.params() {
            if let Some(own_name) = full_name.strip_prefix(&prefix) {
                let own = updated.param_mut(own_name)?;
                own.set(&param.value()).map_err(|error| error.within(full_name))?;
                is_found = true;
            }
        }
        if !is_found {
            return Err(Error::invalid(format!("no parameter's name starts with `{prefix}`")));
        }
        *self = updated;
        Ok(())
    }

    /// Iterates over the names of the included networks that carry this attachment.
    pub(crate) fn subnetworks_with(&self, key: &str) -> impl Iterator<Item = &str> {
        self.attachments.keys().filter_map(move |full_key| {
            let (name, own_key) = full_key.strip_prefix(SUBNETWORKS)?.split_once('/')?;
            (own_key == key).then_some(name)
        })
    }

    /// Returns what an included network carried under this key.
    pub(crate) fn attachment_of(&self, subnetwork: &str, key: &str) -> Option<&String> {
        self.attachments.get(&key_inside(subnetwork, key))
    }
}
