//! Whisper's special tokens, and what its `generation_config.json` asks for.

use std::collections::BTreeMap;

use super::languages::code_of;
use crate::error::{Error, Result};
use crate::models::family::Config;

/// A language that the model knows.
#[derive(Clone, Debug)]
pub(super) struct Language {
    pub code: String,
    pub token: usize,
}

/// The tokens that choose the job of a model that knows several languages.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub(super) struct TaskTokens {
    pub transcribe: usize,
    pub translate: usize,
}

/// What the caller may choose for one sound.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Request {
    /// The place of the language among the model's. Without one it is detected.
    pub language: Option<usize>,
    pub translates: bool,
}

/// The vocabulary has the tokens of text, then `end`, the other special ones, and the timestamps.
#[derive(Debug)]
pub(super) struct Settings {
    pub end: usize,
    pub start: usize,
    pub no_speech: usize,
    pub no_timestamps: usize,
    pub first_timestamp: usize,
    /// A model of English alone has no languages and no tasks.
    pub languages: Vec<Language>,
    pub tasks: Option<TaskTokens>,
    pub suppressed: Vec<usize>,
    pub suppressed_at_first: Vec<usize>,
    /// The latest that a window's first segment may start, in timestamps.
    pub max_first_timestamp: usize,
    /// The most tokens that a window is given.
    pub max_length: usize,
    pub no_speech_threshold: f32,
    pub log_probability_threshold: f32,
    pub request: Request,
}

impl Settings {
    pub fn read(config: &Config, vocabulary: usize, positions: usize) -> Result<Self> {
        refuse_other_searches(config)?;
        let token = |key: &str, least: usize| {
            let expected = format!("a token from {least} to {}", vocabulary - 1);
            config.checked(key, vocabulary, expected, |id| (least..vocabulary).contains(id))
        };
        let are_tokens = |tokens: &Vec<usize>| tokens.iter().all(|&id| id < vocabulary);
        let tokens = |key: &str| config.checked(key, Vec::new(), "tokens", are_tokens);
        let end = token("eos_token_id", 0)?;
        let no_timestamps = token("no_timestamps_token_id", end + 1)?;
        if no_timestamps + 1 == vocabulary {
            return Err(config.wrong("no timestamps follow `no_timestamps_token_id`"));
        }
        let is_multilingual = config.get("is_multilingual")?.unwrap_or(config.has("lang_to_id"));
        let mut settings = Self {
            end,
            start: token("decoder_start_token_id", 0)?,
            no_speech: no_timestamps - 1,
            no_timestamps,
            first_timestamp: no_timestamps + 1,
            languages: Vec::new(),
            tasks: None,
            suppressed: tokens("suppress_tokens")?,
            suppressed_at_first: tokens("begin_suppress_tokens")?,
            max_first_timestamp: config.get("max_initial_timestamp_index")?.unwrap_or(vocabulary),
            max_length: config.size("max_length", positions)?.min(positions),
            no_speech_threshold: config.get("no_speech_threshold")?.unwrap_or(0.8),
            log_probability_threshold: config.get("logprob_threshold")?.unwrap_or(-1.0),
            request: Request::default(),
        };
        if let Some(count) = config.get::<usize>("max_new_tokens")? {
            settings.max_length = count.min(positions);
        }
        if is_multilingual {
            settings.languages = languages(config, vocabulary)?;
            settings.tasks =
                config.checked("task_to_id", None, "tokens", |tasks: &Option<_>| {
                    tasks.is_none_or(|own: TaskTokens| {
                        own.transcribe.max(own.translate) < vocabulary
                    })
                })?;
            settings.request = settings.read_request(config)?;
        }
        Ok(settings)
    }

    /// Returns the place of a language that is given by its code or its name.
    pub fn find_language(&self, language: &str) -> Result<Option<usize>> {
        let code = code_of(language);
        let codes = || self.languages.iter().map(|language| language.code.as_str());
        match codes().position(|known| known == code) {
            None if self.languages.is_empty() && code == "en" => Ok(None),
            None if self.languages.is_empty() => {
                Err(Error::unknown_name("language", language, ["en"]))
            }
            None => Err(Error::unknown_name("language", language, codes())),
            place => Ok(place),
        }
    }

    /// Returns the tokens with which the decoder starts each window.
    pub fn prompt(&self, request: Request) -> Vec<usize> {
        let language = request.language.map(|place| self.languages[place].token);
        let choose = |tasks: TaskTokens| match request.translates {
            true => tasks.translate,
            false => tasks.transcribe,
        };
        [Some(self.start), language, self.tasks.map(choose)].into_iter().flatten().collect()
    }

    /// Reads `language` and `task`, or else the older `forced_decoder_ids`.
    fn read_request(&self, config: &Config) -> Result<Request> {
        let language: Option<String> = config.get("language")?;
        let translates = config.choice("task", &[("transcribe", false), ("translate", true)])?;
        if language.is_some() || translates.is_some() {
            let language = language.map(|language| self.find_language(&language)).transpose();
            let language = language
                .map_err(|error| config.wrong(format_args!("`language`: {error}")))?
                .flatten();
            return Ok(Request { language, translates: translates.unwrap_or(false) });
        }
        let forced: Vec<(usize, Option<usize>)> =
            config.get("forced_decoder_ids")?.unwrap_or_default();
        let is_forced = |token: usize| forced.iter().any(|(_, own)| *own == Some(token));
        Ok(Request {
            language: self.languages.iter().position(|language| is_forced(language.token)),
            translates: self.tasks.is_some_and(|tasks| is_forced(tasks.translate)),
        })
    }
}

fn languages(config: &Config, vocabulary: usize) -> Result<Vec<Language>> {
    let are_tokens = |tokens: &BTreeMap<String, usize>| {
        !tokens.is_empty() && tokens.values().all(|&id| id < vocabulary)
    };
    let tokens = config.checked("lang_to_id", BTreeMap::new(), "languages' tokens", are_tokens)?;
    Ok(tokens.into_iter().map(|(name, token)| Language { code: code_of(&name), token }).collect())
}

/// Refuses the settings that ask for more than the likeliest token, one window at a time.
fn refuse_other_searches(config: &Config) -> Result<()> {
    config.only("num_beams", 1)?;
    config.only("do_sample", false)?;
    config.only("repetition_penalty", 1.0)?;
    config.only("condition_on_prev_tokens", false)?;
    for key in ["no_repeat_ngram_size", "min_length", "min_new_tokens"] {
        config.only(key, 0)?;
    }
    for key in ["compression_ratio_threshold", "bad_words_ids", "sequence_bias"] {
        config.only(key, ())?;
    }
    Ok(())
}
