//! A text as tokens, and the windows of it that the model reads.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gemmnet::data::Ragged;
use gemmnet::ndarray::{ArrayView2, ShapeBuilder, aview1};
use gemmnet::{Dataset, Error, Network, Result};

use crate::model::CONTEXT;

const ALPHABET: &str = "alphabet";

/// The characters of a text, in order. A character's place is its token.
#[derive(Debug, PartialEq)]
pub struct Alphabet(Vec<char>);

impl Alphabet {
    pub fn of(text: &str) -> Self {
        Self(text.chars().collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Returns the alphabet of a model that was loaded from `path`. Older models have theirs in a
    /// file beside them.
    pub fn of_model(net: &Network, path: &Path) -> Result<Self> {
        match net.metadata(ALPHABET) {
            Some(characters) => Ok(Self::of(characters)),
            None => Ok(Self::of(&read(&path.with_added_extension(ALPHABET))?)),
        }
    }

    /// Makes the alphabet part of a model, so that the two are saved in one step.
    pub fn attach_to(&self, net: &mut Network) {
        net.set_metadata(ALPHABET, String::from_iter(&self.0));
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn encode(&self, text: &str) -> Result<Vec<usize>> {
        let unknown = |character| Error::other(format!("the model has no token for {character:?}"));
        let token = |character| self.0.binary_search(&character).map_err(|_| unknown(character));
        text.chars().map(token).collect()
    }

    pub fn decode(&self, token: usize) -> char {
        self.0[token]
    }
}

/// Leaves out the byte order mark and carriage returns that Windows adds, which would be tokens.
pub fn read(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| failure(path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn failure(path: &Path, cause: std::io::Error) -> Error {
    Error::other(format!("{}: {cause}", path.display()))
}

/// Returns every window of the first nine tenths, and the last tenth cut into windows. Each token's
/// target is the next one.
pub fn training_and_validation(tokens: &[usize]) -> Result<[Dataset<'_>; 2]> {
    let (first, last) = tokens.split_at(tokens.len() * 9 / 10);
    if first.len() <= CONTEXT {
        let least = (CONTEXT + 1) * 10 / 9 + 1;
        return Err(Error::shape("the text", format!("at least {least} characters"), tokens.len()));
    }
    // The windows overlap in memory, so they cost none.
    let shape = (first.len() - CONTEXT, CONTEXT).strides((1, 1));
    let windows = |tokens| ArrayView2::from_shape(shape, tokens).map_err(Error::other);
    let pieces = |tokens: &[usize]| Ragged::new(tokens.chunks(CONTEXT).map(aview1));
    Ok([
        Dataset::new(windows(first)?, windows(&first[1..])?)?,
        Dataset::new(pieces(&last[..last.len() - 1])?, pieces(&last[1..])?)?,
    ])
}
