//! Entities, and their places in the caller's text.

use gemmnet::models::{self, Head, Loader};
use gemmnet::tasks::{Classifier, Labelled, Tuning};
use serde_json::json;
use tempfile::TempDir;

use crate::tasks::cases::{check_tiny, tiny_model};
use crate::tasks::folders::{fixture, set};
use crate::tasks::tuning::{ENCODERS, quick};

/// Returns a tagger for which every word is an entity.
fn tagger_of_words() -> TempDir {
    let folder = tiny_model("entities");
    let labels = json!({"0": "B-A", "1": "B-B", "2": "B-C", "3": "B-D", "4": "B-E"});
    set(&folder, "config.json", json!({"id2label": labels}));
    folder
}

fn words<'t>(tagger: &Classifier, text: &'t str) -> Vec<&'t str> {
    tagger.entities(&[text]).unwrap()[0].iter().map(|entity| &text[entity.span.clone()]).collect()
}

#[test]
fn entities_among_accents_and_emoji_are_those_of_the_pipeline() {
    check_tiny("entities");
}

#[test]
fn a_text_of_any_length_has_each_word_labelled_once() {
    let tagger = Classifier::load(tagger_of_words()).unwrap();
    let text: String = (0..5000).map(|number| format!("café{number} 🎉 ")).collect();
    assert_eq!(words(&tagger, &text), Vec::from_iter(text.split_whitespace()));
    assert_eq!(tagger.entities(&["", " \n"]).unwrap(), [[], []]);
    assert_eq!(words(&tagger, &"é".repeat(40_000)).concat().len(), 80_000);
}

#[test]
fn the_tokens_of_every_family_make_whole_words_without_their_spaces() {
    let text = " Zoë,  Jose\u{301}e\u{a0}B52 🎉東京 (“x”).";
    let expected =
        ["Zoë", ",", "Jose\u{301}e", "B52", "🎉", "東", "京", "(", "“", "x", "”", ")", "."];
    // This tiny vocabulary makes one token of each run of unknown characters, and no word splits a token.
    let fused = ["Zoë,", "Jose\u{301}e", "B52", "🎉東京", "(“", "x", "”)."];
    for model in ENCODERS {
        let expected = if model == "encoders/xlm-roberta" { &fused[..] } else { &expected };
        let loader = Loader::new(fixture(model)).head(Head::TokenClassification);
        let folder = tempfile::tempdir().unwrap();
        models::save(&loader.new_head_for(&["B-A", "B-B"]).load().unwrap(), &folder).unwrap();
        assert_eq!(words(&Classifier::load(&folder).unwrap(), text), expected, "{model}");
    }
}

/// Returns texts in which a pet is the word `cat` and any number after it, and a thing is `card`.
pub fn pets_and_things(repeats: usize) -> Labelled {
    let mut texts = Vec::new();
    let mut spans = Vec::new();
    for number in 0..40 {
        let mut text = "🎉 où is ".repeat(number % 3);
        let mut own = Vec::new();
        for _ in 0..repeats {
            let mut entities =
                [(format!("cat {}", 10 + number), "pet"), ("card".to_owned(), "thing")];
            entities.rotate_left(number % 2);
            for (words, label) in entities {
                own.push((text.len()..text.len() + words.len(), label));
                text.extend([&words, " and the "]);
            }
        }
        texts.push(text);
        spans.push(own);
    }
    Labelled::spans(&texts, &spans).unwrap()
}

#[test]
fn a_tagger_learns_new_labels_from_spans_in_texts_longer_than_the_model() {
    let tagger = quick("bert").epochs(30).max_tokens(24).classifier(&pets_and_things(3)).unwrap();
    assert_eq!(tagger.labels(), ["O", "B-pet", "I-pet", "B-thing", "I-thing"]);
    let folder = tempfile::tempdir().unwrap();
    tagger.save(&folder).unwrap();
    let tagger = Classifier::load(&folder).unwrap();
    assert_eq!(tagger.evaluate(&pets_and_things(10)).unwrap().f1, 1.0);
    assert_eq!(words(&tagger, "où is card and the cat 27 and the"), ["card", "cat 27"]);
}

#[test]
fn white_space_at_the_ends_of_a_span_does_not_make_an_answer_wrong() {
    let tagger = Classifier::load(tagger_of_words()).unwrap();
    let text = " \u{a0}cat\n";
    let found = tagger.entities(&[text]).unwrap();
    let examples = Labelled::spans(&[text], &[[(0..text.len(), &found[0][0].label)]]).unwrap();
    assert_eq!(tagger.evaluate(&examples).unwrap().f1, 1.0);
}

#[test]
fn spans_that_count_characters_get_a_notice() {
    let (sender, notices) = std::sync::mpsc::channel();
    let examples = Labelled::spans(&["café in Paris"], &[[(8..13, "place")]]).unwrap();
    let tuning = Tuning::new(fixture("bert"));
    tuning
        .on_notice(move |own| sender.send(own.to_owned()).unwrap())
        .classifier(&examples)
        .unwrap();
    let notice = notices.try_recv().unwrap();
    assert!(notice.contains("\"Pari\"") && notice.contains("bytes"), "{notice}");
}
