//! From examples to tasks.

use gemmnet::models::{Loader, Tokenizer};
use gemmnet::ndarray::{Array2, Axis};
use gemmnet::tasks::{Classifier, Embedder, Labelled, Tuning};
use gemmnet::train::Control;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::common::{assert_refused, assert_same_bits};
use crate::tasks::cases::tiny_model;
use crate::tasks::folders::{fixture, set};

/// These are the tiny models of the encoders other than BERT.
pub const ENCODERS: [&str; 5] = [
    "encoders/distilbert",
    "encoders/modernbert",
    "encoders/mpnet",
    "encoders/roberta",
    "encoders/xlm-roberta",
];

/// Starts a tuning from which a tiny model with random weights learns enough.
pub fn quick(model: &str) -> Tuning<'static> {
    Tuning::new(fixture(model)).epochs(20).batch_size(8).learning_rate(5e-3)
}

pub fn topics() -> Labelled {
    let topic =
        |number: usize| [["the cat", "pet"], ["my card", "bank"], ["how", "other"]][number % 3];
    let texts: Vec<_> = (0..60).map(|number| format!("{} {number}", topic(number)[0])).collect();
    Labelled::texts(&texts, &Vec::from_iter((0..60).map(|number| topic(number)[1]))).unwrap()
}

pub fn tags() -> Labelled {
    let kinds = [
        ("the cat", vec!["pet"]),
        ("my card", vec!["bank"]),
        ("cat and card", vec!["pet", "bank"]),
        ("how", vec![]),
    ];
    let rows = (0..60).zip(kinds.iter().cycle());
    let rows = rows.map(|(number, kind)| (format!("{} {number}", kind.0), kind.1.clone()));
    let (texts, labels): (Vec<_>, Vec<_>) = rows.unzip();
    Labelled::texts_with_several_labels(&texts, &labels).unwrap()
}

pub fn pairs() -> Vec<(String, String)> {
    ('a'..='h').zip('1'..).map(|(a, b)| (format!("where is {a}?"), format!("in the {b}"))).collect()
}

#[test]
fn a_classifier_learns_one_label_or_several_and_keeps_them_in_its_folder() {
    let tunings = [
        (quick("bert"), topics()),
        (quick("bert-tagger").pooled_head(), topics()),
        (quick("gpt2"), topics()),
        (quick("bert-classifier"), tags()),
    ];
    for (tuning, examples) in tunings {
        let (train, test) = examples.split(0.2, 0).unwrap();
        assert_eq!([train.count(), test.count()], [48, 12]);
        let tuned = tuning.classifier(&train).unwrap();
        let folder = tempdir().unwrap();
        tuned.save(&folder).unwrap();
        let loaded = Classifier::load(&folder).unwrap();
        assert_eq!(loaded.labels(), examples.labels());
        assert_eq!(loaded.evaluate(&test).unwrap().accuracy, 1.0);
        assert_eq!(loaded.classify(&["the cat"]).unwrap(), tuned.classify(&["the cat"]).unwrap());
    }
}

#[test]
fn every_family_of_encoders_learns_labels() {
    for model in ENCODERS {
        let classifier = quick(model).classifier(&topics()).unwrap();
        assert_eq!(classifier.evaluate(&topics()).unwrap().accuracy, 1.0, "{model}");
    }
}

#[test]
fn a_stopped_tuning_resumes_to_the_same_bits_on_other_threads() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let tuning = || {
        let path = path.clone();
        quick("bert").epochs(4).trainer(|trainer| trainer.checkpoint(path))
    };
    let stop = |step: u64| Ok(if step == 3 { Control::Stop } else { Control::Continue });
    let stopping = tuning().trainer(move |own| own.on_step(move |step, _| stop(step.step)));
    stopping.batch_size(4).threads(1).embedder(&pairs()).unwrap();
    let resumed = tuning().batch_size(4).threads(2).embedder(&pairs()).unwrap();
    let whole = quick("bert").epochs(4).batch_size(4).embedder(&pairs()).unwrap();
    assert_same_bits("resumed", resumed.network(), whole.network());
}

#[test]
fn frozen_layers_stay_and_the_others_learn() {
    let before = Loader::new(fixture("bert")).load().unwrap();
    let tuning = || quick("bert").epochs(1).freeze("embeddings");
    let classifier = tuning().classifier(&topics()).unwrap();
    let embedder = tuning().embedder(&pairs()).unwrap();
    for after in [classifier.network(), embedder.network()] {
        let stays =
            |name| before.param(name).unwrap().value() == after.param(name).unwrap().value();
        assert!(stays("embeddings.word_embeddings.weight"));
        assert!(!stays("encoder.layer.0.output.dense.weight"));
    }
}

/// Returns the cosine of each first text with each second text, in `f64`.
fn cosines(embedder: &Embedder) -> Array2<f64> {
    let (firsts, seconds): (Vec<_>, Vec<_>) = pairs().into_iter().unzip();
    let [firsts, seconds] = [("query", firsts), ("document", seconds)].map(|(prompt, texts)| {
        let vectors = embedder.embed_as(prompt, &texts).unwrap().mapv(f64::from);
        &vectors / &vectors.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1))
    });
    firsts.dot(&seconds.t())
}

