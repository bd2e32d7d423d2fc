//! The files around a tokenizer. Every list of tokens is what transformers 5.27 gives.

use std::fs;

use gemmnet::models::Tokenizer;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::assert_refused;
use crate::folders::{copy_of, read_json, set};
use crate::texts::{ids_of, input_of};

const SETTINGS: &str = "tokenizer_config.json";
const SENTENCE_SETTINGS: &str = "sentence_bert_config.json";
const FIVE_WORDS: &str = "the cat is my card";

/// Copies a model with its vocabulary in the older files, in place of `tokenizer.json`.
fn with_plain_vocabulary(model: &str) -> TempDir {
    let folder = copy_of(model);
    let path = |name| folder.path().join(name);
    let vocabulary = read_json(path("tokenizer.json"))["model"].take();
    fs::remove_file(path("tokenizer.json")).unwrap();
    if let Some(merges) = vocabulary["merges"].as_array() {
        let word = |part: &Value| part.as_str().unwrap().to_owned();
        let lines = merges.iter().map(|pair| format!("{} {}\n", word(&pair[0]), word(&pair[1])));
        fs::write(path("merges.txt"), format!("#version: 0.2\n{}", String::from_iter(lines)))
            .unwrap();
        fs::write(path("vocab.json"), vocabulary["vocab"].to_string()).unwrap();
    } else {
        let mut words: Vec<_> = vocabulary["vocab"].as_object().unwrap().iter().collect();
        words.sort_by_key(|word| word.1.as_u64());
        let lines = words.iter().map(|word| format!("{}\n", word.0));
        fs::write(path("vocab.txt"), String::from_iter(lines)).unwrap();
    }
    folder
}

/// With these settings a text must have these tokens, also after the tokenizer is saved elsewhere.
#[track_caller]
fn check(folder: &TempDir, file: &str, settings: Value, text: &str, expected: &[usize]) {
    set(folder, file, settings.clone());
    let tokenizer = Tokenizer::load(folder).unwrap();
    assert_eq!(ids_of(&tokenizer, text), expected, "{settings}");
    let elsewhere = tempfile::tempdir().unwrap();
    fs::copy(folder.path().join("config.json"), elsewhere.path().join("config.json")).unwrap();
    tokenizer.save(&elsewhere).unwrap();
    assert_eq!(ids_of(&Tokenizer::load(&elsewhere).unwrap(), text), expected, "{settings}");
}

fn check_each_setting(copy: fn(&str) -> TempDir) {
    let bert = |settings, text, ids: &[usize]| check(&copy("bert"), SETTINGS, settings, text, ids);
    bert(json!({}), "The Café 東京 [MASK]", &[2, 9, 21, 55, 60, 59, 1, 1, 4, 3]);
    bert(json!({"do_lower_case": false}), "The cat", &[2, 1, 10, 3]);
    bert(json!({"strip_accents": false}), "café cat", &[2, 1, 10, 3]);
    bert(json!({"tokenize_chinese_chars": false}), "東京", &[2, 1, 3]);
    bert(json!({"model_max_length": 4}), FIVE_WORDS, &[2, 9, 10, 3]);
    bert(json!({"model_max_length": 4, "truncation_side": "left"}), FIVE_WORDS, &[2, 13, 11, 3]);
    bert(json!({"split_special_tokens": true}), "[SEP]", &[2, 1, 37, 59, 70, 1, 3]);
    bert(json!({"additional_special_tokens": ["<b>"]}), "cat<b>", &[2, 10, 91, 3]);
    let dog = json!({"91": {"content": "dog", "special": false, "normalized": true}});
    bert(json!({"added_tokens_decoder": dog}), "the Dog", &[2, 9, 91, 3]);
    check(&copy("bert"), "added_tokens.json", json!({"dog": 91}), "the Dog", &[2, 9, 91, 3]);
    let first = json!({"cls_token": "[MASK]"});
    check(&copy("bert"), "special_tokens_map.json", first, "cat", &[4, 10, 3]);

    let gpt2 = |settings, text, ids: &[usize]| check(&copy("gpt2"), SETTINGS, settings, text, ids);
    gpt2(json!({}), "the cat<|endoftext|>", &[83, 256, 220, 66, 262, 263]);
    gpt2(json!({"add_prefix_space": true}), "the cat", &[258, 220, 66, 262]);
}

#[test]
fn every_setting_that_changes_the_tokens_is_applied() {
    check_each_setting(copy_of);
    let generic = json!({"do_lower_case": false, "tokenizer_class": "PreTrainedTokenizerFast"});
    check(&copy_of("bert"), SETTINGS, generic, "The cat", &[2, 9, 10, 3]);
}

