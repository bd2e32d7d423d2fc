//! The example's command line, on short runs.

use std::fs;

use clap::Parser;
use gemmnet::Result;

use crate::{Options, run};

fn output(arguments: &[&str]) -> Result<String> {
    let (options, mut out) =
        (Options::parse_from([&["gpt", "--length=70"], arguments].concat()), Vec::new());
    run(&options, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

fn validation_loss(output: &str) -> f64 {
    output.lines().last().unwrap().strip_prefix("validation loss: ").unwrap().parse().unwrap()
}

#[test]
fn it_learns_a_text_and_a_saved_model_gives_the_same_sample_and_loss() {
    let folder = tempfile::tempdir().unwrap();
    let [text, model] =
        ["text", "model"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&text, "añbc dé\n".repeat(100)).unwrap();
    let untrained = output(&["--data", &text, "--steps=0"]).unwrap();
    let trained = output(&["--data", &text, "--steps=8", "--prompt=dé", "--save", &model]).unwrap();
    assert!(validation_loss(&trained) < validation_loss(&untrained) / 2.0, "{trained}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "the model is one file");

    let measured =
        output(&["--load", &model, "--data", &text, "--prompt=dé", "--threads=1"]).unwrap();
    let sampled = output(&["--load", &model, "--prompt=dé"]).unwrap();
    assert!(
        sampled.starts_with("\ndé")
            && measured.starts_with(&sampled)
            && trained.ends_with(&measured)
    );
}

#[test]
fn a_text_saved_on_windows_gives_the_same_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text").display().to_string();
    let text = "añbc dé\n".repeat(100);
    let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let [plain, windows] = [text, on_windows].map(|text| {
        fs::write(&path, text).unwrap();
        output(&["--data", &path, "--steps=0"]).unwrap()
    });
    assert_eq!(plain, windows);
}

#[test]
fn bad_texts_and_prompts_are_refused_before_any_training() {
    let folder = tempfile::tempdir().unwrap();
    let [short, missing] =
        ["short", "missing"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&short, "a".repeat(72)).unwrap();
    let cases: [(&[&str], _); _] = [
        (&["--data", &short], "at least 73 characters"),
        (&["--data", &missing], "missing"),
        (&["--load", &missing], "missing"),
        (&["--data", &short, "--save", &short], "names the file of --data"),
        (&["--data", &short, "--save", &format!("{missing}/model")], "missing/model"),
        (&["--load", &missing, "--steps=5"], "--data"),
        (&["--prompt=\u{1F600}"], "no token for"),
        (&["--prompt", &"a".repeat(65)], "at most 64 tokens"),
    ];
    for (arguments, expected) in cases {
        let message = output(arguments).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
