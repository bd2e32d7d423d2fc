//! The built-in families, compiled in this crate and so from public items alone.

#[path = "../../src/models/arch/mod.rs"]
mod arch;

use gemmnet::models::{self, Head, Loader};
use serde_json::json;
use tempfile::tempdir;

use crate::common::{assert_refused, assert_same_bits};
use crate::expected::Expected;
use crate::folders::{fixture, read_json, set, with_settings};
use crate::{encoders, vision};

pub fn register_all() {
    models::register("outside-bert", arch::bert::Bert::new);
    models::register("outside-distilbert", arch::distilbert::DistilBert::new);
    models::register("outside-modernbert", arch::modernbert::ModernBert::new);
    models::register("outside-mpnet", arch::mpnet::MpNet::new);
    models::register("outside-roberta", arch::roberta::Roberta::new);
    models::register("outside-xlm-roberta", arch::roberta::Roberta::xlm);
    models::register("outside-gpt2", arch::gpt2::Gpt2::new);
    models::register("outside-t5", arch::t5::T5::new);
    models::register("outside-llama", arch::llama::Llama::new);
    models::register("outside-mistral", arch::llama::Llama::mistral);
    models::register("outside-qwen2", arch::llama::Llama::qwen2);
    models::register("outside-qwen3", arch::llama::Llama::qwen3);
    models::register("outside-whisper", arch::whisper::Whisper::new);
    models::register("outside-resnet", arch::resnet::ResNet::new);
    models::register("outside-transformers-resnet", arch::transformers_resnet::ResNet::new);
    models::register("outside-vit", arch::vit::Vit::new);
    models::register("outside-dinov2", arch::dinov2::Dinov2::new);
}

#[test]
fn a_family_from_another_crate_loads_and_saves_as_a_built_in_one() {
    register_all();
    for (model, model_type) in [
        ("bert-classifier", "outside-bert"),
        ("gpt2", "outside-gpt2"),
        ("resnet-basic", "outside-resnet"),
    ] {
        let folder = with_settings(model, json!({"model_type": model_type}));
        Expected::of(model).check_outputs(&models::load(&folder).unwrap(), 1e-5);

        let with_new_head = |folder| Loader::new(folder).new_head_for(&["a", "b"]).load().unwrap();
        let saved = tempdir().unwrap();
        models::save(&with_new_head(folder.path().to_owned()), &saved).unwrap();
        let reloaded = models::load(&saved).unwrap();
        assert_same_bits(model, &reloaded, &with_new_head(fixture(model)));
        assert_eq!(models::labels(&reloaded).unwrap(), ["a", "b"]);
    }
}

#[test]
fn each_encoder_and_each_model_of_pictures_gives_its_outputs_from_outside() {
    register_all();
    let from_outside = |model: &str| {
        let config = read_json(fixture(model).join("config.json"));
        let model_type = match config["model_type"].as_str().unwrap() {
            "resnet" => "outside-transformers-resnet".to_owned(),
            built_in => format!("outside-{built_in}"),
        };
        let folder = with_settings(model, json!({"model_type": model_type}));
        // Only a built-in type implies the class of its processor.
        set(&folder, "preprocessor_config.json", json!({"image_mean": 0.5, "image_std": 0.5}));
        models::load(folder).unwrap()
    };
    for family in encoders::FAMILIES {
        let net = from_outside(&format!("encoders/{family}"));
        encoders::expected(family, Head::Features).check_outputs(&net, 1e-5);
    }
    for model in vision::MODELS {
        vision::expected(model).check_outputs(&from_outside(&format!("vision/{model}")), 1e-5);
    }
}

#[test]
fn a_family_that_is_not_registered_is_named_with_the_cure() {
    let folder = with_settings("bert", json!({"model_type": "unheard-of"}));
    assert_refused(models::load(&folder), &["unheard-of", "bert", "`models::register`"]);
}
