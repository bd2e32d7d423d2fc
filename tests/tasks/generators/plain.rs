//! Plain prompts: batches, streams, and where a reply ends.

use std::sync::{Arc, Mutex};
use std::thread;

use gemmnet::models::{self, Loader};
use gemmnet::ndarray::array;
use gemmnet::network::{Sampler, Sequence, Stop};
use gemmnet::tasks::{Generator, ReplySettings};
use gemmnet::{Result, Workspace};
use serde_json::json;

use super::{DECODERS, check_continuations, fifty, llama_with, prompts, tiny, written};
use crate::common::assert_refused;
use crate::counter::allocations;
use crate::tasks::folders::fixture;

#[test]
fn greedy_tokens_are_those_of_transformers_alone_and_together() {
    for family in DECODERS {
        check_continuations(&tiny(family), &format!("tiny-{family}"));
    }
}

#[test]
fn gpt2_continues_a_prompt_or_its_start_token() {
    let generator = Generator::load(fixture("gpt2")).unwrap();
    let net = models::load(fixture("gpt2")).unwrap();
    let tokenizer = generator.tokenizer().unwrap();
    for (prompt, ids) in [("the cat", tokenizer.ids("the cat").unwrap()), ("", vec![263])] {
        let mut workspace = Workspace::new();
        let tokens = net.generate(&mut workspace, &ids, Sampler::greedy()).unwrap();
        let tokens: Vec<_> = tokens.map(Result::unwrap).collect();
        assert_eq!(generator.generate(prompt).unwrap(), tokenizer.decode(&tokens).unwrap());
    }
    assert_refused(tiny("qwen2").generate(""), &["prompt", "bos_token_id"]);
}

#[test]
fn many_prompts_get_the_texts_that_each_gets_alone() {
    let generator = tiny("llama").settings(fifty().temperature(1.0).seed(3).stop_at("e"));
    let prompts = Vec::from_iter((0..70).map(|n| format!("{n} cats ").repeat(1 + n % 9 * 12)));
    let alone = Vec::from_iter(prompts.iter().map(|prompt| generator.generate(prompt).unwrap()));
    assert_eq!(generator.generate_all(&prompts).unwrap(), alone);
    assert!(generator.generate_all(&[""; 0]).unwrap().is_empty());

    let generator = generator.threads(1);
    thread::scope(|scope| {
        for (prompt, text) in prompts.iter().zip(&alone).take(4) {
            scope.spawn(|| assert_eq!(generator.generate(prompt).unwrap(), *text));
        }
    });
}

#[test]
fn replies_join_and_leave_between_steps() {
    let generator = tiny("mistral");
    let settings = fifty().min_tokens(50);
    let start = |prompt: &str| generator.start(prompt, &settings).unwrap();
    let long = "a cat ".repeat(150);
    let mut replies = vec![start(&prompts()[0]), start("leaves")];
    generator.step(&mut replies).unwrap();
    replies[1] = start(&long);
    generator.step(&mut replies).unwrap();
    // The long prompt takes two steps, and the first reply does not wait for it.
    assert_eq!((replies[0].tokens().len(), replies[1].tokens().len()), (2, 0));
    (0..60).for_each(|_| generator.step(&mut replies).unwrap());
    assert_eq!(replies[0].tokens(), written(&generator, &settings).tokens());

    let ids = [vec![1], generator.tokenizer().unwrap().ids(&long).unwrap()].concat();
    let mut workspace = Workspace::new();
    let unchunked = generator.network().generate(&mut workspace, &ids, Sampler::greedy()).unwrap();
    let unchunked: Vec<_> = unchunked.take(10).map(Result::unwrap).collect();
    assert_eq!(replies[1].tokens()[..10], unchunked);
}

#[test]
fn a_character_of_two_tokens_is_streamed_whole() {
    let bytes = tiny("llama").tokenizer().unwrap().ids("é").unwrap();
    assert_eq!(bytes.len(), 2);
    let others = Vec::from_iter((0..268).filter(|id| !bytes.contains(id)));
    let generator =
        llama_with("generation_config.json", json!({"suppress_tokens": others})).unwrap();
    let mut reply = generator.start("x", &fifty().temperature(100.0)).unwrap();
    let pieces: Vec<_> = generator.stream(&mut reply).map(Result::unwrap).collect();
    assert_eq!(pieces.concat(), generator.tokenizer().unwrap().decode(reply.tokens()).unwrap());
    assert!(pieces.iter().filter(|piece| piece.ends_with('é')).count() > 5);
}

