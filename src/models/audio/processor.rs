//! From samples to Whisper's log-mel spectrogram.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use ndarray::{Array2, Array3, ArrayViewMut2};
use realfft::{RealFftPlanner, RealToComplex};

use super::{MAX_SAMPLE, RATES, mel};
use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::gemm;
use crate::error::{Error, Result};
use crate::kernels::first_beyond;
use crate::memory::aligned::zeros;
use crate::models::files::side_files::{PREPROCESSOR_CONFIG, SideFiles};
use crate::network::Network;

/// The input that takes the spectrograms.
const INPUT: &str = "input_features";
/// The filters reach this many hertz, whatever the rate.
const HIGHEST_FREQUENCY: f64 = 8000.0;
const LEAST_POWER: f32 = 1e-10;
/// A power is raised to at most so many powers of ten below the largest of its spectrogram.
const DYNAMIC_RANGE: f32 = 8.0;

/// Turns clips into log-mel spectrograms, as transformers' `WhisperFeatureExtractor` does. It needs
/// the feature `audio`.
///
/// ```no_run
/// use gemmnet::models::{self, Audio, AudioProcessor};
///
/// let net = models::load("whisper-tiny")?;
/// let processor = AudioProcessor::of(&net)?;
/// let clip = Audio::open("speech.flac")?.into_samples(processor.rate())?;
/// assert_eq!(processor.features(&[clip])?.dim(), (1, 80, 3000));
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone)]
pub struct AudioProcessor {
    rate: u32,
    hop: usize,
    frames: usize,
    hann_window: Vec<f32>,
    fft: Arc<dyn RealToComplex<f32>>,
    /// The weight of each frequency in each mel bin.
    filters: Array2<f32>,
}

impl AudioProcessor {
    /// Returns the processor that a network carries, from its folder's `preprocessor_config.json`.
    pub fn of(network: &Network) -> Result<Self> {
        let wiring = &network.graph.wiring;
        let input = &wiring.nodes[wiring.inputs[wiring.input(INPUT)?].node];
        let [_, bins, frames] = *input.pattern.sample else {
            return Err(Error::shape(INPUT, "(B, mel bins, frames)", input.pattern.sample));
        };
        let config = SideFiles::of_network(network)?.config(PREPROCESSOR_CONFIG)?;
        config.only("feature_extractor_type", "WhisperFeatureExtractor")?;
        config.only("feature_size", bins)?;
        config.only("padding_side", "right")?;
        for key in ["padding_value", "dither"] {
            config.checked(key, 0.0, "0", |&value: &f32| value == 0.0)?;
        }
        let expected = format!("from {} to {}", RATES.start(), RATES.end());
        let rate =
            config.checked("sampling_rate", 16_000, expected, |rate| RATES.contains(rate))?;
        let hop = config.count("hop_length", 160, 4096)?;
        let fills_input =
            |&seconds: &u32| u64::from(seconds) * u64::from(rate) == (frames * hop) as u64;
        let expected = format!("the seconds that the model's {frames} frames take");
        config.checked("chunk_length", 30, expected, fills_input)?;
        let longest = (frames * hop).min(16_384);
        let expected = format!("from 2 to {longest}");
        let size = config.checked("n_fft", 400, expected, |size| (2..=longest).contains(size))?;

        let hann = |place: usize| (PI * place as f64 / size as f64).sin().powi(2) as f32;
        Ok(Self {
            rate,
            hop,
            frames,
            hann_window: (0..size).map(hann).collect(),
            fft: RealFftPlanner::new().plan_fft_forward(size),
            filters: mel::filters(bins, size / 2 + 1, rate, HIGHEST_FREQUENCY),
        })
    }

    /// Returns the rate that clips must have, in hertz.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// Returns the number of samples from one frame to the next.
    pub fn hop(&self) -> usize {
        self.hop
    }

    /// Returns the most samples that the model hears at once, which are 30 seconds for Whisper.
    pub fn max_samples(&self) -> usize {
        self.frames * self.hop
    }

    /// Returns the input `input_features` for clips of one channel, as (B, mel bins, frames). Silence
    /// follows each clip up to [`max_samples`](Self::max_samples), and a longer one is an error.
    pub fn features(&self, clips: &[impl AsRef<[f32]>]) -> Result<Array3<f32>> {
        let bins = self.filters.nrows();
        let shape = (clips.len(), bins, self.frames);
        let features = zeros((clips.len() * bins, self.frames))?;
        let mut features = features.into_shape_with_order(shape).expect("it is row-major");
        for (row, (clip, features)) in clips.iter().zip(features.outer_iter_mut()).enumerate() {
            let clip = clip.as_ref();
            if clip.len() > self.max_samples() {
                let expected = format!("at most {} samples", self.max_samples());
                return Err(Error::shape(format_args!("clip {row}"), expected, clip.len()));
            }
            if let Some(place) = first_beyond(clip, MAX_SAMPLE) {
                return Err(Error::value("clips", (row, place), "from −1 to 1", clip[place]));
            }
            self.write_features(clip, features)?;
        }
        Ok(features)
    }

    fn write_features(&self, clip: &[f32], mut features: ArrayViewMut2<'_, f32>) -> Result<()> {
        let powers = self.powers(clip)?;
        gemm(NoTrans, Trans, 1.0, self.filters.view(), powers.view(), 0.0, features.view_mut())?;
        features.mapv_inplace(|power| power.max(LEAST_POWER).log10());
        let floor = features.fold(f32::MIN, |largest, &level| largest.max(level)) - DYNAMIC_RANGE;
        features.mapv_inplace(|level| (level.max(floor) + 4.0) / 4.0);
        Ok(())
    }

    /// Returns the power of each frequency in each frame. A frame has its hop's first sample at its centre.
    fn powers(&self, clip: &[f32]) -> Result<Array2<f32>> {
        let mut powers = zeros((self.frames, self.filters.ncols()))?;
        let mut frame = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let half = frame.len() / 2;
        let last = self.max_samples() - 1;
        for (centre, mut powers) in (0..).step_by(self.hop).zip(powers.rows_mut()) {
            for (offset, (sample, weight)) in frame.iter_mut().zip(&self.hann_window).enumerate() {
                // The padded clip is mirrored at both of its ends.
                let place = usize::abs_diff(centre + offset, half);
                let place = last - place.abs_diff(last);
                *sample = clip.get(place).map_or(0.0, |sample| sample * weight);
            }
            let transformed =
                self.fft.process_with_scratch(&mut frame, &mut spectrum, &mut scratch);
            transformed.map_err(Error::other)?;
            powers.iter_mut().zip(&spectrum).for_each(|(power, wave)| *power = wave.norm_sqr());
        }
        Ok(powers)
    }
}

impl fmt::Debug for AudioProcessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AudioProcessor").field("rate", &self.rate).finish_non_exhaustive()
    }
}
