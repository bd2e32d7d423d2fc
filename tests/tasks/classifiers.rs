//! The labels and the scores of texts.

use gemmnet::tasks::{Classification, Classifier, Embedder, Labelled, Reranker};
use serde_json::json;

use crate::common::assert_refused;
use crate::tasks::cases::{check_tiny, tiny_model};
use crate::tasks::folders::set;

const NO_TEXTS: [&str; 0] = [];

fn chosen(answer: &Classification) -> Vec<&str> {
    answer.chosen().iter().map(|label| label.name).collect()
}

#[test]
fn every_task_can_be_shared() {
    fn is_shared<T: Send + Sync + 'static>() {}
    is_shared::<(Embedder, Reranker, Classifier, Classification)>();
}

#[test]
fn a_reranker_cuts_the_longer_text_first_and_applies_the_folders_activation() {
    ["sigmoid", "raw", "tanh"].into_iter().for_each(check_tiny);

    // Newer folders name it in this file, which overrules the configuration.
    let folder = tiny_model("tanh");
    let settings = "config_sentence_transformers.json";
    set(&folder, settings, json!({"activation_fn": "torch.nn.modules.linear.Identity"}));
    crate::tasks::cases::check_tiny_on("raw", folder.path());
    set(&folder, settings, json!({"activation_fn": "my_package.Squash"}));
    assert_refused(Reranker::load(&folder), &[settings, "activation_fn", "my_package.Squash"]);
}

#[test]
fn a_ranking_has_the_scores_from_the_best_down() {
    let reranker = Reranker::load(tiny_model("raw")).unwrap();
    let passages = ["the cat", "", "my card is in the cat", "how", "no"];
    let scores = reranker.score("where", &passages).unwrap();
    let ranking = reranker.rank("where", &passages).unwrap();
    assert_eq!(ranking.len(), passages.len());
    assert!(ranking.is_sorted_by(|a, b| a.score > b.score));
    assert!(ranking.iter().all(|own| scores[own.index] == own.score));
    assert!(
        Reranker::load(tiny_model("sigmoid")).unwrap().rank("x", &NO_TEXTS).unwrap().is_empty()
    );
}

#[test]
fn scores_are_those_of_the_pipeline_for_every_kind_of_problem() {
    let cases = ["one label", "pairs", "one output", "several labels", "regression"];
    cases.into_iter().for_each(check_tiny);
}

#[test]
fn the_labels_that_apply_depend_on_the_kind_of_problem() {
    let texts = ["Zoë 🎉 in São Paulo", "no"];
    let answers = |name| Classifier::load(tiny_model(name)).unwrap().classify(&texts).unwrap();
    assert_eq!(chosen(&answers("one label")[0]), ["bad"]);
    assert_eq!(chosen(&answers("several labels")[0]), ["bad", "good"]);
    assert_eq!(chosen(&answers("several labels")[1]), NO_TEXTS);
    assert_eq!(answers("several labels")[1].best().name, "bad");
    assert_eq!(chosen(&answers("regression")[0]), ["bad", "fair", "good"]);
}

#[test]
fn quality_counts_whole_answers_and_single_labels() {
    let classifier = Classifier::load(tiny_model("several labels")).unwrap();
    let texts = ["Zoë 🎉 in São Paulo", "no", ""];
    // The answers are bad and good, none, and bad.
    let labels = [vec!["bad", "fair"], vec![], vec!["bad", "good", "bad"]];
    let quality =
        classifier.evaluate(&Labelled::texts_with_several_labels(&texts, &labels).unwrap());
    let quality = quality.unwrap();
    assert_eq!([quality.accuracy, quality.f1], [1.0 / 3.0, 4.0 / 7.0]);
    let foreign = Labelled::texts(&["no"], &["Bad"]).unwrap();
    assert_refused(classifier.evaluate(&foreign), &["label", "Bad", "bad, fair, good"]);
    assert!(classifier.classify(&NO_TEXTS).unwrap().is_empty());
}
