//! What the subcommands read and write.

pub mod inputs;
pub mod lines;
pub mod npy;
pub mod outputs;
pub mod stderr;
pub mod stdout;

use std::fmt::Display;
use std::path::Path;

use gemmnet::Error;

/// In place of a file, this stands for standard input.
pub const STDIN: &str = "-";

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == STDIN
}

/// Returns what messages call a file.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// Makes an error about a file.
pub fn wrong(path: &Path, problem: impl Display) -> Error {
    Error::other(format!("{}: {problem}", name_of(path)))
}

/// Puts spaces in place of the control codes that a terminal would obey, apart from those to `keep`.
pub fn printable(text: &str, keep: &[char]) -> String {
    text.replace(|code: char| code.is_control() && !keep.contains(&code), " ")
}
