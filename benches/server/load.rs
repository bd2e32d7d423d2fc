//! Clients that each send one sentence, wait for its vector, and send the next.

use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use gemmnet::{Error, Result};
use serde_json::json;

use crate::process::{Answer, Server, at_once, head};

#[derive(clap::Args)]
pub struct Load {
    /// A file with a sentence on each line
    file: PathBuf,
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    pub model: PathBuf,
    #[arg(long, default_value_t = 32)]
    pub clients: usize,
}

impl Load {
    pub fn sentences(&self) -> Result<Vec<String>> {
        let wrong = |problem: String| Error::other(format!("{}: {problem}", self.file.display()));
        let text = std::fs::read_to_string(&self.file).map_err(|error| wrong(error.to_string()))?;
        if text.is_empty() {
            return Err(wrong("it is empty".to_owned()));
        }
        Ok(text.lines().map(str::to_owned).collect())
    }

    /// Sends so many requests, going round the sentences, and returns their answers in order. The
    /// clients share the cores with the server, so they do no more than write and read.
    pub fn send(&self, server: &Server, sentences: &[String], count: usize) -> Vec<Answer> {
        let next = AtomicUsize::new(0);
        let answers = at_once(self.clients, |_| {
            let mut stream = BufReader::new(server.connect(b""));
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let ask = |number: usize| {
                let body = json!({"input": sentences[number % sentences.len()]}).to_string();
                let request = head("/v1/embeddings", body.len()) + &body;
                stream.get_mut().write_all(request.as_bytes()).expect("the server listens");
                (number, Answer::read(&mut stream))
            };
            Vec::from_iter(numbers.take_while(|&number| number < count).map(ask))
        });
        let mut answers = Vec::from_iter(answers.into_iter().flatten());
        answers.sort_by_key(|&(number, _)| number);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }
}
