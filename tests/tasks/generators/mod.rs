//! `Generator`, against what transformers wrote for `tests/models/make_decoders.py`.

#[cfg(feature = "chat")]
mod chats;
mod plain;
#[cfg(all(feature = "chat", feature = "hf-hub"))]
mod real;
mod settings;
mod t5;

use gemmnet::Result;
use gemmnet::tasks::{Generator, Reply, ReplySettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::tasks::folders::{copy_of, fixture, read_json, set};

const DECODERS: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];
const NEW_TOKENS: usize = 50;

fn read<T: DeserializeOwned>(file: &str, key: &str) -> T {
    serde_json::from_value(read_json(fixture(file))[key].take()).unwrap()
}

fn prompts() -> Vec<String> {
    read("chats.json", "prompts")
}

fn fifty() -> ReplySettings {
    ReplySettings::new().max_tokens(NEW_TOKENS)
}

fn tiny(family: &str) -> Generator {
    Generator::load(fixture(&format!("decoders/{family}"))).unwrap().settings(fifty())
}

/// Loads the tiny Llama with these settings in one of its files.
fn llama_with(file: &str, settings: Value) -> Result<Generator> {
    let folder = copy_of("decoders/llama");
    set(&folder, file, settings);
    Generator::load(&folder)
}

/// Writes the reply to the first prompt.
fn written(generator: &Generator, settings: &ReplySettings) -> Reply {
    let mut reply = generator.start(&prompts()[0], settings).unwrap();
    let text: String = generator.stream(&mut reply).map(Result::unwrap).collect();
    assert_eq!(text, reply.text());
    reply
}

/// Checks the greedy tokens of each prompt, alone and together, and those under a penalty.
fn check_continuations(generator: &Generator, name: &str) {
    let file = format!("expected/{name}.json");
    let expected: Vec<Vec<usize>> = read(&file, "continuations");
    let settings = fifty().min_tokens(NEW_TOKENS);
    let start = |prompt: &String| generator.start(prompt, &settings).unwrap();
    for together in [1, expected.len()] {
        let mut replies = Vec::from_iter(prompts().iter().map(start));
        for group in replies.chunks_mut(together) {
            (0..NEW_TOKENS).for_each(|_| generator.step(group).unwrap());
        }
        assert_eq!(Vec::from_iter(replies.iter().map(Reply::tokens)), expected, "{name}");
    }
    let penalized = written(generator, &fifty().repetition_penalty(1.3));
    assert_eq!(json!(penalized.tokens()), read::<Value>(&file, "penalized"), "{name}");
}
