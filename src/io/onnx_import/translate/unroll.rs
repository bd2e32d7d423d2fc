//! Control flow whose course is fixed, which folds away as other constants do.
//!
//! PyTorch's newer exporter writes such a loop over the axes of a tensor for `as_strided`, which
//! follows the global pool of ConvNeXt. It also unrolls an LSTM, over a sequence of its steps.

use super::{Binding, Translator};
use crate::error::{Error, Result};
use crate::io::onnx_import::file::{Attribute, Element, Graph, Node};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::operators::{Value, axis_within};

pub const OPERATORS: [&str; 7] = [
    "ConcatFromSequence",
    "If",
    "Loop",
    "SequenceAt",
    "SequenceEmpty",
    "SequenceInsert",
    "SplitToSequence",
];

const MAX_ROUNDS: i64 = 64;

impl<'a> Translator<'a> {
    pub(super) fn unroll(&mut self, node: &'a Node) -> Result<Vec<Binding>> {
        match (node.operator.as_str(), &node.inputs[..]) {
            ("If", [condition]) => {
                let holds = self.fixed(self.find(condition)?.tensor()?)? != 0;
                self.graph(
                    subgraph(node, if holds { "then_branch" } else { "else_branch" })?,
                    Vec::new(),
                )
            }
            ("Loop", [rounds, condition, state @ ..]) => {
                self.repeat(node, rounds, condition, state)
            }
            ("SequenceEmpty", []) => Ok(vec![Binding::Sequence(Vec::new())]),
            ("SequenceInsert", [sequence, item]) => {
                let mut items = self.sequence(sequence)?;
                items.push(self.find(item)?.tensor()?);
                Ok(vec![Binding::Sequence(items)])
            }
            ("ConcatFromSequence", [sequence]) => {
                Ok(vec![Binding::Tensor(self.join(node, sequence)?)])
            }
            ("SplitToSequence", [whole]) => {
                let whole = self.find(whole)?.tensor()?;
                let axis = axis_within(int(node, "axis", 0), self.draft.rank(whole.id))?;
                Ok(vec![Binding::Places { whole, axis, keeps_axis: int(node, "keepdims", 1) != 0 }])
            }
            ("SequenceAt", [sequence, place]) => {
                Ok(vec![Binding::Tensor(self.item(sequence, place)?)])
            }
            _ => Err(Error::invalid("it has other inputs than those of the simplest form")),
        }
    }

    fn repeat(
        &mut self,
        node: &'a Node,
        rounds: &str,
        condition: &str,
        state: &[String],
    ) -> Result<Vec<Binding>> {
        let body = subgraph(node, "body")?;
        let rounds = self.fixed(self.find(rounds)?.tensor()?)?;
        if rounds > MAX_ROUNDS || body.outputs.len() != 1 + state.len() {
            return Err(Error::invalid(format!(
                "it has over {MAX_ROUNDS} rounds, or collects their results"
            )));
        }
        let mut goes_on = match self.optional(condition)? {
            Some(condition) => condition,
            None => Value { id: self.draft.number(1.0)?, element: Element::Bool },
        };
        let mut state =
            state.iter().map(|name| self.find(name).cloned()).collect::<Result<Vec<_>>>()?;
        for round in 0..rounds {
            if self.fixed(goes_on)? == 0 {
                break;
            }
            let round =
                Value { id: self.draft.number(Number::Whole(round))?, element: Element::I64 };
            state.splice(..0, [round, goes_on].map(Binding::Tensor));
            state = self.graph(body, state)?;
            goes_on = state.remove(0).tensor()?;
        }
        Ok(state)
    }

    fn join(&mut self, node: &Node, sequence: &str) -> Result<Value> {
        let items = self.sequence(sequence)?;
        let Some(first) = items.first().filter(|_| int(node, "new_axis", 0) == 0) else {
            return Err(Error::invalid("it needs some tensors, and an axis that they have"));
        };
        let axis = axis_within(int(node, "axis", 0), self.draft.rank(first.id))?;
        let parts: Vec<_> = items.iter().map(|item| item.id).collect();
        Ok(Value { id: self.draft.concat(&parts, axis)?, element: first.element })
    }

    fn item(&mut self, sequence: &str, place: &str) -> Result<Value> {
        let place = self.fixed(self.find(place)?.tensor()?)?;
        let &Binding::Places { whole, axis, keeps_axis } = self.find(sequence)? else {
            let items = self.sequence(sequence)?;
            return Ok(items[axis_within(place, items.len())?]);
        };
        let place =
            if place < 0 { &self.draft[whole.id].shape[axis] + place } else { place.into() };
        let part = self.draft.slice_at(whole.id, axis, place)?;
        let id = if keeps_axis { part } else { self.draft.squeeze(part, &[axis])? };
        Ok(Value { id, ..whole })
    }

    fn sequence(&self, name: &str) -> Result<Vec<Value>> {
        match self.find(name)? {
            Binding::Sequence(items) if items.len() <= MAX_ROUNDS as usize => Ok(items.clone()),
            _ => Err(Error::invalid(format!("`{name}` is not a short sequence"))),
        }
    }

    fn fixed(&mut self, value: Value) -> Result<i64> {
        match self.draft.numbers_of(value.id)?.as_slice() {
            Some(&[Number::Whole(number)]) => Ok(number),
            _ => Err(Error::invalid("its course depends on the size of an input")),
        }
    }
}

fn subgraph<'a>(node: &'a Node, name: &str) -> Result<&'a Graph> {
    match node.attributes.get(name) {
        Some(Attribute::Graph(graph)) => Ok(graph),
        _ => Err(Error::invalid(format!("it lacks `{name}`"))),
    }
}

fn int(node: &Node, name: &str, default: i64) -> i64 {
    if let Some(&Attribute::Int(value)) = node.attributes.get(name) { value } else { default }
}
