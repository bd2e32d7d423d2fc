//! From a file as someone saved it to rows of trimmed cells.

mod format;
mod layout;
mod marks;
mod records;
mod survey;
mod table;
mod tidy;

pub use format::Format;
pub(super) use records::Record;
pub use table::Table;