/// Returns an embedder without dropout, which has the prompts that [`cosines`] uses.
fn steady_embedder() -> TempDir {
    let model = tiny_model("two dense");
    set(
        &model,
        "config.json",
        json!({"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}),
    );
    let prompts = json!({"prompts": {"query": "how ", "document": "the cat "}});
    set(&model, "config_sentence_transformers.json", prompts);
    model
}

#[test]
fn pairs_with_one_label_are_not_each_others_negatives() {
    let model = steady_embedder();
    let labels = ["a", "b", "a", "c", "a", "b", "d", "d"];
    let scores = 20.0 * cosines(&Embedder::load(&model).unwrap());
    let counted = Array2::from_shape_fn(scores.dim(), |(own, other)| {
        f64::from(own == other || labels[own] != labels[other])
    });
    let totals = (scores.exp() * counted).sum_axis(Axis(1));
    let expected = (totals.ln() - scores.diag()).mean().unwrap();

    let mut loss = f64::NAN;
    let tuning = Tuning::new(&model).epochs(1).prompts("query", "document").trainer(|trainer| {
        trainer.on_step(|step, _| {
            loss = step.loss;
            Ok(Control::Continue)
        })
    });
    tuning.embedder_with_labels(&pairs(), &labels).unwrap();
    assert!((loss - expected).abs() < 1e-4, "{loss} is not {expected}");
}

#[test]
fn labels_that_all_differ_change_nothing() {
    // The last batch has a single pair.
    let tuning = || quick("bert").epochs(2).batch_size(7);
    let labels: Vec<_> = pairs().into_iter().map(|pair| pair.0).collect();
    let labelled = tuning().embedder_with_labels(&pairs(), &labels).unwrap();
    assert_same_bits(
        "labelled",
        labelled.network(),
        tuning().embedder(&pairs()).unwrap().network(),
    );
}

#[test]
fn an_embedder_learns_its_pairs_by_the_ranking_loss_and_keeps_its_modules() {
    let model = steady_embedder();
    let scores = 20.0 * cosines(&Embedder::load(&model).unwrap());
    let expected_loss = (scores.exp().sum_axis(Axis(1)).ln() - scores.diag()).mean().unwrap();

    let mut losses = Vec::new();
    let tuning = Tuning::new(&model).epochs(150).learning_rate(5e-3).prompts("query", "document");
    let tuning = tuning.trainer(|trainer| {
        trainer.on_step(|step, _| {
            losses.push(step.loss);
            Ok(Control::Continue)
        })
    });
    let folder = tempdir().unwrap();
    tuning.embedder(&pairs()).unwrap().save(&folder).unwrap();
    assert!((losses[0] - expected_loss).abs() < 1e-4, "{} is not {expected_loss}", losses[0]);

    let tuned = Embedder::load(&folder).unwrap();
    assert_eq!(tuned.dimensions(), 8);
    for (own, row) in cosines(&tuned).outer_iter().enumerate() {
        assert!(row.iter().all(|&cosine| cosine <= row[own]), "pair {own}: {row}");
    }
}

#[test]
fn a_classifier_drops_what_only_sentence_transformers_would_apply() {
    let model = tiny_model("default prompt");
    set(&model, "sentence_bert_config.json", json!({"max_seq_length": 9}));
    let tuned = Tuning::new(&model).epochs(1).classifier(&topics()).unwrap();
    let inputs = |tokenizer: &Tokenizer| {
        tokenizer.encode(&["the cat ".repeat(9)]).unwrap().predict(tuned.network()).unwrap()
    };
    let plain = Tokenizer::load(fixture("bert")).unwrap().max_tokens(9);
    assert_eq!(inputs(tuned.tokenizer().unwrap()), inputs(&plain));
}

#[test]
fn examples_and_settings_that_teach_nothing_are_refused() {
    assert_refused(Labelled::texts(&["a", "b"], &["x"]), &["labels", "2 examples", "1"]);
    assert_refused(Labelled::texts(&[""; 0], &[""; 0]), &["examples", "at least one"]);
    let spans = |spans: &[_]| Labelled::spans(&["ok", "Zoë met Al"], &[&[], spans]);
    assert_refused(spans(&[(0..3, "x")]), &["text 1", "0..3", "whole characters"]);
    assert_refused(spans(&[(9..12, "x")]), &["9..12", "11 bytes"]);
    assert_refused(spans(&[(4..5, "x")]), &["4..5", "white space"]);
    assert_refused(spans(&[(5..11, "x"), (0..8, "y")]), &["5..11", "ends at 8"]);
    assert_refused(quick("bert").classifier(&spans(&[]).unwrap()), &["labels", "at least 1"]);
    assert_refused(quick("bert").classifier(&spans(&[(0..4, "O")]).unwrap()), &["`O`"]);
    let one_class = Labelled::texts(&["a", "b"], &["x", "x"]).unwrap();
    assert_refused(quick("bert").classifier(&one_class), &["labels", "at least 2"]);

    assert_refused(quick("bert").epochs(0).classifier(&topics()), &["epochs"]);
    assert_refused(quick("bert").head_learning_rate(0.0).classifier(&topics()), &["head_learning"]);
    assert_refused(quick("bert").freeze("decoder").classifier(&topics()), &["decoder"]);
    assert_refused(quick("bert").prompts("query", "query").classifier(&topics()), &["prompts"]);
    assert_refused(quick("bert").batch_size(1).embedder(&pairs()), &["batch_size", "negative"]);
    assert_refused(quick("bert").embedder(&pairs()[..1]), &["pairs", "negative"]);
    let labelled = |labels: &[&str]| quick("bert").embedder_with_labels(&pairs(), labels);
    assert_refused(labelled(&["a", "b"]), &["labels", "8 pairs", "2"]);
    assert_refused(labelled(&["a"; 8]), &["different labels", "negative"]);
}
