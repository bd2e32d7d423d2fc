//! `gemmnet tune`, on each kind of data.

use std::fs;

use gemmnet::tasks::Tuning;
use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::shell::Shell;
use crate::tasks::folders::{fixture, read_json};

/// From these settings a tiny model with random weights learns enough.
const QUICK: &str = "--epochs 20 --batch-size 8 --learning-rate 0.005 --output tuned";

/// Writes 10 rows for each label, after a header that may be empty.
pub fn write_texts(shell: &Shell, name: &str, header: &str, labels: &[&str]) {
    let row = |n: usize| format!("where is the cat {n},{}\n", labels[n % labels.len()]);
    shell.write(name, header.to_owned() + &String::from_iter((0..10 * labels.len()).map(row)));
}

fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Tunes for one epoch, and returns the line that counts the examples and the classes.
fn counts(shell: &Shell, arguments: &str) -> String {
    let notes = shell.run(&format!("tune {arguments} --epochs 1 --output tuned")).stderr;
    notes.lines().find(|line| line.contains("examples of")).unwrap().to_owned()
}

#[test]
fn texts_are_tuned_on_saved_and_classified() {
    let shell = Shell::new();
    let row = |n| [format!("pet;the cat {n}\n"), format!("bank;\"my card; {n}\"\n")].concat();
    shell.write("data", format!("kind;question\n{}", String::from_iter((0..30).map(row))));
    let tune = format!("tune #bert data {QUICK}");

    let printed = shell.run(&format!("{tune} --freeze embeddings"));
    let start =
        "texts from `question`, labels from `kind`\n48 examples of 2 classes, and 12 held out";
    assert!(printed.stderr.starts_with(start), "{}", printed.stderr);
    assert_eq!(printed.lines(), ["held-out accuracy: 100.00%"]);
    assert_eq!(shell.pipe("my card; 7\nthe cat 7", "classify tuned").column(0), ["bank", "pet"]);

    shell.write("test", "kind,question\ncar,where\npet,cat\n");
    shell.assert_refused(&format!("{tune} --test test"), "has the label \"car\"");
    shell.assert_refused(&format!("{tune} --text body"), "no column named `body`");
}

#[test]
fn pictures_are_tuned_on_saved_and_classified() {
    let shell = Shell::new();
    for (class, colour) in [("blue", 2), ("red", 0)] {
        let own = shell.path("data").join(class);
        fs::create_dir_all(&own).unwrap();
        fs::write(own.join("Thumbs.db"), "no picture").unwrap();
        for n in 0..10 {
            let mut pixel = [5 * n; 3];
            pixel[colour] = 200;
            RgbImage::from_pixel(20, 30, Rgb(pixel)).save(own.join(format!("{n}.JPG"))).unwrap();
        }
    }
    let tune = "tune #resnet-basic data --epochs 30 --batch-size 8 --learning-rate 0.003";
    assert_eq!(shell.run(&format!("{tune} --save tuned")).lines(), ["held-out accuracy: 100.00%"]);
    let printed = shell.run("classify tuned data/red/3.JPG data/blue/3.JPG");
    assert_eq!(printed.column(0), ["red", "blue"]);
    shell.assert_refused(&format!("{tune} -o tuned --no-header"), "it is no CSV file");
    shell.assert_refused(&format!("{tune} -o data/tuned"), "--output lies in the data");
}

