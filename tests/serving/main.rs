//! One network inside a host program that has threads and BLAS calls of its own.

#![allow(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;
mod crowd;
mod silence;
#[cfg(target_os = "linux")]
mod thread_counts;

use std::process::Command;
use std::{env, thread};

/// Runs this binary again for the current test alone, and `test` there, which must print nothing.
fn in_own_process(test: impl FnOnce()) {
    const IS_CHILD: &str = "GEMMNET_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        println!("<");
        test();
        // SAFETY: a null stream stands for all of C's, where OpenBLAS would print.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        return println!(">");
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(IS_CHILD, "1").output().unwrap();
    let [printed, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success() && errors.is_empty() && printed.contains("<\n>"),
        "{printed}{errors}"
    );
}
