//! `generation_config.json`, and the settings that overrule it.

use std::collections::BTreeSet;
use std::fs;

use gemmnet::ndarray::array;
use gemmnet::network::Sampler;
use gemmnet::tasks::{Generator, ReplySettings};
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{fifty, llama_with, prompts, tiny, written};
use crate::common::assert_refused;
use crate::tasks::folders::with_settings;

fn published(settings: Value) -> Generator {
    llama_with("generation_config.json", settings).unwrap()
}

fn tokens(generator: &Generator, settings: ReplySettings) -> Vec<usize> {
    written(generator, &settings).tokens().to_vec()
}

#[test]
fn each_published_setting_does_what_the_callers_does() {
    let plain = tiny("llama");
    let sampled = || fifty().temperature(1.0);
    let mut texts = BTreeSet::new();
    for (settings, same) in [
        (json!({"temperature": 3.0, "num_beams": 1, "bad_words_ids": []}), fifty()),
        (json!({"do_sample": true}), sampled()),
        (json!({"do_sample": true, "temperature": 0.5}), fifty().temperature(0.5)),
        (json!({"do_sample": true, "top_k": 0}), sampled().top_k(9999)),
        (json!({"do_sample": true, "top_k": 3}), fifty().top_k(3)),
        (json!({"do_sample": true, "top_p": 0.4}), fifty().top_p(0.4)),
        (json!({"do_sample": true, "min_p": 0.5}), fifty().min_p(0.5)),
        (json!({"repetition_penalty": 2.0}), fifty().repetition_penalty(2.0)),
    ] {
        let found = tokens(&published(settings.clone()), fifty());
        assert_eq!(found, tokens(&plain, same), "{settings}");
        assert!(texts.insert(found), "{settings} changes nothing");
    }
    let overruled = tokens(&published(json!({"do_sample": true})), fifty().temperature(0.0));
    assert_eq!(overruled, tokens(&plain, fifty()));
}

#[test]
fn published_lengths_stop_strings_and_suppressed_tokens_count() {
    let plain = written(&tiny("llama"), &fifty());
    let before = plain.prompt_tokens();
    let first = plain.tokens()[0];
    let of = |settings| tokens(&published(settings), ReplySettings::new());
    assert_eq!(of(json!({"max_new_tokens": 7, "max_length": 999})), plain.tokens()[..7]);
    assert_eq!(of(json!({"max_length": before + 5})), plain.tokens()[..5]);
    let too_short = published(json!({"max_length": before}));
    assert_refused(too_short.generate(&prompts()[0]), &["max_length", "max_tokens"]);
    assert_eq!(tokens(&too_short, fifty()), plain.tokens());

    let ends = Vec::from_iter(0..200);
    for settings in [json!({"min_new_tokens": 9}), json!({"min_length": before + 9})] {
        let mut settings = settings;
        settings["eos_token_id"] = json!(ends);
        assert!(of(settings)[..9].iter().all(|token| *token >= 200));
    }
    assert!(!of(json!({"suppress_tokens": [first], "max_new_tokens": 50})).contains(&first));
    assert_ne!(of(json!({"begin_suppress_tokens": [first], "max_new_tokens": 1})), [first]);
    let letter = plain.text().chars().find(char::is_ascii).unwrap();
    for stop in [json!(letter), json!([letter])] {
        let reply = written(&published(json!({"stop_strings": stop})), &fifty());
        assert_eq!(reply.text(), plain.text().split(letter).next().unwrap());
    }
}

#[test]
fn an_older_model_has_its_settings_in_its_configuration() {
    let folder = with_settings("decoders/llama", json!({"max_length": 30}));
    fs::remove_file(folder.path().join("generation_config.json")).unwrap();
    let saved = tempdir().unwrap();
    Generator::load(&folder).unwrap().save(&saved).unwrap();
    let reply = written(&Generator::load(&saved).unwrap(), &ReplySettings::new());
    assert_eq!(reply.prompt_tokens() + reply.tokens().len(), 30);
}

#[test]
fn a_seed_fixes_the_draws() {
    let generator = tiny("qwen2");
    let with_seed = |seed| tokens(&generator, fifty().temperature(1.0).seed(seed));
    assert_eq!(with_seed(1), with_seed(1));
    assert_ne!(with_seed(1), with_seed(2));
}

#[test]
fn min_p_keeps_the_tokens_that_are_nearly_as_likely_as_the_best() {
    let logits = array![0.1_f32, 0.4, 0.3, 0.19, 0.01].ln().to_vec();
    let mut sampler = Sampler::new(0).min_p(0.5);
    let drawn = BTreeSet::from_iter((0..200).map(|_| sampler.sample(&logits).unwrap()));
    assert_eq!(drawn, [1, 2].into());
}

#[test]
fn a_published_setting_that_is_not_implemented_or_is_wrong_is_named() {
    let all = json!({
        "num_beams": 4,
        "no_repeat_ngram_size": 3,
        "typical_p": 0.5,
        "bad_words_ids": [[5]],
        "forced_bos_token_id": 0,
        "token_healing": true,
        "cache_implementation": "quantized",
        "temperature": -1,
        "top_p": 2,
        "top_k": "many",
        "repetition_penalty": 0,
        "stop_strings": 5,
    });
    for (key, value) in all.as_object().unwrap() {
        let generator = llama_with("generation_config.json", json!({key: value}));
        assert_refused(generator, &["generation_config.json", key]);
    }
}

#[test]
fn a_callers_setting_that_is_out_of_range_is_named() {
    let generator = tiny("llama");
    for (settings, named) in [
        (fifty().temperature(f32::NAN), "temperature"),
        (fifty().top_p(1.5), "top-p"),
        (fifty().min_p(-1.0), "min-p"),
        (fifty().repetition_penalty(0.0), "repetition penalty"),
        (fifty().max_tokens(0), "max_tokens"),
        (fifty().stop_at(""), "stop string"),
    ] {
        assert_refused(generator.start("x", &settings), &[named]);
    }
    let unlimited = fifty().max_tokens(usize::MAX).top_k(usize::MAX);
    assert!(written(&generator, &unlimited).stop_reason().is_some());
}
