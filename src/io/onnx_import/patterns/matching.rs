//! Finding a formula among the terms of a draft.

use std::mem::discriminant;

use crate::formula::{Binary, Expr, Expression, Term};
use crate::io::onnx_import::draft::{Draft, Id, Op};

/// Exporters round a number such as √2 in different ways.
const TOLERANCE: f32 = 1e-6;

/// A formula whose inputs stand for any nodes. Sums and products match in either order.
pub struct Form<const N: usize>(Expression);

type Bindings<const N: usize> = [Option<Id>; N];

impl<const N: usize> Form<N> {
    pub fn new(formula: impl FnOnce([Expr; N]) -> Expr) -> Self {
        Self(Expression::new(formula).expect("a pattern is a valid formula"))
    }

    /// Lists each choice of inputs for which the formula is this node.
    pub fn matches(&self, draft: &Draft, id: Id) -> Vec<[Id; N]> {
        let found = self.bind(draft, self.0.terms().len() - 1, id, [None; N]);
        let complete = |bindings: Bindings<N>| bindings.map(|id| id.expect("each input is read"));
        found.into_iter().map(complete).collect()
    }

    /// Returns the ways to add to `bindings` so that the term at `place` is this node.
    fn bind(
        &self,
        draft: &Draft,
        place: usize,
        id: Id,
        mut bindings: Bindings<N>,
    ) -> Vec<Bindings<N>> {
        let term = &self.0.terms()[place];
        let only_if = |holds: bool, bindings| Vec::from_iter(holds.then_some(bindings));
        match (term, &draft[id].op) {
            (&Term::Input(input), _) => only_if(*bindings[input].get_or_insert(id) == id, bindings),
            (&Term::Number(number), _) => {
                let is_close = |found: f32| (found - number).abs() <= TOLERANCE * number.abs();
                only_if(draft.scalar(id).is_some_and(is_close), bindings)
            }
            (_, Op::Term(found)) if is_same_operation(term, found) => {
                let inputs = &draft[id].inputs;
                let mut orders = vec![inputs.clone()];
                if matches!(term, Term::Binary(Binary::Add | Binary::Mul, _))
                    && inputs[0] != inputs[1]
                {
                    orders.push(vec![inputs[1], inputs[0]]);
                }
                let in_order = |inputs: Vec<Id>| {
                    term.operands().iter().zip(inputs).fold(vec![bindings], |ways, (&place, id)| {
                        ways.into_iter().flat_map(|way| self.bind(draft, place, id, way)).collect()
                    })
                };
                orders.into_iter().flat_map(in_order).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn is_same_operation(a: &Term, b: &Term) -> bool {
    match (a, b) {
        (Term::Unary(a, _), Term::Unary(b, _)) => a == b,
        (Term::Binary(a, _), Term::Binary(b, _)) => a == b,
        (Term::Reduce { reduction, axis, .. }, Term::Reduce { reduction: b, axis: b_axis, .. }) => {
            reduction == b && axis == b_axis
        }
        _ => discriminant(a) == discriminant(b),
    }
}

/// Lists the matches of any of several forms.
pub fn matches_any<const N: usize>(forms: &[Form<N>], draft: &Draft, id: Id) -> Vec<[Id; N]> {
    forms.iter().flat_map(|form| form.matches(draft, id)).collect()
}
