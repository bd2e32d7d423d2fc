//! Saving into a folder that already holds something, and being killed meanwhile.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gemmnet::Network;
use gemmnet::models::{self, Loader, Pooling, Tokenizer};
use serde_json::json;
use tempfile::tempdir;

use crate::child;
use crate::common::assert_same_bits;
use crate::folders::{copy_of, fixture, sentence_model, set};
use crate::tiny::load;

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Returns one of two models that differ in their weights, their labels and their length.
fn version(number: usize) -> Network {
    let folder = copy_of("bert");
    set(&folder, "sentence_bert_config.json", json!({"max_seq_length": 10 + number}));
    let labels = [number.to_string(), "other".to_owned()];
    Loader::new(&folder).new_head_for(&labels).seed(number as u64).load().unwrap()
}

/// The folder must hold all of one version.
#[track_caller]
fn assert_whole(folder: &Path) {
    let net = models::load(folder).unwrap();
    let number = models::labels(&net).unwrap()[0].parse().unwrap();
    assert_same_bits("the weights under these labels", &net, &version(number));
    assert_eq!(Tokenizer::load(folder).unwrap().limit(), 10 + number);
}

#[test]
fn a_save_that_is_killed_leaves_the_old_model_or_the_new_one() {
    if let Some(folder) = child::folder() {
        let versions = [version(0), version(1)];
        eprintln!("saving");
        for net in versions.iter().cycle().take(10_000) {
            models::save(net, &folder).unwrap();
        }
        return;
    }
    let folder = tempdir().unwrap();
    models::save(&version(1), &folder).unwrap();
    Tokenizer::load(fixture("bert")).unwrap().max_tokens(11).save(&folder).unwrap();
    for kill in 0..40 {
        let mut command = child::command(folder.path());
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(process.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(Duration::from_micros(700 * kill));
        process.kill().unwrap();
        process.wait().unwrap();
        assert_whole(folder.path());
    }
    models::save(&version(0), &folder).unwrap();
    assert!(names_in(&folder).iter().all(|name| !name.starts_with('.')));
}

#[test]
fn threads_that_save_and_load_at_once_never_mix_two_models() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let versions = [version(0), version(1)];
    models::save(&versions[0], folder).unwrap();
    std::thread::scope(|scope| {
        for net in &versions {
            scope.spawn(move || (0..15).for_each(|_| models::save(net, folder).unwrap()));
        }
        for _ in 0..30 {
            let net = models::load(folder).unwrap();
            let number: usize = models::labels(&net).unwrap()[0].parse().unwrap();
            assert_same_bits("the weights under these labels", &net, &versions[number]);
        }
    });
    assert_whole(folder);
}

#[test]
fn nothing_of_the_model_that_was_there_is_obeyed() {
    let folder = sentence_model("cls", &["Normalize"]);
    set(&folder, "sentence_bert_config.json", json!({"max_seq_length": 9}));
    set(&folder, "config_sentence_transformers.json", json!({"truncate_dim": 2}));
    set(&folder, "added_tokens.json", json!({"dog": 91}));
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();

    models::save(&load("gpt2"), &folder).unwrap();
    assert_eq!(Pooling::published(&folder).unwrap(), Pooling::Mean);
    let model = ["config.json", "model.safetensors", "notes.txt"];
    assert_eq!(
        names_in(&folder),
        [&model[..], &["tokenizer.json", "tokenizer_config.json"]].concat()
    );
    assert_eq!(Tokenizer::load(&folder).unwrap().ids("the").unwrap(), [83, 256]);
    models::save(&load("resnet-basic"), &folder).unwrap();
    assert_eq!(names_in(&folder), model);
}

#[test]
fn a_saved_tokenizer_replaces_all_of_the_one_that_was_there() {
    let folder = sentence_model("cls", &[]);
    set(&folder, "sentence_bert_config.json", json!({"max_seq_length": 9}));
    Tokenizer::load(fixture("bert")).unwrap().save(&folder).unwrap();
    assert_eq!(Tokenizer::load(&folder).unwrap().limit(), 64);
    assert_eq!(Pooling::published(&folder).unwrap(), Pooling::FirstToken);
    assert_same_bits("the weights", &models::load(&folder).unwrap(), &load("bert"));
}

#[test]
fn a_tokenizer_may_be_saved_before_its_model() {
    let folder = tempdir().unwrap();
    Tokenizer::load(fixture("bert")).unwrap().max_tokens(8).save(&folder).unwrap();
    models::save(&load("bert"), &folder).unwrap();
    assert_eq!(Tokenizer::load(&folder).unwrap().limit(), 8);
}

#[test]
fn the_blobs_behind_a_snapshot_of_the_cache_stay_as_they_are() {
    let blobs = copy_of("bert");
    let contents = || {
        let read = |name| fs::read(blobs.path().join(name)).unwrap();
        Vec::from_iter(names_in(&blobs).into_iter().map(read))
    };
    let before = contents();
    let snapshot = tempdir().unwrap();
    for name in names_in(&blobs) {
        symlink(blobs.path().join(&name), snapshot.path().join(name)).unwrap();
    }
    Tokenizer::load(&snapshot).unwrap().max_tokens(8).save(&snapshot).unwrap();
    models::save(&version(1), &snapshot).unwrap();
    assert!(contents() == before);
    assert_whole(snapshot.path());
}
