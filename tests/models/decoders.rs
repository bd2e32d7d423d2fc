//! A tiny Llama, Mistral, Qwen2 and Qwen3, against `make_decoders.py`.

use gemmnet::io::StateDict;
use gemmnet::layer::{Attention, Layer, RotaryScaling};
use gemmnet::models::{self, Head, Loader, Pooling};
use gemmnet::ndarray::{Array3, array, s};
use gemmnet::network::{Sampler, Stop};
use gemmnet::{Network, Workspace};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::common::{assert_close, assert_refused, assert_same_bits};
use crate::expected::Expected;
use crate::folders::{edit_tensors, fixture, with_settings};

pub const DECODERS: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];

pub fn folder_of(family: &str) -> String {
    format!("decoders/{family}")
}

pub fn expected(family: &str) -> Expected {
    Expected::of_head(&format!("tiny-{family}"), Head::NextToken)
}

pub fn load(family: &str) -> Network {
    models::load(fixture(&folder_of(family))).unwrap()
}

fn load_with(family: &str, settings: Value) -> gemmnet::Result<Network> {
    models::load(with_settings(&folder_of(family), settings))
}

#[test]
fn logits_gradients_and_greedy_tokens_are_those_of_transformers() {
    for family in DECODERS {
        let mut net = load(family);
        let expected = expected(family);
        expected.check_outputs(&net, 1e-5);
        expected.check_gradients(&net, 1e-4);
        expected.check_greedy_generation(&net);
        net.optimize_for_serving().unwrap();
        expected.check_outputs(&net, 1e-5);
    }
}

#[test]
fn a_decoder_is_saved_under_the_names_of_transformers() {
    for family in DECODERS {
        let net = Network::from_bytes(&load(family).to_bytes().unwrap()).unwrap();
        expected(family).check_outputs(&net, 1e-5);
        let ours = tempdir().unwrap();
        models::save(&net, &ours).unwrap();
        assert_same_bits(family, &models::load(&ours).unwrap(), &net);
        let theirs = StateDict::read(fixture(&folder_of(family))).unwrap();
        assert!(StateDict::read(&ours).unwrap().shapes().eq(theirs.shapes()), "{family}");
    }
}

#[test]
fn older_and_newer_forms_of_the_settings_mean_the_same() {
    let linear = json!({"type": "linear", "factor": 4});
    let yarn = json!({
        "rope_type": "yarn",
        "rope_theta": 50,
        "factor": 16,
        "original_max_position_embeddings": 64,
    });
    for (family, settings) in [
        ("mistral", json!({"rope_parameters": null, "rope_scaling": linear})),
        ("qwen2", json!({"rope_theta": null, "rope_scaling": null, "rope_parameters": yarn})),
        ("qwen2", json!({"layer_types": null})),
        ("qwen3", json!({"sliding_window": 2, "max_window_layers": 0, "layer_types": null})),
    ] {
        expected(family).check_outputs(&load_with(family, settings).unwrap(), 1e-5);
    }
}

#[test]
fn another_activation_gates_the_feed_forward_network() {
    let net = load_with("llama", json!({"hidden_act": "relu"})).unwrap();
    let mut workspace = Workspace::new();
    let ids = array![[5, 9, 2]];
    let pass = net.forward_named(&mut workspace, &[("input_ids", &ids)]).unwrap();
    let node = |name| pass.data(&format!("layers.1.mlp.{name}")).unwrap().to_owned();
    assert_eq!(node("product"), node("gate_proj").mapv(|x| x.max(0.0)) * node("up_proj"));
}

#[test]
fn a_window_that_is_null_hides_nothing() {
    let batch = &expected("mistral").batches[2];
    let with_window = |keys| load_with("mistral", json!({"sliding_window": keys})).unwrap();
    let found = batch.output(&with_window(None));
    assert_close("logits", &found, &batch.output(&with_window(Some(1000))), 1e-5);
    assert_ne!(found, batch.output(&load("mistral")));
}

