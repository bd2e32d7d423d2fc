//! A sound as one channel at the rate that a model wants.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

use super::{Audio, make_room};
use crate::error::{Error, Result};

/// The resampler's filter spans at least one such part of a second, which makes it steep.
const CHUNKS_PER_SECOND: usize = 16;

pub(crate) struct Resampled<'a> {
    audio: Audio<'a>,
    rate: u32,
    /// There is none if the sound has the wanted rate.
    resampler: Option<Fft<f32>>,
    /// The samples that have been read and not yet resampled.
    input: Vec<f32>,
    output: Vec<f32>,
    /// The number of samples that the resampler has given, with those of its delay.
    produced: u64,
}

impl<'a> Resampled<'a> {
    pub fn new(audio: Audio<'a>, rate: u32) -> Result<Self> {
        let from = audio.rate as usize;
        let resampler =
            || Fft::new(from, rate as usize, from / CHUNKS_PER_SECOND, 1, FixedSync::Both);
        let resampler = (audio.rate != rate).then(resampler).transpose().map_err(Error::other)?;
        let output = vec![0.0; resampler.as_ref().map_or(0, Resampler::output_frames_max)];
        Ok(Self { audio, rate, resampler, input: Vec::new(), output, produced: 0 })
    }

    /// Appends samples, until there are at least `len` or the sound ends.
    pub fn fill(&mut self, samples: &mut Vec<f32>, len: usize) -> Result<()> {
        let Self { audio, rate, resampler, input, output, produced } = self;
        let Some(resampler) = resampler else { return audio.fill(samples, len) };
        let delay = resampler.output_delay() as u64;
        let chunk = resampler.input_frames_next();
        while samples.len() < len {
            audio.fill(input, chunk)?;
            // Zeros flush the resampler, up to the sample that stands for the last of the sound.
            let end = delay + (audio.frames * u64::from(*rate)).div_ceil(audio.rate.into());
            if *produced >= end {
                break;
            }
            input.resize(input.len().max(chunk), 0.0);
            resample(resampler, &input[..chunk], output)?;
            input.drain(..chunk);

            let place = |sample: u64| output.len().min(sample.saturating_sub(*produced) as usize);
            make_room(samples, output.len())?;
            samples.extend(&output[place(delay)..place(end)]);
            *produced += output.len() as u64;
        }
        Ok(())
    }
}

fn resample(resampler: &mut Fft<f32>, input: &[f32], output: &mut [f32]) -> Result<()> {
    let frames = output.len();
    let input = InterleavedSlice::new(input, 1, input.len()).map_err(Error::other)?;
    let mut output = InterleavedSlice::new_mut(output, 1, frames).map_err(Error::other)?;
    resampler.process_into_buffer(&input, &mut output, None).map_err(Error::other)?;
    Ok(())
}
