//! What a graph does with the values of each input, as far as that decides whether to scale them.
//!
//! The decision rests on the layers alone, so the same network is treated alike on any data.

use std::collections::BTreeSet;

use crate::graph::{Graph, NamedLayer};
use crate::layer::{Operand, ValueEffect, ValueRange};

/// What the values of a node are for. Of several roles, the last in this list counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// They are amounts that features are computed from.
    Amounts,
    /// They weigh other values, or shift their logits, so their 0 and their scale have a meaning.
    Mask,
    /// A layer declares that it takes them as indices, or as a padding mask.
    Exact,
}

/// Where the values of a node come from.
#[derive(Clone, Default)]
struct Origin {
    /// The inputs that they depend on.
    inputs: BTreeSet<usize>,
    /// Whether they are the inputs' own values, at most moved, rescaled or combined.
    is_direct: bool,
}

/// Returns the role of each node. `logits` are the nodes that a loss takes as logits or logarithms.
pub(super) fn roles_of_nodes(graph: &Graph, logits: impl Iterator<Item = usize>) -> Vec<Role> {
    let nodes = &graph.wiring.nodes;
    let effects: Vec<_> = nodes.iter().map(|node| graph.layer_of(node).map(effect_of)).collect();
    let flow = Flow { graph, origins: origins_of_nodes(graph, &effects) };
    let mut roles = vec![Role::Amounts; nodes.len()];
    let mut are_logits = vec![false; nodes.len()];
    logits.for_each(|node| are_logits[node] = true);

    for (index, node) in nodes.iter().enumerate().rev() {
        let (Some(named), Some(effect)) = (graph.layer_of(node), effects[index]) else { continue };
        let is_undeclared = graph.declared_operands(index).is_empty();
        let passes_on_indices = roles[index] == Role::Exact && named.layer.params().is_empty();
        let passes_on_mask = roles[index] == Role::Mask && flow.origins[index].is_direct;
        for (place, (input, operand)) in graph.operands(index).enumerate() {
            let is_mask = || match named.layer.properties().value_effect {
                // Where a layer declares nothing, a mask follows the values by convention.
                ValueEffect::Unknown => is_undeclared && place > 0 && flow.origins[input].is_direct,
                _ => flow.acts_as_mask(&node.inputs, place, effect, are_logits[index]),
            };
            let role = match operand {
                Operand::Shape(_) => continue,
                Operand::Index(_) | Operand::Mask(_) => Role::Exact,
                Operand::Real(_) if passes_on_indices => Role::Exact,
                // Attention adds its bias to logits.
                Operand::Real("bias") => Role::Mask,
                Operand::Real(_) if passes_on_mask || is_mask() => Role::Mask,
                Operand::Real(_) => Role::Amounts,
            };
            roles[input] = roles[input].max(role);
            are_logits[input] |= match effect {
                ValueEffect::Squashes(ValueRange::Distribution | ValueRange::LogDistribution) => {
                    true
                }
                ValueEffect::Moves
                | ValueEffect::Keeps
                | ValueEffect::Rescales
                | ValueEffect::Adds => are_logits[index],
                _ => false,
            };
        }
    }
    roles
}

/// A layer that declares no effect and has no parameters is taken to pass its input on.
fn effect_of(named: &NamedLayer) -> ValueEffect {
    match named.layer.properties().value_effect {
        ValueEffect::Unknown if named.layer.params().is_empty() => ValueEffect::Rescales,
        ValueEffect::Unknown => ValueEffect::Transforms,
        declared => declared,
    }
}

fn origins_of_nodes(graph: &Graph, effects: &[Option<ValueEffect>]) -> Vec<Origin> {
    let mut origins: Vec<Origin> = Vec::new();
    for (index, &effect) in effects.iter().enumerate() {
        let operands = || {
            let read = graph.operands(index).filter(|(_, own)| !matches!(own, Operand::Shape(_)));
            read.map(|(input, _)| &origins[input])
        };
        let origin = match effect {
            None => Origin { inputs: [index].into(), is_direct: true },
            Some(effect) => Origin {
                inputs: operands().flat_map(|operand| &operand.inputs).copied().collect(),
                is_direct: !matches!(effect, ValueEffect::Transforms | ValueEffect::Squashes(_))
                    && operands().all(|operand| operand.is_direct),
            },
        };
        origins.push(origin);
    }
    origins
}

struct Flow<'a> {
    graph: &'a Graph,
    origins: Vec<Origin>,
}

impl Flow<'_> {
    /// Tells whether the operand at `place` only weighs or shifts the other operand of a layer.
    fn acts_as_mask(
        &self,
        operands: &[usize],
        place: usize,
        effect: ValueEffect,
        gives_logits: bool,
    ) -> bool {
        let &[left, right] = operands else { return false };
        let (own, other) = if place == 0 { (left, right) } else { (right, left) };
        let own_inputs = &self.origins[own].inputs;
        let other_origin = &self.origins[other];
        // An input that meets a weight, or features of itself alone, is the subject and not the mask.
        if !self.origins[own].is_direct || other_origin.inputs.is_subset(own_inputs) {
            return false;
        }
        let is_gated = self.graph.wiring.nodes[other].meaning.holds_probabilities();
        match effect {
            ValueEffect::Divides => place == 1,
            ValueEffect::Multiplies if other_origin.is_direct => self.is_lesser(own, other),
            ValueEffect::MultipliesMatrices if other_origin.is_direct => place == 0,
            ValueEffect::Multiplies | ValueEffect::MultipliesMatrices => !is_gated,
            ValueEffect::Adds => {
                gives_logits
                    && !other_origin.is_direct
                    && other_origin.inputs.is_disjoint(own_inputs)
            }
            _ => false,
        }
    }

    /// Of two inputs that are multiplied, the mask is the one that broadcasts, or else the one that was
    /// added to the graph later.
    fn is_lesser(&self, own: usize, other: usize) -> bool {
        let size = |node: usize| self.graph.wiring.nodes[node].pattern.sample.elements();
        let is_later = self.origins[own].inputs.first() > self.origins[other].inputs.first();
        size(own) < size(other) || size(own) == size(other) && is_later
    }
}
