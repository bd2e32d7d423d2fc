//! transformers and sentence-transformers open tuned folders, and give the same answers.

use std::fs;
use std::process::Command;

use gemmnet::tasks::{Labelled, Tuning};
use serde_json::{Value, json};

use crate::tasks::cases::{check, tiny_model};
use crate::tasks::entities::pets_and_things;
use crate::tasks::folders::{read_json, set};
use crate::tasks::tuning::{ENCODERS, pairs, quick, tags, topics};

#[test]
#[ignore = "needs Python with transformers and sentence-transformers: run `make interop`"]
fn interop_of_tuned_folders() {
    let root = tempfile::tempdir().unwrap();
    let texts = ["where is my card 7?", "", "🎉 où is cat 12 and the card and the"];
    let long_texts = json!([texts[0], texts[1], texts[2].repeat(9)]);
    let mut cases = Vec::new();
    let mut add_case = |name: &str, task: &str, inputs: Value| {
        let model = root.path().join(name);
        cases.push(json!({"name": name, "model": model, "task": task, "inputs": inputs}));
        model
    };

    // sentence-transformers 5.3 strips the space from a prompt that no text follows, and 6.3 does not.
    // For a decoder that space is a token, so only the fixtures check its empty text.
    let without_empty = json!([long_texts[0], "no", long_texts[2]]);
    for (name, inputs) in [
        ("two dense", &long_texts),
        ("largest values", &long_texts),
        ("prompt left out", &long_texts),
        ("last token, padded left", &without_empty),
    ] {
        let model = tiny_model(name);
        // Only the newest versions of sentence-transformers read this setting.
        set(&model, "config_sentence_transformers.json", json!({"truncate_dim": null}));
        let embedder = Tuning::new(&model).learning_rate(5e-3).embedder(&pairs());
        embedder.unwrap().save(add_case(name, "embed", inputs.clone())).unwrap();
    }
    // A pipeline would pass over this embedder's prompt and its length.
    let embedder = tiny_model("default prompt");
    set(&embedder, "sentence_bert_config.json", json!({"max_seq_length": 30}));
    let tuned = |examples: Labelled| {
        Tuning::new(&embedder).batch_size(8).learning_rate(5e-3).classifier(&examples).unwrap()
    };
    tuned(topics()).save(add_case("topics", "classify", long_texts.clone())).unwrap();
    tuned(tags()).save(add_case("tags", "classify", long_texts)).unwrap();
    tuned(pets_and_things(2)).save(add_case("spans", "entities", json!(texts))).unwrap();

    for model in ENCODERS {
        // Without WordPiece, the pipeline ends words only at spaces, and counts a token that is just a
        // space as a word. These texts have no punctuation and no such token.
        let plain_texts = match model {
            "encoders/roberta" => json!(["where are the tea and a tart", "cat12"]),
            "encoders/xlm-roberta" => json!(["the cats is the cat12", "cat"]),
            _ => json!(["where is cat 12 and the card", "the cat"]),
        };
        let tuning = || quick(model).epochs(1);
        let mut add = |task| add_case(&format!("{model}/{task}"), task, plain_texts.clone());
        tuning().embedder(&pairs()).unwrap().save(add("embed")).unwrap();
        tuning().classifier(&topics()).unwrap().save(add("classify")).unwrap();
        tuning().classifier(&pets_and_things(2)).unwrap().save(add("entities")).unwrap();
    }

    #[cfg(feature = "image")]
    for model in ["vision/vit", "vision/dinov2", "vision/resnet"] {
        let examples = crate::tasks::pictures::colours(root.path());
        let paths = json!([root.path().join("3.png"), crate::tasks::folders::fixture("cat.png")]);
        let classifier = quick(model).epochs(2).classifier(&examples).unwrap();
        let folder = add_case(model, "pictures", paths);
        classifier.save(&folder).unwrap();
        // The filter is stated, because transformers 4 and 5 have different defaults for a ResNet.
        set(&folder, "preprocessor_config.json", json!({"resample": 3}));
    }

    let file = root.path().join("cases.json");
    fs::write(&file, Value::from(cases).to_string()).unwrap();
    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let mut reference = Command::new(python);
    reference.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tasks/reference.py")).arg(&file);
    // The reference runs PyTorch's own operators, and downloads nothing.
    reference.env("USE_HUB_KERNELS", "NO").env("HF_HUB_OFFLINE", "1");
    assert!(reference.status().unwrap().success());
    for case in read_json(&file).as_array().unwrap() {
        check(case, case["model"].as_str().unwrap().as_ref());
    }
}
