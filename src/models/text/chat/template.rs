//! Finding, compiling and running a model's chat template.

use std::collections::BTreeSet;

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, Value};
use serde::Deserialize;
use serde_json::Map;

use super::python;
use crate::error::{Error, Result};
use crate::models::files::side_files::{CHAT_TEMPLATE, SideFiles, TOKENIZER_CONFIG};
use crate::models::text::backend::Backend;
use crate::models::text::{Message, added_tokens};

const KEY: &str = "chat_template";
/// A unit of fuel pays for an instruction, or for 64 bytes that a template makes. It has this much
/// for any conversation, more for each message, and a unit for each byte of the messages.
const FUEL: usize = 500_000;
const FUEL_PER_MESSAGE: usize = 2_000;

/// How the text of a conversation ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// It ends with the last message.
    Closed,
    /// It ends with what comes before the text of a new reply.
    OpenReply,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a template, or a list of templates with names")]
enum Listed {
    One(String),
    Named(Vec<NamedTemplate>),
}

#[derive(Deserialize)]
struct NamedTemplate {
    name: String,
    template: String,
}

/// A compiled template, which knows the tokens of the model's roles such as `bos_token`.
#[derive(Clone)]
pub(in crate::models::text) struct Template {
    environment: Environment<'static>,
    /// What errors call it.
    file: String,
    pub(super) special_tokens: BTreeSet<String>,
}

impl Template {
    pub(super) fn read(files: &SideFiles, backend: &Backend) -> Result<Self> {
        let (file, source) = match files.text(CHAT_TEMPLATE)? {
            Some(source) => (CHAT_TEMPLATE, source.to_owned()),
            None => (TOKENIZER_CONFIG, default_of(backend.settings.get(KEY)?)?),
        };
        let added = backend.tokenizer.get_added_tokens_decoder().into_values();
        let mut template = Self {
            environment: python::environment(),
            file: files.path(file).display().to_string(),
            special_tokens: added
                .filter(|token| token.special)
                .map(|token| token.content)
                .collect(),
        };
        for role in added_tokens::ROLES {
            if let Some(token) = added_tokens::of_role(&backend.settings, role)? {
                template.environment.add_global(role, token);
            }
        }
        let compiled = template.environment.add_template_owned(KEY, python::adapt(&source));
        compiled.map_err(|cause| template.failure(&cause))?;
        Ok(template)
    }

    pub(super) fn render(
        &self,
        messages: &[Message],
        ending: Ending,
        variables: &Map<String, serde_json::Value>,
    ) -> Result<String> {
        if messages.is_empty() {
            return Err(Error::shape("messages", "at least one", "none"));
        }
        let absent = ["tools", "documents"].map(|name| (name, Value::from(())));
        let given = variables.iter().map(|(name, value)| (name.as_str(), Serde(value).into()));
        let own = [
            ("messages", Serde(messages).into()),
            ("add_generation_prompt", Value::from(ending == Ending::OpenReply)),
        ];
        let context = Value::from_pairs(absent.into_iter().chain(given).chain(own));

        let earned = messages.iter().map(|message| FUEL_PER_MESSAGE + message.content.len());
        let mut environment = self.environment.clone();
        environment.set_fuel(Some((FUEL + earned.sum::<usize>()) as u64));
        let text = environment.get_template(KEY).and_then(|template| template.render(context));
        text.map_err(|cause| self.failure(&cause))
    }

    /// Makes an error that names the template's file.
    pub(super) fn wrong(&self, problem: impl std::fmt::Display) -> Error {
        Error::format(&self.file, format_args!("the chat template {problem}"))
    }

    fn failure(&self, cause: &minijinja::Error) -> Error {
        if let Some(reason) = python::reason_for_refusal(cause) {
            return Error::invalid(format!("the chat template refuses these messages: {reason}"));
        }
        match cause.kind() {
            ErrorKind::OutOfFuel => self.wrong("was stopped, as it seems never to end"),
            _ => self.wrong(format_args!("failed: {cause}")),
        }
    }
}

/// Returns the template that `tokenizer_config.json` has for a conversation without tools.
fn default_of(listed: Option<Listed>) -> Result<String> {
    match listed {
        Some(Listed::One(source)) => Ok(source),
        Some(Listed::Named(all)) => {
            let default = all.iter().find(|named| named.name == "default");
            let names = all.iter().map(|named| &named.name);
            let unknown = || Error::unknown_name("chat template", "default", names);
            Ok(default.ok_or_else(unknown)?.template.clone())
        }
        None => Err(Error::invalid(format!(
            "this model has no chat template, in {CHAT_TEMPLATE} or {TOKENIZER_CONFIG}: it only \
             continues a plain prompt, as in `Generator::generate`"
        ))),
    }
}
