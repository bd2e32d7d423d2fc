//! A Whisper with random weights, which hears two seconds at a time.

use std::fs;

use gemmnet::models::{self, Audio, AudioProcessor};
use gemmnet::tasks::{Ability, Embedder, Transcriber, Transcript};
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{RATE, as_json, clip, expected, fixture};
use crate::common::assert_refused;
use crate::tasks::folders::{self, copy_of, set};

const MODEL: &str = "encoder-decoders/whisper";
const WINDOW: usize = 2 * RATE as usize;

fn load() -> Transcriber {
    Transcriber::load(folders::fixture(MODEL)).unwrap()
}

fn with_settings(file: &str, settings: Value) -> gemmnet::Result<Transcriber> {
    let folder = copy_of(MODEL);
    set(&folder, file, settings);
    Transcriber::load(&folder)
}

fn transcribe(transcriber: &Transcriber, samples: &[f32]) -> Transcript {
    transcriber.transcribe_samples(samples, RATE, 1).unwrap()
}

#[test]
fn a_window_has_the_segments_of_transformers() {
    let transcriber = load();
    for case in expected()["tiny"].as_array().unwrap() {
        let first = case["first"].as_u64().unwrap() as usize;
        let samples = Vec::from_iter(clip()[first..].iter().copied().cycle().take(WINDOW));
        let mut stream =
            transcriber.stream(Audio::from_samples(&samples, RATE, 1).unwrap()).unwrap();
        if let Some(language) = case["language"].as_str() {
            stream = stream.language(language).unwrap();
        }
        if case["task"] == "translate" {
            stream = stream.translate();
        }
        let count = case["segments"].as_array().unwrap().len();
        assert_eq!(as_json(&stream.finish().unwrap().segments[..count]), case["segments"]);
    }
}

#[test]
fn segments_follow_each_other_through_a_long_sound_on_any_threads() {
    let samples = clip().repeat(2);
    let transcript = transcribe(&load().threads(1), &samples);
    let times = Vec::from_iter(transcript.segments.iter().flat_map(|own| [own.start, own.end]));
    assert!(times.is_sorted());
    let duration = samples.len() as f64 / f64::from(RATE);
    assert!((duration - 1.0..=duration).contains(times.last().unwrap()), "{times:?}");
    assert_eq!(transcribe(&load().threads(2), &samples), transcript);
}

#[test]
fn silence_gives_no_text_and_no_language() {
    let transcriber = load();
    for samples in [vec![], vec![0.0; 5 * WINDOW], [3e-5, -3e-5].repeat(WINDOW)] {
        let Transcript { text, language, segments, .. } = transcribe(&transcriber, &samples);
        assert_eq!((text, language, segments), (String::new(), None, Vec::new()));
    }
}

#[test]
fn times_count_the_silence_before_the_speech() {
    let transcriber = load();
    let alone = transcribe(&transcriber, &clip());
    let late = transcribe(&transcriber, &[vec![0.0; 3 * WINDOW], clip()].concat());
    assert_eq!(late.text, alone.text);
    assert!((late.segments[0].start - alone.segments[0].start - 6.0).abs() < 1e-9);
}

/// Zeros in the spectrogram would be a loud hiss.
#[test]
fn a_short_clip_is_padded_as_samples() {
    let processor = AudioProcessor::of(load().network()).unwrap();
    let short = &clip()[..WINDOW / 2];
    let padded = [short, &[0.0; WINDOW / 2]].concat();
    assert_eq!(processor.features(&[short]).unwrap(), processor.features(&[padded]).unwrap());
    assert_refused(processor.features(&[clip()]), &["clip 0", "at most 32000 samples"]);
}

#[test]
fn a_saved_model_and_the_bytes_of_a_file_give_the_same_transcript() {
    let transcriber = load();
    let saved = tempdir().unwrap();
    transcriber.save(&saved).unwrap();
    let bytes = fs::read(fixture("speech.ogg")).unwrap();
    let transcript = Transcriber::load(&saved).unwrap().transcribe_bytes(&bytes).unwrap();
    assert!(!transcript.text.is_empty());
    assert_eq!(transcriber.transcribe(fixture("speech.ogg")).unwrap(), transcript);
}

#[test]
fn the_settings_choose_the_language() {
    for (settings, language) in [
        (json!({"language": "German"}), "de"),
        (json!({"language": "<|fr|>", "task": "transcribe"}), "fr"),
        (json!({"forced_decoder_ids": [[1, 40], [2, 43]]}), "de"),
        (json!({"is_multilingual": false}), "en"),
    ] {
        let transcriber = with_settings("generation_config.json", settings).unwrap();
        assert_eq!(transcribe(&transcriber, &clip()).language.unwrap(), language);
    }
    let transcriber = load();
    let stream = transcriber.stream(Audio::from_samples(&[], RATE, 1).unwrap()).unwrap();
    assert_refused(stream.language("Klingon"), &["Klingon", "de, en, fr"]);
}

#[test]
fn a_setting_that_is_not_implemented_or_out_of_range_is_named() {
    let generation = json!({
        "num_beams": 5,
        "do_sample": true,
        "condition_on_prev_tokens": true,
        "compression_ratio_threshold": 1.35,
        "suppress_tokens": [1000],
        "no_timestamps_token_id": null,
        "lang_to_id": {"<|en|>": 1000},
        "task_to_id": {"transcribe": 1000, "translate": 42},
        "language": "Klingon",
        "task": "sing",
    });
    let features = json!({"feature_size": 80, "chunk_length": 30, "dither": 0.1, "n_fft": 0});
    let files = [("generation_config.json", generation), ("preprocessor_config.json", features)];
    for (file, settings) in files {
        for (key, value) in settings.as_object().unwrap() {
            assert_refused(with_settings(file, json!({key: value})), &[file, key]);
        }
    }
}

#[test]
fn only_a_model_of_speech_transcribes_and_it_does_nothing_else() {
    let whisper = models::load(folders::fixture(MODEL)).unwrap();
    assert_eq!(Ability::of(&whisper).unwrap(), [Ability::Transcribe]);
    assert_refused(Embedder::load(folders::fixture(MODEL)), &["transcribes"]);
    let refused = Transcriber::load(folders::fixture("gpt2"));
    assert_refused(refused, &["cannot transcribe speech", "generate text"]);
}
