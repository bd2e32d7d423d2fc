//! `gemmnet classify`.

use std::fs;

use gemmnet::loss::Link;
use gemmnet::models::{self, Loader};
use gemmnet::ndarray::ArrayView1;
use serde_json::{Value, json};

use crate::shell::{Shell, lines_of};
use crate::tasks::cases::assert_alike;
use crate::tasks::folders::fixture;

#[test]
fn labels_and_scores_are_those_of_transformers() {
    let (shell, case) = Shell::with_case("one label");
    let answers = shell.pipe(lines_of(&case["inputs"]), "classify model --top 3 --json").json();
    let scores = answers.iter().map(|answer| -> Value {
        let labels = answer["labels"].as_array().unwrap();
        labels.iter().map(|own| json!([own["label"], own["score"]])).collect()
    });
    assert_alike("labels", &scores.collect(), &case["expected"]);
    assert_eq!(answers[0]["text"], case["inputs"][0]);

    let printed = shell.run("classify model --text Where~is~my~card?");
    assert_eq!(printed.lines(), ["bad\t0.4296\tWhere is my card?"]);
}

#[test]
fn entities_are_those_of_transformers_and_count_characters() {
    let (shell, case) = Shell::with_case("entities");
    let text = case["inputs"][0].as_str().unwrap();
    let byte = |character: &Value| -> usize {
        text.chars().take(character.as_u64().unwrap() as usize).map(char::len_utf8).sum()
    };
    let answer = &shell.pipe(text, "classify model --json").json()[0];
    let entities = answer["entities"].as_array().unwrap();
    let found = entities.iter().map(|own| {
        let span = byte(&own["start"])..byte(&own["end"]);
        assert_eq!(own["text"], text[span.clone()]);
        json!([format!("{} {span:?}", own["label"].as_str().unwrap()), own["score"]])
    });
    assert_alike("entities", &found.collect(), &case["expected"][0]);

    let printed = shell.pipe(format!("\n{text}"), "classify model");
    assert_eq!(
        (printed.lines().len(), printed.lines()[0]),
        (entities.len(), "LOC\t0.8154\tZoë\t2")
    );
    shell.assert_refused("classify model --top 2", "--top is for labels");
}

#[test]
fn a_model_of_several_labels_names_each_that_applies() {
    let shell = Shell::new();
    let mut net = Loader::new(fixture("bert")).new_head_for(&["a", "b", "c"]).load().unwrap();
    net.set_link("logits", Link::Sigmoid).unwrap();
    for (biases, labels) in [([9.0, -9.0, 5.0], "a,c"), ([-9.0; 3], "")] {
        net.param_mut("classifier.bias").unwrap().value_mut().assign(&ArrayView1::from(&biases));
        models::save(&net, shell.path("model")).unwrap();
        assert_eq!(shell.pipe("cat", "classify model").column(0), [labels]);
    }
}

#[test]
fn a_picture_has_its_five_classes_in_order() {
    let shell = Shell::new();
    let printed = shell.run("classify #resnet-basic #cat.png --top 5");
    assert_eq!(printed.lines().len(), 5);
    assert!(printed.column(1).is_sorted_by(|a, b| a >= b), "{}", printed.stdout);

    let both =
        shell.pipe(fs::read(fixture("cat.png")).unwrap(), "classify #resnet-basic #cat.png -");
    assert_eq!(both.column(1), [printed.column(1)[0]; 2]);
    assert_eq!(both.column(2), [fixture("cat.png").to_str().unwrap(), "-"]);
    shell.assert_refused("classify #resnet-basic #texts.json", "PNG or JPEG");
}

#[test]
fn a_model_without_a_classifier_is_refused() {
    Shell::new().assert_refused("classify #bert --text cat", "it can embed texts");
}
