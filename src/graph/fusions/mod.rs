//! Work that one layer does for another. A fusion changes only the plan, never the graph that is
//! saved, and it fires only where the layers' properties allow it.
//!
//! | fusion | pattern | when |
//! |---|---|---|
//! | folded normalization | convolution, BatchNorm | a prediction, channels-last |
//! | folded sum | the same, then Add | the same, unless the sum broadcasts |
//! | epilogue | any of those, a Linear or a BatchNorm, then an activation | always |
//! | streamed gradient | a Linear's weight gradient, then the optimizer | training, if no other node shares the weight |

mod chain;
mod streaming;

pub(super) use chain::{Chain, FoldedNodes};
pub(crate) use streaming::StreamedGradient;
