//! `/v1/audio/transcriptions` and `/v1/audio/translations`.

use gemmnet::models::Audio;
use gemmnet::tasks::Transcriber;
use serde_json::{Value, json};

use crate::models::{each, serve_fixture};
use crate::process::{Answer, Server};
use crate::tasks::folders::fixture;

pub const WHISPER: &str = "encoder-decoders/whisper";
const TRANSCRIPTIONS: &str = "/v1/audio/transcriptions";

fn speech() -> Vec<u8> {
    std::fs::read(fixture("speech.flac")).unwrap()
}

fn post(server: &Server, path: &str, file: &[u8], fields: &[(&str, &str)]) -> Answer {
    let fields = fields.iter().map(|(name, value)| (*name, value.as_bytes()));
    let mut body = Vec::new();
    for (name, value) in fields.chain([("file", file)]) {
        let head = format!("--border\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
        body.extend([head.as_bytes(), value, b"\r\n"].concat());
    }
    body.extend(b"--border--\r\n");
    server.post_as(path, "multipart/form-data; boundary=border", &body)
}

#[test]
fn a_transcript_comes_in_each_format() {
    let server = serve_fixture(WHISPER);
    let expected =
        Transcriber::load(fixture(WHISPER)).unwrap().transcribe_bytes(&speech()).unwrap();
    let ask = |format| post(&server, TRANSCRIPTIONS, &speech(), &[("response_format", format)]);
    assert_eq!(ask("json").json(), json!({"text": expected.text}));
    assert_eq!(ask("text").text, format!("{expected}\n"));

    let verbose = ask("verbose_json").json();
    let ends = Value::from_iter(expected.segments.iter().map(|segment| segment.end));
    assert_eq!(each(&verbose["segments"], "end"), ends);
    let samples = Audio::open(fixture("speech.flac")).unwrap().into_samples(16_000).unwrap();
    assert_eq!(verbose["duration"], samples.len() as f64 / 16_000.0);

    // This is transformers' first segment.
    assert!(ask("srt").text.starts_with("1\n00:00:00,040 --> 00:00:00,680\nk\n\n2\n"));
    assert!(ask("vtt").text.starts_with("WEBVTT\n\n00:00:00.040 --> 00:00:00.680\nk\n\n"));
}

#[test]
fn the_language_and_translating_are_honoured() {
    let server = serve_fixture(WHISPER);
    let transcriber = Transcriber::load(fixture(WHISPER)).unwrap();
    let file = speech();
    let german = || transcriber.stream(Audio::from_bytes(&file).unwrap())?.language("de");
    let fields = [("language", "de"), ("response_format", "verbose_json"), ("temperature", "0.0")];
    for (path, expected) in [
        (TRANSCRIPTIONS, german().unwrap()),
        ("/v1/audio/translations", german().unwrap().translate()),
    ] {
        let answer = post(&server, path, &file, &fields).json();
        assert_eq!(answer["text"], expected.finish().unwrap().text);
        assert_eq!(answer["language"], "de");
    }
}

#[test]
fn a_bad_form_is_refused_by_name() {
    let server = serve_fixture(WHISPER);
    for (name, value) in [
        ("prompt", "Cats"),
        ("temperature", "0.5"),
        ("stream", "true"),
        ("timestamp_granularities[]", "word"),
        ("response_format", "xml"),
        ("language", "Klingon"),
        ("file", "another"),
    ] {
        post(&server, TRANSCRIPTIONS, &speech(), &[(name, value)]).assert_refused(400, name);
    }
    // This is more than axum takes unless it is told otherwise.
    post(&server, TRANSCRIPTIONS, &vec![b'x'; 3 << 20], &[]).assert_refused(400, "`file`");
    post(&server, TRANSCRIPTIONS, &speech()[..9000], &[]).assert_refused(400, "`file`");
    server.post(TRANSCRIPTIONS, json!({})).assert_refused(415, "multipart/form-data");
}
