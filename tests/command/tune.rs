//! These tests follow the command line from its words to what it prints, with the tiny models.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use gemmnet::Result;
use image::{Rgb, RgbImage};
use tempfile::{TempDir, tempdir};

use crate::Cli;

/// Runs a command in which `@name` stands for a file in `folder`, `#name` for one of the tests'
/// fixtures, and `_` for a space within a word.
fn run(folder: &TempDir, command: &str) -> Result<Vec<String>> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures");
    let word = |word: &str| match word.split_at(1) {
        ("@", name) => folder.path().join(name),
        ("#", name) => fixtures.join(name),
        _ => PathBuf::from(word.replace('_', " ")),
    };
    let mut out = Vec::new();
    Cli::parse_from(format!("pretrained {command}").split(' ').map(word)).run(&mut out)?;
    Ok(String::from_utf8(out).unwrap().lines().map(str::to_owned).collect())
}

fn column(lines: &[String], column: usize) -> Vec<&str> {
    lines.iter().map(|line| line.split('\t').nth(column).unwrap()).collect()
}

#[track_caller]
fn assert_refused(folder: &TempDir, command: &str, cause: &str) {
    let message = run(folder, command).unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
}

#[test]
fn search_finds_the_line_that_is_the_query_however_the_file_was_saved() {
    let (folder, text) = (tempdir().unwrap(), "\u{feff}the cat\r\n\r\nwhere is my card\r\nhow\r\n");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let search = "search @lines where_is_my_card --top 2 --model #bert";
    for bytes in [text.as_bytes(), &wide] {
        fs::write(folder.path().join("lines"), bytes).unwrap();
        let printed = run(&folder, search).unwrap();
        assert_eq!((printed.len(), &*printed[0]), (2, "1.0000\t3\twhere is my card"));
    }
    fs::write(folder.path().join("lines"), b"caf\xe9").unwrap();
    assert_refused(&folder, search, "UTF-8");
}

#[test]
fn classify_prints_five_classes_in_order() {
    let folder = tempdir().unwrap();
    let printed = run(&folder, "classify #cat.png --model #resnet-basic").unwrap();
    assert_eq!(printed.len(), 5);
    assert!(column(&printed, 0).is_sorted_by(|a, b| a >= b), "{printed:?}");
    assert_refused(&folder, "classify #texts.json --model #resnet-basic", "PNG or JPEG");
}

#[test]
fn generate_continues_the_prompt_as_its_seed_says() {
    let folder = tempdir().unwrap();
    let text =
        |seed| run(&folder, &format!("generate the_cat --model #gpt2 --seed {seed}")).unwrap();
    assert!(text(1)[0].starts_with("the cat"));
    assert_eq!(text(1), text(1));
    assert_ne!(text(1), text(2));
    assert_refused(&folder, "generate cat --model #bert", "cannot generate text");
}

#[test]
fn texts_are_tuned_on_saved_and_predicted() {
    let folder = tempdir().unwrap();
    let row = |n| [format!("pet;the cat {n}\n"), format!("bank;\"my card; {n}\"\n")].concat();
    let rows: String = (0..30).map(row).collect();
    fs::write(folder.path().join("data"), format!("kind;question\n{rows}")).unwrap();
    let tune = "tune @data --model #bert --epochs 15 --batch-size 8 --learning-rate 0.003";

    let printed = run(&folder, &format!("{tune} --save @tuned --freeze embeddings")).unwrap();
    assert_eq!(printed[0], "texts from `question`, labels from `kind`");
    assert_eq!(printed[1], "48 examples of 2 classes, and 12 held out");
    assert_eq!(printed.last().unwrap(), "held-out accuracy: 100.00%");
    let printed = run(&folder, "predict --model @tuned my_card;_7 the_cat_7").unwrap();
    assert_eq!(column(&printed, 0), ["bank", "pet"]);

    fs::write(folder.path().join("test"), "kind,question\ncar,where\npet,cat\n").unwrap();
    assert_refused(&folder, &format!("{tune} --test @test"), "has the label \"car\"");
    assert_refused(&folder, &format!("{tune} --text body"), "no column named `body`");
    assert_refused(&folder, "predict --model #bert cat", "no classifier");
}

#[test]
fn pictures_are_tuned_on_saved_and_predicted() {
    let folder = tempdir().unwrap();
    for (class, colour) in [("blue", 2), ("red", 0)] {
        let own = folder.path().join("data").join(class);
        fs::create_dir_all(&own).unwrap();
        fs::write(own.join("Thumbs.db"), "no picture").unwrap();
        for n in 0..10 {
            let mut pixel = [5 * n; 3];
            pixel[colour] = 200;
            RgbImage::from_pixel(20, 30, Rgb(pixel)).save(own.join(format!("{n}.JPG"))).unwrap();
        }
    }
    let tune = "tune @data --model #resnet-basic --epochs 30 --batch-size 8 --learning-rate 0.003";
    let printed = run(&folder, &format!("{tune} --save @tuned")).unwrap();
    assert_eq!(printed.last().unwrap(), "held-out accuracy: 100.00%");
    let printed = run(&folder, "predict --model @tuned @data/red/3.JPG @data/blue/3.JPG").unwrap();
    assert_eq!(column(&printed, 0), ["red", "blue"]);
}

