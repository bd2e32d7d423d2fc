//! Texts that are far longer than a model takes.

use gemmnet::models::Tokenizer;
use serde_json::json;

use crate::child;
use crate::folders::{copy_of, fixture, set};
use crate::texts::{ids_of, input_of};

#[test]
fn a_huge_line_costs_only_the_tokens_that_are_kept() {
    // The largest text takes 4 MB, and all its tokens would take a hundred times as much.
    child::within_memory(40, |_| {
        for model in ["bert", "gpt2"] {
            let tokenizer = Tokenizer::load(fixture(model)).unwrap();
            for unit in ["the cat ", "a", " ", "東京", "я"] {
                let line = |bytes: usize| format!("my {} card", unit.repeat(bytes / unit.len()));
                let expected = ids_of(&tokenizer, &line(1200));
                assert_eq!(ids_of(&tokenizer, &line(4_000_000)), expected, "{model}: {unit:?}");
            }
        }
    });
}

#[test]
fn the_tokens_that_are_kept_are_those_of_the_whole_text() {
    let words = ["the ", "cat", "ing ", "  ", "東", "é", "\n", "card, ", "\u{200b}"];
    for (model, special) in [("bert", 1), ("gpt2", 0)] {
        for side in ["right", "left"] {
            let folder = copy_of(model);
            set(&folder, "tokenizer_config.json", json!({"truncation_side": side}));
            let tokenizer = Tokenizer::load(&folder).unwrap();
            for gap in [0, 900, 3000, 20_000] {
                let word = |at: usize| words[(at * at / 7 + gap) % words.len()];
                let gap = "\u{200b} ".repeat(gap);
                let text = format!("my{gap}{}{gap}my", String::from_iter((0..4000).map(word)));
                let all = tokenizer.ids(&text).unwrap();
                let kept = 64 - 2 * special;
                let start = if side == "left" { all.len() - kept } else { 0 };
                let found = ids_of(&tokenizer, &text);
                assert_eq!(found[special..64 - special], all[start..][..kept], "{model}, {side}");
            }
        }
    }
}

#[test]
fn of_two_long_texts_the_one_with_more_tokens_keeps_the_odd_one() {
    let tokenizer = Tokenizer::load(fixture("bert")).unwrap().max_tokens(6);
    let ids = |first: String, second: String| {
        input_of(&tokenizer.encode_pairs(&[(first, second)]).unwrap(), "input_ids")
    };
    assert_eq!(ids("a ".repeat(9001), "where ".repeat(9000)), [2, 19, 19, 3, 14, 3]);
    assert_eq!(ids("a ".repeat(9000), "where ".repeat(9000)), [2, 19, 3, 14, 14, 3]);
    assert_eq!(ids("where ".repeat(9000), "a ".repeat(2000)), [2, 14, 14, 3, 19, 3]);
    assert_eq!(ids("a ".repeat(2000), "where ".repeat(9000)), [2, 19, 3, 14, 14, 3]);
    assert_eq!(ids("where ".repeat(9000), "a".to_owned()), [2, 14, 14, 3, 19, 3]);
}
