//! Making a new graph from the nodes of a finished one.

pub(super) mod include;
pub(super) mod rewrite;
mod swap;
