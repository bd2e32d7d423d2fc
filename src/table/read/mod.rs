//! Reads a file as someone saved it into rows of trimmed cells.

mod format;
mod marks;
mod outline;
mod quotes;
mod records;
mod sample;
mod split;
mod survey;
mod table;
mod tidy;

pub use format::Format;
pub(super) use records::Record;
pub(super) use split::shuffled;
pub use table::Table;
