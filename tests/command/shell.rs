//! A folder in which to run the command.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::tasks::cases::{find, tiny_model};
use crate::tasks::folders::fixture;

pub struct Shell {
    folder: TempDir,
}

/// What a command that has ended printed.
pub struct Printed {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// Makes a folder that holds the model of a tiny case as `model`, and returns the case too.
    pub fn with_case(name: &str) -> (Self, Value) {
        let shell = Self::new();
        fs::rename(tiny_model(name).path(), shell.path("model")).unwrap();
        (shell, find("tiny.json", name))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Makes a command in which `#name` stands for one of the fixtures, and `~` for a space in a word.
    pub fn command(&self, words: &str) -> Command {
        let word = |word: &str| match word.strip_prefix('#') {
            Some(name) => fixture(name),
            None => word.replace('~', " ").into(),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_gemmnet"));
        command.args(words.split(' ').map(word)).current_dir(&self.folder);
        command.env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", self.path("no-cache"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn try_to_pipe(&self, input: impl AsRef<[u8]>, words: &str) -> Printed {
        let mut child = self.command(words).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref();
        let output = std::thread::scope(|scope| {
            // A command that fails need not read all of its input.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Printed {
            status: output.status,
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn pipe(&self, input: impl AsRef<[u8]>, words: &str) -> Printed {
        let printed = self.try_to_pipe(input, words);
        assert!(printed.status.success(), "{words}: {}", printed.stderr);
        printed
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> Printed {
        self.pipe("", words)
    }

    #[track_caller]
    pub fn assert_refused(&self, words: &str, cause: &str) {
        let Printed { status, stdout, stderr } = self.try_to_pipe("", words);
        assert!(stderr.contains(cause), "{words}: {stderr:?} lacks {cause:?}");
        assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{words}: {status}");
    }
}

impl Printed {
    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().collect()
    }

    pub fn column(&self, column: usize) -> Vec<&str> {
        self.stdout.lines().map(|line| line.split('\t').nth(column).unwrap()).collect()
    }

    /// Returns the value on each line.
    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| line.parse().unwrap()).collect()
    }
}

/// Returns the texts of an array, each on a line.
pub fn lines_of(texts: &Value) -> String {
    let texts = texts.as_array().unwrap();
    texts.iter().map(|text| format!("{}\n", text.as_str().unwrap())).collect()
}
