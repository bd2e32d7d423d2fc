//! What the bytes of an input stand for: numbers from 0 to 255, or the brightness of pixels.

use std::fmt;
use std::sync::Arc;

use super::{AnyArray, RowSelection, Scaling};
use crate::error::{Error, Result, require};
use crate::kernels::{first_beyond, map_in_place};

/// Noise may push a scaled pixel past its range, but not by this factor. Bytes that were never
/// scaled lie far beyond it.
const MAX_OVERSHOOT: f32 = 8.0;

/// How the bytes that an input was trained on were read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ByteMeaning {
    Numbers,
    Pixels(PixelScaling),
}

impl ByteMeaning {
    /// Returns how this array reads its bytes, if it holds any.
    pub fn of(array: &dyn AnyArray) -> Option<Self> {
        match array.as_pixels() {
            Some(pixels) => Some(Self::Pixels(pixels.scaling.clone())),
            None => array.holds_bytes().then_some(Self::Numbers),
        }
    }

    /// Refuses an array that asks for another reading. `Pixels` that are not normalised ask only to
    /// be read as pixels.
    pub fn check(&self, array: &dyn AnyArray) -> Result<()> {
        let Some(given) = array.as_pixels().map(|pixels| pixels.scaling) else { return Ok(()) };
        match self {
            Self::Pixels(own) if own == given || given.is_plain() => Ok(()),
            Self::Pixels(own) => Err(Error::invalid(format!(
                "it was trained on pixels with {own}, and these have {given}: pass the bare bytes"
            ))),
            Self::Numbers => Err(Error::invalid(
                "it was trained on bytes as numbers from 0 to 255: pass them without `Pixels`",
            )),
        }
    }
}

/// The bytes that an array of pixels wraps, and how it scales them.
pub struct PixelBytes<'a> {
    pub(crate) bytes: &'a dyn AnyArray,
    pub(crate) scaling: &'a PixelScaling,
}

/// The formula `(byte / 255 − mean) / deviation`, for each channel or for all alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PixelScaling {
    mean: Arc<[f32]>,
    deviation: Arc<[f32]>,
}

impl PixelScaling {
    /// Returns the scaling that gives values from 0 to 1.
    pub fn plain() -> Self {
        Self { mean: [0.0].into(), deviation: [1.0].into() }
    }

    pub fn new(mean: &[f32], deviation: &[f32]) -> Result<Self> {
        if mean.len() != deviation.len() || mean.is_empty() {
            let found = format!("{} and {}", mean.len(), deviation.len());
            return Err(Error::shape("pixels", "a mean and a deviation for each channel", found));
        }
        mean.iter().try_for_each(|&mean| require::finite("a channel's mean", mean))?;
        deviation.iter().try_for_each(|&own| require::positive("a channel's deviation", own))?;
        Ok(Self { mean: mean.into(), deviation: deviation.into() })
    }

    pub fn mean(&self) -> &[f32] {
        &self.mean
    }

    pub fn deviation(&self) -> &[f32] {
        &self.deviation
    }

    pub fn channels(&self) -> usize {
        self.mean.len()
    }

    fn is_plain(&self) -> bool {
        *self.mean == [0.0] && *self.deviation == [1.0]
    }

    /// Iterates over the function that scales a byte of each channel.
    fn formulas(&self) -> impl Iterator<Item = impl Fn(f32) -> f32> + Clone {
        let moments = self.mean.iter().zip(&*self.deviation);
        moments.map(|(&mean, &deviation)| move |byte: f32| (byte / 255.0 - mean) / deviation)
    }

    /// Fills `to` with these rows as scaled pixels, and then applies any `scaling`. An array that
    /// does not hold bytes has been scaled already.
    pub fn read(
        &self,
        subject: impl fmt::Display,
        array: &dyn AnyArray,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        if let Some(bytes) = bytes_of(array) {
            let channel_len = (to.len() / rows.len() / self.channels()).max(1);
            bytes.read(rows, None, to)?;
            for (channel, formula) in to.chunks_exact_mut(channel_len).zip(self.formulas().cycle())
            {
                map_in_place(channel, formula);
            }
        } else {
            array.read(rows.clone(), None, to)?;
            self.check_scaled(subject, &rows, to)?;
        }
        if let Some(scaling) = scaling {
            scaling.apply(to);
        }
        Ok(())
    }

    /// Fills `to` with one row, as [`read`](Self::read) gives it before any further scaling.
    pub fn read_exact(&self, array: &dyn AnyArray, row: usize, to: &mut [f64]) -> Result<()> {
        let Some(bytes) = bytes_of(array) else { return array.read_exact(row, to) };
        bytes.read_exact(row, to)?;
        let channel_len = (to.len() / self.channels()).max(1);
        for (channel, formula) in to.chunks_exact_mut(channel_len).zip(self.formulas()) {
            channel.iter_mut().for_each(|byte| *byte = formula(*byte as f32).into());
        }
        Ok(())
    }

    /// Names the first of `values`, which were read from `rows`, that cannot be a scaled pixel.
    pub fn check_scaled(
        &self,
        subject: impl fmt::Display,
        rows: &RowSelection<'_>,
        values: &[f32],
    ) -> Result<()> {
        let extremes = self.formulas().flat_map(|formula| [formula(0.0), formula(255.0)]);
        let largest = extremes.map(f32::abs).fold(0.0, f32::max);
        let limit = (MAX_OVERSHOOT * largest).min(f32::MAX);
        let Some(at) = first_beyond(values, limit) else { return Ok(()) };
        let expected = format!(
            "a scaled pixel of at most about {largest} (pass bytes as `u8` to have them scaled)"
        );
        Err(Error::value(subject, rows.locate(at, values.len()), expected, values[at]))
    }
}

fn bytes_of(array: &dyn AnyArray) -> Option<&dyn AnyArray> {
    array.as_pixels().map(|pixels| pixels.bytes).or(array.holds_bytes().then_some(array))
}

impl fmt::Display for PixelScaling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the mean {:?} and the deviation {:?}", self.mean, self.deviation)
    }
}
