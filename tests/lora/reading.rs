//! Adapters that PEFT wrote.

use std::fs;

use gemmnet::models::{self, Head, Loader};
use serde_json::json;

use super::expected::{
    SETTINGS, TENSORS, adapter, adapter_with, check_gradients, check_output, output,
};
use super::folders::{fixture, set};
use crate::common::assert_refused;

const PLAIN: &str = "gpt2-own-head";

/// Regular expressions need the feature `tokenizers`.
pub fn adapters() -> Vec<&'static str> {
    let mut names = vec![PLAIN, "bert-one-block"];
    if cfg!(feature = "tokenizers") {
        names.extend(["gpt2-patterns", "bert-classifier"]);
    }
    names
}

#[test]
fn outputs_and_gradients_are_pefts() {
    for folder in adapters().into_iter().map(adapter) {
        let mut net = models::load(&folder).unwrap();
        check_output(&folder, &net);
        check_gradients(&folder, &net);
        net.optimize_for_serving().unwrap();
        check_output(&folder, &net);
        net.merge_adapters().unwrap();
        check_output(&folder, &net);
    }
}

#[test]
#[cfg(feature = "tokenizers")]
fn each_module_has_pefts_rank_and_scale_under_rslora_and_both_patterns() {
    use crate::common::{assert_close, product_by_loops};

    let net = models::load(adapter("gpt2-patterns")).unwrap();
    let mut merged = net.clone();
    merged.merge_adapters().unwrap();
    for (layer, rank, alpha) in [
        ("h.0.attn.c_attn", 2, 3.0),
        ("h.1.attn.c_attn", 4, 3.0),
        ("h.0.mlp.c_fc", 3, 3.0),
        ("h.0.attn.c_proj", 2, 1.5),
        ("h.1.attn.c_proj", 2, 3.0),
        // Both patterns match this one, and the first counts.
        ("h.0.mlp.c_proj", 2, 1.5),
        ("h.1.mlp.c_proj", 2, 5.0),
    ] {
        let value = |own: &str| net.param(&format!("{layer}.{own}")).unwrap().value();
        assert_eq!(value("lora_A.weight").nrows(), rank, "{layer}");
        let update = product_by_loops(value("lora_B.weight"), value("lora_A.weight"));
        let found = &merged.param(&format!("{layer}.weight")).unwrap().value() - &value("weight");
        assert_close(layer, &found, &(update * alpha / (rank as f64).sqrt()), 1e-5);
    }
}

