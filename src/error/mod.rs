//! The one error type of the crate.

pub(crate) mod require;

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Rows and columns of arrays count from 0, lines of files from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An array does not have the shape that an operation needs.
    #[error("{subject}: expected {expected}, found {found}")]
    #[non_exhaustive]
    Shape {
        /// The layer, input or operation.
        subject: String,
        /// What would have fitted.
        expected: String,
        /// The shape that was given.
        found: String,
    },

    /// A setting is out of range.
    #[error("{name} must be {expected}, found {found}")]
    #[non_exhaustive]
    Setting {
        /// The setting.
        name: String,
        /// The range that the setting must lie in.
        expected: String,
        /// The value given.
        found: String,
    },

    /// One value in the data cannot be used: NaN, infinity, a label or an index out of range.
    #[error("{subject}, row {row}, column {column}: expected {expected}, found {}", shortest(*found))]
    #[non_exhaustive]
    Value {
        /// The array that holds the value.
        subject: String,
        /// The row of the array.
        row: usize,
        /// The place of the value in its row.
        column: usize,
        /// What would have been accepted.
        expected: String,
        /// The value.
        found: f64,
    },

    /// No layer, node, input, output, parameter or column has this name.
    #[error("there is no {kind} named `{name}`; there are: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownName {
        /// What was looked for, such as `"output"`.
        kind: &'static str,
        /// The name given.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },

    /// The parts of a network, data set or training run do not fit together.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong, and what would put it right.
        problem: String,
    },

    /// The loss or the weights turned NaN or infinite.
    #[error(
        "training diverged at step {step} (epoch {epoch}): {quantity} is not finite; \
         lower the learning rate, standardise the data or clip the gradients{}",
        stale(checkpoint.as_deref())
    )]
    #[non_exhaustive]
    Diverged {
        /// The step, counted from 1.
        step: u64,
        /// The epoch, counted from 1.
        epoch: usize,
        /// What stopped being finite.
        quantity: String,
        /// The run's checkpoint, which may already hold weights that are far too large.
        checkpoint: Option<PathBuf>,
    },

    /// The system refused to allocate a buffer. The network and the workspace remain usable.
    #[error("there is not enough memory for {subject}: it needs {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The node, result or array that the buffer was for.
        subject: String,
        /// The size of the buffer.
        bytes: u128,
    },

    /// The condition of [`Workspace::interrupt_when`](crate::Workspace::interrupt_when) has come true.
    #[error("the work was interrupted")]
    Interrupted,

    /// The operating system refused to read or write a file.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: std::io::Error,
    },

    /// A file is damaged, or is not in the format that it should be in.
    #[error("{file}: {problem}")]
    #[non_exhaustive]
    Format {
        /// The file's path, or a description of bytes in memory.
        file: String,
        /// What was expected and what came.
        problem: String,
    },

    /// A file's tensors are not the parameters of the network that should take them.
    #[error(
        "{file}: the tensors do not fit the network{}{}{}",
        listed("missing", missing),
        listed("extra", extra),
        listed("misshapen", misshapen)
    )]
    #[non_exhaustive]
    Tensors {
        /// The file's path, or a description of bytes in memory.
        file: String,
        /// The parameters that have no tensor.
        missing: Vec<String>,
        /// The tensors that have no parameter.
        extra: Vec<String>,
        /// The tensors of another shape: each name, followed by both shapes.
        misshapen: Vec<String>,
    },

    /// Another process of an MPI job has failed or ended.
    #[error("rank {rank}: {problem}")]
    #[non_exhaustive]
    Rank {
        /// The first process that failed or ended.
        rank: usize,
        /// The error of that process.
        problem: String,
    },

    /// An error from a user's own layer, loss, source or callback.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// Most values were `f32`, whose 0.1 would print as 0.10000000149011612.
fn shortest(value: f64) -> String {
    let narrow = value as f32;
    if f64::from(narrow) == value && value.fract() != 0.0 {
        narrow.to_string()
    } else {
        value.to_string()
    }
}

fn stale(checkpoint: Option<&Path>) -> String {
    let advice = |path: &Path| {
        format!("; and first remove {}, or the run resumes from its weights", path.display())
    };
    checkpoint.map(advice).unwrap_or_default()
}

fn listed(heading: &str, names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!("; {heading}: {}", names.join(", ")) }
}

impl Error {
    /// Makes an [`Error::Shape`].
    pub fn shape(subject: impl Display, expected: impl Display, found: impl Display) -> Self {
        Self::Shape {
            subject: subject.to_string(),
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }

    /// Makes an [`Error::Setting`].
    pub fn setting(name: impl Display, expected: impl Display, found: impl Display) -> Self {
        Self::Setting {
            name: name.to_string(),
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }

    /// Makes an [`Error::Value`].
    pub fn value(
        subject: impl Display,
        (row, column): (usize, usize),
        expected: impl Display,
        found: impl Into<f64>,
    ) -> Self {
        Self::Value {
            subject: subject.to_string(),
            row,
            column,
            expected: expected.to_string(),
            found: found.into(),
        }
    }

    /// Makes an [`Error::Other`] from any error or message.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }

    pub(crate) fn unknown_name(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        Self::UnknownName {
            kind,
            name: name.to_owned(),
            known: known.into_iter().map(|name| name.to_string()).collect(),
        }
    }

    pub(crate) fn invalid(problem: impl Display) -> Self {
        Self::Invalid { problem: problem.to_string() }
    }

    #[cold]
    pub(crate) fn out_of_memory<T>(subject: impl Display, len: usize) -> Self {
        let bytes = len as u128 * size_of::<T>() as u128;
        Self::OutOfMemory { subject: subject.to_string(), bytes }
    }

    pub(crate) fn io(path: &Path, cause: std::io::Error) -> Self {
        Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn format(file: impl Display, problem: impl Display) -> Self {
        Self::Format { file: file.to_string(), problem: problem.to_string() }
    }

    /// Says in which layer or output the error arose.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        if let Self::Shape { subject: text, .. }
        | Self::Value { subject: text, .. }
        | Self::Setting { name: text, .. }
        | Self::Invalid { problem: text } = &mut self
        {
            *text = format!("{place}: {text}");
        } else if let Self::OutOfMemory { subject, .. } = &mut self {
            *subject = format!("{subject} in {place}");
        }
        self
    }

    /// Turns a row of a batch into the row of the user's data that it came from.
    pub(crate) fn map_row(mut self, original: impl FnOnce(usize) -> usize) -> Self {
        if let Self::Value { row, .. } = &mut self {
            *row = original(*row);
        }
        self
    }
}
