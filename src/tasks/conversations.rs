//! Conversations to tune a generator on, and their files.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::models::Message;

/// A million tokens take a quarter of this.
const MAX_LINE_BYTES: usize = 16 << 20;
/// A template would print any other role as it is, and the replies of a `gpt` would never be learned.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
const FORM: &str =
    r#"{"messages": [{"role": "user", "content": "…"}, {"role": "assistant", "content": "…"}]}"#;

/// Conversations whose replies a [`Generator`](super::Generator) is to learn. It needs the feature `chat`.
///
/// ```
/// use gemmnet::tasks::{Conversations, Message};
///
/// let conversations = Conversations::new([[Message::user("Hello"), Message::assistant("Ahoy!")]])?;
/// assert_eq!(conversations.iter().count(), 1);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conversations {
    file: Option<PathBuf>,
    pub(super) all: Vec<Numbered>,
}

#[derive(Clone, Debug)]
pub(super) struct Numbered {
    /// Its line in the file, counted from 1, or else its place in the list, counted from 0.
    pub number: usize,
    pub messages: Vec<Message>,
}

/// One line of a file. Other keys, such as an `id`, say nothing to the model.
#[derive(Deserialize)]
struct Line {
    messages: Vec<Message>,
    tools: Option<Vec<IgnoredAny>>,
}

impl Conversations {
    /// Takes at least one conversation. Each needs a reply of the assistant to an earlier message.
    pub fn new(conversations: impl IntoIterator<Item = impl Into<Vec<Message>>>) -> Result<Self> {
        let mut own = Self { file: None, all: Vec::new() };
        for (number, messages) in conversations.into_iter().enumerate() {
            own.push(number, messages.into())?;
        }
        match own.all.is_empty() {
            true => Err(Error::shape("conversations", "at least one", "none")),
            false => Ok(own),
        }
    }

    /// Reads JSON Lines, with a conversation on each line as OpenAI and TRL take them:
    ///
    /// ```json
    /// {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Ahoy!"}]}
    /// ```
    ///
    /// The file is UTF-8, or UTF-16 with a byte order mark, and may have blank lines. The first line that
    /// is malformed, or longer than 16 MiB, is an error that names it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |cause| Error::io(path, cause);
        let file = File::open(path).map_err(failed)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = BufReader::new(text);

        let mut own = Self { file: Some(path.to_owned()), all: Vec::new() };
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            let mut limited = text.by_ref().take(MAX_LINE_BYTES as u64 + 1);
            if limited.read_until(b'\n', &mut line).map_err(failed)? == 0 {
                break;
            }
            if let Some(messages) = parse(&line).map_err(|problem| own.wrong(number, problem))? {
                own.push(number, messages)?;
            }
        }
        match own.all.is_empty() {
            true => {
                Err(Error::format(path.display(), format!("it is empty: expected lines of {FORM}")))
            }
            false => Ok(own),
        }
    }

    /// Iterates over the messages of each conversation.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Message]> {
        self.all.iter().map(|conversation| &conversation.messages[..])
    }

    /// Says where the conversation of this number lies.
    pub(super) fn place(&self, number: usize) -> String {
        match &self.file {
            Some(file) => format!("{}, line {number}", file.display()),
            None => format!("conversation {number}"),
        }
    }

    /// Makes an error about the conversation of this number.
    pub(super) fn wrong(&self, number: usize, problem: impl Display) -> Error {
        match self.file {
            Some(_) => Error::format(self.place(number), problem),
            None => Error::invalid(problem).within(self.place(number)),
        }
    }

    fn push(&mut self, number: usize, messages: Vec<Message>) -> Result<()> {
        if let Some(message) = messages.iter().find(|message| !ROLES.contains(&&*message.role)) {
            let problem = format!("the role {:?} is none of {}", message.role, ROLES.join(", "));
            return Err(self.wrong(number, problem));
        }
        if !messages.iter().skip(1).any(Message::is_assistant) {
            let problem =
                "no `assistant` replies to an earlier message, so there is nothing to learn";
            return Err(self.wrong(number, problem));
        }
        self.all.push(Numbered { number, messages });
        Ok(())
    }
}

/// Returns the messages on a line, or none if it is blank.
fn parse(line: &[u8]) -> Result<Option<Vec<Message>>, String> {
    if line.len() > MAX_LINE_BYTES {
        return Err(format!(
            "it is longer than {MAX_LINE_BYTES} bytes: expected {FORM} on each line"
        ));
    }
    let line = str::from_utf8(line).map_err(|cause| format!("expected UTF-8: {cause}"))?;
    // Files that were joined have a byte order mark wherever one of them began.
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() {
        return Ok(None);
    }
    if !line.trim_start().starts_with('{') {
        return Err(format!("it is not a JSON object: expected {FORM} on each line"));
    }
    let Line { messages, tools } = serde_json::from_str(line).map_err(|cause| {
        // The parser has seen one line, and calls that its first.
        let cause = cause.to_string().replace(" at line 1 column ", " at byte ");
        format!("{cause}: expected {FORM} on each line")
    })?;
    if tools.is_some_and(|tools| !tools.is_empty()) {
        return Err("it has `tools`, which gemmnet does not put into a prompt".to_owned());
    }
    Ok(Some(messages))
}
