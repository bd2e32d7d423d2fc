//! Scores for predictions, as scikit-learn defines them.
//!
//! Each takes the truth first, computes in f64, and refuses NaN, infinity, no rows, and row counts
//! that differ.
//!
//! | truth | means |
//! |---|---|
//! | (rows) or (rows, 1) | a class for each row |
//! | (rows, labels), of 0 and 1 | several labels for each row |
//! | three or more axes, as (rows, H, W) | a class for each pixel, in the metrics of predicted classes; the predictions may be flat rows |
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

mod average;
mod classes;
mod inputs;
mod ranking;
mod regression;

pub use average::Average;
pub use classes::{accuracy, confusion_matrix, f1, iou, precision, recall};
pub use ranking::{average_precision, roc_auc, top_k_accuracy};
pub use regression::{mae, r2, rmse};
