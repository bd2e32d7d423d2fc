//! Copying the nodes of a finished graph into one that is being built.

use crate::error::{Error, Result};
use crate::graph::wiring::needed_nodes;
use crate::graph::{Graph, GraphBuilder, Input, NodeId, Output, Wiring};

impl GraphBuilder {
    /// Adds an input like each of another graph's, with its scaling and its default.
    pub(crate) fn copy_inputs(&mut self, wiring: &Wiring, prefix: &str) -> Vec<NodeId> {
        let mut copies: Vec<NodeId> = Vec::new();
        for input in &wiring.inputs {
            let like = input.like.and_then(|node| wiring.input_at(node)).map(|like| copies[like]);
            copies.push(self.copy_input(input, prefix, like));
        }
        copies
    }

    /// Copies what leads from the `given` nodes of a graph to the one that is `wanted`.
    pub(crate) fn copy_nodes(
        &mut self,
        inclusion: usize,
        graph: &Graph,
        given: &[(&str, NodeId)],
        wanted: &str,
    ) -> Result<NodeId> {
        let wiring = &graph.wiring;
        let output = wiring.outputs.iter().find(|output| output.name == wanted);
        let last = match output {
            Some(output) => output.node,
            None => wiring.node(wanted).map_err(|_| wiring.unknown_result(wanted))?,
        };
        let mut copies = vec![None; wiring.nodes.len()];
        for &(name, node) in given {
            if copies[wiring.node(name)?].replace(node).is_some() {
                return Err(Error::invalid(format!("`{name}` is given twice")));
            }
        }

        let operands_of = |index: usize| match copies[index] {
            Some(_) => &[][..],
            None => &wiring.nodes[index].inputs,
        };
        let needed = needed_nodes(wiring.nodes.len(), [last], operands_of);
        for index in (0..=last).filter(|&index| needed[index]) {
            let input = wiring.input_at(index).map(|place| &wiring.inputs[place]);
            match (copies[index], input) {
                (Some(node), _) => self.check_given(node, input)?,
                (None, Some(input)) => {
                    return Err(Error::invalid(format!("`{wanted}` needs a node for {input}")));
                }
                (None, None) => {
                    let inputs = wiring.nodes[index].inputs.iter();
                    let operands = inputs.filter_map(|&input| copies[input]).collect();
                    copies[index] = Some(self.copy_node(inclusion, graph, index, operands));
                }
            }
        }
        let copy = copies[last].expect("the last node is needed");
        if let Some(output) = output {
            self.included_outputs.insert(copy, output.clone());
        }
        Ok(copy)
    }

    fn copy_node(
        &mut self,
        inclusion: usize,
        graph: &Graph,
        node: usize,
        operands: Vec<NodeId>,
    ) -> NodeId {
        let key = (node, operands);
        let included = &self.inclusions[inclusion];
        if let Some(&copy) = included.copies.get(&key) {
            return copy;
        }
        let layer = graph.wiring.nodes[node].layer.expect("only inputs have no layer");
        let copy = match included.first_uses[layer] {
            Some(first) => self.apply_again(first, &key.1),
            None => {
                let named = &graph.layers[layer];
                let name = format!("{}.{}", included.name, named.name);
                let mut copy = named.layer.boxed_clone();
                for given in copy.params_mut().iter_mut().flat_map(|param| &mut param.given_name) {
                    *given = format!("{}.{given}", included.name);
                }
                self.add_boxed(&name, copy, &key.1)
            }
        };
        let included = &mut self.inclusions[inclusion];
        included.first_uses[layer].get_or_insert(copy);
        included.copies.insert(key, copy);
        copy
    }

    /// Refuses a node whose values would arrive in other units than the copied layers were trained on.
    fn check_given(&self, node: NodeId, input: Option<&Input>) -> Result<()> {
        self.check_unscaled(node)?;
        let Some(input) = input else { return Ok(()) };
        let own = self.input_of(node);
        let has_same_scaling = own.and_then(|own| own.scaling.as_ref()) == input.scaling.as_ref();
        let has_same_pixels = own.and_then(Input::pixel_scaling) == input.pixel_scaling();
        if has_same_scaling && has_same_pixels {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{input} is scaled otherwise than the node that it is given: take that from \
             `inputs_of`, or call `Network::remove_scaling` and scale the values yourself"
        )))
    }

    /// Refuses to let a layer read an included output, if only predictions put it in the user's units.
    pub(crate) fn check_unscaled(&self, node: NodeId) -> Result<()> {
        match self.included_outputs.get(&node) {
            Some(output @ Output { scaling: Some(_), .. }) => Err(Error::invalid(format!(
                "a layer would read {output} of an included network in standardised units: call \
                 `Network::remove_scaling` first if that is meant"
            ))),
            _ => Ok(()),
        }
    }
}
