//! Formulas: arithmetic that is written once, forwards, and whose gradient is derived.
//!
//! A formula is a closure over [`Expr`] values. [`GraphBuilder::formula`](crate::network::GraphBuilder::formula)
//! makes a node of it, and [`loss::Formula`](crate::loss::Formula) a loss. The closure runs once, and leaves an [`Expression`], which is plain data.
//!
//! ```
//! use gemmnet::formula::Expression;
//!
//! let deviation = Expression::new(|[x]| (x - x.mean(-1)).abs())?;
//! assert_eq!(deviation.to_string(), "|a − mean(a, axis −1)|");
//! # Ok::<(), gemmnet::Error>(())
//! ```

mod evaluate;
mod expr;
mod expression;
mod gradient;
mod print;
mod shapes;
mod tape;
mod term;

pub(crate) use evaluate::{Array, Evaluation, MAX_RESULTS, Program};
pub use expression::Expression;
pub use tape::Expr;
pub use term::{Binary, Reduction, Term, Unary};
