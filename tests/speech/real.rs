//! Whisper-tiny on what espeak-ng says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gemmnet::models::Audio;
use gemmnet::tasks::Transcriber;
use tempfile::{TempDir, tempdir};

use super::{RATE, as_json, expected, fixture};
use crate::common::random;

fn whisper() -> Transcriber {
    Transcriber::load("openai/whisper-tiny").unwrap()
}

fn run(command: &mut Command) {
    assert!(command.status().expect("`make need-speech` installs it").success());
}

/// A folder in which espeak-ng has said a text.
struct Recording(TempDir);

impl Recording {
    fn of(language: &str, text: &str) -> Self {
        let folder = tempdir().unwrap();
        let voice = if language == "en" { "en-us" } else { language };
        let options = ["-v", voice, "-s", "150", "-w", "said.wav", text];
        run(Command::new("espeak-ng").current_dir(&folder).args(options));
        Self(folder)
    }

    /// Writes the speech in the format that the name has.
    fn convert(&self, name: &str, rate: u32, channels: usize) -> PathBuf {
        let options = format!("-R said.wav -r {rate} -c {channels} {name} gain -3");
        run(Command::new("sox").current_dir(&self.0).args(options.split(' ')));
        self.0.path().join(name)
    }

    fn samples(&self) -> Vec<f32> {
        samples_of(&self.convert("plain.wav", RATE, 1))
    }
}

fn samples_of(path: &Path) -> Vec<f32> {
    Audio::open(path).unwrap().into_samples(RATE).unwrap()
}

fn words(text: &str) -> Vec<String> {
    let parts = text.split(|c: char| !c.is_alphanumeric());
    parts.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn said_in(language: &str) -> String {
    expected()["clips"][language]["said"].as_str().unwrap().to_owned()
}

fn silence(seconds: f64) -> Vec<f32> {
    vec![0.0; (seconds * f64::from(RATE)) as usize]
}

#[test]
#[ignore = "downloads 151 MB"]
fn the_language_and_the_segments_are_those_of_transformers() {
    let whisper = whisper();
    for language in ["en", "de"] {
        let recording = Recording::of(language, &said_in(language));
        let transcript = whisper.transcribe(recording.convert("speech.wav", RATE, 1)).unwrap();
        assert_eq!(transcript.language.unwrap(), language);
        assert_eq!(as_json(&transcript.segments), expected()["clips"][language]["segments"]);
    }
}

fn check_formats(rate: u32, channels: usize) {
    let whisper = whisper();
    let expected = &expected()["formats"];
    let recording = Recording::of("en", expected["said"].as_str().unwrap());
    for format in ["wav", "flac", "mp3", "ogg"] {
        let name = format!("{rate}.{format}");
        let ours = whisper.transcribe(recording.convert(&name, rate, channels)).unwrap().text;
        assert_eq!(words(&ours), words(expected[&name].as_str().unwrap()), "{name}");
    }
}

#[test]
#[ignore = "downloads 151 MB"]
fn each_format_in_stereo_at_44_khz_gives_the_words_of_transformers() {
    check_formats(44_100, 2);
}

#[test]
#[ignore = "downloads 151 MB"]
fn larger_each_format_in_mono_at_16_khz_gives_the_words_of_transformers() {
    check_formats(RATE, 1);
}

#[test]
#[ignore = "downloads 151 MB"]
fn silence_and_hiss_give_no_text() {
    let hiss = random(5 * RATE as usize, 1).mapv(|sample| 0.01 * sample).to_vec();
    let whisper = whisper();
    for samples in [silence(45.0), hiss] {
        assert_eq!(whisper.transcribe_samples(&samples, RATE, 1).unwrap().text, "");
    }
}

#[test]
#[ignore = "downloads 151 MB"]
fn no_word_is_lost_or_doubled_at_the_border_of_a_window() {
    let said = said_in("en");
    let speech = Recording::of("en", &said).samples();
    let whisper = whisper();
    // The border falls into the first word, the first sentence, and the last word.
    for start in [29.8, 28.0, 25.0] {
        let samples = [silence(start), speech.clone()].concat();
        let transcript = whisper.transcribe_samples(&samples, RATE, 1).unwrap();
        assert_eq!(words(&transcript.text), words(&said), "from {start} s");
    }
}

/// A place where the words that were heard are not those that were said.
#[derive(Debug, Default, PartialEq)]
struct Difference<'a> {
    said: Vec<&'a str>,
    heard: Vec<&'a str>,
}

/// Returns what lies between the most words that both texts have in one order.
fn differences<'a>(said: &'a [String], heard: &'a [String]) -> Vec<Difference<'a>> {
    let mut shared = vec![vec![0; heard.len() + 1]; said.len() + 1];
    for i in (0..said.len()).rev() {
        for j in (0..heard.len()).rev() {
            shared[i][j] = match said[i] == heard[j] {
                true => shared[i + 1][j + 1] + 1,
                false => shared[i + 1][j].max(shared[i][j + 1]),
            };
        }
    }
    let mut all = Vec::new();
    let mut open = Difference::default();
    let mut i = 0;
    let mut j = 0;
    while i < said.len() || j < heard.len() {
        if said.get(i) == heard.get(j) {
            all.push(std::mem::take(&mut open));
            i += 1;
            j += 1;
        } else if j == heard.len() || i < said.len() && shared[i + 1][j] > shared[i][j + 1] {
            open.said.push(&said[i]);
            i += 1;
        } else {
            open.heard.push(&heard[j]);
            j += 1;
        }
    }
    all.push(open);
    all.retain(|difference| *difference != Difference::default());
    all
}

#[test]
#[ignore = "downloads 151 MB"]
fn larger_two_minutes_lose_no_word() {
    let story = fs::read_to_string(fixture("story.txt")).unwrap();
    let recording = Recording::of("en", &story);
    let file = recording.convert("story.wav", RATE, 1);
    let ours = words(&whisper().transcribe(file).unwrap().text);
    let theirs = words(expected()["story"].as_str().unwrap());
    let said = words(&story);
    let found = differences(&said, &ours);
    println!(
        "{} differences, and {} in transformers",
        found.len(),
        differences(&said, &theirs).len()
    );
    // A misheard word may become two, or two one. A lost or doubled word has no counterpart.
    for Difference { said, heard } in found {
        let is_misheard = !said.is_empty() && !heard.is_empty();
        assert!(is_misheard && said.len().abs_diff(heard.len()) <= 1, "{said:?} became {heard:?}");
    }
}
