//! The rotary positions that a configuration describes.

use std::f64::consts::TAU;

use super::{Config, MAX_SIZE};
use crate::error::Result;
use crate::layer::{Attention, RotaryScaling};

const BASE: &str = "rope_theta";
const ORIGINAL_LENGTH: &str = "original_max_position_embeddings";

#[derive(Clone, Copy)]
enum Kind {
    Plain,
    Linear,
    Llama3,
    Yarn,
}

const KINDS: [(&str, Kind); 4] = [
    ("default", Kind::Plain),
    ("linear", Kind::Linear),
    ("llama3", Kind::Llama3),
    ("yarn", Kind::Yarn),
];

/// The rotary positions of a decoder, from `rope_theta` and `rope_scaling`, or from `rope_parameters`.
/// The scalings `linear`, `llama3` and `yarn` are implemented.
#[derive(Clone, Copy, Debug)]
pub struct Rotary {
    /// The most tokens that the model takes.
    pub positions: usize,
    head_width: usize,
    base: f32,
    scaling: Option<RotaryScaling>,
    /// YaRN multiplies the queries and the keys by this.
    gain: Option<f64>,
}

impl Rotary {
    /// Reads the settings for heads of this width. `max_position_embeddings` has the given default.
    pub fn read(config: &Config, head_width: usize, default_positions: usize) -> Result<Self> {
        let key = if config.has("rope_scaling") { "rope_scaling" } else { "rope_parameters" };
        let settings = config.section(key)?;
        for place in [config, &settings] {
            let expected = "1, as gemmnet turns whole heads";
            place.checked("partial_rotary_factor", 1.0, expected, |&share: &f64| share == 1.0)?;
        }
        if let Some(kind) = settings.keys().find(|key| key.ends_with("_attention")) {
            return Err(settings.not_implemented(kind, "given", "one setting for all layers"));
        }
        let outer_base = config.positive(BASE, 10_000.0)?;
        let newer_base = config.section("rope_parameters")?.positive(BASE, outer_base)?;
        let plain = Self {
            positions: config.size("max_position_embeddings", default_positions)?,
            head_width,
            base: settings.positive(BASE, newer_base)?,
            scaling: None,
            gain: None,
        };
        let kind_key = if settings.has("rope_type") { "rope_type" } else { "type" };
        let scaling = match settings.choice(kind_key, &KINDS)?.unwrap_or(Kind::Plain) {
            Kind::Plain => return Ok(plain),
            Kind::Yarn => return plain.with_yarn(&settings),
            Kind::Linear => RotaryScaling::Linear { factor: required(&settings, "factor")? },
            Kind::Llama3 => plain.llama3(&settings)?,
        };
        Ok(Self { scaling: Some(scaling), ..plain })
    }

    /// Gives an attention these positions, and ends generation where they end.
    pub fn apply(&self, attention: Attention) -> Attention {
        let attention = attention.rotary(self.base).max_steps(self.positions);
        let attention = self.scaling.into_iter().fold(attention, Attention::rotary_scaling);
        let scale = self.gain.map(|gain| (gain * gain / (self.head_width as f64).sqrt()) as f32);
        scale.into_iter().fold(attention, Attention::scale)
    }

    fn llama3(&self, settings: &Config) -> Result<RotaryScaling> {
        let original = settings.size(ORIGINAL_LENGTH, self.positions)? as f32;
        let low = required(settings, "low_freq_factor")?;
        let expected = "above `low_freq_factor`";
        let high = settings.checked("high_freq_factor", 0.0, expected, |&high| high > low)?;
        Ok(RotaryScaling::ByWavelength {
            factor: required(settings, "factor")?,
            shortest: original / high,
            longest: original / low,
        })
    }

    /// Applies YaRN (Peng et al., 2023).
    fn with_yarn(self, settings: &Config) -> Result<Self> {
        let factor = required(settings, "factor")?;
        let original = settings.size(ORIGINAL_LENGTH, self.positions)? as f64;
        // This pair turns so many times within the original length.
        let pair_that_turns = |times: f32| {
            let period = original / (f64::from(times) * TAU);
            (self.head_width as f64 / 2.0 * period.log(self.base.into())) as f32
        };
        let mut first = pair_that_turns(settings.positive("beta_fast", 32.0)?);
        let mut last = pair_that_turns(settings.positive("beta_slow", 1.0)?);
        if settings.get("truncate")?.unwrap_or(true) {
            first = first.floor();
            last = last.ceil();
        }
        let first = first.max(0.0);
        let last = last.min(self.head_width as f32 - 1.0);
        let last = if last == first { first + 0.001 } else { last };

        let gain_for = |weight: f64| 1.0 + 0.1 * weight * f64::from(factor).ln().max(0.0);
        let weight = |key| settings.get::<f64>(key).map(|weight| weight.filter(|&w| w != 0.0));
        let usual_gain = match weight("mscale")?.zip(weight("mscale_all_dim")?) {
            Some((own, of_all)) => gain_for(own) / gain_for(of_all),
            None => gain_for(1.0),
        };
        let stretched = (original * f64::from(factor)) as usize;
        Ok(Self {
            positions: stretched.clamp(self.positions, MAX_SIZE),
            scaling: Some(RotaryScaling::ByPair { factor, first, last }),
            gain: Some(settings.get("attention_factor")?.unwrap_or(usual_gain)),
            ..self
        })
    }
}

/// Returns a positive number that has no default.
fn required(settings: &Config, key: &str) -> Result<f32> {
    settings.positive(key, 0.0)
}
