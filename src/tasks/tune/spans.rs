//! From labelled spans to a label for each token.

use ndarray::aview1;

use crate::data::{Dataset, Ragged};
use crate::error::{Error, Result};
use crate::models::{Tokenizer, Word};
use crate::tasks::entities::OUTSIDE;
use crate::tasks::labelled::Mark;
use crate::tasks::notices::Notices;

/// This is the target of special tokens, and of those that are only context in their window.
pub(super) const IGNORED: i32 = -100;

/// Returns the labels of tokens: `O`, and then `B-` and `I-` before each kind of entity.
pub(super) fn token_labels(kinds: &[String]) -> Result<Vec<String>> {
    if kinds.iter().any(|kind| kind == OUTSIDE) {
        let problem =
            format!("the label `{OUTSIDE}` is for text outside all entities: leave its spans out");
        return Err(Error::invalid(problem));
    }
    let pairs = kinds.iter().flat_map(|kind| [format!("B-{kind}"), format!("I-{kind}")]);
    Ok([OUTSIDE.to_owned()].into_iter().chain(pairs).collect())
}

/// Makes a row of each window of each text, whose targets are places among the [`token_labels`].
pub(super) fn dataset(
    tokenizer: &Tokenizer,
    texts: &[String],
    answers: &[Vec<Mark>],
    notices: &Notices,
) -> Result<Dataset<'static>> {
    let input = tokenizer.encode_words(texts)?;
    let tokens = input.tokens.as_ref().ok_or_else(|| Error::invalid("no text has a token"))?;
    let mut labels = Vec::new();
    let mut misfits = Vec::new();
    for (number, (text, marks)) in input.texts.iter().zip(answers).enumerate() {
        let mut own = vec![0; text.ids.len()];
        for mark in marks {
            let words = words_under(&text.words, mark);
            label_entity(&mut own, words, mark.label);
            if !is_whole(words, mark) {
                misfits.push((number, &texts[number][mark.start..mark.end]));
            }
        }
        labels.push(own);
    }
    notices.give(misfits.first().map(|(number, span)| {
        format!(
            "{} of the spans start or end inside a word, as {span:?} does in text {number}: spans \
             count bytes, and whole words are labelled",
            misfits.len()
        )
    }));

    let targets: Vec<_> = (input.windows.iter())
        .map(|window| {
            let own = &labels[window.text][window.labelled.clone()];
            let mut row = vec![IGNORED; window.length];
            row[window.first_place..][..own.len()].copy_from_slice(own);
            row
        })
        .collect();
    tokens.dataset(Ragged::new(targets.iter().map(|row| aview1(row)))?)
}

fn words_under<'w>(words: &'w [Word], mark: &Mark) -> &'w [Word] {
    let rest = &words[words.partition_point(|word| word.span.end <= mark.start)..];
    &rest[..rest.partition_point(|word| word.span.start < mark.end)]
}

/// Labels every token of an entity's words, so that a reader that joins tokens finds it as well as one
/// that joins words.
fn label_entity(labels: &mut [i32], words: &[Word], kind: usize) {
    let Some((first, last)) = words.first().zip(words.last()) else { return };
    let begin = 1 + 2 * kind as i32;
    labels[first.tokens.start..last.tokens.end].fill(begin + 1);
    labels[first.tokens.start] = begin;
}

fn is_whole(words: &[Word], mark: &Mark) -> bool {
    let lies_within = |word: &Word| mark.start <= word.span.start && word.span.end <= mark.end;
    !words.is_empty() && words.iter().all(lies_within)
}
