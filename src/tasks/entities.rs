//! From the labels of tokens to the entities in a text.

use std::ops::Range;

use ndarray::Axis;

use super::ability::Ability;
use super::runner::{Runner, TEXTS_PER_GROUP};
use crate::error::Result;
use crate::kernels::{argmax, softmax};
use crate::models::{TextWindows, Word};

/// This is the label of a token that belongs to no entity.
pub(super) const OUTSIDE: &str = "O";

/// A name, a place or the like in a text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// The kind of entity, such as `PER` for the labels `B-PER` and `I-PER`.
    pub label: String,
    /// The bytes of the text that it takes up, so `&text[entity.span.clone()]` never panics.
    pub span: Range<usize>,
    /// The mean probability of the labels of its words.
    pub score: f32,
}

/// The likeliest label of a token.
#[derive(Clone, Copy, Default)]
struct Guess {
    label: usize,
    probability: f32,
}

/// What a token's label says, in any of the schemes BIO, BIOES and BILOU.
struct Tag<'a> {
    kind: &'a str,
    begins: bool,
    ends: bool,
}

impl<'a> Tag<'a> {
    fn of(label: &'a str) -> Self {
        match label.split_once('-') {
            Some(("B", kind)) => Self { kind, begins: true, ends: false },
            Some(("I", kind)) => Self { kind, begins: false, ends: false },
            Some(("E" | "L", kind)) => Self { kind, begins: false, ends: true },
            Some(("S" | "U", kind)) => Self { kind, begins: true, ends: true },
            _ => Self { kind: label, begins: false, ends: false },
        }
    }
}

/// Returns the kind of entity that a token's label stands for.
pub(super) fn kind_of(label: &str) -> &str {
    Tag::of(label).kind
}

pub(super) fn find(
    runner: &Runner,
    labels: &[String],
    texts: &[impl AsRef<str>],
) -> Result<Vec<Vec<Entity>>> {
    let tokenizer = runner.tokenizer_for(Ability::FindEntities)?;
    let mut found = Vec::new();
    for group in texts.chunks(TEXTS_PER_GROUP) {
        let input = tokenizer.encode_words(group)?;
        for (text, guesses) in input.texts.iter().zip(guess_tokens(runner, &input)?) {
            found.push(join_words(&text.words, &guesses, labels));
        }
    }
    Ok(found)
}

/// Returns a guess for each token of each text.
fn guess_tokens(runner: &Runner, input: &TextWindows) -> Result<Vec<Vec<Guess>>> {
    let mut guesses: Vec<_> =
        input.texts.iter().map(|text| vec![Guess::default(); text.ids.len()]).collect();
    let Some(tokens) = &input.tokens else { return Ok(guesses) };
    let mut probabilities = Vec::new();
    runner.with_workspace(|workspace| {
        tokens.for_each_output(&runner.network, workspace, |row, logits| {
            let window = &input.windows[row];
            let own = &mut guesses[window.text][window.labelled.clone()];
            for (guess, logits) in
                own.iter_mut().zip(logits.axis_iter(Axis(0)).skip(window.first_place))
            {
                let logits = logits.as_slice().expect("it is row-major");
                probabilities.resize(logits.len(), 0.0);
                softmax(&mut probabilities, logits, logits.len());
                let label = argmax(logits).expect("a prediction is finite");
                *guess = Guess { label, probability: probabilities[label] };
            }
            Ok(())
        })
    })?;
    Ok(guesses)
}

/// Makes an entity of each run of words whose labels go on from each other.
fn join_words(words: &[Word], guesses: &[Guess], labels: &[String]) -> Vec<Entity> {
    let guess = |word: &Word| guesses[word.tokens.start];
    let tag = |word: &Word| Tag::of(&labels[guess(word).label]);
    let runs = words.chunk_by(|before, after| {
        let before = tag(before);
        let after = tag(after);
        before.kind == after.kind && !before.ends && !after.begins
    });
    let entity = |run: &[Word]| Entity {
        label: tag(&run[0]).kind.to_owned(),
        span: run[0].span.start..run[run.len() - 1].span.end,
        score: run.iter().map(|word| guess(word).probability).sum::<f32>() / run.len() as f32,
    };
    runs.filter(|run| tag(&run[0]).kind != OUTSIDE).map(entity).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_of_labels_gives_its_entities() {
        let cases = [
            ("B-A I-A B-A O I-A I-B", vec![0..2, 2..3, 4..5, 5..6]),
            ("B-A E-A I-A S-A U-A L-A", vec![0..2, 2..3, 3..4, 4..5, 5..6]),
            ("A A O non-profit", vec![0..2, 3..4]),
        ];
        for (labels, spans) in cases {
            let labels: Vec<_> = labels.split(' ').map(str::to_owned).collect();
            let places = 0..labels.len();
            let words = places.clone().map(|at| Word { span: at..at + 1, tokens: at..at + 1 });
            let guesses: Vec<_> = places.map(|label| Guess { label, probability: 1.0 }).collect();
            let found = join_words(&Vec::from_iter(words), &guesses, &labels);
            assert_eq!(Vec::from_iter(found.into_iter().map(|entity| entity.span)), spans);
        }
    }
}
