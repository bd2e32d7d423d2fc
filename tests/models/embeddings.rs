//! Vectors as sentence-transformers makes them, against its steps written out on the tokens' states.

use std::fs;
use std::path::Path;

use gemmnet::models::{self, Loader, Pooling, Tokenizer};
use gemmnet::ndarray::{Array1, Array2, Axis, Ix3, s};
use serde_json::json;
use tempfile::TempDir;

use crate::common::{assert_close, assert_refused};
use crate::folders::{fixture, read_json, sentence_model, set, with_settings};
use crate::heads::with_new_head;
use crate::tiny::load;

const TEXT: &str = "the cat is in my card";
const MODEL_SETTINGS: &str = "config_sentence_transformers.json";

/// Returns the state of each token of a text.
fn states(text: &str) -> Array2<f32> {
    let tokens = Tokenizer::load(fixture("bert")).unwrap().encode(&[text]).unwrap();
    let states = load("bert").predict_named(&tokens.inputs()).unwrap().pop_first().unwrap().1;
    states.into_dimensionality::<Ix3>().unwrap().remove_axis(Axis(0))
}

fn unit(vector: Array1<f32>) -> Array1<f32> {
    &vector / vector.dot(&vector).sqrt()
}

/// Embeds the text in a batch with a longer one, so that it is padded.
fn embed(loader: Loader, folder: impl AsRef<Path>) -> Array1<f32> {
    let tokens = Tokenizer::load(folder).unwrap().encode(&[TEXT, &TEXT.repeat(2)]).unwrap();
    tokens.predict(&loader.load().unwrap()).unwrap().row(0).to_owned()
}

fn published(folder: impl AsRef<Path>) -> Loader {
    Loader::new(&folder).pooling(Pooling::published(&folder).unwrap())
}

#[test]
fn an_embedding_takes_the_folders_own_steps() {
    let states = states(TEXT);
    let own = |folder: &Path| embed(Loader::new(folder).embedding(), folder);
    assert_close("plain", &own(&fixture("bert")), &states.mean_axis(Axis(0)).unwrap(), 1e-5);
    assert_close("first", &own(sentence_model("cls", &[]).path()), &states.row(0), 1e-5);

    let folder = sentence_model("cls", &["Normalize"]);
    let expected = unit(states.row(0).to_owned());
    assert_close("normalised", &own(folder.path()), &expected, 1e-5);
    set(&folder, MODEL_SETTINGS, json!({"truncate_dim": 5}));
    assert_close("normalised, then cut", &own(folder.path()), &expected.slice(s![..5]), 1e-5);
}

#[test]
fn steps_that_are_not_implemented_are_named() {
    let load = |folder: &TempDir| Loader::new(folder).embedding().load();
    assert_refused(load(&sentence_model("mean", &["LayerNorm"])), &["modules.json", "LayerNorm"]);
    assert_refused(load(&sentence_model("weightedmean", &[])), &["pooling_mode", "weightedmean"]);
    let folder = sentence_model("lasttoken", &[]);
    let chat = json!({"modality_config": {"message": {"method": "forward"}}});
    set(&folder, "sentence_bert_config.json", chat);
    assert_refused(load(&folder), &["sentence_bert_config.json", "modality_config", "message"]);
    let folder = sentence_model("mean", &[]);
    set(&folder, "sentence_bert_config.json", json!({"config_args": {"num_hidden_layers": 1}}));
    assert_refused(load(&folder), &["sentence_bert_config.json", "config_args"]);
    let outside = json!([{"path": "../1_Pooling", "type": "sentence_transformers.models.Pooling"}]);
    fs::write(folder.path().join("modules.json"), outside.to_string()).unwrap();
    assert_refused(load(&folder), &["modules.json", "subfolder"]);
}

#[test]
fn an_embedder_that_python_gave_a_head_is_a_classifier() {
    let embedder = tempfile::tempdir().unwrap();
    models::save(&Loader::new(fixture("bert")).embedding().load().unwrap(), &embedder).unwrap();
    let mut config = read_json(embedder.path().join("config.json"));
    config["architectures"] = json!(["BertForSequenceClassification"]);
    let classifier = models::load(with_settings("bert-classifier", config)).unwrap();
    assert!(classifier.output_names().eq(["logits"]));
}

#[test]
fn a_vector_is_cut_to_the_folders_dimensions() {
    let folder = sentence_model("cls", &[]);
    set(&folder, MODEL_SETTINGS, json!({"truncate_dim": 5}));
    let expected = unit(states(TEXT).slice(s![0, ..5]).to_owned());
    assert_close("cut", &embed(published(&folder).normalize(), &folder), &expected, 1e-5);
    set(&folder, MODEL_SETTINGS, json!({"truncate_dim": 500}));
    assert_eq!(embed(published(&folder), &folder).len(), 12);
    set(&folder, MODEL_SETTINGS, json!({"truncate_dim": 0}));
    assert_refused(published(&folder).load(), &[MODEL_SETTINGS, "truncate_dim"]);
}

#[test]
fn the_prompt_is_pooled_or_left_out_as_the_folder_says() {
    let states = states(&format!("where and {TEXT}"));
    for (includes_prompt, first) in [(true, 0), (false, 3)] {
        let mean = states.slice(s![first.., ..]).mean_axis(Axis(0)).unwrap();
        for (mode, expected) in [("mean", mean), ("cls", states.row(first).to_owned())] {
            let folder = sentence_model(mode, &[]);
            set(&folder, "1_Pooling/config.json", json!({"include_prompt": includes_prompt}));
            let prompts =
                json!({"prompts": {"query": "where and "}, "default_prompt_name": "query"});
            set(&folder, MODEL_SETTINGS, prompts);
            assert_close(mode, &embed(published(&folder), &folder), &expected, 1e-5);

            let saved = tempfile::tempdir().unwrap();
            models::save(&published(&folder).load().unwrap(), &saved).unwrap();
            assert_close(mode, &embed(published(&saved), &saved), &expected, 1e-5);
        }
    }
}

#[test]
fn a_saved_model_names_its_own_pooling() {
    let folder = sentence_model("cls", &[]);
    let networks = [
        published(&folder).load().unwrap(),
        models::load(&folder).unwrap(),
        Loader::new(fixture("bert")).pooling(Pooling::FirstToken).load().unwrap(),
        with_new_head("bert", Some(Pooling::FirstToken)),
    ];
    for net in networks {
        let saved = tempfile::tempdir().unwrap();
        models::save(&net, &saved).unwrap();
        assert_eq!(Pooling::published(&saved).unwrap(), Pooling::FirstToken);
    }
}
