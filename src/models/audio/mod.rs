//! From files and samples of sound to the spectrogram that a model hears.

mod decoder;
mod mel;
mod mp3;
mod packets;
mod processor;
mod resampled;

use std::fmt;
use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use crate::error::{Error, Result, require};
use crate::kernels::first_beyond;
use decoder::Decoder;
pub use processor::AudioProcessor;
pub(crate) use resampled::Resampled;

/// The rates that a sound may have, in hertz.
const RATES: RangeInclusive<u32> = 1_000..=1_000_000;
/// Floats may pass 1 in a mix. Samples beyond this are integers that were never scaled, or noise.
const MAX_SAMPLE: f32 = 100.0;
/// So many frames of the caller's samples are mixed at a time.
const FRAMES_PER_BLOCK: usize = 4096;

/// A sound of any length, which is read a little at a time. It needs the feature `audio`.
///
/// It reads WAV, FLAC, MP3 and Ogg Vorbis, at any rate from 1 kHz to 1 MHz, and takes the mean of the
/// channels. A file is known by its content. It is checked when it is opened, so one that is cut short
/// or has lost a piece is an error at once. A pipe is checked as it is read.
///
/// ```no_run
/// let samples = gemmnet::models::Audio::open("speech.mp3")?.into_samples(16_000)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub struct Audio<'a> {
    /// What errors call it.
    name: String,
    rate: u32,
    source: Source<'a>,
    /// The number of frames that have been read. A frame has a sample for each channel.
    frames: u64,
}

enum Source<'a> {
    File(Box<Decoder<'a>>),
    Samples(Block<'a>),
}

/// Some frames, in which the channels take turns.
#[derive(Clone, Copy)]
struct Block<'a> {
    samples: &'a [f32],
    channels: usize,
}

impl<'a> Audio<'a> {
    /// Opens a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let open = || File::open(path).map_err(|cause| Error::io(path, cause));
        if path.is_dir() {
            return Err(Error::format(name, "it is a folder, and not a file of sound"));
        }
        if path.is_file() {
            packets::check(&name, open)?;
        }
        Self::from_reader(name, open()?)
    }

    /// Takes the bytes of a file.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let name = "the bytes of sound".to_owned();
        packets::check(&name, || Ok(Cursor::new(bytes)))?;
        Self::from_reader(name, Cursor::new(bytes))
    }

    /// Reads a file from a stream, such as standard input, and checks it as it comes. Errors call it
    /// by this name.
    pub fn from_reader(
        name: impl Into<String>,
        file: impl Read + Send + Sync + 'a,
    ) -> Result<Self> {
        let name = name.into();
        let decoder = Decoder::new(&name, file)?;
        let rate = decoder.rate();
        Ok(Self { name, rate, source: Source::File(Box::new(decoder)), frames: 0 })
    }

    /// Takes samples from −1 to 1 at `rate` hertz, in which the channels take turns.
    pub fn from_samples(samples: &'a [f32], rate: u32, channels: usize) -> Result<Self> {
        check_rate(rate)?;
        require::at_least_one("channels", channels)?;
        if !samples.len().is_multiple_of(channels) {
            let expected = format!("equally many for each of {channels} channels");
            return Err(Error::shape("samples", expected, samples.len()));
        }
        let source = Source::Samples(Block { samples, channels });
        Ok(Self { name: "the samples".to_owned(), rate, source, frames: 0 })
    }

    /// Reads all of the sound, as one channel at `rate` hertz.
    pub fn into_samples(self, rate: u32) -> Result<Vec<f32>> {
        check_rate(rate)?;
        let mut samples = Vec::new();
        Resampled::new(self, rate)?.fill(&mut samples, usize::MAX)?;
        Ok(samples)
    }

    /// Appends the mean of the channels, until there are at least `len` samples or the sound ends.
    fn fill(&mut self, mono: &mut Vec<f32>, len: usize) -> Result<()> {
        while mono.len() < len {
            let Some(Block { samples, channels }) = self.source.next_block()? else { break };
            if let Some(place) = first_beyond(samples, MAX_SAMPLE) {
                let frame = self.frames + (place / channels) as u64;
                let problem = format!(
                    "expected samples from −1 to 1, found {} at {:.2} s",
                    samples[place],
                    frame as f64 / f64::from(self.rate)
                );
                return Err(Error::format(&self.name, problem));
            }
            let frames = samples.chunks_exact(channels);
            self.frames += frames.len() as u64;
            make_room(mono, frames.len())?;
            mono.extend(frames.map(|frame| frame.iter().sum::<f32>() / channels as f32));
        }
        Ok(())
    }
}

impl Source<'_> {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        match self {
            Self::File(decoder) => decoder.next_block(),
            Self::Samples(Block { samples, channels }) => {
                let len = samples.len().min(FRAMES_PER_BLOCK.saturating_mul(*channels));
                let first = samples.split_off(..len).filter(|first| !first.is_empty());
                Ok(first.map(|samples| Block { samples, channels: *channels }))
            }
        }
    }
}

impl fmt::Debug for Audio<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Audio");
        fields.field("name", &self.name).field("rate", &self.rate).finish_non_exhaustive()
    }
}

fn check_rate(rate: u32) -> Result<()> {
    if RATES.contains(&rate) {
        return Ok(());
    }
    let expected = format!("from {} to {} Hz", RATES.start(), RATES.end());
    Err(Error::setting("the rate of a sound", expected, rate))
}

/// Makes room for more samples, so that a sound which does not fit in memory is an error.
fn make_room(samples: &mut Vec<f32>, more: usize) -> Result<()> {
    let len = samples.len() + more;
    samples.try_reserve(more).map_err(|_| Error::out_of_memory::<f32>("the samples", len))
}
