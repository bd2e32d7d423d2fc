//! Connections, and all that happens to a request whatever its route.

mod call;
mod connection;
mod listener;
mod pace;
mod quota;
mod router;

pub use call::{BYTES_PER_NUMBER, Call};
pub use listener::{listen, serve};
pub use router::router;
