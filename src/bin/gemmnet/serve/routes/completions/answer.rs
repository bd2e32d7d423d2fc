//! A completion's answer, whole or as a stream of server-sent events.

use std::convert::Infallible;

use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use gemmnet::network::Stop;
use serde_json::{Value, json};

use super::Kind;
use super::request::{Request, random_number};
use crate::serve::http::Call;
use crate::serve::refusal::Outcome;
use crate::serve::routes::unix_time;
use crate::serve::work::{Ending, Event, Replies};

/// The replies to one request, as far as they have come.
pub struct Completion {
    call: Call,
    kind: Kind,
    replies: Replies,
    id: String,
    created: u64,
    choices: Vec<Choice>,
    choices_per_prompt: usize,
    streams_usage: bool,
}

#[derive(Clone, Default)]
struct Choice {
    text: String,
    has_started: bool,
    ending: Option<Ending>,
}

/// Some events of a stream, and the completion unless they are its last.
struct Chunks {
    data: Vec<String>,
    rest: Option<Completion>,
}

impl Completion {
    pub fn new(call: Call, kind: Kind, request: &Request, replies: Replies) -> Self {
        let prefix = if kind == Kind::Chat { "chatcmpl" } else { "cmpl" };
        Self {
            call,
            kind,
            replies,
            id: format!("{prefix}-{:016x}", random_number()),
            created: unix_time(),
            choices: vec![Choice::default(); request.choices()],
            choices_per_prompt: request.choices_per_prompt,
            streams_usage: request.streams_usage,
        }
    }

    pub async fn whole(mut self) -> Outcome<Response> {
        while let Some(Event { index, text, ending }) = self.replies.next().await? {
            self.choices[index].text += &text;
            self.choices[index].ending = ending;
        }
        let choices = self.choices.iter().enumerate().map(|(index, choice)| {
            let message = json!({"role": "assistant", "content": choice.text, "refusal": null});
            match self.kind {
                Kind::Chat => choice_json(index, "message", message, choice.ending),
                Kind::Plain => choice_json(index, "text", json!(choice.text), choice.ending),
            }
        });
        let mut answer = self.envelope("chat.completion", choices.collect());
        answer["usage"] = self.usage();
        self.call.answer(&answer)
    }

    /// Starts the stream with its first text, so that a prompt which is refused still gets a status.
    pub async fn stream(self) -> Outcome<Response> {
        let Chunks { data: first, rest } = self.next_chunks().await?;
        let later = stream::unfold(rest, async |completion| {
            Some(match completion?.next_chunks().await {
                Ok(Chunks { data, rest }) => (data, rest),
                Err(refusal) => (vec![refusal.to_json().to_string()], None),
            })
        });
        let data = stream::iter(first).chain(later.flat_map(stream::iter));
        let events = data.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data)));
        Ok(Sse::new(events).into_response())
    }

    async fn next_chunks(mut self) -> Outcome<Chunks> {
        if let Some(event) = self.replies.next().await? {
            let data = vec![self.chunk(event).to_string()];
            return Ok(Chunks { data, rest: Some(self) });
        }
        let mut data = Vec::new();
        if self.streams_usage {
            let mut chunk = self.envelope("chat.completion.chunk", Vec::new());
            chunk["usage"] = self.usage();
            data.push(chunk.to_string());
        }
        data.push("[DONE]".to_owned());
        Ok(Chunks { data, rest: None })
    }

    fn chunk(&mut self, Event { index, text, ending }: Event) -> Value {
        let choice = &mut self.choices[index];
        let is_first = !std::mem::replace(&mut choice.has_started, true);
        choice.ending = ending;
        let (key, content) = match self.kind {
            Kind::Chat if is_first => ("delta", json!({"role": "assistant", "content": text})),
            Kind::Chat => ("delta", json!({"content": text})),
            Kind::Plain => ("text", json!(text)),
        };
        self.envelope("chat.completion.chunk", vec![choice_json(index, key, content, ending)])
    }

    /// Puts choices into an object of this kind, if they are a chat's.
    fn envelope(&self, object_of_chat: &str, choices: Vec<Value>) -> Value {
        json!({
            "id": self.id,
            "object": if self.kind == Kind::Chat { object_of_chat } else { "text_completion" },
            "created": self.created,
            "model": self.call.model(),
            "choices": choices,
        })
    }

    /// Counts each prompt once, however many choices it has.
    fn usage(&self) -> Value {
        let endings = || self.choices.iter().filter_map(|choice| choice.ending);
        let read: usize =
            endings().step_by(self.choices_per_prompt).map(|own| own.prompt_tokens).sum();
        let written: usize = endings().map(|own| own.tokens).sum();
        json!({"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written})
    }
}

fn choice_json(index: usize, key: &str, content: Value, ending: Option<Ending>) -> Value {
    let finish_reason = ending.map(|ending| match ending.stop {
        Stop::MaxTokens | Stop::ContextFull => "length",
        _ => "stop",
    });
    json!({"index": index, key: content, "logprobs": null, "finish_reason": finish_reason})
}