#[test]
fn a_prompt_that_is_padded_on_the_left_has_the_same_logits() {
    for family in DECODERS {
        let net = load(family);
        let ids = array![[0, 0, 5, 9, 2], [5, 9, 2, 0, 0]];
        let mask = ids.mapv(|id: usize| u8::from(id != 0));
        let outputs = net.predict_named(&[("input_ids", &ids), ("attention_mask", &mask)]).unwrap();
        let logits = &outputs["logits"];
        assert_close(family, &logits.slice(s![0, 2.., ..]), &logits.slice(s![1, ..3, ..]), 1e-5);
    }
}

#[test]
fn generation_ends_with_the_context() {
    let net = load_with("qwen3", json!({"max_position_embeddings": 20})).unwrap();
    let mut workspace = Workspace::new();
    assert_refused(net.generate(&mut workspace, &[5; 21], Sampler::greedy()), &["20", "21"]);
    let tokens = net.generate(&mut workspace, &[5; 3], Sampler::greedy()).unwrap();
    let mut tokens = tokens.stop_at(&[]);
    assert_eq!(tokens.by_ref().count(), 18);
    assert_eq!(tokens.stop_reason(), Some(Stop::ContextFull));
}

#[test]
fn a_rotary_scaling_that_makes_no_sense_is_refused() {
    let x = Array3::<f32>::ones((1, 2, 4));
    let apply = |attention: Attention| attention.apply(&[&x, &x, &x]);
    let rotary = Attention::new(1).rotary(100.0);
    let reversed = RotaryScaling::ByPair { factor: 2.0, first: 3.0, last: 1.0 };
    assert_refused(apply(rotary.rotary_scaling(reversed)), &["bounds", "ascending"]);
    let linear = |factor| RotaryScaling::Linear { factor };
    assert_refused(apply(rotary.rotary_scaling(linear(0.0))), &["factor"]);
    assert_refused(apply(Attention::new(1).rotary_scaling(linear(2.0))), &["needs `rotary`"]);
}

#[test]
fn a_bare_body_loads_and_a_decoder_takes_a_classifier() {
    let folder = with_settings(&folder_of("qwen3"), json!({"architectures": ["Qwen3Model"]}));
    edit_tensors(&folder, |tensors| {
        let bare = |(name, tensor): (String, _)| (name.replace("model.", ""), tensor);
        *tensors = std::mem::take(tensors).into_iter().map(bare).collect();
    });
    assert!(models::load(&folder).unwrap().output_names().eq(["last_hidden_state"]));
    assert_refused(Loader::new(&folder).pooling(Pooling::FirstToken).load(), &["first token"]);

    let net = Loader::new(fixture(&folder_of("llama"))).new_head(3).load().unwrap();
    let saved = tempdir().unwrap();
    models::save(&net, &saved).unwrap();
    let batch = &expected("llama").batches[1];
    assert_eq!(batch.output(&net).shape(), [3, 3]);
    assert_eq!(batch.output(&models::load(&saved).unwrap()), batch.output(&net));
}

#[test]
fn a_setting_that_is_not_implemented_is_named() {
    for (settings, named) in [
        (json!({"rope_scaling": {"rope_type": "longrope"}}), "longrope"),
        (json!({"rope_scaling": {"type": "dynamic", "factor": 2}}), "dynamic"),
        (json!({"rope_scaling": {"type": "linear"}}), "factor"),
        (json!({"rope_scaling": {"type": "llama3", "low_freq_factor": 1}}), "high_freq_factor"),
        (json!({"rope_parameters": {"full_attention": {}}}), "full_attention"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"rope_interleaved": true}), "rope_interleaved"),
        (json!({"num_key_value_heads": 3}), "num_key_value_heads"),
        (json!({"num_key_value_heads": 0}), "num_key_value_heads"),
        (json!({"layer_types": ["full_attention", "sliding_attention"]}), "layer_types"),
        (json!({"pad_token_id": 9999}), "pad_token_id"),
        (json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        (json!({"architectures": ["Qwen3ForSequenceClassification"]}), "architectures"),
    ] {
        assert_refused(load_with("qwen3", settings), &["config.json", named]);
    }
    assert_refused(load_with("qwen3", json!({"tie_word_embeddings": false})), &["lm_head.weight"]);
    assert_refused(load_with("llama", json!({"attention_bias": false})), &["k_proj.bias"]);
}
