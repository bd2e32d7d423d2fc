//! Arithmetic, as a node for each operation of a formula.

use ndarray::ArrayD;

use super::{Draft, Id, MAX_FREE, Op, foldable};
use crate::error::{Error, Result};
use crate::formula::{Binary, Expr, Expression, Reduction, Term};
use crate::io::onnx_import::number::{Number, Rounding};
use crate::io::onnx_import::size::{Size, with_size};

/// Every `f32` from here on is whole, so adding this to a smaller one rounds it.
const FIRST_WITHOUT_FRACTION: f32 = (1 << 23) as f32;

/// Returns the shape that two broadcast to. Free extents are left for the network to check.
pub fn broadcast(a: &[Size], b: &[Size]) -> Result<Vec<Size>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (own, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *own = match (own.number(), other.number()) {
            (_, Some(1)) => continue,
            (Some(1), _) | (None, Some(_)) => other.clone(),
            (Some(own), Some(other)) if own != other => {
                let found = format!("{own} and {other}");
                return Err(Error::shape("operands", "extents that broadcast", found));
            }
            (Some(_), _) => continue,
            (None, None) => own.greater(other),
        };
    }
    Ok(shape)
}

impl Draft {
    pub fn formula<const N: usize>(
        &mut self,
        inputs: [Id; N],
        formula: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Id> {
        let mut ids = Vec::new();
        for term in Expression::new(formula)?.terms() {
            let operands: Vec<_> = term.operands().iter().map(|&place| ids[place]).collect();
            ids.push(match *term {
                Term::Input(input) => inputs[input],
                Term::Number(number) => self.number(number)?,
                _ => self.term(term.clone(), &operands)?,
            });
        }
        Ok(ids[ids.len() - 1])
    }

    pub fn binary(&mut self, function: Binary, a: Id, b: Id) -> Result<Id> {
        self.term(Term::Binary(function, [0; 2]), &[a, b])
    }

    /// Reduces an axis, which stays with the extent 1.
    pub fn reduce(&mut self, reduction: Reduction, x: Id, axis: usize) -> Result<Id> {
        let axis = axis as isize - self.rank(x) as isize;
        self.term(Term::Reduce { reduction, operand: 0, axis }, &[x])
    }

    pub fn rounded(&mut self, x: Id, rounding: Rounding) -> Result<Id> {
        if let Some(folded) = self.fold(&[x], |numbers| numbers[0].rounded(rounding))? {
            return Ok(folded);
        }
        let x = self.computed(x)?;
        self.formula([x], |[x]| {
            let x = x.detach();
            let size = x.abs();
            let shifted = size + FIRST_WITHOUT_FRACTION - FIRST_WITHOUT_FRACTION;
            let nearest_size = size.lt(FIRST_WITHOUT_FRACTION).select(shifted, size);
            let nearest = x.sign() * nearest_size;
            match rounding {
                Rounding::Down => nearest - nearest.gt(x),
                Rounding::Up => nearest + nearest.lt(x),
                Rounding::TowardsZero => x.sign() * (nearest_size - nearest_size.gt(size)),
                Rounding::Nearest => nearest,
            }
        })
    }

    /// Divides whole numbers, and rounds down or towards zero.
    pub fn quotient(&mut self, a: Id, b: Id, rounding: Rounding) -> Result<Id> {
        match self.fold(&[a, b], |numbers| numbers[0].quotient(numbers[1], rounding))? {
            Some(folded) => Ok(folded),
            None => {
                let ratio = self.binary(Binary::Div, a, b)?;
                self.rounded(ratio, rounding)
            }
        }
    }

    fn broadcast_shape(&self, operands: &[Id]) -> Result<Vec<Size>> {
        operands.iter().try_fold(Vec::new(), |shape, &id| broadcast(&shape, &self[id].shape))
    }

    /// Computes a function of each place of known operands, if it has a result for all.
    fn fold(
        &mut self,
        operands: &[Id],
        function: impl Fn(&[&Number]) -> Option<Number>,
    ) -> Result<Option<Id>> {
        let shape = self.broadcast_shape(operands)?;
        let folded = foldable(&shape).and_then(|extents| {
            let count = extents.iter().product();
            if count > MAX_FREE && !operands.iter().all(|&id| self[id].is_constant) {
                return None;
            }
            let spread = |&id: &Id| Some(self.as_known(id)?.broadcast(&*extents)?.into_iter());
            let mut columns: Vec<_> = operands.iter().map(spread).collect::<Option<_>>()?;
            let results = (0..count).map(|_| {
                function(&columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()?)
            });
            ArrayD::from_shape_vec(&*extents, results.collect::<Option<_>>()?).ok()
        });
        folded.map(|numbers| self.known(numbers)).transpose()
    }

    fn term(&mut self, term: Term, operands: &[Id]) -> Result<Id> {
        if let Term::Reduce { axis, .. } = term {
            let shape = &self[operands[0]].shape;
            let shape = with_size(shape, shape.len().saturating_add_signed(axis), 1);
            return self.push(Op::Term(term), operands, shape);
        }
        if let Some(folded) = self.fold(operands, |numbers| Number::compute(&term, numbers))? {
            return Ok(folded);
        }
        let shape = self.broadcast_shape(operands)?;
        let mut operands = operands.to_vec();
        // An array of one number becomes that number, where the other operands give the shape.
        for place in 0..operands.len() {
            if let Some(number) =
                self.uniform(operands[place]).filter(|_| self.rank(operands[place]) > 0)
            {
                let mut simpler = operands.clone();
                simpler[place] = self.number(number)?;
                if self.broadcast_shape(&simpler)? == shape {
                    operands = simpler;
                }
            }
        }

        let numbers: Vec<_> = operands.iter().map(|&id| self.scalar(id)).collect();
        let Term::Binary(function, _) = term else {
            return self.push(Op::Term(term), &operands, shape);
        };
        match (function, numbers[0], numbers[1]) {
            (Binary::Add | Binary::Sub, _, Some(0.0))
            | (Binary::Mul | Binary::Div | Binary::Pow, _, Some(1.0)) => Ok(operands[0]),
            (Binary::Add, Some(0.0), _) | (Binary::Mul, Some(1.0), _) => Ok(operands[1]),
            (Binary::Pow, _, Some(2.0)) => self.formula([operands[0]], |[x]| x * x),
            (Binary::Pow, _, Some(3.0)) => self.formula([operands[0]], |[x]| x * x * x),
            _ => self.push(Op::Term(term), &operands, shape),
        }
    }
}
