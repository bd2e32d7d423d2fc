//! From speech to text with timestamps.

mod languages;
mod rules;
mod settings;
mod silence;
mod spans;
mod transcription;
mod window;

use std::fmt;
use std::path::Path;

use super::ability::{self, Ability};
use super::runner::{Runner, task_methods};
use super::source::folder_of;
use crate::error::Result;
use crate::models::{self, Audio, AudioProcessor, Loader, Resampled};
use crate::network::Network;
use settings::Settings;
pub use transcription::Transcription;

/// Writes down speech of any length with Whisper. It needs the feature `audio`.
///
/// It takes the likeliest token at each step, as transformers' `generate` does with
/// `return_timestamps`. Silence gives no text. The memory that it needs does not grow with the sound.
///
/// ```no_run
/// let transcriber = gemmnet::tasks::Transcriber::load("openai/whisper-tiny")?;
/// for segment in transcriber.transcribe("speech.mp3")?.segments {
///     println!("{:.1} to {:.1} s: {}", segment.start, segment.end, segment.text);
/// }
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Transcriber {
    runner: Runner,
    processor: AudioProcessor,
    settings: Settings,
}

/// All that was said in a sound. It prints as its text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// The texts of all segments, joined as the language joins words.
    pub text: String,
    /// The code of the language that was spoken, such as `en`, unless there was no speech.
    pub language: Option<String>,
    /// The segments, in the order of their times.
    pub segments: Vec<Segment>,
    /// The length of the sound, in seconds.
    pub duration: f64,
}

/// A sentence or a few words, and when they were said.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// Its start, in seconds from the start of the sound.
    pub start: f64,
    /// Its end, in seconds from the start of the sound.
    pub end: f64,
    /// The words, with no space around them.
    pub text: String,
    /// Chinese and Japanese have no space between segments.
    follows_space: bool,
}

impl Transcriber {
    /// Reads a model from its folder or, with the feature `hf-hub`, by its name.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Loader::new(folder_of(model.as_ref())?), model.as_ref())
    }

    fn load_with(loader: Loader, _model: &Path) -> Result<Self> {
        Self::new(loader.load()?)
    }

    /// Takes a network from [`models::load`], which may have been tuned since.
    pub fn new(network: Network) -> Result<Self> {
        let runner = Runner::new(network)?;
        let positions = runner.tokenizer_for(Ability::Transcribe)?.limit();
        let network = &runner.network;
        let config = models::generation_config(network)?;
        let settings = Settings::read(&config, ability::output_width(network), positions)?;
        Ok(Self { processor: AudioProcessor::of(network)?, settings, runner })
    }

    task_methods!();

    /// Transcribes a file that [`Audio`] reads.
    pub fn transcribe(&self, path: impl AsRef<Path>) -> Result<Transcript> {
        self.stream(Audio::open(path)?)?.finish()
    }

    /// Transcribes the bytes of a file that [`Audio`] reads.
    pub fn transcribe_bytes(&self, bytes: &[u8]) -> Result<Transcript> {
        self.stream(Audio::from_bytes(bytes)?)?.finish()
    }

    /// Transcribes samples from −1 to 1 at `rate` hertz, in which the channels take turns.
    pub fn transcribe_samples(
        &self,
        samples: &[f32],
        rate: u32,
        channels: usize,
    ) -> Result<Transcript> {
        self.stream(Audio::from_samples(samples, rate, channels)?)?.finish()
    }

    /// Returns an iterator that gives each segment as soon as its window is done. It can also be told
    /// the language, or to translate.
    pub fn stream<'a>(&'a self, audio: Audio<'a>) -> Result<Transcription<'a>> {
        Ok(Transcription::new(self, Resampled::new(audio, self.processor.rate())?))
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
