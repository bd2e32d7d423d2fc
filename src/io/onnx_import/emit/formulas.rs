//! Joining the terms of a draft into formulas.

use std::collections::{BTreeMap, BTreeSet};

use super::Emitter;
use super::params::real;
use crate::error::Result;
use crate::formula::{Binary, Expr, Expression, Term, Unary};
use crate::graph::NodeId;
use crate::io::onnx_import::draft::{Draft, Id, Op};
use crate::layer::{Activation, Add, Div, Formula, Log, Mul, Sub};

/// A term with more below it starts a new formula, which keeps each within the limits of one.
const MAX_FUSED_TERMS: usize = 10;

/// Finds the terms that only one other term reads, and that it can compute at no extra cost.
pub(super) fn fused_terms(draft: &Draft, readers: &BTreeMap<Id, BTreeSet<Id>>) -> BTreeSet<Id> {
    let mut counts = BTreeMap::new();
    for (&id, readers) in readers {
        let node = &draft[id];
        let Some(&reader) = readers.first().filter(|&&first| readers.len() == 1 && first != id)
        else {
            continue;
        };
        let (Op::Term(own), Op::Term(next)) = (&node.op, &draft[reader].op) else { continue };
        // A convolution or a Linear applies a ReLU and a sum itself, if they are layers.
        let is_relu = |term: &Term| matches!(term, Term::Unary(Unary::Relu, _));
        let is_reduction = |term: &Term| matches!(term, Term::Reduce { .. });
        let is_repeated =
            node.shape != draft[reader].shape && !is_reduction(own) && !is_reduction(next);
        let count = 1 + node.inputs.iter().filter_map(|input| counts.get(input)).sum::<usize>();
        if !is_relu(own) && !is_relu(next) && !is_repeated && count <= MAX_FUSED_TERMS {
            counts.insert(id, count);
        }
    }
    counts.into_keys().collect()
}

impl Emitter<'_> {
    /// Builds a term with all that are fused into it. A lone one may be a layer of its own.
    pub(super) fn formula(&mut self, id: Id) -> Result<NodeId> {
        let mut leaves = Vec::new();
        self.find_leaves(id, &mut leaves)?;
        let expression =
            Expression::with_inputs(leaves.len(), |inputs| self.expr(id, &leaves, inputs))?;
        let operands = leaves.iter().map(|&leaf| self.node(leaf)).collect::<Result<Vec<_>>>()?;
        match expression.terms() {
            [Term::Input(0), Term::Unary(function, 0)] => match function {
                Unary::Relu => return self.add(id, Activation::Relu, &operands),
                Unary::Sigmoid => return self.add(id, Activation::Sigmoid, &operands),
                Unary::Ln => return self.add(id, Log::new(), &operands),
                Unary::Tanh => return self.add(id, Activation::Tanh, &operands),
                Unary::Softplus => return self.add(id, Activation::Softplus, &operands),
                _ => {}
            },
            [Term::Input(0), Term::Input(1), Term::Binary(function, [0, 1])] => match function {
                Binary::Add => return self.add(id, Add::new(), &operands),
                Binary::Sub => return self.add(id, Sub::new(), &operands),
                Binary::Mul => return self.add(id, Mul::new(), &operands),
                Binary::Div => return self.add(id, Div::new(), &operands),
                _ => {}
            },
            _ => {}
        }
        self.add(id, Formula::from(expression), &operands)
    }

    /// Lists the nodes that a formula reads, and checks the numbers that it holds.
    fn find_leaves(&self, id: Id, leaves: &mut Vec<Id>) -> Result<()> {
        for &input in &self.draft[id].inputs {
            if self.fused.contains(&input) {
                self.find_leaves(input, leaves)?;
            } else if self.draft.scalar(input).is_some() {
                self.draft
                    .as_known(input)
                    .into_iter()
                    .flatten()
                    .try_for_each(|n| real(n).map(drop))?;
            } else if !leaves.contains(&input) {
                leaves.push(input);
            }
        }
        Ok(())
    }

    fn expr(&self, id: Id, leaves: &[Id], inputs: &[Expr]) -> Expr {
        let node = &self.draft[id];
        match (leaves.iter().position(|&leaf| leaf == id), &node.op) {
            (Some(place), _) => inputs[place],
            (None, Op::Term(term)) => {
                let operands = node.inputs.iter().map(|&input| self.expr(input, leaves, inputs));
                term.applied(&operands.collect::<Vec<_>>(), &[])
            }
            (None, _) => self.draft.scalar(id).expect("all but numbers are leaves or terms").into(),
        }
    }
}
