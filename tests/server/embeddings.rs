//! `/v1/embeddings`.

use base64::prelude::{BASE64_STANDARD, Engine};
use gemmnet::tasks::Embedder;
use serde_json::{Value, json};

use crate::models::{EMBEDDINGS, assert_close, each, serve_fixture};
use crate::process::{Server, at_once};
use crate::tasks::cases::{assert_alike, find, tiny_model};
use crate::tasks::folders::fixture;

#[test]
fn the_vectors_are_those_of_sentence_transformers() {
    // The last has a language model's head, and is known for an embedder by its modules.
    for name in ["dense", "named prompt", "last token, padded left"] {
        let case = find("tiny.json", name);
        let server = Server::start(tiny_model(name).path(), &[]);
        let request = json!({"input": case["inputs"], "prompt_name": case["prompt"]});
        let answer = server.post(EMBEDDINGS, request).json();
        assert_alike(name, &each(&answer["data"], "embedding"), &case["expected"]);
        assert_eq!(each(&answer["data"], "index"), json!([0, 1, 2, 3, 4]));
    }
}

#[test]
fn base64_holds_the_same_floats_and_the_answer_says_what_was_read() {
    let server = serve_fixture("bert");
    let embedder = Embedder::load(fixture("bert")).unwrap();
    let tokenizer = embedder.tokenizer().unwrap();
    let texts = ["the cat".to_owned(), "my card ".repeat(500)];
    let request = json!({"input": texts, "encoding_format": "base64", "dimensions": 12});
    let answer = server.post(EMBEDDINGS, request).json();

    for (index, expected) in embedder.embed(&texts).unwrap().outer_iter().enumerate() {
        let bytes = BASE64_STANDARD.decode(answer["data"][index]["embedding"].as_str().unwrap());
        let bytes = bytes.unwrap();
        let floats = bytes.as_chunks().0.iter().map(|&float| f32::from_le_bytes(float));
        assert_eq!(Vec::from_iter(floats), expected.to_vec());
    }
    let tokens = tokenizer.ids(&texts[0]).unwrap().len() + 2 + tokenizer.limit();
    assert_eq!(answer["usage"], json!({"prompt_tokens": tokens, "total_tokens": tokens}));
    assert_eq!(answer["truncated"], json!([1]));
}

#[test]
fn clients_at_once_each_get_their_own_vectors_whatever_the_others_send() {
    let folder = tiny_model("named prompt");
    let server = Server::start(folder.path(), &[]);
    let embedder = Embedder::load(&folder).unwrap();
    at_once(32, |client| {
        // The first request takes several batches.
        let count = if client == 0 { 2048 } else { 1 + client % 3 };
        let texts = Vec::from_iter((0..count).map(|text| format!("card {client} is cat {text}")));
        let prompt = ["query", "topic", "document", "unknown"][client % 4];
        let answer = server.post(EMBEDDINGS, json!({"input": texts, "prompt_name": prompt}));
        if prompt == "unknown" {
            assert_eq!(answer.assert_refused(400, "query, topic")["param"], "prompt_name");
            return;
        }
        let vectors: Vec<Value> = serde_json::from_value(answer.json()["data"].take()).unwrap();
        assert_eq!(vectors.len(), count);
        for (text, found) in texts.iter().zip(vectors).step_by(1 + count / 50) {
            assert_close(&found["embedding"], embedder.embed_as(prompt, &[text]).unwrap(), 1e-5);
        }
    });
}

#[test]
fn token_ids_are_refused_with_the_cure() {
    let server = serve_fixture("bert");
    for input in ["[[5, 6], [7]]", "[ 5, 6 ]"] {
        let request = format!(r#"{{"model": "text-embedding-ada-002", "input": {input}}}"#);
        server.post(EMBEDDINGS, request).assert_refused(400, "check_embedding_ctx_length=False");
    }
    server.post(EMBEDDINGS, json!({"input": ["a", [5, 6]]})).assert_refused(400, "input[1]");
    server.post(EMBEDDINGS, json!({"input": ["5"]})).json();
}

#[test]
fn a_classifier_of_pictures_embeds_them_on_request() {
    let server = Server::start(fixture("vision/vit"), &["--task", "embed"]);
    let picture = BASE64_STANDARD.encode(std::fs::read(fixture("cat.png")).unwrap());
    let answer = server.post(EMBEDDINGS, json!({"input": picture})).json();
    let embedder = Embedder::load(fixture("vision/vit")).unwrap();
    let expected = embedder.embed_pictures(&[fixture("cat.png")]).unwrap();
    assert_close(&answer["data"][0]["embedding"], expected, 0.0);
    server.post(EMBEDDINGS, json!({"input": "a cat"})).assert_refused(400, "reads pictures");
}
