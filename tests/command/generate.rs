//! `gemmnet generate` and `gemmnet chat`.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use gemmnet::tasks::{Generator, Message, ReplySettings};
use serde_json::{Value, json};

use crate::shell::{Shell, lines_of};
use crate::tasks::folders::{fixture, read_json};

#[test]
fn a_prompt_is_continued_as_its_seed_says() {
    let shell = Shell::new();
    let generate = "generate #gpt2 --max-tokens 20 --temperature 0.8 --seed";
    let text = |seed| shell.run(&format!("{generate} {seed} --prompt the~cat")).stdout;
    let settings = ReplySettings::new().max_tokens(20).temperature(0.8).seed(1);
    let generator = Generator::load(fixture("gpt2")).unwrap().settings(settings);
    assert_eq!(text(1), generator.generate("the cat").unwrap() + "\n");
    assert_ne!(text(1), text(2));
    assert_eq!(shell.pipe("\u{feff}the cat\r\n", &format!("{generate} 1")).stdout, text(1));
    shell.assert_refused("generate #bert --prompt cat", "cannot generate text");
}

/// Continues two words with the tiny GPT-2, under a tokenizer that marks the starts of words.
fn continuation(flags: &str) -> Value {
    let shell = Shell::new();
    for file in ["config.json", "model.safetensors"] {
        fs::copy(fixture("gpt2").join(file), shell.path(file)).unwrap();
    }
    let words = Value::from_iter((0..264).map(|id| json!([format!("▁w{id}"), -1.0])));
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
    let model = json!({"type": "Unigram", "unk_id": 0, "vocab": words});
    let tokenizer = json!({"pre_tokenizer": metaspace, "decoder": metaspace, "model": model});
    shell.write("tokenizer.json", tokenizer.to_string());
    shell.run(&format!("generate . --prompt w5~w9 --greedy --json {flags}")).json().remove(0)
}

fn words(answer: &Value) -> Vec<&str> {
    answer["text"].as_str().unwrap().split_whitespace().collect()
}

#[test]
fn each_word_keeps_the_space_before_it() {
    let answer = continuation("--tokens=10");
    assert_eq!(answer["text"].as_str().unwrap().matches(" w").count(), 10);
    assert_eq!([&answer["prompt_tokens"], &answer["tokens"]], [2, 10]);
    assert_eq!(answer["stop_reason"], "max_tokens");
}

#[test]
fn the_text_ends_with_the_context_or_at_a_stop_string() {
    let all = continuation("--max-tokens=100");
    assert_eq!((words(&all).len(), &all["stop_reason"]), (63, &json!("context_full")));
    let stopped = continuation(&format!("--stop {}", words(&all)[0]));
    assert_eq!((words(&stopped).len(), &stopped["stop_reason"]), (0, &json!("stop_string")));
}

#[test]
fn the_replies_of_a_conversation_are_those_of_transformers() {
    let turns = lines_of(&read_json(fixture("chats.json"))["turns"]);
    let printed = Shell::new().pipe(turns, "chat #decoders/llama --temperature 0 --max-tokens 50");
    assert_eq!(
        printed.stdout,
        lines_of(&read_json(fixture("expected/tiny-llama.json"))["replies"])
    );
}

#[test]
fn each_line_is_a_turn_and_is_answered_before_the_next_comes() {
    let settings = ReplySettings::new().max_tokens(9);
    let generator = Generator::load(fixture("decoders/llama")).unwrap().settings(settings);
    let mut messages = vec![Message::system("Be brief.")];

    let shell = Shell::new();
    let chat = "chat #decoders/llama --system Be~brief. --max-tokens 9 --json";
    let mut child = shell.command(chat).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for line in ["?\r", "\n\r\nBye\r\n"] {
        stdin.write_all(line.as_bytes()).unwrap();
        let reply: Value = replies.next().unwrap().unwrap().parse().unwrap();
        messages.push(Message::user(line.trim()));
        let expected = generator.chat(&messages).unwrap();
        assert_eq!(reply["text"], expected);
        messages.push(Message::assistant(expected));
    }
    drop(stdin);
    assert!(replies.next().is_none() && child.wait().unwrap().success());
}

#[test]
fn a_variable_reaches_the_template() {
    let shell = Shell::new();
    let prompt_tokens = |flags| {
        let chat = format!("chat #decoders/qwen3 --max-tokens 1 --json{flags}");
        shell.pipe("Hello", &chat).json()[0]["prompt_tokens"].as_u64().unwrap()
    };
    assert!(prompt_tokens(" --variable enable_thinking=true") < prompt_tokens(""));
    shell.assert_refused("chat #decoders/qwen3 --variable enable_thinking=False", "not JSON");
}
