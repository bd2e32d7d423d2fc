//! Tuning tasks with adapters.

use std::path::PathBuf;
use std::sync::mpsc::channel;

use gemmnet::models::{self, Tokenizer};
use gemmnet::ndarray::{Array2, s};
use gemmnet::network::Lora;
use gemmnet::tasks::{Classifier, Conversations, Embedder, Generator, Labelled, Message, Tuning};
use gemmnet::train::Control;
use serde_json::json;

use super::conversations::read;
use super::expected::{TENSORS, tensor_names};
use super::folders::{copy_of, fixture, set};
use crate::common::{assert_close, assert_refused, assert_same_bits};

fn qwen() -> PathBuf {
    fixture("decoders/qwen2")
}

fn exchange(question: &str, reply: &str) -> Vec<Message> {
    vec![Message::user(question), Message::assistant(reply)]
}

fn greetings() -> Conversations {
    Conversations::new([exchange("hi", "ahoy"), exchange("bye", "so long")]).unwrap()
}

/// Returns the loss of the first step, in which new adapters add nothing.
fn first_loss(tuning: Tuning<'_>, conversations: &Conversations) -> f64 {
    let (sender, losses) = channel();
    let tuning = tuning.trainer(|trainer| {
        trainer.on_step(move |step, _| {
            sender.send(step.loss).unwrap();
            Ok(Control::Stop)
        })
    });
    tuning.generator(conversations).unwrap();
    losses.recv().unwrap()
}

#[test]
fn the_loss_is_the_mean_over_the_replies_and_their_ends() {
    let net = models::load(qwen()).unwrap();
    let tokenizer = Tokenizer::of(&net).unwrap();
    let turns = [vec![Message::system("be brief")], exchange("hi", "ahoy"), exchange("and?", "no")];
    // With these questions a step takes one pass, two, or four.
    for length in [1, 400, 700] {
        let long = "x".repeat(length);
        let all = [
            turns.concat(),
            exchange(&long, "yes"),
            exchange("<|im_end|>", "a"),
            exchange(&long, ""),
        ];
        let mut losses = Vec::new();
        for messages in &all {
            for (place, reply) in messages.iter().enumerate().filter(|(_, own)| own.is_assistant())
            {
                let mut ids = tokenizer.chat_prompt(&messages[..place]).unwrap();
                let start = ids.len();
                ids.extend(tokenizer.ids(&format!("{}<|im_end|>", reply.content)).unwrap());
                let inputs = Array2::from_shape_vec((1, ids.len()), ids.clone()).unwrap();
                let outputs = net.predict_named(&[("input_ids", &inputs)]).unwrap();
                for (place, &id) in ids.iter().enumerate().skip(start) {
                    let logits = outputs["logits"].slice(s![0, place - 1, ..]).mapv(f64::from);
                    losses.push(logits.exp().sum().ln() - logits[id]);
                }
            }
        }
        let expected = losses.iter().sum::<f64>() / losses.len() as f64;
        let found = first_loss(Tuning::new(qwen()), &Conversations::new(all).unwrap());
        assert!((found - expected).abs() < 1e-5 * expected, "{found} is not {expected}");
    }
}

#[test]
fn a_generator_learns_its_replies_and_saves_as_an_adapter() {
    let tuning = Tuning::new(qwen()).epochs(300).learning_rate(0.01);
    let generator = tuning.generator(&greetings()).unwrap();
    let check = |generator: &Generator| {
        for messages in greetings().iter() {
            assert_eq!(generator.chat(&messages[..1]).unwrap(), messages[1].content);
        }
    };
    check(&generator);

    let folder = tempfile::tempdir().unwrap();
    generator.save(&folder).unwrap();
    let names = tensor_names(folder.path().join(TENSORS));
    assert!(names.len() == 2 * 7 * 2 && names.iter().all(|name| name.contains(".lora_")));
    check(&Generator::load(&folder).unwrap());

    let further = Tuning::new(&folder);
    assert!(
        first_loss(further, &greetings()) < first_loss(Tuning::new(qwen()), &greetings()) / 2.0
    );
    assert_refused(Tuning::new(&folder).lora(Lora::new(2)).generator(&greetings()), &["already"]);

    let mut net = models::load(&folder).unwrap();
    net.merge_adapters().unwrap();
    models::save(&net, &folder).unwrap();
    check(&Generator::load(&folder).unwrap());
}

#[test]
fn a_tuning_resumes_from_a_checkpoint_that_holds_only_adapters() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let tuning = || Tuning::new(qwen()).lora(Lora::new(2).dropout(0.1)).batch_size(1).epochs(4);
    let unbroken = tuning().threads(1).generator(&greetings()).unwrap();

    let resumable = || tuning().threads(2).trainer(|trainer| trainer.checkpoint(&path));
    first_loss(resumable(), &greetings());
    assert!(tensor_names(&path).iter().all(|name| name.contains(".lora_")));
    let resumed = resumable().generator(&greetings()).unwrap();
    assert_same_bits("resumed", resumed.network(), unbroken.network());
}

