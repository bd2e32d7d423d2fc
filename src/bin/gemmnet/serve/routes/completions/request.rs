//! The parameters of a completion, each of which is honoured or refused.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;

use gemmnet::tasks::ReplySettings;
use serde_json::value::RawValue;

use super::{Kind, messages};
use crate::serve::fields::{self, Fields};
use crate::serve::http::Call;
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::routes::inputs::read_texts;
use crate::serve::work::{Order, Prompt};

/// A request may ask for so many replies, to all its prompts together.
const MAX_CHOICES: usize = 128;
const MAX_STOP_STRINGS: usize = 16;
const MAX_STOP_BYTES: usize = 256;
const MAX_VARIABLE_BYTES: usize = 1024;
/// A reply ends here unless the request or the model says otherwise.
const USUAL_MAX_TOKENS: usize = 1024;

/// These would change a reply, and are not implemented. Each comes with the values at which it does
/// nothing, which many clients send unasked.
const NOT_IMPLEMENTED: [(&str, &[&str]); 13] = [
    ("best_of", &["1"]),
    ("echo", &["false"]),
    ("frequency_penalty", &["0"]),
    ("logit_bias", &["{}"]),
    ("logprobs", &["false"]),
    ("modalities", &[r#"["text"]"#]),
    ("presence_penalty", &["0"]),
    ("response_format", &[r#"{"type": "text"}"#]),
    ("store", &["false"]),
    ("suffix", &[r#""""#]),
    ("tool_choice", &[r#""none""#, r#""auto""#]),
    ("tools", &["[]"]),
    ("top_logprobs", &["0"]),
];
const WITHOUT_EFFECT: [&str; 5] =
    ["metadata", "parallel_tool_calls", "prompt_cache_key", "safety_identifier", "service_tier"];

pub struct Request {
    prompts: Vec<Arc<Prompt>>,
    pub choices_per_prompt: usize,
    settings: ReplySettings,
    seed: u64,
    pub expected_tokens: usize,
    pub streams: bool,
    pub streams_usage: bool,
}

impl Request {
    pub fn read(call: &Call, kind: Kind, longest_reply: usize) -> Outcome<Self> {
        let mut fields = call.fields()?;
        let mut settings = read_sampling(&mut fields)?;
        settings = read_stop_strings(&mut fields, settings)?;
        let prompts = match kind {
            Kind::Chat => {
                settings = read_variables(&mut fields, settings)?;
                vec![Prompt::Chat(messages::read(&mut fields)?)]
            }
            Kind::Plain => {
                let texts = read_texts(&mut fields, "prompt", MAX_CHOICES)?;
                texts.into_iter().map(Prompt::Plain).collect()
            }
        };
        let choices_per_prompt = fields.optional("n")?.map_or(1, NonZeroUsize::get);
        if choices_per_prompt.saturating_mul(prompts.len()) > MAX_CHOICES {
            let problem = format_args!("a request may ask for {MAX_CHOICES} choices in all");
            return Err(fields.refuse("n", problem));
        }
        let max_tokens = read_max_tokens(&mut fields)?.map(|count| count.min(longest_reply));
        let request = Self {
            prompts: prompts.into_iter().map(Arc::new).collect(),
            choices_per_prompt,
            settings: max_tokens.into_iter().fold(settings, ReplySettings::max_tokens),
            seed: fields.optional::<i128>("seed")?.map_or_else(random_number, |seed| seed as u64),
            expected_tokens: max_tokens.unwrap_or(USUAL_MAX_TOKENS),
            streams: fields.optional("stream")?.unwrap_or(false),
            streams_usage: read_stream_options(&mut fields)?,
        };
        for (name, neutral) in NOT_IMPLEMENTED {
            fields.allow_only(name, neutral)?;
        }
        fields.skip(&WITHOUT_EFFECT);
        call.finish(fields).map(|()| request)
    }

    /// Returns the replies to write, a prompt's side by side. Their seeds count up.
    pub fn orders(&self) -> Vec<Order> {
        let order = |index: usize| Order {
            prompt: Arc::clone(&self.prompts[index / self.choices_per_prompt]),
            settings: self.settings.clone().seed(self.seed.wrapping_add(index as u64)),
        };
        (0..self.choices()).map(order).collect()
    }

    pub fn choices(&self) -> usize {
        self.prompts.len() * self.choices_per_prompt
    }
}

/// Returns another number each time, since each `RandomState` has new keys.
pub fn random_number() -> u64 {
    RandomState::new().hash_one(())
}

fn read_sampling(fields: &mut Fields<'_>) -> Outcome<ReplySettings> {
    let mut settings = ReplySettings::new();
    for (name, set) in [
        ("temperature", ReplySettings::temperature as fn(_, f32) -> _),
        ("top_p", ReplySettings::top_p),
        ("min_p", ReplySettings::min_p),
        ("repetition_penalty", ReplySettings::repetition_penalty),
    ] {
        settings = fields.optional(name)?.into_iter().fold(settings, set);
    }
    settings = fields.optional("top_k")?.into_iter().fold(settings, ReplySettings::top_k);
    Ok(fields.optional("min_tokens")?.into_iter().fold(settings, ReplySettings::min_tokens))
}

fn read_max_tokens(fields: &mut Fields<'_>) -> Outcome<Option<usize>> {
    let old: Option<NonZeroUsize> = fields.optional("max_tokens")?;
    let new = fields.optional("max_completion_tokens")?;
    if old.is_some() && new.is_some() && old != new {
        return Err(fields.refuse("max_tokens", "it differs from `max_completion_tokens`"));
    }
    Ok(new.or(old).map(NonZeroUsize::get))
}

fn read_stop_strings(
    fields: &mut Fields<'_>,
    mut settings: ReplySettings,
) -> Outcome<ReplySettings> {
    let Some(value) = fields.optional("stop")? else { return Ok(settings) };
    for item in fields::one_or_many(value, "stop", MAX_STOP_STRINGS)? {
        let text: String = fields::parse(item, "stop")?;
        if text.len() > MAX_STOP_BYTES {
            return Err(fields.refuse("stop", format_args!("one may have {MAX_STOP_BYTES} bytes")));
        }
        settings = settings.stop_at(text);
    }
    Ok(settings)
}

/// Reads the template's switches, such as `enable_thinking`. A text could spell special tokens.
fn read_variables(fields: &mut Fields<'_>, settings: ReplySettings) -> Outcome<ReplySettings> {
    const NAME: &str = "chat_template_kwargs";
    let Some(value) = fields.optional::<&RawValue>(NAME)? else { return Ok(settings) };
    if value.get().len() > MAX_VARIABLE_BYTES {
        let problem = format_args!("it may have {MAX_VARIABLE_BYTES} bytes");
        return Err(Refusal::invalid(problem).about(NAME));
    }
    let switches: BTreeMap<String, bool> = fields::parse(value, NAME)?;
    Ok(switches.iter().fold(settings, |settings, (name, &is_on)| settings.variable(name, is_on)))
}

/// Tells whether a stream should end with the counts of tokens.
fn read_stream_options(fields: &mut Fields<'_>) -> Outcome<bool> {
    let Some(value) = fields.optional("stream_options")? else { return Ok(false) };
    let mut options = Fields::of(value, "stream_options")?;
    let includes_usage = options.optional("include_usage")?.unwrap_or(false);
    options.allow_only("include_obfuscation", &["false"])?;
    options.finish().map(|()| includes_usage)
}
