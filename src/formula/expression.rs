//! A formula as data.

use serde::{Deserialize, Serialize};

use super::tape::{self, Expr, Recording};
use super::term::Term;
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};

/// A formula as a checked list of [`Term`]s, of which the last is the result.
///
/// ```
/// use gemmnet::formula::{Binary, Expression, Term, Unary};
///
/// let terms = vec![Term::Input(0), Term::Unary(Unary::Sigmoid, 0), Term::Binary(Binary::Mul, [0, 1])];
/// assert_eq!(Expression::from_terms(1, terms)?, Expression::new(|[x]| x * x.sigmoid())?);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Expression {
    inputs: usize,
    terms: Vec<Term>,
}

/// **Frozen**, as a part of the records in model files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    inputs: usize,
    terms: Vec<Term>,
}

impl TryFrom<Unchecked> for Expression {
    type Error = Error;

    fn try_from(unchecked: Unchecked) -> Result<Self> {
        Self::from_terms(unchecked.inputs, unchecked.terms)
    }
}

impl Expression {
    /// The most terms that a formula may have, and so the deepest that it may be nested.
    pub const MAX_TERMS: usize = 1024;
    /// The most reductions that a formula may have.
    pub const MAX_REDUCTIONS: usize = 32;
    /// The most values that the constant arrays of a formula may hold together.
    pub const MAX_CONSTANT_VALUES: usize = 65_536;

    /// Runs `formula` once, and writes down what it does with its inputs.
    pub fn new<const N: usize>(formula: impl FnOnce([Expr; N]) -> Expr) -> Result<Self> {
        Self::with_inputs(N, |inputs| formula(std::array::from_fn(|input| inputs[input])))
    }

    /// Writes down a formula whose number of inputs is chosen at run time.
    pub fn with_inputs(inputs: usize, formula: impl FnOnce(&[Expr]) -> Expr) -> Result<Self> {
        check_limit("inputs", inputs, Self::MAX_TERMS)?;
        let recorded = Self::without_limits(inputs, formula)?;
        Self::from_terms(inputs, recorded.terms)
    }

    /// Makes a formula of so many inputs from its terms. Those that the last does not need are dropped.
    pub fn from_terms(inputs: usize, terms: Vec<Term>) -> Result<Self> {
        check_limit("inputs", inputs, Self::MAX_TERMS)?;
        check_limit("terms", terms.len(), Self::MAX_TERMS)?;
        let reductions = terms.iter().filter(|term| matches!(term, Term::Reduce { .. }));
        check_limit("reductions", reductions.count(), Self::MAX_REDUCTIONS)?;
        let constant_values = terms.iter().map(|term| match term {
            Term::Constant { values, .. } => values.len(),
            _ => 0,
        });
        check_limit("constant values", constant_values.sum(), Self::MAX_CONSTANT_VALUES)?;
        for (place, term) in terms.iter().enumerate() {
            check_term(term, place, inputs)
                .map_err(|error| error.within(format_args!("term {place} of the formula")))?;
        }
        match terms.len().checked_sub(1) {
            Some(result) => Ok(Self { inputs, terms: needed_terms(terms, result) }),
            None => Err(Error::invalid("a formula needs at least one term")),
        }
    }

    /// Returns how many inputs the formula takes.
    pub fn input_count(&self) -> usize {
        self.inputs
    }

    /// Returns the terms, each after those that it reads.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Uses this formula as a part of another, inside that one's closure.
    ///
    /// ```
    /// use gemmnet::formula::Expression;
    ///
    /// let silu = Expression::new(|[x]| x * x.sigmoid())?;
    /// let gated = Expression::new(|[gate, up]| silu.apply(&[gate]) * up)?;
    /// assert_eq!(gated.to_string(), "a·sigmoid(a)·b");
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    #[must_use]
    pub fn apply(&self, inputs: &[Expr]) -> Expr {
        if inputs.len() != self.inputs {
            return tape::fail(Error::shape("number of inputs", self.inputs, inputs.len()));
        }
        self.fold(|term, operands| term.applied(operands, inputs))
    }

    /// Tells whether the result depends on an input.
    pub(crate) fn reads(&self, input: usize) -> bool {
        self.terms.contains(&Term::Input(input))
    }

    /// Tells whether the formula knows of no axes, so that its values may lie in any order.
    pub(crate) fn is_elementwise(&self) -> bool {
        !self.terms.iter().any(|term| matches!(term, Term::Reduce { .. } | Term::Constant { .. }))
    }

    /// Makes a value of each term from those of its operands, and returns that of the result.
    pub(crate) fn fold<T: Clone>(&self, mut visit: impl FnMut(&Term, &[T]) -> T) -> T {
        let mut values: Vec<T> = Vec::new();
        for term in &self.terms {
            let operands: Vec<_> = term.operands().iter().map(|&at| values[at].clone()).collect();
            values.push(visit(term, &operands));
        }
        values.pop().expect("a formula has a term")
    }

    /// Writes down a formula that is derived from a checked one, and may be a few times as long.
    pub(crate) fn without_limits(
        inputs: usize,
        formula: impl FnOnce(&[Expr]) -> Expr,
    ) -> Result<Self> {
        let input_terms = (0..inputs).map(Term::Input).collect();
        let Recording { terms, results } = tape::record(input_terms, |given| vec![formula(given)])?;
        Ok(Self { inputs, terms: needed_terms(terms, results[0]) })
    }
}

impl Term {
    /// Repeats this term on other operands, in a formula that has these inputs.
    pub(crate) fn applied(&self, operands: &[Expr], inputs: &[Expr]) -> Expr {
        match *self {
            Self::Input(input) => inputs[input],
            Self::Number(number) => number.into(),
            _ => tape::push(self.clone(), operands),
        }
    }
}

fn check_limit(counted: &str, count: usize, limit: usize) -> Result<()> {
    if count > limit {
        let name = format!("the number of {counted} in a formula");
        return Err(Error::setting(name, format!("at most {limit}"), count));
    }
    Ok(())
}

fn check_term(term: &Term, place: usize, inputs: usize) -> Result<()> {
    if let Some(operand) = term.operands().iter().find(|&&operand| operand >= place) {
        return Err(Error::invalid(format!("it reads term {operand}, which is not before it")));
    }
    match term {
        Term::Input(input) if *input >= inputs => {
            Err(Error::invalid(format!("it reads input {input}, but there are only {inputs}")))
        }
        Term::Constant { shape, values } if Shape::new(shape)?.elements() != values.len() => {
            let expected = format!("a value for each place of {}", Tuple(shape));
            Err(Error::shape("constant", expected, values.len()))
        }
        _ => Ok(()),
    }
}

/// Keeps the terms that `result` depends on, in their order.
fn needed_terms(terms: Vec<Term>, result: usize) -> Vec<Term> {
    let mut is_needed = vec![false; terms.len()];
    is_needed[result] = true;
    for (place, term) in terms.iter().enumerate().rev() {
        if is_needed[place] {
            term.operands().iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    let mut kept = Vec::new();
    let mut new_places = Vec::new();
    for (mut term, is_needed) in terms.into_iter().zip(is_needed) {
        new_places.push(kept.len());
        if is_needed {
            term.operands_mut().iter_mut().for_each(|operand| *operand = new_places[*operand]);
            kept.push(term);
        }
    }
    kept
}