#[test]
fn a_plain_vocabulary_gives_the_same_tokens() {
    check_each_setting(with_plain_vocabulary);
    let starts = json!({"add_bos_token": true});
    check(&with_plain_vocabulary("gpt2"), SETTINGS, starts, "the", &[263, 83, 256]);

    let folder = with_plain_vocabulary("bert");
    let pair = Tokenizer::load(&folder).unwrap().encode_pairs(&[("cat", "my card")]).unwrap();
    assert_eq!(input_of(&pair, "input_ids"), [2, 10, 3, 13, 11, 3]);
    assert_eq!(input_of(&pair, "token_type_ids"), [0, 0, 0, 1, 1, 1]);

    let path = folder.path().join("vocab.txt");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace('\n', " \r\n")).unwrap();
    fs::remove_file(folder.path().join(SETTINGS)).unwrap();
    check(&folder, SETTINGS, json!({"max_len": 4}), FIVE_WORDS, &[2, 9, 10, 3]);
}

#[test]
fn the_settings_of_sentence_transformers_come_first() {
    let longer = copy_of("bert");
    set(&longer, SETTINGS, json!({"model_max_length": 3}));
    check(&longer, SENTENCE_SETTINGS, json!({"max_seq_length": 4}), FIVE_WORDS, &[2, 9, 10, 3]);
    let arguments = json!({"tokenizer_args": {"model_max_length": 5}});
    check(&longer, SENTENCE_SETTINGS, arguments, FIVE_WORDS, &[2, 9, 10, 12, 3]);

    let cased = copy_of("bert");
    set(&cased, SETTINGS, json!({"do_lower_case": false}));
    check(&cased, SENTENCE_SETTINGS, json!({"do_lower_case": true}), "The", &[2, 9, 3]);
}

#[test]
fn a_default_prompt_goes_before_each_text() {
    let folder = copy_of("bert");
    let file = "config_sentence_transformers.json";
    check(&folder, file, json!({"prompts": {"query": "where "}}), "cat", &[2, 10, 3]);
    check(&folder, file, json!({"default_prompt_name": "query"}), "cat", &[2, 14, 10, 3]);
    let pair = Tokenizer::load(&folder).unwrap().encode_pairs(&[("cat", "my")]).unwrap();
    assert_eq!(input_of(&pair, "input_ids"), [2, 14, 10, 3, 13, 3]);
}

#[test]
fn a_shorter_length_is_saved() {
    for sentence_settings in [None, Some(json!({"max_seq_length": 9}))] {
        let folder = copy_of("bert");
        sentence_settings.into_iter().for_each(|own| set(&folder, SENTENCE_SETTINGS, own));
        Tokenizer::load(&folder).unwrap().max_tokens(4).save(&folder).unwrap();
        assert_eq!(ids_of(&Tokenizer::load(&folder).unwrap(), FIVE_WORDS), [2, 9, 10, 3]);
        assert_eq!(read_json(folder.path().join(SETTINGS))["model_max_length"], 4);
    }
}

#[test]
fn pairs_have_token_types_only_where_the_model_takes_them() {
    let without_types = copy_of("bert");
    set(&without_types, SETTINGS, json!({"model_input_names": ["input_ids", "attention_mask"]}));
    for folder in [without_types, copy_of("gpt2")] {
        let pair = Tokenizer::load(&folder).unwrap().encode_pairs(&[("cat", "my")]).unwrap();
        assert!(pair.inputs().iter().map(|input| input.0).eq(["input_ids", "attention_mask"]));
    }
}

#[test]
fn a_setting_that_cannot_be_applied_is_named() {
    let cases = [
        (SETTINGS, "truncation_side", json!("middle")),
        (SETTINGS, "model_max_length", json!(-1)),
        (SETTINGS, "added_tokens_decoder", json!({"dog": {"content": "dog"}})),
        (SENTENCE_SETTINGS, "processing_kwargs", json!({"text": {"truncation": false}})),
        ("config_sentence_transformers.json", "default_prompt_name", json!("absent")),
    ];
    for (file, key, value) in cases {
        let folder = copy_of("bert");
        set(&folder, file, json!({key: value}));
        assert_refused(Tokenizer::load(&folder), &[file, key]);
    }
    let folder = with_plain_vocabulary("bert");
    fs::write(folder.path().join("vocab.txt"), "").unwrap();
    assert_refused(Tokenizer::load(&folder), &["vocab.txt", "[UNK]"]);
    set(&folder, SETTINGS, json!({"tokenizer_class": "BertJapaneseTokenizer"}));
    assert_refused(Tokenizer::load(&folder), &["tokenizer_class", "BertJapaneseTokenizer"]);
}
