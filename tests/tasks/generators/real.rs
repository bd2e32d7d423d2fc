//! Real models, which these tests download.

use gemmnet::tasks::Generator;

use super::chats::check_three_turns;
use super::t5::check_translations;
use super::{check_continuations, fifty};

#[test]
#[ignore = "downloads 269 MB"]
fn smollm2() {
    let generator = Generator::load("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    let generator = generator.settings(fifty());
    check_continuations(&generator, "SmolLM2-135M-Instruct");
    check_three_turns(&generator, "SmolLM2-135M-Instruct");
}

#[test]
#[ignore = "downloads 242 MB"]
fn t5_small() {
    let generator = Generator::load("google-t5/t5-small").unwrap();
    let german = generator.generate("translate English to German: The house is wonderful.");
    assert_eq!(german.unwrap(), "Das Haus ist wunderbar.");
    check_translations(generator, "t5-small");
}
