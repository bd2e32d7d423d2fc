//! `/v1/classify` and `/v1/rerank`.

use base64::prelude::{BASE64_STANDARD, Engine};
use gemmnet::tasks::{Classifier, Labelled, Tuning};
use serde_json::{Value, json};

use crate::models::{assert_close, each, serve_fixture};
use crate::process::Server;
use crate::tasks::cases::{assert_alike, find, tiny_model};
use crate::tasks::folders::fixture;

const CLASSIFY: &str = "/v1/classify";
const RERANK: &str = "/v1/rerank";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn texts_get_the_labels_of_transformers() {
    for (name, flags, chosen) in [
        ("one label", &[][..], json!(["bad"])),
        ("several labels", &[], json!(["bad", "good"])),
        ("one output", &["--task", "classify"], Value::Null),
    ] {
        let case = find("tiny.json", name);
        let server = Server::start(tiny_model(name).path(), flags);
        let data = server.post(CLASSIFY, json!({"input": case["inputs"]})).json()["data"].take();
        let pair = |label: &Value| json!([label["label"], label["score"]]);
        let top = |item: &Value| Value::from_iter(items(&item["top"]).map(pair));
        assert_alike(name, &items(&data).map(top).collect(), &case["expected"]);
        assert_alike(name, &pair(&data[3]), &case["expected"][3][0]);
        assert!(chosen.is_null() || data[3]["chosen"] == chosen, "{data}");
    }
}

#[test]
fn entities_are_those_of_transformers_and_count_characters() {
    let case = find("tiny.json", "entities");
    let server = Server::start(tiny_model("entities").path(), &[]);
    let answer = server.post(CLASSIFY, json!({"input": case["inputs"]})).json();
    let in_bytes = |(text, item): (&Value, &Value)| -> Value {
        let text = text.as_str().unwrap();
        let byte = |place: &Value| -> usize {
            text.chars().take(place.as_u64().unwrap() as usize).map(char::len_utf8).sum()
        };
        let entity = |entity: &Value| {
            let span = byte(&entity["start"])..byte(&entity["end"]);
            assert_eq!(entity["text"], text[span.clone()]);
            json!([format!("{} {span:?}", entity["label"].as_str().unwrap()), entity["score"]])
        };
        items(&item["entities"]).map(entity).collect()
    };
    let found = items(&case["inputs"]).zip(items(&answer["data"])).map(in_bytes).collect();
    assert_alike("entities", &found, &case["expected"]);
    server.post(CLASSIFY, json!({"input": "a ".repeat(200_000)})).assert_refused(413, "in parts");
}

#[test]
fn a_picture_comes_as_bytes_or_in_base64() {
    let server = serve_fixture("resnet-basic");
    let classifier = Classifier::load(fixture("resnet-basic")).unwrap();
    let expected = classifier.classify_pictures(&[fixture("cat.png")]).unwrap().remove(0);
    let bytes = std::fs::read(fixture("cat.png")).unwrap();
    let answer = server.post_as(CLASSIFY, "image/png", &bytes).json();
    assert_eq!(answer["data"][0]["label"], expected.best().name);

    let base64 = BASE64_STANDARD.encode(&bytes);
    let request = json!({"input": [base64, format!("data:image/png;base64,{base64}")], "top_k": 2});
    let answer = server.post(CLASSIFY, request).json();
    for index in 0..2 {
        let scores = expected.top(2).into_iter().map(|label| label.score);
        assert_close(&each(&answer["data"][index]["top"], "score"), scores, 1e-5);
    }
    let request = json!({"input": [base64, BASE64_STANDARD.encode(&bytes[..1000])]});
    assert_eq!(server.post(CLASSIFY, request).assert_refused(400, "picture")["param"], "input[1]");
}

#[test]
fn a_tuned_folder_is_served_with_its_labels() {
    let folder = tempfile::tempdir().unwrap();
    let examples = Labelled::texts(&["the cat", "my card"], &["pet", "bank"]).unwrap();
    let classifier = Tuning::new(fixture("bert")).epochs(1).classifier(&examples).unwrap();
    classifier.save(&folder).unwrap();
    let server = Server::start(folder.path(), &[]);
    assert_eq!(server.get("/").json()["labels"], json!(classifier.labels()));

    let answer = server.post(CLASSIFY, json!({"input": "the cat"})).json();
    let expected = classifier.classify(&["the cat"]).unwrap().remove(0);
    assert_eq!(answer["data"][0]["label"], expected.best().name);
    assert_close(&each(&answer["data"], "score"), [expected.best().score], 1e-6);
}

#[test]
fn documents_get_the_scores_of_sentence_transformers_with_the_best_first() {
    let case = find("tiny.json", "sigmoid");
    let server = Server::start(tiny_model("sigmoid").path(), &[]);
    for (pair, expected) in items(&case["inputs"]).zip(items(&case["expected"])) {
        let documents = json!(["no", {"text": pair[1]}, "my card", "the cat"]);
        let request = json!({"query": pair[0], "documents": documents, "return_documents": true});
        let results = server.post(RERANK, request).json()["results"].take();
        let own = items(&results).find(|result| result["index"] == 1).unwrap();
        assert_alike("the score", &own["relevance_score"], expected);
        assert_eq!(own["document"]["text"], pair[1]);
        assert!(items(&results).is_sorted_by_key(|own| -own["relevance_score"].as_f64().unwrap()));

        let request = json!({"query": pair[0], "documents": documents, "top_n": 1});
        let best =
            json!({"index": results[0]["index"], "relevance_score": results[0]["relevance_score"]});
        assert_eq!(server.post(RERANK, request).json()["results"], json!([best]));
    }
    let nothing = server.post(RERANK, json!({"query": "cat", "documents": []}));
    assert_eq!(nothing.json()["results"], json!([]));
}
