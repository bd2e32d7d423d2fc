//! What a graph learns about its nodes before any value is computed.

pub(super) mod axes;
pub(super) mod meaning;
pub(super) mod numbers;
pub(super) mod shapes;
pub(super) mod steps;
pub(super) mod trials;