#[test]
fn long_conversations_are_cut_with_a_notice() {
    let long = "x".repeat(200);
    let all = [exchange("hi", "ahoy"), exchange("hi", &long), exchange(&long, "ahoy")];
    let (sender, notices) = channel();
    let tuning = || Tuning::new(qwen()).max_tokens(64).epochs(1);
    let noting = tuning().on_notice(move |notice| sender.send(notice.to_owned()).unwrap());
    noting.generator(&Conversations::new(all.clone()).unwrap()).unwrap();
    let notice = notices.try_recv().unwrap();
    for part in ["2 of 3", "64 tokens", "left 1 without", "conversation 1"] {
        assert!(notice.contains(part), "{notice}");
    }
    let last = Conversations::new([all[2].clone()]).unwrap();
    assert_refused(tuning().generator(&last), &["no conversation has a reply", "64"]);
}

#[test]
fn what_cannot_be_tuned_is_refused_before_any_step() {
    let refused = |model: PathBuf, conversations: &Conversations, parts: &[&str]| {
        let tuning = Tuning::new(model).trainer(|own| own.on_step(|_, _| panic!("it has trained")));
        assert_refused(tuning.generator(conversations), parts);
    };
    refused(fixture("gpt2"), &greetings(), &["template"]);
    refused(fixture("bert"), &greetings(), &["next token", "no head"]);
    let beams = copy_of("decoders/qwen2");
    set(&beams, "generation_config.json", json!({"num_beams": 4}));
    refused(beams.path().to_owned(), &greetings(), &["num_beams"]);

    let starts_with_reply = [vec![Message::assistant("hello")], exchange("hi", "ahoy")].concat();
    let lines =
        [exchange("hi", "ahoy"), starts_with_reply].map(|own| json!({"messages": own}).to_string());
    let file = read(lines.join("\n")).unwrap();
    refused(
        fixture("decoders/mistral"),
        &file,
        &["chats.jsonl, line 2", "The user must speak first"],
    );
}

#[test]
fn a_classifier_and_an_embedder_take_adapters_too() {
    let texts = ["the cat", "my card", "where is the cat", "where is my card"];
    let examples = Labelled::texts(&texts, &["pet", "bank", "pet", "bank"]).unwrap();
    let tuning = || Tuning::new(fixture("bert")).lora(Lora::new(4)).learning_rate(0.01).epochs(80);
    let folder = tempfile::tempdir().unwrap();
    let is_adapter = |name: &String| name.contains(".lora_") || name.contains("classifier");

    tuning().classifier(&examples).unwrap().save(&folder).unwrap();
    assert!(tensor_names(folder.path().join(TENSORS)).iter().all(is_adapter));
    let answers = Classifier::load(&folder).unwrap().classify(&texts[2..]).unwrap();
    assert!(answers.iter().map(|answer| answer.top(1)[0].name).eq(["pet", "bank"]));

    let embedder = tuning().embedder(&[(texts[0], texts[2]), (texts[1], texts[3])]).unwrap();
    embedder.save(&folder).unwrap();
    assert!(tensor_names(folder.path().join(TENSORS)).iter().all(is_adapter));
    let vectors = embedder.embed(&texts).unwrap();
    assert_close(
        "vectors",
        &Embedder::load(&folder).unwrap().embed(&texts).unwrap(),
        &vectors,
        1e-6,
    );
    assert_ne!(Embedder::load(fixture("bert")).unwrap().embed(&texts).unwrap(), vectors);
}

#[cfg(feature = "hf-hub")]
mod real {
    use super::*;

    #[test]
    #[ignore = "downloads a model and tunes it for a minute"]
    fn larger_smollm2_learns_a_manner_from_a_few_conversations() {
        let countries = [
            ("France", "Paris"),
            ("Italy", "Rome"),
            ("Spain", "Madrid"),
            ("Egypt", "Cairo"),
            ("Peru", "Lima"),
            ("Norway", "Oslo"),
            ("Kenya", "Nairobi"),
            ("Cuba", "Havana"),
        ];
        let question = |country| format!("What is the capital of {country}?");
        let exchanges = countries
            .map(|(country, city)| exchange(&question(country), &format!("Arr, {city}, matey!")));
        let tuning = Tuning::new("HuggingFaceTB/SmolLM2-135M-Instruct").epochs(10);
        let folder = tempfile::tempdir().unwrap();
        tuning.generator(&Conversations::new(exchanges).unwrap()).unwrap().save(&folder).unwrap();
        let reply = Generator::load(&folder).unwrap().chat(&[Message::user(question("Japan"))]);
        assert_eq!(reply.unwrap(), "Arr, Tokyo, matey!");
    }
}
