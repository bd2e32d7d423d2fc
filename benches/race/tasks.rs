//! Published models through `gemmnet::tasks`, from texts or samples to their results.

use gemmnet::models::{self, Audio};
use gemmnet::ndarray::Array2;
use gemmnet::tasks::{Embedder, Generator, Reply, ReplySettings, Transcriber};

use crate::protocol::{Assignment, Contender, Outcome};

/// The samples of speech in a second.
const RATE: u32 = 16_000;

fn texts(assignment: &Assignment) -> Outcome<Vec<String>> {
    Ok(serde_json::from_slice(&std::fs::read(assignment.folder.join("texts.json"))?)?)
}

pub struct Embedding {
    embedder: Embedder,
    texts: Vec<String>,
    vectors: Array2<f32>,
}

impl Embedding {
    pub fn new(assignment: &Assignment) -> Outcome<Self> {
        let embedder = Embedder::load(&assignment.folder)?.threads(assignment.threads);
        Ok(Self { embedder, texts: texts(assignment)?, vectors: Array2::default((0, 0)) })
    }
}

impl Contender for Embedding {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        for _ in 0..batches {
            self.vectors = self.embedder.embed(&self.texts)?;
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome<Vec<f32>> {
        Ok(self.vectors.iter().copied().collect())
    }
}

/// Replies to all prompts of the batch together.
pub struct Replies {
    generator: Generator,
    settings: ReplySettings,
    prompts: Vec<String>,
    replies: Vec<Reply>,
}

impl Replies {
    pub fn new(assignment: &Assignment, new_tokens: usize, int8: bool) -> Outcome<Self> {
        let mut net = models::load(&assignment.folder)?;
        if int8 {
            net.quantize_to_int8()?;
        }
        Ok(Self {
            generator: Generator::new(net)?.threads(assignment.threads),
            settings: ReplySettings::new().min_tokens(new_tokens).max_tokens(new_tokens),
            prompts: texts(assignment)?,
            replies: Vec::new(),
        })
    }
}

impl Contender for Replies {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        for _ in 0..batches {
            self.replies.clear();
            for prompt in &self.prompts {
                self.replies.push(self.generator.start(prompt, &self.settings)?);
            }
            while self.replies.iter().any(|reply| reply.stop_reason().is_none()) {
                self.generator.step(&mut self.replies)?;
            }
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome<Vec<f32>> {
        Ok(self.replies.iter().flat_map(Reply::tokens).map(|&token| token as f32).collect())
    }
}

pub struct Transcription {
    transcriber: Transcriber,
    samples: Vec<f32>,
    text: String,
}

impl Transcription {
    pub fn new(assignment: &Assignment) -> Outcome<Self> {
        let transcriber = Transcriber::load(&assignment.folder)?.threads(assignment.threads);
        Ok(Self { transcriber, samples: assignment.read("samples")?, text: String::new() })
    }
}

impl Contender for Transcription {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        for _ in 0..batches {
            let audio = Audio::from_samples(&self.samples, RATE, 1)?;
            self.text = self.transcriber.stream(audio)?.language("en")?.finish()?.text;
        }
        Ok(())
    }

    /// Returns the bytes of the text.
    fn answer(&mut self) -> Outcome<Vec<f32>> {
        Ok(self.text.bytes().map(f32::from).collect())
    }
}
