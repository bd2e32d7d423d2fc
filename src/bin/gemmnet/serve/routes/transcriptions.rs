//! OpenAI's `/v1/audio/transcriptions` and `/v1/audio/translations`.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::models::Audio;
use gemmnet::tasks::{Transcriber, Transcript};
use gemmnet::{Error, Result};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::{Value, json};

use super::{MAX_BYTES_OF_FILES, Route, Service, subtitles};
use crate::serve::fields;
use crate::serve::http::Call;
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub fn service(transcriber: Transcriber, setup: Setup) -> Result<Service> {
    let transcriber = transcriber.threads(setup.threads).interrupt_when(setup.is_deserted());
    let batcher = Batcher::start(transcriber, setup)?;
    let route = |path, translates| {
        let handler = post(move |batcher, call| transcribe(batcher, call, translates));
        Route { path, handler: handler.with_state(Arc::clone(&batcher)) }
    };
    Ok(Service {
        routes: vec![
            route("/v1/audio/transcriptions", false),
            route("/v1/audio/translations", true),
        ],
        description: json!({"task": "transcribe"}),
        max_request_bytes: MAX_BYTES_OF_FILES,
    })
}

pub struct Recording {
    file: Bytes,
    language: Option<String>,
    translates: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    VerboseJson,
    Text,
    Srt,
    Vtt,
}

#[derive(Default)]
struct Form {
    file: Option<Bytes>,
    language: Option<String>,
    format: Format,
}

async fn transcribe(
    State(batcher): State<Arc<Batcher<Transcriber>>>,
    call: Call,
    translates: bool,
) -> Outcome<Response> {
    let Form { file, language, format } = Form::read(&call).await?;
    let file = file.ok_or_else(|| Refusal::invalid("this parameter is required").about("file"))?;
    let mut transcripts = batcher.run(vec![Recording { file, language, translates }]).await?;
    let transcript = transcripts.pop().ok_or_else(Refusal::bug)?;
    let text = match format {
        Format::Json => return call.answer(&json!({"text": transcript.text})),
        Format::VerboseJson => return call.answer(&verbose(&transcript, translates)),
        Format::Text => transcript.text + "\n",
        Format::Srt => subtitles::srt(&transcript.segments),
        Format::Vtt => subtitles::vtt(&transcript.segments),
    };
    Ok(call.answer_as(PLAIN_TEXT, text.into_bytes()))
}

impl Form {
    async fn read(call: &Call) -> Outcome<Self> {
        let malformed = |_| Refusal::invalid("the form is cut short or malformed");
        let mut form = Self::default();
        let mut parts = call.form().await?;
        while let Some(part) = parts.next_field().await.map_err(malformed)? {
            let name = part.name().unwrap_or_default().to_owned();
            let bytes = part.bytes().await.map_err(malformed)?;
            if name != "file" {
                form.set(&name, &String::from_utf8_lossy(&bytes), call)?;
            } else if form.file.replace(bytes).is_some() {
                return Err(Refusal::invalid("a request takes one file").about("file"));
            }
        }
        Ok(form)
    }

    fn set(&mut self, name: &str, value: &str, call: &Call) -> Outcome<()> {
        let allow_only = |is_neutral: bool, neutral| match is_neutral {
            true => Ok(()),
            false => Err(fields::only_implemented(neutral).about(name)),
        };
        match name {
            _ if value.is_empty() => {}
            "model" => call.check_model(value)?,
            "language" => self.language = Some(value.to_owned()),
            "response_format" => {
                let unknown = |error: serde::de::value::Error| Refusal::invalid(error).about(name);
                self.format = Format::deserialize(value.into_deserializer()).map_err(unknown)?;
            }
            "temperature" => allow_only(value.parse() == Ok(0.0), "0")?,
            "stream" => allow_only(value.eq_ignore_ascii_case("false"), "false")?,
            "timestamp_granularities[]" => allow_only(value == "segment", "segment")?,
            _ => return Err(fields::not_implemented(name)),
        }
        Ok(())
    }
}

fn verbose(transcript: &Transcript, translates: bool) -> Value {
    let segments = transcript.segments.iter().enumerate().map(|(id, segment)| {
        json!({"id": id, "start": segment.start, "end": segment.end, "text": segment.text})
    });
    json!({
        "task": if translates { "translate" } else { "transcribe" },
        "language": transcript.language,
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": Value::from_iter(segments),
    })
}

impl Batched for Transcriber {
    type Input = Recording;
    type Output = Transcript;

    /// A window of sound fills the matrix products alone.
    fn share(&self, _: &Recording) -> f64 {
        1.0
    }

    fn run(&self, recordings: &[Recording]) -> Result<Vec<Transcript>> {
        let transcribe = |Recording { file, language, translates }: &Recording| {
            let mut transcription = self.stream(Audio::from_bytes(file)?)?;
            if let Some(language) = language {
                transcription = transcription.language(language)?;
            }
            if *translates { transcription.translate().finish() } else { transcription.finish() }
        };
        recordings.iter().map(transcribe).collect()
    }

    fn blame(_: &Recording, _: usize, error: Error) -> Refusal {
        match error {
            Error::Format { .. } => Refusal::from(error).about("file"),
            _ => error.into(),
        }
    }
}
