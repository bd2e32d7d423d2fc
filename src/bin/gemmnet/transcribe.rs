//! `gemmnet transcribe`: speech to text, printed as it is heard.

use std::io;
use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::models::Audio;
use gemmnet::tasks::{Ability, Segment, Transcriber};
use serde_json::json;

use crate::Global;
use crate::io::stdout::Stdout;
use crate::io::{STDIN, is_stdin, name_of};
use crate::model::ModelOptions;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    /// A WAV, FLAC, MP3 or Ogg Vorbis file; - is standard input
    #[arg(default_value = STDIN)]
    file: PathBuf,
    /// The language that is spoken, such as `de` [default: detected]
    #[arg(long)]
    language: Option<String>,
    /// Gives the text in English
    #[arg(long)]
    translate: bool,
    /// Puts each segment's start and end before it, in seconds
    #[arg(long)]
    timestamps: bool,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    // A damaged file is refused before any model is downloaded.
    let audio = match is_stdin(&options.file) {
        true => Audio::from_reader(name_of(&options.file), io::stdin())?,
        false => Audio::open(&options.file)?,
    };
    let transcriber = Transcriber::new(options.model.load_for(&[Ability::Transcribe])?)?;
    let transcriber = global.limit(transcriber, Transcriber::threads);
    let mut segments = transcriber.stream(audio)?;
    if let Some(language) = &options.language {
        segments = segments.language(language)?;
    }
    if options.translate {
        segments = segments.translate();
    }

    let mut out = Stdout::new();
    while let Some(Segment { start, end, text, .. }) = segments.next().transpose()? {
        if global.json {
            let language = segments.spoken_language();
            out.json(&json!({"start": start, "end": end, "text": text, "language": language}))?;
        } else if options.timestamps {
            out.row(&[&format!("{start:.2}"), &format!("{end:.2}"), &text])?;
        } else {
            out.row(&[&text])?;
        }
        out.show()?;
    }
    Ok(())
}
