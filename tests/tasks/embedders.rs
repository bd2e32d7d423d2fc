//! Vectors of texts.

use std::fs;
use std::sync::{Arc, Mutex};
use std::thread;

use gemmnet::Network;
use gemmnet::models::{self, Loader};
use gemmnet::ndarray::Array2;
use gemmnet::tasks::Embedder;
use serde_json::json;
use tempfile::tempdir;

use crate::common::{assert_close, assert_refused};
use crate::tasks::cases::{check_tiny, check_tiny_on, tiny_model};
use crate::tasks::folders::{fixture, set};

/// Returns texts of many lengths, in no order of length.
fn texts(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{}{number}", "the cat ".repeat(number * 7 % 11))).collect()
}

#[test]
fn the_pooling_is_the_folders() {
    ["no modules", "first token", "largest values"].into_iter().for_each(check_tiny);
}

#[test]
fn a_decoder_gives_its_last_token_whichever_side_python_pads() {
    for name in ["last token, padded left", "last token, padded right", "decoder without modules"] {
        check_tiny(name);
        let saved = tempdir().unwrap();
        Embedder::load(tiny_model(name)).unwrap().save(&saved).unwrap();
        check_tiny_on(name, saved.path());
    }
}

#[test]
fn a_decoders_network_takes_padding_on_either_side() {
    let embedder = Embedder::load(fixture("decoders/qwen3")).unwrap();
    let ids = embedder.tokenizer().unwrap().ids("cat 7").unwrap();
    let padding = [0; 3];
    let padded = |row: &[usize]| {
        let rows = [row, &padding, &padding, row].concat();
        Array2::from_shape_vec((2, row.len() + padding.len()), rows).unwrap()
    };
    let mask = padded(&vec![1; ids.len()]);
    let inputs = [("input_ids", &padded(&ids) as _), ("attention_mask", &mask as _)];
    let found = embedder.network().predict_named(&inputs).unwrap();
    assert_close("vectors", &found["embedding"], &embedder.embed(&["cat 7"; 2]).unwrap(), 1e-5);
}

#[test]
fn the_length_is_that_of_sentence_transformers_whatever_the_tokenizer_says() {
    check_tiny("shorter length");
}

#[test]
fn dense_and_normalize_modules_are_applied_in_their_order() {
    ["dense", "two dense"].into_iter().for_each(check_tiny);
}

#[test]
fn prompts_are_applied() {
    ["default prompt", "prompt left out", "named prompt"].into_iter().for_each(check_tiny);
    let embedder = Embedder::load(tiny_model("prompt left out")).unwrap();
    assert_eq!(embedder.embed_as("topic", &["cat"]).unwrap(), embedder.embed(&["cat"]).unwrap());
    assert_refused(
        embedder.embed_as("query", &["cat"]),
        &["include_prompt", "default_prompt_name"],
    );
    assert_refused(embedder.embed_as("title", &["cat"]), &["prompt", "title", "document, query"]);
}

#[test]
fn every_module_comes_back_from_a_folder_and_from_one_file() {
    let saved = tempdir().unwrap();
    // Each takes the place of the one before it.
    for name in ["two dense", "dense", "largest values", "prompt left out"] {
        let bytes = Embedder::load(tiny_model(name)).unwrap().network().to_bytes().unwrap();
        Embedder::new(Network::from_bytes(&bytes).unwrap()).unwrap().save(&saved).unwrap();
        check_tiny_on(name, saved.path());
    }
    assert!(!saved.path().join("2_Dense").exists() && !saved.path().join("4_Dense").exists());
}

#[test]
fn a_new_tokenizer_leaves_the_dense_weights_in_their_folder() {
    let folder = tiny_model("dense");
    let tokenizer = models::Tokenizer::load(&folder).unwrap();
    tokenizer.max_tokens(63).save(&folder).unwrap();
    assert_eq!(Embedder::load(&folder).unwrap().dimensions(), 7);
}

#[test]
fn a_dense_module_that_cannot_be_applied_is_refused_by_name() {
    let settings = [
        (json!({"activation_function": "torch.nn.Mish"}), "Mish"),
        (json!({"use_residual": true}), "use_residual"),
        (json!({"module_output_name": "scores"}), "module_output_name"),
        (json!({"in_features": 11}), "in_features"),
        (json!({"out_features": 16_000_000}), "linear.weight"),
        (json!({"bias": false}), "linear.bias"),
    ];
    for (settings, cause) in settings {
        let folder = tiny_model("dense");
        set(&folder, "2_Dense/config.json", settings);
        assert_refused(Embedder::load(&folder), &["2_Dense", cause]);
    }
    let folder = tiny_model("dense");
    let body = models::load(&folder).unwrap();
    assert_refused(models::save(&body, tempdir().unwrap()), &["2_Dense", "`embedding`"]);
    let weights = folder.path().join("2_Dense/model.safetensors");
    fs::rename(&weights, weights.with_file_name("pytorch_model.bin")).unwrap();
    assert_refused(Embedder::load(&folder), &["2_Dense", "pickle"]);
}

#[test]
fn a_text_has_the_same_vector_alone_and_among_thousands() {
    for model in ["bert", "gpt2", "decoders/qwen3"] {
        let embedder = Embedder::load(fixture(model)).unwrap();
        let mut texts = texts(2100);
        texts[1030].clear();
        let vectors = embedder.embed(&texts).unwrap();
        assert!(vectors.iter().all(|value| value.is_finite()));
        for row in [0, 1, 700, 1023, 1024, 1030, 2099] {
            let alone = embedder.embed(&[&texts[row]]).unwrap();
            assert_close(&texts[row], &vectors.row(row), &alone.row(0), 1e-5);
        }
        assert_eq!(embedder.embed(&texts[..0]).unwrap().dim(), (0, embedder.dimensions()));
    }
}

#[test]
fn many_threads_share_one_embedder_and_get_the_same_bits() {
    let texts = texts(200);
    let expected = Embedder::load(fixture("bert")).unwrap().threads(1).embed(&texts).unwrap();
    let embedder = Embedder::load(fixture("bert")).unwrap().threads(3);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..3).for_each(|_| assert_eq!(embedder.embed(&texts).unwrap(), expected))
            });
        }
    });
}

#[test]
fn one_notice_counts_all_texts_that_were_cut() {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&notices);
    let net = Loader::new(fixture("bert")).embedding().max_tokens(4).load().unwrap();
    let embedder = Embedder::new(net).unwrap();
    let embedder = embedder.on_notice(move |notice| sink.lock().unwrap().push(notice.to_owned()));
    embedder.embed(&["the cat"]).unwrap();
    embedder.embed(&["the cat", "where is my card"].repeat(600)).unwrap();
    assert_eq!(*notices.lock().unwrap(), ["600 of 1200 texts were cut to 4 tokens"]);
}
