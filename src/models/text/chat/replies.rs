//! Where the assistant's replies lie in the text and the tokens of a conversation.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Map;
use tokenizers::Encoding;

use super::marks::Marks;
use super::template::{Ending, Template};
use crate::error::Result;
use crate::models::text::Message;

/// Returns the bytes of each reply in `text`, which the template has made of these messages. It runs
/// the template again, with a mark at each end of each reply.
pub(super) fn spans(
    template: &Template,
    messages: &[Message],
    text: &str,
    marks: Marks,
) -> Result<Vec<Range<usize>>> {
    let marked: Vec<_> = messages.iter().map(|message| with_marks(message, marks)).collect();
    let marked_text = template.render(&marked, Ending::Closed, &Map::new())?;
    let lost = || template.wrong("changes the assistant's replies too much for them to be found");
    if marked_text.replace([marks.reply_start, marks.reply_end], "") != text {
        return Err(lost());
    }

    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut opening = None;
    let mut start = None;
    let mut place = 0;
    for character in marked_text.chars() {
        if character == marks.reply_start {
            start = Some(place);
        } else if character != marks.reply_end {
            place += character.len_utf8();
        } else if let Some(start) = start.take() {
            spans.push(start..place);
        } else {
            // The template has cut the reply's start away, as it may do with a model's thoughts.
            let opening = match &opening {
                Some(opening) => opening,
                None => opening.insert(opening_of_reply(template, messages, text)?),
            };
            let earliest = spans.last().map_or(0, |span| span.end);
            let found = text[earliest..place].rfind(opening).filter(|_| !opening.is_empty());
            spans.push(earliest + found.ok_or_else(lost)? + opening.len()..place);
        }
    }
    let count = messages.iter().filter(|message| message.is_assistant()).count();
    if spans.len() == count { Ok(spans) } else { Err(lost()) }
}

/// Returns the places of the tokens in a span of the text, up to any special token that follows it
/// after nothing but whitespace.
pub(super) fn places(
    span: Range<usize>,
    text: &str,
    tokens: &Encoding,
    special_tokens: &BTreeSet<String>,
) -> Range<usize> {
    let offsets = tokens.get_offsets();
    let first = offsets.partition_point(|&(_, end)| end <= span.start);
    let after = offsets.partition_point(|&(start, _)| start < span.end).max(first);
    let mut following = offsets[after..].iter().map(|&(start, end)| text[start..end].trim());
    let gap = following.clone().take_while(|token| token.is_empty()).count();
    let is_ended = following.nth(gap).is_some_and(|token| special_tokens.contains(token));
    first..if is_ended { after + gap + 1 } else { after }
}

/// Marks a reply within any whitespace at its ends, which a template may trim.
fn with_marks(message: &Message, marks: Marks) -> Message {
    let mut marked = message.clone();
    if message.is_assistant() {
        let trimmed = message.content.trim_end();
        marked.content.insert(trimmed.len(), marks.reply_end);
        marked.content.insert(trimmed.len() - trimmed.trim_start().len(), marks.reply_start);
    }
    marked
}

/// Returns the first line of what the template adds to `text` to open a new reply.
fn opening_of_reply(template: &Template, messages: &[Message], text: &str) -> Result<String> {
    let prompt = template.render(messages, Ending::OpenReply, &Map::new())?;
    let opening = prompt.strip_prefix(text).unwrap_or_default();
    Ok(opening.split_inclusive('\n').next().unwrap_or_default().to_owned())
}
