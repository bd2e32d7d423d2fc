//! The messages of a chat, as OpenAI's clients write them.

use gemmnet::tasks::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::serve::fields::{self, Fields};
use crate::serve::refusal::Outcome;
use crate::serve::routes::inputs::MAX_INPUTS;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

pub fn read(fields: &mut Fields<'_>) -> Outcome<Vec<Message>> {
    let items = fields::one_or_many(fields.required("messages")?, "messages", MAX_INPUTS)?;
    if items.is_empty() {
        return Err(fields.refuse("messages", "the list is empty"));
    }
    let read = |(index, item)| read_message(item, &format!("messages[{index}]"));
    items.into_iter().enumerate().map(read).collect()
}

fn read_message(value: &RawValue, name: &str) -> Outcome<Message> {
    let mut fields = Fields::of(value, name)?;
    let role = fields.required("role")?;
    // A client may send a reply back with all the fields that its library gave it.
    fields.allow_only("tool_calls", &["[]"])?;
    fields.allow_only("annotations", &["[]"])?;
    let content = read_content(fields.required("content")?, &format!("{name}.content"))?;
    fields.finish()?;
    Ok(match role {
        Role::System => Message::system(content),
        Role::User => Message::user(content),
        Role::Assistant => Message::assistant(content),
    })
}

/// Reads a text, or a list of parts of text, each of which starts a line.
fn read_content(value: &RawValue, name: &str) -> Outcome<String> {
    if !value.get().starts_with('[') {
        return fields::parse(value, name);
    }
    let mut texts: Vec<String> = Vec::new();
    for (index, part) in fields::one_or_many(value, name, MAX_INPUTS)?.into_iter().enumerate() {
        let mut fields = Fields::of(part, format_args!("{name}[{index}]"))?;
        fields.allow_only("type", &[r#""text""#])?;
        texts.push(fields.required("text")?);
        fields.finish()?;
    }
    Ok(texts.join("\n"))
}
