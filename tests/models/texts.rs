//! Tokenizers, against those of transformers.

use std::fs;

use gemmnet::layer::Scale;
use gemmnet::loss::CrossEntropy;
use gemmnet::models::{Loader, Pooling, Tokenizer, Tokens};
use gemmnet::ndarray::{Array1, s};
use gemmnet::optim::AdamW;
use gemmnet::{Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused};
use crate::expected::Expected;
use crate::folders::{copy_of, fixture, read_json};
use crate::heads::with_new_head;
use crate::tiny::load;

fn tokenizer(model: &str) -> Tokenizer {
    Tokenizer::load(fixture(model)).unwrap()
}

/// Returns the values of one input for some tokens, text by text and padded to the longest.
pub fn input_of(tokens: &Tokens, name: &str) -> Vec<usize> {
    let mut graph = Network::graph();
    for (name, _) in tokens.inputs() {
        let input = graph.input(name, &[Shape::ANY]);
        let copy = graph.add(Scale::new(1.0), &[input]);
        graph.output(&format!("{name} as given"), copy);
    }
    let outputs = graph.build().unwrap().predict_named(&tokens.inputs()).unwrap();
    outputs[&format!("{name} as given")].iter().map(|&value| value as usize).collect()
}

/// Returns the tokens that a network gets for a text.
pub fn ids_of(tokenizer: &Tokenizer, text: &str) -> Vec<usize> {
    input_of(&tokenizer.encode(&[text]).unwrap(), "input_ids")
}

/// The network's inputs must be those that transformers made of `texts.json`.
pub fn check_tokens(tokenizer: &Tokenizer, net: &Network, expected: &Expected) {
    let texts = read_json(fixture("texts.json"));
    let batches: Vec<Vec<String>> = serde_json::from_value(texts["batches"].clone()).unwrap();
    let pairs: Vec<(String, String)> = serde_json::from_value(texts["pairs"].clone()).unwrap();
    let batches = batches.iter().map(|batch| tokenizer.encode(batch));
    for (tokens, batch) in batches.chain([tokenizer.encode_pairs(&pairs)]).zip(&expected.batches) {
        let (tokens, mut workspace) = (tokens.unwrap(), Workspace::new());
        let pass = net.forward_named(&mut workspace, &tokens.inputs()).unwrap();
        batch.0.iter().for_each(|(name, x)| assert_eq!(pass.data(name).unwrap(), x, "{name}"));
    }
}

#[test]
fn texts_and_pairs_are_split_padded_and_cut_as_transformers_does() {
    for model in ["bert", "gpt2"] {
        check_tokens(&tokenizer(model), &load(model), &Expected::of(model));
    }
}

#[test]
fn a_text_that_is_cut_gets_a_notice() {
    let (tokenizer, long) = (tokenizer("bert"), "the cat ".repeat(5000));
    let notice = |tokens: gemmnet::Result<Tokens>| tokens.unwrap().notice().map(str::to_owned);
    assert_eq!(notice(tokenizer.encode(&["cat ".repeat(62)])), None);
    assert_eq!(
        notice(tokenizer.encode(&["cat ".repeat(63)])).unwrap(),
        "the text was cut to 64 tokens"
    );
    let pairs = [(&*long, &*long), ("cat", "cat"), ("cat", &*long)];
    let short = tokenizer.clone().max_tokens(8);
    assert_eq!(notice(short.encode_pairs(&pairs)).unwrap(), "2 of 3 texts were cut to 8 tokens");
    assert_refused(tokenizer.max_tokens(2).encode(&["cat"]), &["max_tokens", "at least 3"]);
}

