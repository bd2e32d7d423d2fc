//! Scores for predictions, as scikit-learn defines them.
//!
//! Each takes the truth first, computes in f64, and refuses NaN, infinity, no rows, and row counts
//! that differ.
//!
//! ```
//! use gemmnet::metrics::{self, Average};
//! use gemmnet::ndarray::array;
//!
//! let (truth, predicted) = (array![0, 1, 1, 2], array![0, 1, 2, 2]);
//! assert_eq!(metrics::accuracy(&truth, &predicted)?, 0.75);
//! assert_eq!(metrics::recall(&truth, &predicted, Average::Class(1))?, 0.5);
//! assert_eq!(metrics::mae(&array![1.0, 2.0], &array![[1.5_f32], [2.5]])?, 0.5);
//! # Ok::<(), gemmnet::Error>(())
//! ```

mod classes;
mod inputs;
mod ranking;
mod regression;

pub use classes::{Average, accuracy, confusion_matrix, f1, precision, recall};
pub use ranking::{roc_auc, top_k_accuracy};
pub use regression::{mae, r2, rmse};
