//! Tests that change or count what a whole process shares run themselves again, as its only test.

use std::ffi::OsString;
use std::process::Command;
use std::{env, thread};

const IS_CHILD: &str = "GEMMNET_TEST_CHILD";
const SECONDS_OF_A_HANG: u32 = 600;

/// Tells whether this process was started for one test.
pub fn is_child() -> bool {
    env::var_os(IS_CHILD).is_some()
}

/// Runs this binary again for the current test alone, and `test` there, which must print nothing.
pub fn in_own_process(test: impl FnOnce()) {
    launched_by(&[], test);
}

/// Runs `test` in a process of its own, whose command line starts with `launcher`.
pub fn launched_by(launcher: &[&str], test: impl FnOnce()) {
    if let Some(errors) = standard_error_of(launcher, test) {
        assert!(errors.is_empty(), "{errors}");
    }
}

/// Does the same, but `test` may write to standard error. The parent gets that text.
pub fn standard_error_of(launcher: &[&str], test: impl FnOnce()) -> Option<String> {
    if is_child() {
        // SAFETY: the call touches no memory. Its signal turns a hang into a failure.
        unsafe { libc::alarm(SECONDS_OF_A_HANG) };
        println!("<");
        test();
        // SAFETY: a null stream stands for all of C's, where OpenBLAS would print.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        println!(">");
        return None;
    }
    let mut words = launcher.iter().map(OsString::from).chain([env::current_exe().unwrap().into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(IS_CHILD, "1").output().unwrap();
    let [printed, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    // The harness itself prints this line during a slow test.
    let lines = printed.split_inclusive('\n');
    let printed: String =
        lines.filter(|line| !line.contains("has been running for over")).collect();
    assert!(
        output.status.success() && printed.contains("<\n>"),
        "{}\n{printed}{errors}",
        output.status
    );
    Some(errors)
}
