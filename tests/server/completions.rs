//! `/v1/chat/completions` and `/v1/completions`, against what transformers wrote for the tiny Llama.

use gemmnet::tasks::{Generator, Message, ReplySettings};
use serde_json::{Value, json};

use crate::models::{
    CHAT, COMPLETIONS, each, endless_completion, serve_fixture, serve_long_llama, with,
};
use crate::process::{Answer, Server, at_once};
use crate::tasks::folders::{fixture, read_json};

const LLAMA: &str = "decoders/llama";

/// A chat, and transformers' reply of 50 tokens.
pub struct Turn {
    pub messages: Vec<Message>,
    pub reply: String,
}

/// Returns the first, second or third turn of one conversation.
pub fn turn(number: usize) -> Turn {
    let questions = read_json(fixture("chats.json"))["turns"].take();
    let replies = read_json(fixture("expected/tiny-llama.json"))["replies"].take();
    let mut messages = Vec::new();
    for earlier in 0..=number {
        messages.push(Message::user(questions[earlier].as_str().unwrap()));
        messages.push(Message::assistant(replies[earlier].as_str().unwrap()));
    }
    Turn { reply: messages.pop().unwrap().content, messages }
}

fn chat(messages: &[Message]) -> Value {
    json!({"messages": messages, "max_tokens": 50})
}

/// Returns the chunks of a stream, which must have ended well.
fn chunks(answer: &Answer) -> Vec<Value> {
    let events = answer.text.strip_suffix("\n\ndata: [DONE]\n\n").expect(&answer.text);
    let data = events.split("\n\n").map(|event| event.strip_prefix("data: ").unwrap());
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

fn texts(server: &Server, request: Value) -> Value {
    each(&server.post(COMPLETIONS, request).json()["choices"], "text")
}

#[test]
fn a_chat_has_the_text_of_transformers_whole_and_streamed() {
    let server = serve_fixture(LLAMA);
    let Turn { messages, reply } = turn(1);
    let generator = Generator::load(fixture(LLAMA)).unwrap();
    let read = generator.tokenizer().unwrap().chat_prompt(&messages).unwrap().len();
    let usage = json!({"prompt_tokens": read, "completion_tokens": 50, "total_tokens": read + 50});

    let answer = server.post(CHAT, chat(&messages)).json();
    assert_eq!(answer["choices"][0]["message"]["content"], reply);
    assert_eq!(answer["choices"][0]["finish_reason"], "length");
    assert_eq!(answer["usage"], usage);

    let streaming = json!({"stream": true, "stream_options": {"include_usage": true}});
    let mut chunks = chunks(&server.post(CHAT, with(chat(&messages), streaming)));
    assert_eq!(chunks.pop().unwrap()["usage"], usage);
    let choices = Vec::from_iter(chunks.iter().map(|chunk| &chunk["choices"][0]));
    let pieces = choices.iter().map(|choice| choice["delta"]["content"].as_str().unwrap());
    assert_eq!(String::from_iter(pieces), reply);
    assert_eq!(choices[0]["delta"]["role"], "assistant");
    assert_eq!(choices[0]["finish_reason"], Value::Null);
    assert_eq!(choices[choices.len() - 1]["finish_reason"], "length");
    assert_eq!(server.metric("generated_tokens_total"), 100.0);
}

#[test]
fn eight_chats_join_a_reply_that_is_under_way_and_keep_their_texts() {
    let server = serve_long_llama(&[]);
    let _endless = server.send(COMPLETIONS, endless_completion());
    server.wait_for("running_inputs", 1.0);
    at_once(9, |client| {
        if client == 8 {
            let request = with(chat(&turn(0).messages), json!({"temperature": -1}));
            server.post(CHAT, request).assert_refused(400, "temperature");
            return;
        }
        let Turn { messages, reply } = turn(client % 3);
        let answer = server.post(CHAT, chat(&messages)).json();
        assert_eq!(answer["choices"][0]["message"]["content"], reply);
    });
    server.wait_for("queued_requests", 1.0);
}

#[test]
fn each_setting_reaches_the_generator() {
    let server = serve_fixture(LLAMA);
    let generator = Generator::load(fixture(LLAMA)).unwrap();
    let written = |settings: &ReplySettings| {
        let mut reply = generator.start("The meaning", settings).unwrap();
        generator.stream(&mut reply).map(Result::unwrap).collect::<String>()
    };
    let usual = || ReplySettings::new().max_tokens(40).seed(7);
    let greedy = written(&usual());
    let stop = greedy.chars().last().unwrap().to_string();
    for (parameters, settings) in [
        (json!({"temperature": 0.7}), usual().temperature(0.7)),
        (json!({"top_p": 0.5}), usual().top_p(0.5)),
        (json!({"top_k": 5}), usual().top_k(5)),
        (json!({"min_p": 0.1}), usual().min_p(0.1)),
        (json!({"repetition_penalty": 1.5}), usual().repetition_penalty(1.5)),
        (json!({"stop": stop}), usual().stop_at(&stop)),
        (json!({"stop": ["none", stop]}), usual().stop_at(&stop)),
        (json!({"max_tokens": null, "max_completion_tokens": 3}), usual().max_tokens(3)),
    ] {
        let request =
            with(json!({"prompt": "The meaning", "max_tokens": 40, "seed": 7}), parameters);
        assert_ne!(written(&settings), greedy, "{request}");
        assert_eq!(texts(&server, request), json!([written(&settings)]));
    }
}

#[test]
fn choices_follow_their_prompts_and_differ_unless_a_seed_is_given() {
    let server = Server::start(fixture(LLAMA), &["--max-replies", "3"]);
    let request = json!({"prompt": ["The meaning", "1"], "n": 2, "max_tokens": 30});
    let generator = Generator::load(fixture(LLAMA)).unwrap();
    let generator = generator.settings(ReplySettings::new().max_tokens(30));
    let expected = generator.generate_all(&["The meaning", "The meaning", "1", "1"]).unwrap();
    assert_eq!(texts(&server, request.clone()), json!(expected));

    let sampling = with(request, json!({"temperature": 2, "min_tokens": 30}));
    assert_ne!(texts(&server, sampling.clone()), texts(&server, sampling.clone()));
    let seeded = with(sampling, json!({"seed": -1}));
    let choices = texts(&server, seeded.clone());
    assert_ne!(choices[0], choices[1]);
    assert_eq!(texts(&server, seeded), choices);
}

#[test]
fn messages_may_come_in_any_of_openais_forms_of_text() {
    let server = serve_fixture("decoders/qwen3");
    let reply = |request| server.post(CHAT, request).json()["choices"][0]["message"].take();
    let plain = [Message::system("Be brief."), Message::user("a\nb"), Message::assistant("c")];
    let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
    let elaborate = json!({"messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "c", "refusal": null, "annotations": []},
    ]});
    assert_eq!(reply(with(chat(&[]), elaborate)), reply(chat(&plain)));

    let generator = Generator::load(fixture("decoders/qwen3")).unwrap();
    let settings = ReplySettings::new().variable("enable_thinking", true);
    let expected = generator.start_chat(&plain[..2], &settings).unwrap().prompt_tokens();
    let read = |request| server.post(CHAT, request).json()["usage"]["prompt_tokens"].take();
    let switch = json!({"chat_template_kwargs": {"enable_thinking": true}});
    assert_eq!(read(with(chat(&plain[..2]), switch)), expected);
    assert_ne!(read(chat(&plain[..2])), expected);
}

