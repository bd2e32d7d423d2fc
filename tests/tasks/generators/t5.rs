//! Text to text with an encoder-decoder, against `tests/models/make_encoder_decoders.py`.

use gemmnet::io::StateDict;
use gemmnet::tasks::Generator;

use super::{NEW_TOKENS, fifty, read};
use crate::common::assert_refused;
use crate::tasks::folders::fixture;

/// Checks the greedy tokens and the texts of a batch of prompts, alone and together.
pub fn check_translations(generator: Generator, name: &str) {
    let settings = fifty().min_tokens(NEW_TOKENS);
    let generator = generator.settings(settings.clone());
    let recorded = StateDict::read(fixture(&format!("expected/{name}.safetensors"))).unwrap();
    let expected = recorded.tensor("1/continuation").unwrap().mapv(|id| id as usize);
    let texts = read::<Vec<Vec<String>>>("texts.json", "batches").remove(1);
    let prompts = Vec::from_iter(texts.iter().map(|x| format!("translate English to German: {x}")));

    let together = generator.generate_all(&prompts).unwrap();
    for ((prompt, text), expected) in prompts.iter().zip(together).zip(expected.rows()) {
        let mut reply = generator.start(prompt, &settings).unwrap();
        generator.stream(&mut reply).for_each(drop);
        assert_eq!(reply.tokens(), expected.to_vec(), "{name}");
        assert_eq!(reply.text(), text, "{name}");
        assert_eq!(text, generator.tokenizer().unwrap().decode(reply.tokens()).unwrap(), "{name}");
    }
}

#[test]
fn t5_writes_the_tokens_of_transformers_alone_and_together() {
    for name in ["t5", "flan-t5"] {
        let generator = Generator::load(fixture(&format!("encoder-decoders/{name}"))).unwrap();
        let too_long = "a ".repeat(generator.context());
        assert_refused(generator.generate(&too_long), &["prompt", "context"]);
        check_translations(generator, name);
    }
}
