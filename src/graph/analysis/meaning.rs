//! What the layers before a node say about its values: where its channels lie, and their range.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::graph::facts::{Meaning, Squashing};
use crate::graph::{Graph, Node, Output, Wiring};
use crate::layer::{AxisEffect, Operand, ValueEffect, ValueRange};
use crate::loss::Link;

impl Graph {
    /// Gives each node its meaning. The nodes must have their shapes.
    pub(crate) fn infer_meanings(&mut self) {
        for index in 0..self.wiring.nodes.len() {
            let meaning = Meaning {
                channel_axis: self.channel_axis(index),
                squashing: self.squashing(index),
            };
            Arc::make_mut(&mut self.wiring).nodes[index].meaning = meaning;
        }
    }

    /// Iterates over the nodes whose values a node takes as real numbers.
    fn real_operands(&self, node: usize) -> impl Iterator<Item = &Node> {
        let real = self.operands(node).filter(|(_, operand)| matches!(operand, Operand::Real(_)));
        real.map(|(input, _)| &self.wiring.nodes[input])
    }

    fn channel_axis(&self, node: usize) -> Option<usize> {
        let effect = self.properties(node).axis_effect;
        if let AxisEffect::MakesChannels = effect {
            return Some(1);
        }
        let shape = self.wiring.nodes[node].pattern.sample;
        let follow = |input: &Node| {
            let channels = input.meaning.channel_axis?;
            let input_shape = input.pattern.sample;
            match effect {
                AxisEffect::Keeps | AxisEffect::MakesChannels => {
                    (input_shape.len() == shape.len()).then_some(channels)
                }
                AxisEffect::MakesFeatures => (channels + 1 == shape.len()).then_some(channels),
                AxisEffect::Permutes { order } => order.iter().position(|&axis| axis == channels),
                AxisEffect::Drops { axis } => {
                    (axis != channels).then(|| channels - usize::from(axis < channels))
                }
                AxisEffect::Reshapes => {
                    (shape.get(..=channels) == input_shape.get(..=channels)).then_some(channels)
                }
            }
        };
        let found = self.real_operands(node).find_map(follow);
        found.filter(|axis| (1..shape.len()).contains(axis))
    }

    fn squashing(&self, index: usize) -> Option<Squashing> {
        match self.properties(index).value_effect {
            ValueEffect::Squashes(range) => {
                let kind = self.layer_of(&self.wiring.nodes[index])?.layer.kind();
                Some(Squashing { range, node: index, kind })
            }
            ValueEffect::Moves | ValueEffect::Keeps => {
                let mut meanings = self.real_operands(index).map(|input| input.meaning);
                let first = meanings.next()?;
                first.squashing.filter(|_| meanings.all(|other| other.range() == first.range()))
            }
            _ => None,
        }
    }
}

impl Wiring {
    /// Refuses a loss that would apply its link to values which a layer has squashed already.
    pub fn check_link(&self, output: &Output, link: Option<Link>) -> Result<()> {
        let Some(squashing) = self.nodes[output.node].meaning.squashing else { return Ok(()) };
        let expected = match link {
            None | Some(Link::Identity) => return Ok(()),
            // The softmax of the logarithms of probabilities gives those probabilities back.
            Some(Link::Softmax) if squashing.range == ValueRange::LogDistribution => return Ok(()),
            Some(Link::Softmax) => "logits, and applies the softmax itself",
            Some(Link::Sigmoid) => "logits, and applies the sigmoid itself",
            Some(Link::Exp) => "logarithms, and applies the exponential itself",
        };
        Err(Error::invalid(format!(
            "the loss of {output} takes {expected}: remove layer `{}` ({})",
            self.nodes[squashing.node].name, squashing.kind
        )))
    }
}
