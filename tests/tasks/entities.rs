//! Entities, and their places in the caller's text.

use std::fs;

use gemmnet::tasks::{Classifier, Labelled, Tuning};
use serde_json::json;
use tempfile::TempDir;

use crate::tasks::cases::{check_tiny, tiny_model};
use crate::tasks::folders::{fixture, set};
use crate::tasks::tuning::quick;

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
fn tokens_of_bytes_make_whole_words_without_their_spaces() {
    // This BERT gets GPT-2's tokenizer, with every token folded into its own vocabulary.
    let folder = tagger_of_words();
    let mut tokenizer = crate::tasks::folders::read_json(fixture("gpt2/tokenizer.json"));
    tokenizer["added_tokens"] = json!([]);
    tokenizer["model"]["merges"] = json!([]);
    for id in tokenizer["model"]["vocab"].as_object_mut().unwrap().values_mut() {
        *id = json!(id.as_u64().unwrap() % 91);
    }
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    let settings = json!({"tokenizer_class": "PreTrainedTokenizerFast"});
    fs::write(folder.path().join("tokenizer_config.json"), settings.to_string()).unwrap();

    let found =
        words(&Classifier::load(&folder).unwrap(), " Zoë,  Jose\u{301}\u{a0}B52 🎉東京 (“x”).");
    let expected =
        ["Zoë", ",", "Jose\u{301}", "B52", "🎉", "東", "京", "(", "“", "x", "”", ")", "."];
    assert_eq!(found, expected);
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
    let tagger = quick("bert").max_tokens(24).classifier(&pets_and_things(3)).unwrap();
    assert_eq!(tagger.labels(), ["O", "B-pet", "I-pet", "B-thing", "I-thing"]);
    let folder = tempfile::tempdir().unwrap();
    tagger.save(&folder).unwrap();
    let tagger = Classifier::load(&folder).unwrap();
    assert_eq!(tagger.evaluate(&pets_and_things(10)).unwrap().f1, 1.0);
    assert_eq!(words(&tagger, "où is card and the cat 27 and the"), ["card", "cat 27"]);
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
    assert!(notice.contains("\" Pari\"") && notice.contains("bytes"), "{notice}");
}
