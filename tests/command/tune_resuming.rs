//! `gemmnet tune` after Ctrl-C.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::process::Command;

use crate::shell::Shell;
use crate::tune::write_texts;

const FLAGS: &str = "data --epochs 12 --batch-size 1";

/// Presses Ctrl-C once the first epoch has ended, with some thousand steps still to go.
fn interrupt(shell: &Shell, words: &str) {
    let mut child = shell.command(words).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    notes.find(|line| line.starts_with("epoch 1:")).unwrap();
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert_eq!(notes.last().unwrap(), "paused: run the same command to go on");
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_paused_run_leaves_the_old_model_and_resumes_to_the_bits_of_an_unbroken_one() {
    let shell = Shell::new();
    write_texts(&shell, "data", "text,label\n", &["pet", "bank"].repeat(15));
    shell.run("tune #bert data --epochs 1 --output tuned");
    let old = shell.read("tuned/model.safetensors");

    let tune = format!("tune #bert {FLAGS} --output tuned");
    interrupt(&shell, &tune);
    assert!(shell.read("tuned/model.safetensors") == old);
    shell.assert_refused(&format!("tune #bert-old {FLAGS} --output tuned"), "this run began with");

    let resumed = shell.run(&format!("{tune} --threads 1"));
    assert!(resumed.stderr.contains("resuming") && !resumed.stderr.contains("epoch 1:"));
    assert!(!shell.path("tuned/unfinished-run").exists());
    let whole = shell.run(&format!("tune #bert {FLAGS} --output whole"));
    assert_eq!(resumed.stdout, whole.stdout);
    assert!(shell.read("tuned/model.safetensors") == shell.read("whole/model.safetensors"));
}