#[test]
fn patterns_count_in_the_order_of_the_file() {
    let with = |patterns: &str| {
        let folder = adapter_with(PLAIN, json!({"alpha_pattern": "PATTERNS"}));
        let path = folder.path().join(SETTINGS);
        let text = fs::read_to_string(&path).unwrap().replace("\"PATTERNS\"", patterns);
        fs::write(path, format!("\u{feff}{text}\r\n")).unwrap();
        output(&models::load(&folder).unwrap())
    };
    assert_eq!(with(r#"{"c_attn": 2, "attn.c_attn": 5}"#), with(r#"{"c_attn": 2}"#));
    assert_eq!(with(r#"{"attn.c_attn": 5, "c_attn": 2}"#), with(r#"{"c_attn": 5}"#));
}

#[test]
#[cfg(feature = "tokenizers")]
fn an_adapter_brings_its_head_and_what_it_trained_stays_trainable() {
    let folder = adapter("bert-classifier");
    let net = models::load(&folder).unwrap();
    assert_eq!(models::head(&net).unwrap(), Head::Classification);
    for (name, param) in net.params() {
        let is_tuned = ["lora_", "bias", "classifier"].iter().any(|part| name.contains(part));
        assert_eq!(param.is_frozen(), !is_tuned, "{name}");
    }
    assert!(models::Tokenizer::load(&folder).is_ok());

    let embedder = Loader::new(&folder).embedding().load().unwrap();
    assert!(embedder.adapted_layers().any(|name| name == "encoder.layer.1.output.dense"));
    let other = Loader::new(&folder).new_head(5).load().unwrap();
    assert_eq!(output(&other).shape(), [2, 5]);
    let mut headless = models::load(fixture("bert")).unwrap();
    assert_refused(headless.load_adapter(&folder), &[TENSORS, "extra: classifier.bias"]);
}

#[test]
fn a_loaded_base_takes_an_adapter_and_gives_it_up() {
    let folder = adapter("bert-one-block");
    let mut net = models::load(fixture("bert")).unwrap();
    let before = output(&net);
    net.load_adapter(&folder).unwrap();
    assert_eq!(models::head(&net).unwrap(), Head::Features);
    check_output(&folder, &net);
    assert_refused(net.load_adapter(&folder), &["has adapters already"]);
    net.remove_adapters().unwrap();
    assert_eq!(output(&net), before);

    let mut tied = models::load(fixture("gpt2")).unwrap();
    assert_refused(tied.load_adapter(adapter(PLAIN)), &["`modules_to_save`", "lm_head.weight"]);
    assert_eq!(tied.adapted_layers().count(), 0);
}

#[test]
fn settings_that_are_not_implemented_are_refused_by_name() {
    for (key, value) in [
        ("peft_type", json!("IA3")),
        ("task_type", json!("SPEECH")),
        ("task_type", json!("SEQ_CLS")),
        ("use_dora", json!(true)),
        ("lora_bias", json!(true)),
        ("use_qalora", json!(true)),
        ("ensure_weight_tying", json!(true)),
        ("init_lora_weights", json!("pissa")),
        ("init_lora_weights", json!("olora")),
        ("layer_replication", json!([[0, 2], [1, 2]])),
        ("trainable_token_indices", json!([1, 2])),
        ("target_parameters", json!(["mlp.weight"])),
        ("alora_invocation_tokens", json!([5])),
        ("megatron_config", json!({"layers": 2})),
        ("a_later_setting", json!(0.5)),
        ("r", json!(0)),
        ("lora_alpha", json!("eight")),
        ("lora_dropout", json!(1.0)),
        ("rank_pattern", json!({"c_attn": -1})),
        ("alpha_pattern", json!({"(": 2})),
        ("alpha_pattern", json!([2])),
        ("target_modules", json!(7)),
    ] {
        let folder = adapter_with(PLAIN, json!({key: value}));
        assert_refused(models::load(&folder), &[SETTINGS, key]);
    }
    models::load(adapter_with(PLAIN, json!({"a_later_setting": false}))).unwrap();
}

#[test]
fn tensors_that_the_settings_or_the_base_do_not_describe_are_refused() {
    for (settings, part) in [
        (json!({"r": 16_000_000}), "misshapen: h.0.attn.c_attn.lora_A.weight"),
        (json!({"target_modules": ["c_attn", "c_fc"]}), "missing: h.0.mlp.c_fc.lora_A.weight"),
        (json!({"layers_to_transform": 0}), "extra: h.1.attn.c_attn.lora_A.weight"),
        (json!({"base_model_name_or_path": fixture("bert")}), "extra: lm_head.weight"),
    ] {
        assert_refused(models::load(adapter_with(PLAIN, settings)), &[TENSORS, part]);
    }
    let folder = adapter_with(PLAIN, json!({}));
    fs::rename(folder.path().join(TENSORS), folder.path().join("adapter_model.bin")).unwrap();
    assert_refused(models::load(&folder), &["adapter_model.bin is a Python pickle"]);
}

#[test]
fn a_base_that_has_moved_can_be_given() {
    for base in [json!(null), json!("/no/such/folder")] {
        let folder = adapter_with(PLAIN, json!({"base_model_name_or_path": base}));
        assert_refused(models::load(&folder), &["base_model_name_or_path", "`Loader::base`"]);
        check_output(&adapter(PLAIN), &Loader::new(&folder).base(fixture("gpt2")).load().unwrap());

        // A whole model beside the adapter is its base.
        for file in ["config.json", "model.safetensors"] {
            fs::copy(fixture("gpt2").join(file), folder.path().join(file)).unwrap();
        }
        check_output(&adapter(PLAIN), &models::load(&folder).unwrap());
    }
    let circle = adapter_with(PLAIN, json!({}));
    set(&circle, SETTINGS, json!({"base_model_name_or_path": circle.path()}));
    assert_refused(models::load(&circle), &["must be a whole model"]);
    assert_refused(Loader::new(fixture("gpt2")).base(fixture("gpt2")).load(), &["`base`"]);
}