#[test]
fn a_stop_string_of_several_tokens_is_never_shown_in_part() {
    let letters = tiny("llama").tokenizer().unwrap().ids("xy").unwrap();
    let others = Vec::from_iter((0..268).filter(|id| !letters.contains(id)));
    let generator =
        llama_with("generation_config.json", json!({"suppress_tokens": others})).unwrap();
    let settings = fifty().temperature(100.0);
    let whole = written(&generator, &settings).text().to_owned();
    let stop = &whole[30..38];
    let reply = written(&generator, &settings.clone().stop_at("never").stop_at(stop));
    assert_eq!(reply.text(), &whole[..whole.find(stop).unwrap()]);
    assert_eq!(reply.tokens().len(), reply.text().len() + stop.len());
    assert_eq!(reply.stop_reason(), Some(Stop::StopString));

    let unfinished = written(&generator, &settings.stop_at(format!("{}z", &whole[45..])));
    assert_eq!((unfinished.text(), unfinished.stop_reason()), (&*whole, Some(Stop::MaxTokens)));
}

#[test]
fn any_of_several_end_tokens_stops_a_reply() {
    let all = written(&tiny("llama"), &fifty()).tokens().to_vec();
    let first = all.iter().position(|&token| token == all[7]).unwrap();
    for ends in [[all[7], 9999], [9999, all[7]]] {
        let generator =
            llama_with("generation_config.json", json!({"eos_token_id": ends})).unwrap();
        let reply = written(&generator, &fifty());
        assert_eq!((reply.tokens(), reply.stop_reason()), (&all[..=first], Some(Stop::EndToken)));
        assert_eq!(reply.text(), generator.tokenizer().unwrap().decode(&all[..first]).unwrap());
    }
}

#[test]
fn a_reply_that_is_cut_by_the_context_or_by_default_gives_a_notice() {
    for (positions, count, stop) in [(30, 11, Stop::ContextFull), (2000, 1024, Stop::MaxTokens)] {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&notices);
        let generator = llama_with("config.json", json!({"max_position_embeddings": positions}));
        let generator = generator
            .unwrap()
            .on_notice(move |notice| heard.lock().unwrap().push(notice.to_owned()));
        let mut reply =
            generator.start(&"x".repeat(19), &ReplySettings::new().min_tokens(9999)).unwrap();
        generator.stream(&mut reply).for_each(drop);
        assert_eq!((reply.tokens().len(), reply.stop_reason()), (count, Some(stop)));
        assert_eq!(written(&generator, &ReplySettings::new().max_tokens(2)).tokens().len(), 2);
        let notices = notices.lock().unwrap();
        assert!(notices.len() == 1 && notices[0].contains(&format!("after {count} tokens")));
    }
}

#[test]
fn a_prompt_that_is_longer_than_the_context_is_refused() {
    let generator = tiny("llama");
    assert_eq!(generator.context(), 1024);
    generator.generate(&"x".repeat(1023)).unwrap();
    assert_refused(generator.generate(&"x".repeat(1024)), &["1024", "context", "1025"]);
    assert_refused(generator.generate(&"word ".repeat(10_000_000)), &["1024", "more than"]);
    assert_refused(generator.generate_all(&["x", &"x".repeat(2000)]), &["input 1", "context"]);
}

#[test]
fn a_warm_pass_of_a_decoder_allocates_nothing() {
    for family in DECODERS {
        let generator = tiny(family);
        let mut workspace = Workspace::new().threads(1);
        let mut sequences = [Sequence::new(), Sequence::new()];
        sequences.iter_mut().for_each(|sequence| sequence.reserve(100).unwrap());
        let tokens = array![[5], [9]];
        let mut advance = || {
            generator.network().advance(&mut workspace, &mut sequences, &tokens).unwrap();
        };
        advance();
        let before = allocations();
        (1..100).for_each(|_| advance());
        assert_eq!(allocations() - before, 0, "{family}");
    }
}

#[test]
fn a_model_that_cannot_generate_is_refused() {
    assert_refused(Generator::load(fixture("bert")), &["cannot generate", "Embedder::embed"]);
    let embedding = Loader::new(fixture("decoders/qwen3")).embedding().load().unwrap();
    assert_refused(Generator::new(embedding), &["cannot generate"]);

    let generator = llama_with("tokenizer_config.json", json!({"pad_token": "<new>"})).unwrap();
    assert_refused(generator.generate("<new>"), &["only 268 tokens"]);
}
