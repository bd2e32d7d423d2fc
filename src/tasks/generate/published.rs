//! What a model's `generation_config.json` says about its replies.

use serde_json::Value;

use super::ReplySettings;
use crate::error::{Error, Result};
use crate::models::family::Config;
use crate::models::generation_config;
use crate::network::Network;

/// These settings would change a text, and are not implemented. Each comes with the number at which
/// it does nothing, and `false` or an empty list does nothing either.
const NOT_IMPLEMENTED: [(&str, f64); 27] = [
    ("bad_words_ids", 0.0),
    ("constraints", 0.0),
    ("diversity_penalty", 0.0),
    ("dola_layers", 0.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("epsilon_cutoff", 0.0),
    ("eta_cutoff", 0.0),
    ("exponential_decay_length_penalty", 0.0),
    ("force_words_ids", 0.0),
    ("forced_bos_token_id", f64::NAN),
    ("forced_decoder_ids", 0.0),
    ("forced_eos_token_id", f64::NAN),
    ("frequency_penalty", 0.0),
    ("guidance_scale", 1.0),
    ("max_time", f64::NAN),
    ("no_repeat_ngram_size", 0.0),
    ("num_beam_groups", 1.0),
    ("num_beams", 1.0),
    ("num_return_sequences", 1.0),
    ("penalty_alpha", 0.0),
    ("presence_penalty", 0.0),
    ("sequence_bias", 0.0),
    ("token_healing", 0.0),
    ("top_h", f64::NAN),
    ("typical_p", 1.0),
    ("watermarking_config", 0.0),
];

/// A model's own choices. Keys that change no text, such as `use_cache`, are passed over.
#[derive(Debug)]
pub(super) struct Published {
    /// Those that a caller may overrule.
    pub settings: ReplySettings,
    pub samples: bool,
    /// These two lengths count the prompt too, and yield to those of the reply alone.
    pub max_length: Option<usize>,
    pub min_length: usize,
    pub end_tokens: Vec<usize>,
    pub suppressed: Vec<usize>,
    pub suppressed_at_start: Vec<usize>,
    /// An empty prompt becomes this token.
    pub start_token: Option<usize>,
    /// Only an encoder-decoder has this token, which its decoder reads first.
    pub decoder_start: Option<usize>,
}

impl Published {
    pub fn read(network: &Network, has_encoder: bool) -> Result<Self> {
        let config = generation_config(network)?;
        refuse_what_is_not_implemented(&config)?;
        let start_token = config.get("bos_token_id")?;
        let decoder_start = config.get("decoder_start_token_id")?.or(start_token);
        if has_encoder && decoder_start.is_none() {
            return Err(config.wrong("an encoder-decoder needs `decoder_start_token_id`"));
        }
        Ok(Self {
            settings: read_settings(&config)?,
            samples: config.get("do_sample")?.unwrap_or(false),
            max_length: config.get("max_length")?,
            min_length: config.get("min_length")?.unwrap_or(0),
            end_tokens: network.end_tokens()?.unwrap_or_default(),
            suppressed: config.get("suppress_tokens")?.unwrap_or_default(),
            suppressed_at_start: config.get("begin_suppress_tokens")?.unwrap_or_default(),
            start_token,
            decoder_start: decoder_start.filter(|_| has_encoder),
        })
    }

    /// Returns the most tokens that may follow so many, if the caller or the model sets a limit.
    pub fn max_tokens(&self, settings: &ReplySettings, before: usize) -> Result<Option<usize>> {
        match (settings.max_tokens.or(self.settings.max_tokens), self.max_length) {
            (None, Some(length)) if length <= before => {
                let expected = format!("fewer tokens than the model's `max_length`, {length}");
                Err(Error::shape("prompt", expected + ", or a `max_tokens` in its place", before))
            }
            (None, Some(length)) => Ok(Some(length - before)),
            (count, _) => Ok(count),
        }
    }
}

fn read_settings(config: &Config) -> Result<ReplySettings> {
    let number = |key, expected, passes: fn(f32) -> bool| {
        config.checked(key, None, expected, |number: &Option<f32>| number.is_none_or(passes))
    };
    let share = |key| number(key, "from 0 to 1", |p| (0.0..=1.0).contains(&p));
    let stop_strings = match config.get::<String>("stop_strings") {
        Ok(text) => Vec::from_iter(text),
        Err(_) => config.get("stop_strings")?.unwrap_or_default(),
    };
    Ok(ReplySettings {
        max_tokens: config.get("max_new_tokens")?,
        min_tokens: config.get("min_new_tokens")?,
        temperature: number("temperature", "at least 0", |t| t >= 0.0)?,
        top_k: config.get("top_k")?,
        top_p: share("top_p")?,
        min_p: share("min_p")?,
        repetition_penalty: number("repetition_penalty", "above 0", |penalty| penalty > 0.0)?,
        stop_strings,
        ..ReplySettings::new()
    })
}

fn refuse_what_is_not_implemented(config: &Config) -> Result<()> {
    for (key, neutral) in NOT_IMPLEMENTED {
        let Some(value) = config.get::<Value>(key)? else { continue };
        let is_empty = value.as_array().is_some_and(Vec::is_empty);
        if !(is_empty || value == false || value.as_f64() == Some(neutral)) {
            let problem = format!("`{key}` is {value}, which gemmnet does not implement");
            return Err(config.wrong(problem + ": remove it from a copy of the model's folder"));
        }
    }
    match config.get::<String>("cache_implementation")? {
        Some(kind) if kind == "quantized" => {
            Err(config.not_implemented("cache_implementation", kind, "exact caches"))
        }
        _ => Ok(()),
    }
}
