//! Speech to text, printed as it is heard.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::models::Audio;
use gemmnet::tasks::{Segment, Transcriber};

use crate::{Common, print};

const SPEECH_MODEL: &str = "openai/whisper-tiny";

#[derive(Args)]
pub struct Transcribe {
    /// A WAV, FLAC, MP3 or Ogg Vorbis file
    file: PathBuf,
    /// The language that is spoken, such as `de` [default: detected]
    #[arg(long)]
    language: Option<String>,
    /// Give the text in English
    #[arg(long)]
    translate: bool,
    /// Put each segment's start and end before it, in seconds
    #[arg(long)]
    timestamps: bool,
}

impl Transcribe {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        // A damaged file is refused before any model is downloaded.
        let audio = Audio::open(&self.file)?;
        let transcriber = Transcriber::load(common.folder(SPEECH_MODEL)?)?;
        let transcriber = common.threads.into_iter().fold(transcriber, Transcriber::threads);
        let mut segments = transcriber.stream(audio)?;
        if let Some(language) = &self.language {
            segments = segments.language(language)?;
        }
        if self.translate {
            segments = segments.translate();
        }
        for segment in segments {
            let Segment { start, end, text, .. } = segment?;
            let times = self.timestamps.then(|| format!("{start:.2}\t{end:.2}\t"));
            print(out, times.unwrap_or_default() + &text)?;
        }
        Ok(())
    }
}