#[test]
fn what_would_change_a_reply_is_refused_unless_it_is_implemented() {
    let server = serve_fixture(LLAMA);
    let hello = || chat(&[Message::user("Hello")]);
    let neutral = json!({
        "n": 1, "frequency_penalty": 0.0, "presence_penalty": 0, "logit_bias": {}, "tools": [],
        "logprobs": null, "response_format": {"type": "text"}, "user": "me", "audio": null,
    });
    server.post(CHAT, with(hello(), neutral)).json();

    let picture = json!([{"type": "image_url", "image_url": {"url": "data:,"}}]);
    for (name, parameters) in [
        ("frequency_penalty", json!({"frequency_penalty": 0.5})),
        ("logit_bias", json!({"logit_bias": {"5": 100}})),
        ("logprobs", json!({"logprobs": true})),
        ("tools", json!({"tools": [{"type": "function"}]})),
        ("response_format", json!({"response_format": {"type": "json_object"}})),
        ("reasoning_effort", json!({"reasoning_effort": "low"})),
        ("max_tokens", json!({"max_tokens": 0})),
        ("max_tokens", json!({"max_completion_tokens": 3})),
        ("n", json!({"n": 129})),
        ("chat_template_kwargs", json!({"chat_template_kwargs": {"bos_token": "<|im_end|>"}})),
        ("messages", json!({"messages": []})),
        ("messages[0].role", json!({"messages": [{"role": "tool", "content": ""}]})),
        ("messages[0].name", json!({"messages": [{"role": "user", "content": "", "name": "A"}]})),
        (
            "messages[0].content[0].type",
            json!({"messages": [{"role": "user", "content": picture}]}),
        ),
    ] {
        let error = server.post(CHAT, with(hello(), parameters)).assert_refused(400, name);
        assert_eq!(error["param"], name);
    }
    server.post(COMPLETIONS, json!({"prompt": [1, 2]})).assert_refused(400, "token ids");
}

#[test]
fn a_prompt_past_the_context_is_refused_before_a_stream_starts() {
    let server = serve_fixture(LLAMA);
    for (bytes, stream) in [(2000, false), (2000, true), (3_000_000, true)] {
        let request = with(chat(&[Message::user("x".repeat(bytes))]), json!({"stream": stream}));
        let error = server.post(CHAT, request).assert_refused(400, "at most 1024 tokens");
        assert_eq!(error["code"], "context_length_exceeded");
    }
}

#[test]
fn a_model_without_a_template_only_completes() {
    for model in ["gpt2", "encoder-decoders/t5"] {
        let server = serve_fixture(model);
        let generator = Generator::load(fixture(model)).unwrap();
        let expected = generator.settings(ReplySettings::new().max_tokens(5)).generate("the cat");
        let request = json!({"prompt": "the cat", "max_tokens": 5, "stream": true});
        let chunks = chunks(&server.post(COMPLETIONS, request));
        let pieces = chunks.iter().map(|chunk| chunk["choices"][0]["text"].as_str().unwrap());
        assert_eq!(String::from_iter(pieces), expected.unwrap());
        server.post(CHAT, chat(&[Message::user("Hi")])).assert_refused(400, "no chat template");
    }
}
