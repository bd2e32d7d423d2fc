//! Reads a file as someone saved it into rows of trimmed cells, and a cell as a number or a time.

pub mod cell;
pub mod date;
mod format;
mod layout;
mod marks;
pub mod missing;
pub mod names;
pub mod number;
mod quotes;
mod records;
mod sample;
mod split;
mod summary;
mod table;
mod texts;
mod tidy;

pub use format::Format;
pub(super) use records::CsvRecord;
pub(super) use split::shuffled;
pub use table::Table;
