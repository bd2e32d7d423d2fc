//! Tests that need a process of their own run themselves again, as its only test.

use std::path::{Path, PathBuf};
use std::process::Command;

use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const FOLDER: &str = "GEMMNET_TEST_FOLDER";

/// The folder that the parent gave, if this process is a child.
pub fn folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs the calling test in a child.
pub fn command(folder: &Path) -> Command {
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--nocapture"]).env(FOLDER, folder);
    command
}

/// Waits for a child, whose one test must pass.
pub fn assert_passes(command: &mut Command) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

/// Runs `test` in a child, with an empty folder.
pub fn alone(test: impl FnOnce(&Path)) {
    match folder() {
        Some(folder) => test(&folder),
        None => assert_passes(&mut command(tempfile::tempdir().unwrap().path())),
    }
}

/// The same, and asserts that the heap never holds more than `megabytes`.
pub fn within_memory(megabytes: usize, test: impl FnOnce(&Path)) {
    alone(|folder| {
        test(folder);
        let peak = HEAP.peak_usage();
        assert!(peak <= megabytes << 20, "the heap reached {peak} bytes");
    });
}
