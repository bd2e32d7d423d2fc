//! The texts and pictures of a request.

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use gemmnet::Result;
use gemmnet::models::{Tokenizer, Tokens};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{MAX_BYTES_OF_FILES, MAX_BYTES_OF_TEXT};
use crate::serve::fields::{self, Fields};
use crate::serve::refusal::{Outcome, Refusal};

/// A request may have as many inputs as at OpenAI.
pub const MAX_INPUTS: usize = 2048;
/// These are about 2,000 tokens, which fill the matrix products and keep nobody waiting for long.
const TEXT_BYTES_PER_BATCH: usize = 8192;
/// Even an empty text has its special tokens.
const BYTES_AROUND_A_TEXT: usize = 8;
const PICTURES_PER_BATCH: usize = 8;

/// What a model reads.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Medium {
    Texts,
    Pictures,
}

pub enum Input {
    Text(String),
    /// The bytes of a picture's file.
    Picture(Bytes),
}

impl Medium {
    /// Takes what a task's `tokenizer` returns.
    pub fn of(tokenizer: Option<&Tokenizer>) -> Self {
        if tokenizer.is_some() { Self::Texts } else { Self::Pictures }
    }

    pub fn max_request_bytes(self) -> usize {
        match self {
            Self::Texts => MAX_BYTES_OF_TEXT,
            Self::Pictures => MAX_BYTES_OF_FILES,
        }
    }

    /// Reads the parameter `input`, in which pictures are base64.
    pub fn read(self, fields: &mut Fields<'_>) -> Outcome<Vec<Input>> {
        let texts = read_texts(fields, "input", MAX_INPUTS)?.into_iter();
        match self {
            Self::Texts => Ok(texts.map(Input::Text).collect()),
            Self::Pictures => {
                texts.enumerate().map(|(index, text)| picture(&text, index)).collect()
            }
        }
    }
}

impl Input {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn picture(&self) -> Option<&[u8]> {
        if let Self::Picture(bytes) = self { Some(bytes) } else { None }
    }

    /// Returns the part of a batch that it takes.
    pub fn share(&self) -> f64 {
        self.text().map_or(1.0 / PICTURES_PER_BATCH as f64, |text| share_of_text(text.len()))
    }
}

pub fn share_of_text(bytes: usize) -> f64 {
    (bytes + BYTES_AROUND_A_TEXT) as f64 / TEXT_BYTES_PER_BATCH as f64
}

/// Reads a parameter that is a text, or a list of from one to `most` texts.
pub fn read_texts(fields: &mut Fields<'_>, name: &str, most: usize) -> Outcome<Vec<String>> {
    let value: &RawValue = fields.required(name)?;
    let first = value.get().trim_start_matches(|c: char| c == '[' || c.is_ascii_whitespace());
    if value.get().starts_with('[') && first.starts_with(|c: char| c.is_ascii_digit()) {
        let problem = "token ids may be another tokenizer's, such as tiktoken's, so send the text \
                       itself; in LangChain, set `check_embedding_ctx_length=False`";
        return Err(fields.refuse(name, problem));
    }
    let items = fields::one_or_many(value, name, most)?;
    if items.is_empty() {
        return Err(fields.refuse(name, "the list is empty"));
    }
    let parse = |(index, item)| fields::parse(item, format_args!("{name}[{index}]"));
    items.into_iter().enumerate().map(parse).collect()
}

/// Decodes base64, or a `data:` URL that holds it. The server fetches nothing.
fn picture(text: &str, index: usize) -> Outcome<Input> {
    let in_url = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let bytes = BASE64_STANDARD.decode(in_url.map_or(text, |(_, data)| data)).map_err(|_| {
        let problem =
            "this model reads pictures: send a file's bytes in base64, or as a `data:` URL";
        Refusal::invalid(problem).about(format_args!("input[{index}]"))
    })?;
    Ok(Input::Picture(bytes.into()))
}

/// How much of an input the model has read.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub tokens: usize,
    pub is_cut: bool,
}

impl Reading {
    /// Measures an input with a model's tokenizer. A picture has no tokens.
    pub fn of(
        tokenizer: Option<&Tokenizer>,
        encode: impl FnOnce(&Tokenizer) -> Result<Tokens>,
    ) -> Result<Self> {
        let tokens = tokenizer.map(encode).transpose()?;
        let measure = |own: Tokens| Self { tokens: own.count(), is_cut: own.notice().is_some() };
        Ok(tokens.map(measure).unwrap_or_default())
    }
}

/// What a model has made of one input.
pub struct Read<T> {
    pub value: T,
    pub reading: Reading,
}

impl<T> Read<T> {
    /// Joins what a model gave for a batch with the measure of each input.
    pub fn zip(
        values: impl IntoIterator<Item = T>,
        readings: impl Iterator<Item = Result<Reading>>,
    ) -> Result<Vec<Self>> {
        let pairs = values.into_iter().zip(readings);
        pairs.map(|(value, reading)| Ok(Self { value, reading: reading? })).collect()
    }
}

/// The fields of an answer that say what was read, and by which model.
#[derive(Serialize)]
pub struct Receipt {
    model: String,
    usage: Usage,
    /// The indices of the inputs that were too long, and were cut.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    truncated: Vec<usize>,
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: usize,
    total_tokens: usize,
}

impl Receipt {
    pub fn new<T>(model: &str, outputs: &[Read<T>]) -> Self {
        let tokens = outputs.iter().map(|output| output.reading.tokens).sum();
        Self {
            model: model.to_owned(),
            usage: Usage { prompt_tokens: tokens, total_tokens: tokens },
            truncated: (0..outputs.len()).filter(|&index| outputs[index].reading.is_cut).collect(),
        }
    }
}
