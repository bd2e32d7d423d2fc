//! Models that cannot do a job.

use gemmnet::models::{self, Loader};
use gemmnet::tasks::{Ability, Classifier, Embedder, Reranker};
use serde_json::json;

use crate::common::assert_refused;
use crate::tasks::cases::tiny_model;
use crate::tasks::folders::{edit_tensors, fixture, with_settings};

#[test]
fn a_refusal_says_what_the_model_can_do() {
    let refusal = ["gpt2", "cannot rerank", "it can generate text", "embed texts"];
    assert_refused(Reranker::load(fixture("gpt2")), &refusal);
    assert_refused(Classifier::load(fixture("gpt2")), &["no classifier", "it can generate text"]);
    let refusal = ["no classifier", "`Tuning`", "it can embed texts (`Embedder::embed`)"];
    assert_refused(Classifier::load(fixture("bert")), &refusal);
    assert_refused(Classifier::load(fixture("bert-old")), &["no classifier", "embed texts"]);
    assert_refused(Reranker::load(fixture("bert")), &["cannot rerank", "it can embed texts"]);
    let refusal = ["one score", "it can classify texts"];
    assert_refused(Reranker::load(fixture("bert-classifier")), &refusal);
    assert_refused(Reranker::load(fixture("resnet-basic")), &["it can classify pictures"]);

    for model in ["decoders/qwen3", "encoder-decoders/t5"].map(fixture) {
        assert_refused(Reranker::load(&model), &["cannot rerank", "it can generate text"]);
        assert_refused(Classifier::load(&model), &["no classifier", "it can generate text"]);
    }
    let refusal = ["no classifier", "it can embed texts"];
    assert_refused(Classifier::load(fixture("encoders/roberta")), &refusal);

    let tagger = Classifier::load(fixture("bert-tagger")).unwrap();
    assert_refused(tagger.classify(&["cat"]), &["cannot classify texts", "it can find entities"]);
    let classifier = Classifier::load(fixture("bert-classifier")).unwrap();
    assert_refused(classifier.entities(&["cat"]), &["cannot find entities", "classify texts"]);
}

#[test]
fn a_model_lists_its_abilities() {
    let net = models::load(tiny_model("raw")).unwrap();
    let abilities = [Ability::Rerank, Ability::ClassifyTexts, Ability::EmbedTexts];
    assert_eq!(Ability::of(&net).unwrap(), abilities);
}

#[test]
fn no_task_answers_from_a_head_that_the_file_lacks() {
    for class in ["BertForSequenceClassification", "BertForTokenClassification"] {
        let folder = with_settings("bert", json!({"architectures": [class], "num_labels": 1}));
        assert_refused(Classifier::load(&folder), &["missing", "classifier.weight"]);
        assert_refused(Reranker::load(&folder), &["missing", "classifier.weight"]);
    }
    let folder = tiny_model("raw");
    edit_tensors(&folder, |tensors| tensors.retain(|name, _| !name.contains("pooler")));
    assert_refused(Reranker::load(&folder), &["missing", "pooler.dense.weight"]);

    let untrained = Loader::new(fixture("bert")).embedding().new_head(3).load().unwrap();
    assert_refused(Embedder::new(untrained), &["`embedding`"]);
}

#[test]
fn a_path_that_holds_no_model_is_named() {
    assert_refused(Embedder::load("./no/such/folder"), &["./no/such/folder", "folder"]);
    assert_refused(Classifier::load(tempfile::tempdir().unwrap()), &["config.json"]);
}
