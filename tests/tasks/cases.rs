//! Asks gemmnet what `reference.py` asks Python, and compares the answers.

use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::tasks::{Classification, Classifier, Embedder, Reranker};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tasks::folders::{copy_of, read_json, set};

const TOLERANCE: f64 = 1e-4;
/// This is the same as in `reference.py`.
const VECTOR_SAMPLES: usize = 24;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tasks/fixtures").join(name)
}

pub fn find(file: &str, name: &str) -> Value {
    let cases = read_json(fixture(file));
    cases.as_array().unwrap().iter().find(|case| case["name"] == name).unwrap().clone()
}

/// Makes the folder of the tiny case of this name.
pub fn tiny_model(name: &str) -> TempDir {
    let case = find("tiny.json", name);
    let folder = copy_of(case["model"].as_str().unwrap());
    for (file, content) in case["files"].as_object().unwrap() {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content {
            Value::Null => fs::remove_file(path).unwrap(),
            Value::String(source) => drop(fs::copy(fixture(source), path).unwrap()),
            Value::Object(_) => set(&folder, file, content.clone()),
            _ => fs::write(path, content.to_string()).unwrap(),
        }
    }
    folder
}

/// Checks the tiny case of this name on its own folder.
pub fn check_tiny(name: &str) {
    check_tiny_on(name, tiny_model(name).path());
}

pub fn check_tiny_on(name: &str, model: &Path) {
    check(&find("tiny.json", name), model);
}

#[cfg(all(feature = "hf-hub", feature = "image"))]
pub fn check_real(name: &str) {
    check(&find("real.json", name), name.as_ref());
}

pub fn check(case: &Value, model: &Path) {
    assert_alike(&case["name"].to_string(), &answer(case, model), &case["expected"]);
}

fn answer(case: &Value, model: &Path) -> Value {
    let texts = || serde_json::from_value::<Vec<String>>(case["inputs"].clone()).unwrap();
    let pairs = || serde_json::from_value::<Vec<(String, String)>>(case["inputs"].clone()).unwrap();
    let classifier = || Classifier::load(model).unwrap();
    match case["task"].as_str().unwrap() {
        "embed" => embed(model, case["prompt"].as_str(), &texts()),
        "rerank" => json!(Reranker::load(model).unwrap().score_pairs(&pairs()).unwrap()),
        "classify" if case["inputs"][0].is_array() => {
            by_label(&classifier().classify_pairs(&pairs()).unwrap(), usize::MAX)
        }
        "classify" => by_label(&classifier().classify(&texts()).unwrap(), usize::MAX),
        #[cfg(feature = "image")]
        "pictures" => by_label(&classifier().classify_pictures(&texts()).unwrap(), 5),
        "entities" => entities(&classifier(), &texts()),
        task => panic!("there is no task {task}"),
    }
}

fn embed(model: &Path, prompt: Option<&str>, texts: &[String]) -> Value {
    let embedder = Embedder::load(model).unwrap();
    let vectors = match prompt {
        Some(name) => embedder.embed_as(name, texts).unwrap(),
        None => embedder.embed(texts).unwrap(),
    };
    let stride = (embedder.dimensions() / VECTOR_SAMPLES).max(1);
    vectors.outer_iter().map(|row| Value::from_iter(row.iter().copied().step_by(stride))).collect()
}

fn by_label(answers: &[Classification], count: usize) -> Value {
    let top = |answer: &Classification| -> Value {
        answer.top(count).iter().map(|label| json!([label.name, label.score])).collect()
    };
    answers.iter().map(top).collect()
}

fn entities(classifier: &Classifier, texts: &[String]) -> Value {
    let found = classifier.entities(texts).unwrap().into_iter().map(|entities| -> Value {
        let entities = entities.into_iter();
        entities.map(|own| json!([format!("{} {:?}", own.label, own.span), own.score])).collect()
    });
    found.collect()
}

pub fn assert_alike(place: &str, found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_alike(&format!("{place}[{at}]"), found, expected);
            }
        }
        (Value::Number(found), Value::Number(expected)) => {
            let difference = found.as_f64().unwrap() - expected.as_f64().unwrap();
            assert!(difference.abs() <= TOLERANCE, "{place} is {found}, not {expected}");
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}
