//! Standard error, which takes progress, notices and errors.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{name_of, printable};

/// Every group of a long input may give a notice, and a few of them say it all.
const NOTICES_OF_GROUPS: usize = 3;

/// Prints a line. The work goes on if nobody reads it, whereas `eprintln!` would panic.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string(), &['\n']));
}

pub fn notify(notice: &str) {
    say(format_args!("notice: {notice}"));
}

pub fn notify_about(path: &Path, notice: &str) {
    notify(&format!("{}: {notice}", name_of(path)));
}

/// Returns the listener for a task that is called once for each group of inputs.
pub fn first_notices() -> impl Fn(&str) + Send + Sync + 'static {
    let given = AtomicUsize::new(0);
    move |notice| match given.fetch_add(1, Ordering::Relaxed) {
        ..NOTICES_OF_GROUPS => notify(notice),
        NOTICES_OF_GROUPS => notify("further notices of this kind are left out"),
        _ => {}
    }
}
