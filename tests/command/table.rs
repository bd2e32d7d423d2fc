//! These tests follow the command line from its words to what it prints.

use std::fs;
use std::path::Path;

use clap::Parser;
use gemmnet::Result;
use tempfile::tempdir;

use crate::Cli;

/// Runs a command in which `@name` stands for a file in `folder`.
fn try_to_run(folder: &Path, command: &str) -> Result<String> {
    let word = |word: &str| word.strip_prefix('@').map_or(word.into(), |name| folder.join(name));
    let mut out = Vec::new();
    Cli::parse_from(command.split(' ').map(word)).run(&mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

fn run(folder: &Path, command: &str) -> String {
    try_to_run(folder, command).unwrap()
}

#[track_caller]
fn assert_refused(folder: &Path, command: &str, cause: &str) {
    let message = try_to_run(folder, command).unwrap_err().to_string();
    assert!(message.contains(cause), "{command}: {message:?} lacks {cause:?}");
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

#[test]
fn folds_give_a_mean_and_a_deviation_and_the_columns_are_ranked() {
    let folder = tempdir().unwrap();
    let rows = (0..60).map(|row| format!("{},{},{}\n", row % 7, row % 5, 10 * (row % 5)));
    fs::write(folder.path().join("train"), format!("idle,x,y\n{}", rows.collect::<String>()))
        .unwrap();
    let printed =
        run(folder.path(), "tabular train @train --target y --folds 2 --ensemble 2 --save @model");
    let last_number = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    let folds: Vec<_> =
        printed.lines().filter(|line| line.starts_with("fold ")).map(last_number).collect();
    let (mean, deviation) = printed.lines().last().unwrap().split_once(" ± ").unwrap();
    assert!((last_number(mean) - (folds[0] + folds[1]) / 2.0).abs() < 2e-4, "{printed}");
    assert!((last_number(deviation) - (folds[0] - folds[1]).abs() / 2_f64.sqrt()).abs() < 2e-4);
    assert!(printed.contains("is shuffled\n  x "), "{printed}");
    assert_eq!(run(folder.path(), "tabular predict @model @train").lines().count(), 61);
}

#[cfg(feature = "plots")]
#[test]
fn a_windows_file_is_split_by_time_and_plotted() {
    let folder = tempdir().unwrap();
    let rows = (1..=10).map(|day| format!("1/{day}/2024,{}\n", 1.5 * f64::from(day)));
    fs::write(
        folder.path().join("train"),
        [b"date,\x80\n", rows.collect::<String>().as_bytes()].concat(),
    )
    .unwrap();
    let options = "--encoding windows-1252 --month-first --split-by-time date --plot @plot";
    let printed = run(folder.path(), &format!("tabular train @train --target € {options}"));
    assert!(printed.contains("mean 6.7500"), "{printed}");
    assert_eq!(
        fs::read_to_string(folder.path().join("plot")).unwrap().matches("<circle").count(),
        2
    );
}

/// These flags name a file that `train` writes.
const OUTPUTS: &[&str] = if cfg!(feature = "plots") { &["--save", "--plot"] } else { &["--save"] };

#[cfg(unix)]
#[test]
fn an_output_that_is_the_data_under_any_name_is_refused() {
    let temporary = tempdir().unwrap();
    let folder = temporary.path();
    let data = format!("x,y\n{}", "1.5,a\n2.5,b\n".repeat(10));
    fs::write(folder.join("data"), &data).unwrap();
    fs::create_dir(folder.join("below")).unwrap();
    fs::hard_link(folder.join("data"), folder.join("twin")).unwrap();
    std::os::unix::fs::symlink("data", folder.join("link")).unwrap();
    for flag in OUTPUTS {
        for name in ["data", "below/../data", "twin", "link"] {
            let command = format!("tabular train @data --target y {flag} @{name}");
            assert_refused(folder, &command, &format!("{flag} names the data"));
            assert_eq!(fs::read_to_string(folder.join("data")).unwrap(), data);
        }
    }
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_training() {
    let temporary = tempdir().unwrap();
    let folder = temporary.path();
    // Training would fail on this table, with another error.
    fs::write(folder.join("data"), "x,y\n").unwrap();
    fs::create_dir(folder.join("folder")).unwrap();
    let train = "tabular train @data --target y";
    for flag in OUTPUTS {
        for name in ["absent/output", "folder", "data/output"] {
            assert_refused(folder, &format!("{train} {flag} @{name}"), name);
        }
    }
    if cfg!(feature = "plots") {
        let both = format!("{train} --save @output --plot @folder/../output");
        assert_refused(folder, &both, "--save and --plot name the same file");
    }
    assert!(!folder.join("output").exists());
}
