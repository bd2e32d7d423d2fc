//! The command line, from its words to what it prints.

use std::fs;
use std::path::Path;

use clap::Parser;
use tempfile::tempdir;

use crate::Cli;

/// Runs a command in which `@name` stands for a file in `folder`.
fn run(folder: &Path, command: &str) -> String {
    let word = |word: &str| word.strip_prefix('@').map_or(word.into(), |name| folder.join(name));
    let mut out = Vec::new();
    Cli::parse_from(command.split(' ').map(word)).run(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn number_between(text: &str, before: &str, after: &str) -> f64 {
    let last = text.lines().last().unwrap();
    last.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).unwrap().parse().unwrap()
}

#[test]
fn with_no_file_it_tells_penguins_apart() {
    let printed = run(Path::new(""), "tabular");
    assert!(number_between(&printed, "validation accuracy: ", "%") > 95.0, "{printed}");
}

#[test]
fn a_file_without_a_header_trains_and_predicts() {
    let folder = tempdir().unwrap();
    let rows = (0..100).map(|row| ["red;10,5\n", "blue;20,5\n"][row % 2]);
    fs::write(folder.path().join("train"), rows.collect::<String>()).unwrap();
    fs::write(folder.path().join("new"), "blue\nred\n").unwrap();
    let train = "tabular train @train --no-header --target 2 --save @model --seed 3";

    let printed = run(folder.path(), train);
    assert!(number_between(&printed, "validation RMSE: ", "") < 0.5, "{printed}");

    run(folder.path(), &format!("{train} --task classify"));
    let csv = run(folder.path(), "tabular predict @model @new");
    let classes: Vec<_> = csv.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(classes, ["2", "\"20,5\"", "\"10,5\""]);
}
