//! The `gemmnet` command.

fn main() {}
