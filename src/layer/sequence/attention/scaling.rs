//! Slowing rotary positions down, so that a model reads longer texts than it first learned from.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, require};
use crate::onnx::Program;

/// Which pairs of a head's values turn `factor` times more slowly, for
/// [`Attention::rotary_scaling`](super::Attention::rotary_scaling). A pair between two bounds gets a
/// blend of both frequencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum RotaryScaling {
    /// All pairs are slowed.
    Linear {
        /// What the frequencies are divided by.
        factor: f32,
    },
    /// The pairs that take long for one turn are slowed, as in Llama 3.
    ByWavelength {
        /// What the frequencies are divided by.
        factor: f32,
        /// A pair that turns once in fewer steps keeps its frequency.
        shortest: f32,
        /// A pair that turns once in more steps is slowed in full.
        longest: f32,
    },
    /// The later pairs are slowed, as in YaRN.
    ByPair {
        /// What the frequencies are divided by.
        factor: f32,
        /// The pairs up to this one keep their frequencies.
        first: f32,
        /// The pairs from this one on are slowed in full.
        last: f32,
    },
}

/// Every scaling slows a pair by the share `offset + per_frequency · frequency + per_pair · pair`,
/// held between 0 and 1.
struct Ramp {
    offset: f64,
    per_frequency: f64,
    per_pair: f64,
}

impl RotaryScaling {
    pub(super) fn check(self) -> Result<()> {
        require::positive("the rotary factor", self.factor())?;
        let (lower, upper) = match self {
            Self::Linear { .. } => return Ok(()),
            Self::ByWavelength { shortest, longest, .. } => {
                require::positive("the shortest wavelength", shortest)?;
                (shortest, longest)
            }
            Self::ByPair { first, last, .. } => (first, last),
        };
        if lower.is_finite() && upper.is_finite() && lower < upper {
            return Ok(());
        }
        let found = format!("{lower} and {upper}");
        Err(Error::setting("the bounds of a rotary scaling", "finite and ascending", found))
    }

    /// Returns the scaled frequency of a pair.
    pub(super) fn apply(self, frequency: f64, pair: usize) -> f64 {
        let Ramp { offset, per_frequency, per_pair } = self.ramp();
        let share = (offset + per_frequency * frequency + per_pair * pair as f64).clamp(0.0, 1.0);
        frequency * (1.0 - share * self.slowing())
    }

    /// Appends the operators for [`apply`](Self::apply), on doubles with one value for each pair.
    pub(super) fn export(self, onnx: &mut Program, frequencies: &str, pairs: &str) -> String {
        let ramp = self.ramp();
        let zero = onnx.double(0.0);
        let one = onnx.double(1.0);
        let mut shares = onnx.double(ramp.offset);
        for (slope, values) in [(ramp.per_frequency, frequencies), (ramp.per_pair, pairs)] {
            let slope = onnx.double(slope);
            let term = onnx.op("Mul", &[values, &slope]);
            shares = onnx.op("Add", &[&shares, &term]);
        }
        let shares = onnx.op("Clip", &[&shares, &zero, &one]);
        let slowing = onnx.double(self.slowing());
        let lost = onnx.op("Mul", &[&shares, &slowing]);
        let kept = onnx.op("Sub", &[&one, &lost]);
        onnx.op("Mul", &[frequencies, &kept])
    }

    fn factor(self) -> f32 {
        let (Self::Linear { factor }
        | Self::ByWavelength { factor, .. }
        | Self::ByPair { factor, .. }) = self;
        factor
    }

    /// Returns the part of its frequency that a pair loses if it is slowed in full.
    fn slowing(self) -> f64 {
        1.0 - f64::from(self.factor()).recip()
    }

    fn ramp(self) -> Ramp {
        match self {
            Self::Linear { .. } => Ramp { offset: 1.0, per_frequency: 0.0, per_pair: 0.0 },
            Self::ByWavelength { shortest, longest, .. } => {
                let fastest = TAU / f64::from(shortest);
                let span = fastest - TAU / f64::from(longest);
                Ramp { offset: fastest / span, per_frequency: -span.recip(), per_pair: 0.0 }
            }
            Self::ByPair { first, last, .. } => {
                let first = f64::from(first);
                let span = f64::from(last) - first;
                Ramp { offset: -first / span, per_frequency: 0.0, per_pair: span.recip() }
            }
        }
    }
}
