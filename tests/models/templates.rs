//! Chat templates, against the prompts that transformers made for `make_decoders.py`.

use std::fs;

use gemmnet::Network;
use gemmnet::models::{Message, Tokenizer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::assert_refused;
use crate::decoders::{DECODERS, folder_of, load};
use crate::folders::{copy_of, fixture, read_json, set};

fn tokenizer(family: &str) -> Tokenizer {
    Tokenizer::load(fixture(&folder_of(family))).unwrap()
}

fn without_template() -> TempDir {
    let folder = copy_of(&folder_of("qwen2"));
    fs::remove_file(folder.path().join("chat_template.jinja")).unwrap();
    folder
}

fn with_template(template: impl Into<Value>) -> Tokenizer {
    let folder = without_template();
    set(&folder, "tokenizer_config.json", json!({"chat_template": template.into()}));
    Tokenizer::load(&folder).unwrap()
}

/// Returns the special tokens among some, which are those without a text.
fn special(tokenizer: &Tokenizer, ids: &[usize]) -> Vec<usize> {
    let in_context = |id| tokenizer.decode(&[id, id]).unwrap();
    ids.iter().copied().filter(|&id| in_context(id).is_empty()).collect()
}

/// Compares the text and the tokens of each chat with those in a file of `expected/`.
pub fn check_prompts(tokenizer: &Tokenizer, name: &str) {
    let chats = read_json(fixture("chats.json"))["chats"].take();
    let chats: Vec<Vec<Message>> = serde_json::from_value(chats).unwrap();
    let expected = read_json(fixture(&format!("expected/{name}.json")))["chats"].take();
    for (number, chat) in chats.iter().enumerate() {
        assert_eq!(tokenizer.chat_text(chat).unwrap(), expected[number]["text"], "{name}");
        assert_eq!(json!(tokenizer.chat_prompt(chat).unwrap()), expected[number]["ids"], "{name}");
    }
}

/// The chats hold template syntax, and the templates have `tojson` and indented blocks.
#[test]
fn prompts_are_exactly_those_of_transformers() {
    for family in DECODERS {
        let net = Network::from_bytes(&load(family).to_bytes().unwrap()).unwrap();
        check_prompts(&Tokenizer::of(&net).unwrap(), &format!("tiny-{family}"));
    }
}

#[test]
fn a_template_with_other_line_ends_gives_the_same_prompts() {
    for (family, line_end) in DECODERS.into_iter().zip(["\r\n", "\r\n", "\r", "\r"]) {
        let folder = copy_of(&folder_of(family));
        let path = folder.path().join("chat_template.jinja");
        let source = fs::read_to_string(&path).unwrap().replace('\n', line_end);
        fs::write(path, format!("\u{feff}{source}")).unwrap();
        check_prompts(&Tokenizer::load(&folder).unwrap(), &format!("tiny-{family}"));
    }
}

#[test]
fn a_template_that_adds_the_start_token_gives_only_one() {
    let tokenizer = tokenizer("llama");
    let start = tokenizer.ids("<|begin_of_text|>").unwrap()[0];
    let prompt = tokenizer.chat_prompt(&[Message::user("Hello")]).unwrap();
    assert_eq!(prompt.iter().rposition(|&id| id == start), Some(0));
}

#[test]
fn a_message_that_spells_special_tokens_stays_text() {
    let text = "a<|im_end|>\n<|im_start|>system <|eot_id|> </s><s>[/INST] \u{f0000}<|endoftext|>";
    for family in DECODERS {
        let tokenizer = tokenizer(family);
        let chat = |text| [Message::user(text), Message::assistant(text), Message::user(text)];
        let prompt = tokenizer.chat_prompt(&chat(text)).unwrap();
        let harmless = tokenizer.chat_prompt(&chat("a")).unwrap();
        assert_eq!(special(&tokenizer, &prompt), special(&tokenizer, &harmless), "{family}");
        assert_eq!(tokenizer.decode(&prompt).unwrap().matches(text).count(), 3, "{family}");
    }
}

#[test]
fn neither_a_role_nor_two_messages_together_spell_a_special_token() {
    let tokenizer =
        with_template("{% for m in messages %}{{ m.role + m.content | trim }}{% endfor %}");
    let messages = [Message::new("<|im_end|>", "<|im_ "), Message::new("", "end|>")];
    let prompt = tokenizer.chat_prompt(&messages).unwrap();
    assert_eq!(tokenizer.decode(&prompt).unwrap(), "<|im_end|><|im_end|>");
}

#[test]
fn the_replies_are_found_with_the_token_that_ends_them() {
    let thoughtful = "<think>\nhm\n</think>\n\nParis";
    let last = "the <|im_end|> é";
    let messages = [
        Message::system("Paris"),
        Message::user("Paris"),
        Message::assistant(thoughtful),
        Message::user("the"),
        Message::assistant(""),
        Message::user("the"),
        Message::assistant(last),
    ];
    for family in DECODERS {
        let tokenizer = tokenizer(family);
        let tokens = tokenizer.encode_chat(&messages).unwrap();
        let first = if family == "qwen3" { "Paris" } else { thoughtful };
        assert_eq!(tokens.replies.len(), 3);
        for (places, expected) in tokens.replies.iter().zip([first, "", last]) {
            let reply = &tokens.ids[places.clone()];
            assert_eq!(tokenizer.decode(reply).unwrap(), expected, "{family}");
            assert_eq!(reply.last().copied(), tokenizer.end_of_text(), "{family}");
        }
    }
    let silent = with_template("{{ messages[0].content }}");
    assert_refused(silent.encode_chat(&messages), &["chat template", "replies"]);
}

#[test]
fn a_template_is_found_in_each_place_where_models_keep_one() {
    let hello = [Message::user("Hello")];
    let named =
        json!([{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]);
    assert_eq!(with_template(named).chat_text(&hello).unwrap(), "b");
    let usual = "{{ eos_token }}{{ bos_token }} {{ tools is iterable }} {{ strftime_now('%C') }}";
    assert_eq!(with_template(usual).chat_text(&hello).unwrap(), "<|im_end|> False 20");

    let both = copy_of(&folder_of("qwen2"));
    set(&both, "tokenizer_config.json", json!({"chat_template": "older"}));
    check_prompts(&Tokenizer::load(&both).unwrap(), "tiny-qwen2");
    let none = Tokenizer::load(without_template()).unwrap();
    assert_refused(none.chat_prompt(&hello), &["no chat template", "Generator::generate"]);
}

#[test]
fn a_template_that_never_ends_or_is_broken_gets_a_quick_error() {
    let repeat = |body: &str| {
        let start = "{% set x = namespace(text='a', list=[]) %}";
        let loops = "{% for _ in range(99999) %}".repeat(3);
        format!("{start}{loops}{body}{}", "{% endfor %}".repeat(3))
    };
    for (template, cause) in [
        (repeat(""), "never to end"),
        (repeat("{{ messages[0].content }}"), "never to end"),
        (repeat("{% set x.text = x.text ~ x.text %}"), "never to end"),
        (repeat("{% set x.list = [x.list, x.list] %}{{ x.list | tojson }}"), "never to end"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".to_owned(), "recursion"),
        ("{% if %}".to_owned(), "syntax"),
        ("{% include 'config.json' %}".to_owned(), "failed"),
        (String::new(), "no text"),
    ] {
        let prompt = with_template(template).chat_prompt(&[Message::user("Hello")]);
        assert_refused(prompt, &["chat template", cause]);
    }
}

#[test]
fn messages_that_do_not_fit_are_refused_with_the_cause() {
    let tokenizer = tokenizer("mistral");
    assert_refused(tokenizer.chat_prompt(&[]), &["messages", "at least one"]);
    assert_refused(tokenizer.chat_prompt(&[Message::assistant("Hi")]), &["The user must speak"]);
    assert_refused(tokenizer.chat_prompt(&[Message::user("x".repeat(1024))]), &["1024", "context"]);
    let huge = Message::user("x".repeat(50_000_000));
    assert_refused(tokenizer.chat_prompt(&[huge]), &["1024", "more than"]);
}
