//! Chats, and the cache that a conversation keeps between turns.

use gemmnet::tasks::{Conversation, Generator, Message, Reply};
use gemmnet::{Error, Result};

use super::{DECODERS, fifty, read, tiny};
use crate::common::assert_refused;
use crate::tasks::folders::fixture;

/// Checks a chat of three turns: with a cache, without one, and with all turns in one batch.
pub fn check_three_turns(generator: &Generator, name: &str) {
    let expected: Vec<String> = read(&format!("expected/{name}.json"), "replies");
    let mut conversation = Conversation::new();
    for (question, expected) in read::<Vec<String>>("chats.json", "turns").iter().zip(&expected) {
        assert_eq!(conversation.say(generator, question).unwrap(), *expected, "{name}");
    }
    let turns = [1, 3, 5].map(|count| &conversation.messages[..count]);
    assert_eq!(generator.chat(turns[2]).unwrap(), expected[2], "{name}");
    assert_eq!(generator.chat_all(&turns).unwrap(), expected, "{name}");
}

fn finished(generator: &Generator, mut reply: Reply) -> Reply {
    generator.stream(&mut reply).collect::<Result<String>>().unwrap();
    reply
}

#[test]
fn a_chat_of_three_turns_has_the_text_of_transformers() {
    for family in DECODERS {
        check_three_turns(&tiny(family), &format!("tiny-{family}"));
    }
}

/// Qwen3's template rewrites earlier turns, and the tiny models' bytes come back as other tokens.
#[test]
fn the_cache_keeps_only_the_tokens_that_are_the_same() {
    for family in DECODERS {
        let generator = tiny(family);
        let settings = fifty().temperature(1.0);
        let mut conversation = Conversation::from(vec![Message::system("Be brief.")]);
        let mut known = Vec::new();
        for turn in 0..4 {
            conversation.messages.push(Message::user(format!("Question {turn}")));
            if turn == 3 {
                conversation.messages[1].content.push('?');
            }
            let prompt =
                generator.tokenizer().unwrap().chat_prompt(&conversation.messages).unwrap();
            let common = known.iter().zip(&prompt).take_while(|(old, new)| old == new).count();
            assert!(turn == 0 || (0 < common && common < known.len()), "{family}");

            let fresh = generator.start_chat(&conversation.messages, &settings).unwrap();
            let reply =
                finished(&generator, conversation.start_reply(&generator, &settings).unwrap());
            assert_eq!(reply.cached_tokens(), common, "{family}");
            assert_eq!(reply.tokens(), finished(&generator, fresh).tokens(), "{family}");
            known = [&prompt, &reply.tokens()[..reply.tokens().len() - 1]].concat();
            conversation.add_reply(reply);
        }
    }
}

#[test]
fn a_conversation_can_repeat_a_turn_or_move_to_another_model() {
    let generator = tiny("qwen2");
    let mut conversation = Conversation::new();
    let first = conversation.say(&generator, "Hello").unwrap();
    conversation.messages.pop();
    let again = finished(&generator, conversation.start_reply(&generator, &fifty()).unwrap());
    assert_eq!((again.text(), again.cached_tokens()), (&*first, again.prompt_tokens() - 1));
    conversation.add_reply(again);

    let other = tiny("qwen3");
    let reply = conversation.say(&other, "Hello").unwrap();
    assert_eq!(reply, other.chat(&conversation.messages[..3]).unwrap());
}

#[test]
fn a_turn_that_fails_leaves_the_messages_as_they_were() {
    let generator = tiny("llama");
    let mut conversation = Conversation::new();
    let mut shown = String::new();
    let show = |piece: &str| {
        shown.push_str(piece);
        Ok(())
    };
    assert_eq!(conversation.say_streaming(&generator, "Hello", show).unwrap(), shown);
    assert_refused(conversation.say(&generator, &"x".repeat(1000)), &["1024", "context"]);
    let cancelled = conversation.say_streaming(&generator, "Hi", |_| Err(Error::other("closed")));
    assert_refused(cancelled, &["closed"]);
    assert_eq!(conversation.messages, [Message::user("Hello"), Message::assistant(shown)]);
    let reply = conversation.say(&generator, "Hi").unwrap();
    assert_eq!(reply, generator.chat(&conversation.messages[..3]).unwrap());
}

#[test]
fn a_template_gets_the_callers_variables() {
    let generator = tiny("qwen3");
    let length = |settings| {
        generator.start_chat(&[Message::user("Hello")], &settings).unwrap().prompt_tokens()
    };
    // The empty thoughts have six tokens.
    assert_eq!(length(fifty().variable("enable_thinking", true)) + 6, length(fifty()));
}

#[test]
fn a_model_without_a_template_cannot_chat() {
    let generator = Generator::load(fixture("gpt2")).unwrap();
    assert_refused(generator.chat(&[Message::user("Hello")]), &["no chat template"]);
}
