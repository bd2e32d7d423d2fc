//! Writing down the operations that a closure applies.
//!
//! An [`Expr`] is `Copy` and has no lifetime, so it can only point at a term. The terms lie on a tape
//! that belongs to the thread while the closure runs.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::term::Term;
use crate::error::{Error, Result};

/// A value inside a formula: an input, a number, or what operators and methods make of those.
///
/// It has `+`, `-`, `*` and `/`, with another or an `f32` on either side, and broadcasts as NumPy
/// does. Gradients are PyTorch's, except that a gradient of 0 stays 0 through an infinite or
/// undefined slope. An `Expr` belongs to the closure that it was made in, and using it in another
/// formula is an error.
#[derive(Clone, Copy, Debug)]
pub struct Expr(Handle);

#[derive(Clone, Copy, Debug)]
enum Handle {
    /// A number is on no tape until it is used, so it can be made anywhere.
    Number(f32),
    Term {
        tape: u64,
        place: usize,
    },
    /// It was made while no formula was being written.
    Stray,
}

impl From<f32> for Expr {
    fn from(number: f32) -> Self {
        Self(Handle::Number(number))
    }
}

impl Expr {
    pub(super) fn as_number(self) -> Option<f32> {
        match self.0 {
            Handle::Number(number) => Some(number),
            _ => None,
        }
    }

    /// Tells whether two values of one formula are the same term.
    pub(crate) fn is_same_term(self, other: Self) -> bool {
        match (self.0, other.0) {
            (Handle::Term { place, .. }, Handle::Term { place: other, .. }) => place == other,
            _ => false,
        }
    }
}

struct Tape {
    id: u64,
    terms: Vec<Term>,
    first_error: Option<Error>,
}

thread_local! {
    static CURRENT: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

impl Tape {
    fn push(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    fn expr(&self, place: usize) -> Expr {
        match self.terms[place] {
            Term::Number(number) => number.into(),
            _ => Expr(Handle::Term { tape: self.id, place }),
        }
    }

    fn place_of(&mut self, expr: Expr) -> usize {
        match expr.0 {
            Handle::Number(number) => self.push(Term::Number(number)),
            Handle::Term { tape, place } if tape == self.id => place,
            Handle::Term { .. } | Handle::Stray => {
                self.first_error.get_or_insert_with(|| {
                    Error::invalid("the formula uses an `Expr` that was made outside its closure")
                });
                self.push(Term::Number(f32::NAN))
            }
        }
    }
}

/// Puts the tape of an enclosing formula back, also after a panic.
struct Enclosing(Option<Tape>);

impl Drop for Enclosing {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// The terms on a finished tape, and the places of the results among them.
pub(super) struct Recording {
    pub terms: Vec<Term>,
    pub results: Vec<usize>,
}

/// Starts a tape with `terms`, shows them to `write`, and keeps all that it makes of them.
pub(super) fn record(
    terms: Vec<Term>,
    write: impl FnOnce(&[Expr]) -> Vec<Expr>,
) -> Result<Recording> {
    static TAPES: AtomicU64 = AtomicU64::new(0);
    let tape = Tape { id: TAPES.fetch_add(1, Ordering::Relaxed), terms, first_error: None };
    let given: Vec<_> = (0..tape.terms.len()).map(|place| tape.expr(place)).collect();

    let _enclosing = Enclosing(CURRENT.replace(Some(tape)));
    let results = write(&given);
    let mut tape = CURRENT.take().expect("every inner formula has put this tape back");
    let results = results.into_iter().map(|result| tape.place_of(result)).collect();
    match tape.first_error {
        Some(error) => Err(error),
        None => Ok(Recording { terms: tape.terms, results }),
    }
}

/// Writes down a term, with `operands` in the place of its own.
pub(super) fn push(mut term: Term, operands: &[Expr]) -> Expr {
    CURRENT.with_borrow_mut(|tape| {
        let Some(tape) = tape else { return Expr(Handle::Stray) };
        for (place, &operand) in term.operands_mut().iter_mut().zip(operands) {
            *place = tape.place_of(operand);
        }
        let place = tape.push(term);
        tape.expr(place)
    })
}

/// Keeps an error for the end of the closure, and returns a value to go on with until then.
pub(super) fn fail(error: Error) -> Expr {
    CURRENT.with_borrow_mut(|tape| {
        if let Some(tape) = tape {
            tape.first_error.get_or_insert(error);
        }
    });
    Expr(Handle::Stray)
}