#[test]
fn a_saved_tokenizer_keeps_the_length_that_sentence_transformers_set() {
    let (source, saved) = (copy_of("bert"), copy_of("bert-old"));
    fs::write(source.path().join("sentence_bert_config.json"), r#"{"max_seq_length": 9}"#).unwrap();
    fs::remove_file(saved.path().join("tokenizer.json")).unwrap();
    assert_refused(Tokenizer::load(&saved), &["tokenizer.json"]);
    Tokenizer::load(&source).unwrap().save(&saved).unwrap();
    assert_eq!(Tokenizer::load(&saved).unwrap().limit(), 9);
    assert_refused(Tokenizer::load(fixture("resnet-basic")), &["pictures, not of text"]);
}

#[test]
fn a_prompt_comes_back_from_its_tokens() {
    let (tokenizer, text) = (tokenizer("gpt2"), "the café in 東京\n");
    assert_eq!(
        tokenizer.ids("The meaning of life is").unwrap(),
        Expected::of("gpt2").numbers("prompt")
    );
    assert_eq!(tokenizer.decode(&tokenizer.ids(text).unwrap()).unwrap(), text);
    assert_eq!(tokenizer.end_of_text(), tokenizer.ids("<|endoftext|>").unwrap().pop());
}

#[test]
fn a_network_carries_its_tokenizer_and_its_length() {
    let source = copy_of("bert");
    let net = Loader::new(&source).embedding().max_tokens(4).load().unwrap();
    drop(source);
    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(ids_of(&Tokenizer::of(&net).unwrap(), "the cat is my card"), [2, 9, 10, 3]);

    let limit = |count| Tokenizer::of(&Loader::new(fixture("bert")).max_tokens(count).load()?);
    assert_eq!(limit(1000).unwrap().limit(), 64);
    assert_refused(limit(0), &["max_tokens"]);
}

#[test]
fn tokens_that_are_decoded_one_by_one_give_the_text_of_all_together() {
    for model in ["gpt2", "bert"] {
        let tokenizer = tokenizer(model);
        let mut ids =
            tokenizer.ids("the café, in 東京?<|endoftext|> carding [SEP]cats 東").unwrap();
        // GPT-2's last character is now never completed.
        ids.pop();
        for prompt_length in [0, 2] {
            let (prompt, rest) = ids.split_at(prompt_length);
            let mut stream = tokenizer.stream(prompt).unwrap();
            let mut text = tokenizer.decode(prompt).unwrap();
            text.extend(rest.iter().map(|&id| stream.push(id).unwrap()));
            text += &stream.finish().unwrap();
            assert_eq!(text, tokenizer.decode(&ids).unwrap());
        }
    }
}

#[test]
fn predictions_come_in_the_order_of_the_texts() {
    let net = Loader::new(fixture("bert")).pooling(Pooling::Mean).load().unwrap();
    let texts: Vec<_> =
        (0..90).map(|row| format!("{}{row}", "cat ".repeat(row * 7 % 50))).collect();
    let tokens = tokenizer("bert").encode(&texts).unwrap();
    let padded_together = &net.predict_named(&tokens.inputs()).unwrap()["embedding"];
    let found = tokens.predict(&net).unwrap();
    assert_close("embeddings", &found, &padded_together.slice(s![.., ..]), 1e-5);
    assert_refused(tokens.predict(&load("bert")), &["last_hidden_state", "`pooling`"]);
    assert_refused(tokenizer("bert").encode(&[""; 0]), &["texts", "at least one"]);
}

#[test]
fn a_classifier_learns_from_pairs() {
    let pairs: Vec<_> = (0..32).map(|row| [("cat", "my card"), ("card", "cat")][row % 2]).collect();
    let tokens = tokenizer("bert").encode_pairs(&pairs).unwrap();
    let data = tokens.dataset(Array1::from_shape_fn(32, |row| row % 2)).unwrap();
    let mut net = with_new_head("bert", Some(Pooling::Mean));
    let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.01)).epochs(20);
    trainer.fit(&mut net, &data).unwrap();
    assert_eq!(trainer.evaluate(&net, &data).unwrap().accuracy, Some(1.0));
}
