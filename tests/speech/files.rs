//! Reading, mixing and resampling, and files that are damaged.

use std::f64::consts::TAU;
use std::fs;
use std::path::PathBuf;

use gemmnet::Result;
use gemmnet::models::Audio;
use tempfile::tempdir;

use super::{RATE, clip, fixture};
use crate::common::assert_refused;
use crate::tasks::folders;

fn decode(bytes: &[u8]) -> Result<Vec<f32>> {
    Audio::from_bytes(bytes)?.into_samples(RATE)
}

fn compressed_files() -> [PathBuf; 3] {
    [folders::fixture("speech.flac"), fixture("speech.mp3"), fixture("speech.ogg")]
}

/// Makes a WAV file of floats.
fn wave(samples: &[f32], rate: u32, channels: u16) -> Vec<u8> {
    let len = size_of_val(samples) as u32;
    let mut file = b"RIFF".to_vec();
    file.extend((36 + len).to_le_bytes());
    file.extend(b"WAVEfmt \x10\0\0\0\x03\0");
    file.extend(channels.to_le_bytes());
    file.extend(rate.to_le_bytes());
    file.extend((rate * u32::from(4 * channels)).to_le_bytes());
    file.extend((4 * channels).to_le_bytes());
    file.extend(b"\x20\0data");
    file.extend(len.to_le_bytes());
    file.extend(samples.iter().flat_map(|sample| sample.to_le_bytes()));
    file
}

fn sine(hertz: f64, sample: usize, rate: u32) -> f32 {
    (TAU * hertz * sample as f64 / f64::from(rate)).sin() as f32
}

#[test]
fn any_rate_and_any_channels_become_the_mean_at_the_wanted_rate() {
    for (rate, channels) in [(44_100, 2), (48_000, 1), (8_000, 1), (11_127, 6), (16_000, 3)] {
        // The first channel has a tone, and the last one that 16 kHz cannot hold.
        let mut samples = vec![0.0; rate as usize * channels];
        for (n, frame) in samples.chunks_exact_mut(channels).enumerate() {
            frame[0] += 0.5 * sine(100.0, n, rate);
            frame[channels - 1] += if rate > 20_000 { 0.5 * sine(9_000.0, n, rate) } else { 0.0 };
        }
        let audio = Audio::from_samples(&samples, rate, channels).unwrap();
        let found = audio.into_samples(RATE).unwrap();
        assert_eq!(found.len(), RATE as usize, "{rate} Hz");
        for (n, sample) in found.iter().enumerate().take(15_000).skip(1000) {
            // A shift by one sample would be an error of 0.02.
            let error = sample * channels as f32 - 0.5 * sine(100.0, n, RATE);
            assert!(error.abs() < 0.015, "{rate} Hz, sample {n}: off by {error}");
        }
        assert_eq!(decode(&wave(&samples, rate, channels as u16)).unwrap(), found);
    }
}

#[test]
fn lossy_files_at_another_rate_hold_the_same_sound() {
    let clip = clip();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    for name in ["speech.mp3", "speech.ogg"] {
        let found = Audio::open(fixture(name)).unwrap().into_samples(RATE).unwrap();
        assert_eq!(decode(&fs::read(fixture(name)).unwrap()).unwrap(), found);
        assert!((clip.len()..clip.len() + 1600).contains(&found.len()), "{name}");
        // An MP3 file without a tag does not say how much its encoder has put in front.
        let best = (0..500).map(|delay| dot(&clip, &found[delay..])).fold(0.0, f32::max);
        let cosine = best / (dot(&clip, &clip) * dot(&found, &found)).sqrt();
        assert!(cosine > 0.9, "{name}: {cosine}");
    }
}

#[test]
fn files_that_were_joined_are_read_to_their_end() {
    for name in ["speech.mp3", "speech.ogg"] {
        let bytes = fs::read(fixture(name)).unwrap();
        let once = decode(&bytes).unwrap().len();
        assert!(decode(&bytes.repeat(2)).unwrap().len().abs_diff(2 * once) <= 1, "{name}");
    }
}

#[test]
fn a_wave_file_from_a_pipe_ends_where_its_bytes_do() {
    let clip = clip();
    // espeak-ng and sox claim the first length, and ffmpeg the second.
    for len in [0x7FFF_F000, u32::MAX] {
        let mut file = wave(&clip, RATE, 1);
        file[4..8].copy_from_slice(&len.saturating_add(36).to_le_bytes());
        file[40..44].copy_from_slice(&len.to_le_bytes());
        assert_eq!(decode(&file).unwrap(), clip);
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_by_name_when_it_is_opened() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("broken");
    let files = compressed_files().map(|path| fs::read(path).unwrap());
    for bytes in files.iter().chain([&wave(&clip(), RATE, 1)]) {
        // The MP3 file ends in a tag of 128 bytes.
        for len in [bytes.len() / 2, bytes.len() - 178] {
            fs::write(&path, &bytes[..len]).unwrap();
            assert_refused(Audio::open(&path), &["broken", "cut short"]);
        }
        fs::write(&path, &bytes[..30]).unwrap();
        assert_refused(Audio::open(&path), &["broken"]);
    }
}

#[test]
fn a_file_with_a_hole_is_refused_when_it_is_opened() {
    for path in compressed_files() {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle..middle + 500].fill(0);
        assert_refused(Audio::from_bytes(&bytes), &["bytes of sound", "damaged near"]);
    }
}

#[test]
fn no_changed_byte_of_a_header_causes_a_panic() {
    let files = compressed_files().map(|path| fs::read(path).unwrap());
    let mut refusals = 0;
    for bytes in files.iter().chain([&wave(&[0.0; 100], RATE, 1)]) {
        for place in 0..48 {
            for value in [0, 0xFF] {
                let mut changed = bytes.clone();
                changed[place] = value;
                refusals += usize::from(Audio::from_bytes(&changed).is_err());
            }
        }
    }
    assert!(refusals > 100, "{refusals}");
}

#[test]
fn what_is_no_sound_is_refused() {
    for bytes in [&b""[..], b"<html>Not found</html>"] {
        assert_refused(decode(bytes), &["WAV, FLAC, MP3 or Ogg"]);
    }
    assert_refused(Audio::open(fixture("")), &["fixtures", "folder"]);
    assert_refused(Audio::open("absent.wav"), &["absent.wav"]);
    assert_refused(decode(&wave(&[], RATE, 1)), &["no sound"]);
    assert_refused(decode(&wave(&[0.0], 1, 1)), &["rate", "found 1"]);
    assert_refused(decode(&wave(&[0.0, f32::NAN], RATE, 1)), &["from −1 to 1", "NaN"]);

    assert_refused(Audio::from_samples(&[0.0], 44, 1), &["rate", "44"]);
    assert_refused(Audio::from_samples(&[0.0], RATE, 0), &["channels"]);
    assert_refused(Audio::from_samples(&[0.0; 3], RATE, 2), &["2 channels", "3"]);
    let integers = Audio::from_samples(&[0.0, 12_000.0], RATE, 1).unwrap();
    assert_refused(integers.into_samples(RATE), &["from −1 to 1", "12000"]);
}
