//! A head with its classes and its pooling.

use super::{Head, Pooling};

/// A head as a configuration describes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HeadConfig {
    /// What the head does.
    pub kind: Head,
    /// The number of classes, or 0 if the head has none.
    pub classes: usize,
    /// The name of each class, or nothing if they have no names.
    pub labels: Vec<String>,
    /// The pooling of an embedding, or that of a classifier which is just a Linear layer on it. The
    /// loader adds either in place of the family's own head.
    pub pooling: Option<Pooling>,
}

impl HeadConfig {
    /// Describes one of the family's own heads, whose classes have no names.
    pub fn new(kind: Head, classes: usize) -> Self {
        Self { kind, classes, labels: Vec::new(), pooling: None }
    }
}