#[test]
fn json_lines_give_one_label_or_several() {
    let shell = Shell::new();
    let texts = |n| [format!("the cat {n}"), format!("my card {n}")];
    let rows = |key: &'static str, answers: [Value; 2]| {
        let rows = (0..30).flat_map(|n| texts(n).into_iter().zip(answers.clone()));
        json_lines(rows.map(|(text, answer)| json!({"text": text, key: answer})))
    };
    let tune = format!("tune #bert {QUICK}");
    let printed = shell.pipe(rows("label", [json!(0), json!(1)]), &format!("{tune} --json"));
    assert_eq!(
        printed.json(),
        [json!({"examples": 48, "held_out": 12, "accuracy": 1.0, "f1": 1.0})]
    );
    assert_eq!(shell.pipe(texts(7).join("\n"), "classify tuned").column(0), ["0", "1"]);

    let printed = shell.pipe(rows("labels", [json!(["pet", "furry"]), json!([])]), &tune);
    assert_eq!(printed.lines(), ["held-out F1: 100.00%", "held-out accuracy: 100.00%"]);
    let printed = shell.pipe(texts(7).join("\n"), "classify tuned");
    assert!(matches!(printed.column(0)[..], ["pet,furry" | "furry,pet", ""]), "{}", printed.stdout);

    let slip = rows("label", [json!("pet"), json!("Pet ")]);
    let notes = shell.pipe(slip, "tune #bert --epochs 1 --output tuned").stderr;
    assert!(notes.contains(r#""Pet " and "pet" count as two labels"#), "{notes}");
}

#[test]
fn spans_count_characters_as_classify_does() {
    let shell = Shell::new();
    let row = |n: usize| {
        let spans = [json!([[8, 11, "pet"]]), json!([{"start": 8, "end": 11, "label": "pet"}])];
        json!({"text": format!("é é the cat {n}"), "entities": spans[n % 2]})
    };
    shell.write("data", format!("\u{feff}{}\r\n", json_lines((0..40).map(row))));
    let printed = shell.run(&format!("tune #bert data {QUICK}"));
    assert_eq!(printed.lines()[0], "held-out F1: 100.00%");
    let found = &shell.pipe("é é the cat 7", "classify tuned --json").json()[0]["entities"][0];
    assert!(found["start"] == 8 && found["end"] == 11 && found["text"] == "cat", "{found}");
}

#[test]
fn a_bad_json_line_is_named() {
    let shell = Shell::new();
    let good = r#"{"text": "é cat", "entities": []}"#;
    for (line, cause) in [
        (r#"{"text": "é cat", "entities": [[2, 6, "pet"]]}"#, "2 to 6 is no span of its 5"),
        (
            r#"{"text": "é cat", "spans": [[2, 5, "a"], [0, 3, "b"]]}"#,
            "the span from 2 to 5 overlaps",
        ),
        (r#"{"text": "cat"}"#, "missing field `entities`"),
        (r#"{"text": "cat", "#, "EOF"),
    ] {
        shell.write("data", format!("{good}\n\n{line}\n"));
        shell.assert_refused("tune #bert data --output tuned", &format!("data: line 3: {cause}"));
    }
    shell.write("data", r#"{"question": "cat"}"#);
    shell.assert_refused("tune #bert data --output tuned", "line 1: expected an object");
    assert!(!shell.path("tuned").exists());
}

#[test]
fn pairs_in_any_form_give_the_librarys_embedder() {
    let shell = Shell::new();
    let pairs: Vec<_> = (0..6).map(|n| (format!("where is {n}"), format!("the cat {n}"))).collect();
    Tuning::new(fixture("bert")).embedder(&pairs).unwrap().save(shell.path("expected")).unwrap();
    let rows: String = pairs.iter().map(|(first, second)| format!("{first},{second}\n")).collect();
    let objects = pairs.iter().map(|(first, second)| json!({"anchor": first, "positive": second}));
    for (data, flags) in [
        (json_lines(objects), ""),
        (format!("Anchor,Positive\n{rows}lone,\n"), ""),
        (format!("question,answer\n{rows}"), " --pairs"),
    ] {
        shell.write("data", data);
        shell.run(&format!("tune #bert data --output tuned{flags}"));
        assert!(shell.read("tuned/model.safetensors") == shell.read("expected/model.safetensors"));
        fs::remove_dir_all(shell.path("tuned")).unwrap();
    }
    shell.assert_refused("tune #bert data --output tuned", "--pairs");
    shell.assert_refused("tune #bert data -o tuned --pairs --test data", "for labels and entities");
}

#[test]
fn conversations_give_adapters_that_chat() {
    let shell = Shell::new();
    let messages = [("user", "hi"), ("assistant", "ahoy")];
    let messages = messages.map(|(role, content)| json!({"role": role, "content": content}));
    shell.write("chats.jsonl", json!({"messages": messages}).to_string());
    shell.run("tune #decoders/qwen2 chats.jsonl --epochs 100 --learning-rate 0.01 --output tuned");
    assert_eq!(read_json(shell.path("tuned/adapter_config.json"))["r"], 8);
    assert_eq!(shell.pipe("hi", "chat tuned --temperature 0").stdout, "ahoy\n");

    shell.run("tune #decoders/qwen2 chats.jsonl --lora 2 --lora-layers q_proj,v_proj -o small");
    let weights = shell.run("inspect small --json").json().remove(0)["weights"].take();
    let is_adapter = |own: &&Value| own["name"].as_str().unwrap().contains("lora_A");
    let ranks = weights.as_array().unwrap().iter().filter(is_adapter).map(|own| &own["shape"][0]);
    assert_eq!(Vec::from_iter(ranks), [2; 4]);
}

#[test]
fn labels_that_differ_in_spelling_are_one_class() {
    let shell = Shell::new();
    write_texts(&shell, "data", "text,label\n", &["pet", "Pet", "bank", "BANK."]);
    write_texts(&shell, "test", "Text,Label\n", &["PET", "Bank"]);
    for (flag, expected) in [
        ("--test test", "40 examples of 2 classes, and 20 held out"),
        ("--exact-spelling", "32 examples of 4 classes, and 8 held out"),
        ("--held-out 0", "40 examples of 2 classes, and 0 held out"),
    ] {
        assert_eq!(counts(&shell, &format!("#bert data {flag}")), expected);
    }
}

#[test]
fn a_file_of_texts_without_a_header_keeps_its_first_row() {
    let shell = Shell::new();
    write_texts(&shell, "data", "", &["pet", "bank"]);
    for flags in ["", " --no-header", " --no-header --text 1 --label 2"] {
        let printed = counts(&shell, &format!("#bert data --test data{flags}"));
        assert_eq!(printed, "20 examples of 2 classes, and 20 held out");
    }
    write_texts(&shell, "named", "text,spam\n", &["spam", "ham"]);
    let printed = counts(&shell, "#bert named --label spam");
    assert_eq!(printed, "16 examples of 2 classes, and 4 held out");
}

#[test]
fn a_missing_label_is_no_class() {
    let shell = Shell::new();
    write_texts(&shell, "data", "text,label\n", &["pet", "bank", "N/A", ""]);
    assert_eq!(counts(&shell, "#bert data"), "16 examples of 2 classes, and 4 held out");

    write_texts(&shell, "codes", "text,label\n", &["EU", "NA"]);
    shell.assert_refused("tune #bert codes --output tuned", "`not_missing`");
    let printed = counts(&shell, "#bert codes --not-missing NA");
    assert_eq!(printed, "16 examples of 2 classes, and 4 held out");
}

#[test]
fn a_folder_that_cannot_take_the_model_is_refused_before_training() {
    let shell = Shell::new();
    // Reading this data would fail, with another error.
    fs::create_dir(shell.path("data")).unwrap();
    fs::create_dir_all(shell.path("tuned/model.safetensors")).unwrap();
    let tune = "tune #resnet-basic data --output";
    shell.assert_refused(&format!("{tune} tuned"), "model.safetensors");
    shell.assert_refused(&format!("{tune} tuned/../data"), "--output names the data");
    shell.assert_refused("tune tuned data --output tuned", "--output names the model");
}

#[test]
fn pictures_of_every_format_are_tuned_on_whatever_they_are_called() {
    let shell = Shell::new();
    let picture = RgbImage::from_pixel(20, 30, Rgb([200, 0, 0]));
    for class in ["first", "second"] {
        let own = shell.path("data").join(class);
        fs::create_dir_all(&own).unwrap();
        for extension in ["bmp", "gif", "png", "tiff", "webp"] {
            let file = own.join("picture").with_extension(extension);
            picture.save(&file).unwrap();
            fs::copy(file, own.join(extension).with_extension("jpg")).unwrap();
        }
    }
    assert_eq!(counts(&shell, "#resnet-basic data"), "16 examples of 2 classes, and 4 held out");
}
