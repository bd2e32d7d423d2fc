use std::collections::BTreeSet;
use std::fs;

use clap::Parser;

use super::{Folder, accuracy, epochs};
use crate::options::Options;

#[test]
fn with_no_flag_it_learns_the_bundled_sample() {
    let printed = Folder::new().run("");
    for words in ["4000 training and 1000 test digits", "--download", "235,146", "OpenBLAS"] {
        assert!(printed.contains(words), "{printed}");
    }
    assert_eq!(epochs(&printed).len(), 15);
    assert!(accuracy(&printed) > 92.0, "{printed}");
}

#[test]
fn every_setting_but_threads_changes_the_run() {
    let run =
        |flags: &str| epochs(&Folder::new().run(&format!("--hidden 24,16 --epochs 2 {flags}")));
    let settings = [
        "",
        "--seed 1",
        "--lr 0.1",
        "--batch-size 64",
        "--optimizer adam",
        "--validation 0.25",
        "--lr 0.1 --elastic",
    ];
    assert_eq!(BTreeSet::from(settings.map(run)).len(), settings.len());
    assert_eq!(run("--elastic --threads 1"), run("--elastic --threads 3"));
}

#[test]
fn elastic_changes_the_defaults_only() {
    let settings = |flags: &str| {
        let recipe = Options::parse_from(flags.split(' ')).recipe();
        (recipe.learning_rate, recipe.timetable(60_000).0, recipe.hidden)
    };
    assert_eq!(settings("mnist"), (0.05, 15, vec![256, 128]));
    assert_eq!(settings("mnist --elastic"), (0.1, 300, vec![800]));
    assert_eq!(settings("mnist --elastic --lr 0.2 --epochs 3 --hidden 9,8"), (0.2, 3, vec![9, 8]));
}

#[test]
fn validation_is_printed_and_plotted() {
    let folder = Folder::new();
    let printed = folder.run("--hidden 16 --epochs 2 --validation 0.1 --plot curves.svg");
    assert!(epochs(&printed)[1].contains("validation loss"), "{printed}");
    assert!(fs::read_to_string(folder.file("curves.svg")).unwrap().contains("accuracy"));
}

#[test]
fn bad_settings_are_refused_before_training() {
    for (flags, words) in [
        ("--batch-size 0", "batch size"),
        ("--lr -0.1", "learning rate"),
        ("--lr NaN", "learning rate"),
        ("--hidden 16,0", "0"),
        ("--threads 0", "thread"),
        ("--validation 1", "held out"),
        ("--data nowhere", "nowhere/train-images-idx3-ubyte.gz"),
        ("--data . --download", "cannot be used with"),
    ] {
        Folder::new().assert_refuses(flags, words);
    }
}

/// Writes plain IDX files in which the digit d is a bright row number d, under WinZip's names.
fn write_digits(folder: &Folder, part: &str, labels: &[u8]) {
    let rows = labels.len() as u8;
    let mut images = vec![0, 0, 8, 3, 0, 0, 0, rows, 0, 0, 0, 28, 0, 0, 0, 28];
    for &label in labels {
        images.extend((0..28).flat_map(|row| [if row == label { 255 } else { 0 }; 28]));
    }
    fs::write(folder.file(&format!("{part}-images.idx3-ubyte")), images).unwrap();
    let labels = [&[0, 0, 8, 1, 0, 0, 0, rows], labels].concat();
    fs::write(folder.file(&format!("{part}-labels-idx1-ubyte")), labels).unwrap();
}

#[test]
fn a_folder_of_unpacked_files_is_read_and_checked() {
    let folder = Folder::new();
    write_digits(&folder, "train", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    // The last is not what was taught, so three of four can be right.
    write_digits(&folder, "t10k", &[7, 2, 1, 0]);
    fs::write(folder.file("t10k-labels-idx1-ubyte"), [0, 0, 8, 1, 0, 0, 0, 4, 7, 2, 1, 5]).unwrap();
    assert_eq!(accuracy(&folder.run("--data . --epochs 30")), 75.0);

    fs::write(folder.file("t10k-labels-idx1-ubyte"), [0, 0, 8, 1, 0, 0, 0, 1, 7]).unwrap();
    folder.assert_refuses("--data .", "images [4, 28, 28] and labels [1]");
    write_digits(&folder, "t10k", &[1, 26]);
    folder.assert_refuses("--data .", "row 1, column 0: expected a label from 0 to 9, found 26");
    fs::write(folder.file("train-images-idx3-ubyte.gz"), "<html>Not found</html>").unwrap();
    folder.assert_refuses("--data .", "HTML");
}

#[test]
fn the_trainers_notices_are_printed() {
    let (folder, flags) = (Folder::new(), "--data . --hidden 8 --checkpoint run");
    write_digits(&folder, "t10k", &[0]);
    write_digits(&folder, "train", &[0, 1]);
    assert!(!folder.run(&format!("{flags} --epochs 1")).contains("notice"));
    let printed = folder.run(&format!("{flags} --epochs 2 --lr 0.01"));
    assert!(printed.contains("notice: the run goes on with this program's settings"), "{printed}");
    write_digits(&folder, "train", &[2, 3]);
    folder.assert_refuses(&format!("{flags} --epochs 3"), "trained on other data");
}