/// Writes 10 rows for each label, after a header that may be empty.
fn write_texts(folder: &TempDir, name: &str, header: &str, labels: &[&str]) {
    let row = |n: usize| format!("where is the cat {n},{}\n", labels[n % labels.len()]);
    let rows: String = (0..10 * labels.len()).map(row).collect();
    fs::write(folder.path().join(name), format!("{header}{rows}")).unwrap();
}

/// Tunes for one epoch, and returns the line that counts the examples and the classes.
fn counts(folder: &TempDir, arguments: &str) -> String {
    let printed = run(folder, &format!("tune --model #bert --epochs 1 {arguments}")).unwrap();
    printed.into_iter().find(|line| line.contains("examples of")).unwrap()
}

#[test]
fn labels_that_differ_in_spelling_are_one_class() {
    let folder = tempdir().unwrap();
    write_texts(&folder, "data", "text,label\n", &["pet", "Pet", "bank", "BANK."]);
    write_texts(&folder, "test", "Text,Label\n", &["PET", "Bank"]);
    assert_eq!(counts(&folder, "@data --test @test"), "40 examples of 2 classes, and 20 held out");
    assert_eq!(
        counts(&folder, "@data --exact-spelling"),
        "32 examples of 4 classes, and 8 held out"
    );
}

#[test]
fn a_file_of_texts_without_a_header_keeps_its_first_row() {
    let folder = tempdir().unwrap();
    write_texts(&folder, "data", "", &["pet", "bank"]);
    for flags in ["", " --no-header", " --no-header --text 1 --label 2"] {
        assert_eq!(
            counts(&folder, &format!("@data --test @data{flags}")),
            "20 examples of 2 classes, and 20 held out"
        );
    }
    write_texts(&folder, "named", "text,spam\n", &["spam", "ham"]);
    assert_eq!(counts(&folder, "@named --label spam"), "16 examples of 2 classes, and 4 held out");
}

#[test]
fn a_missing_label_is_no_class() {
    let folder = tempdir().unwrap();
    write_texts(&folder, "data", "text,label\n", &["pet", "bank", "N/A", ""]);
    assert_eq!(counts(&folder, "@data"), "16 examples of 2 classes, and 4 held out");

    write_texts(&folder, "codes", "text,label\n", &["EU", "NA"]);
    assert_refused(&folder, "tune @codes --model #bert", "`not_missing`");
    let printed = counts(&folder, "@codes --not-missing NA");
    assert_eq!(printed, "16 examples of 2 classes, and 4 held out");
}

#[test]
fn a_folder_that_cannot_take_the_model_is_refused_before_training() {
    let folder = tempdir().unwrap();
    // Reading this data would fail, with another error.
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::create_dir_all(folder.path().join("tuned/model.safetensors")).unwrap();
    let tune = "tune @data --model #resnet-basic --save";
    assert_refused(&folder, &format!("{tune} @tuned"), "model.safetensors");
    assert_refused(&folder, &format!("{tune} @tuned/../data"), "--save names the data");
}

#[test]
fn pictures_of_every_format_are_tuned_on_whatever_they_are_called() {
    let folder = tempdir().unwrap();
    let picture = RgbImage::from_pixel(20, 30, Rgb([200, 0, 0]));
    for class in ["first", "second"] {
        let own = folder.path().join("data").join(class);
        fs::create_dir_all(&own).unwrap();
        for extension in ["bmp", "gif", "png", "tiff", "webp"] {
            let file = own.join("picture").with_extension(extension);
            picture.save(&file).unwrap();
            fs::copy(file, own.join(extension).with_extension("jpg")).unwrap();
        }
    }
    let printed = run(&folder, "tune @data --model #resnet-basic --epochs 1").unwrap();
    assert_eq!(printed[0], "16 examples of 2 classes, and 4 held out");
}

#[test]
#[cfg(feature = "audio")]
fn transcribe_prints_each_segment_and_names_a_damaged_file() {
    let folder = tempdir().unwrap();
    let transcribe = "transcribe #speech.flac --model #encoder-decoders/whisper";
    let timed = run(&folder, &format!("{transcribe} --timestamps")).unwrap();
    assert_eq!(timed[0], "0.04\t0.68\tk");
    assert_eq!(column(&timed, 2), run(&folder, transcribe).unwrap());
    assert_refused(&folder, &format!("{transcribe} --language xx"), "`xx`");
    fs::write(folder.path().join("cut.wav"), b"RIFF").unwrap();
    assert_refused(&folder, "transcribe @cut.wav", "cut.wav");
}
