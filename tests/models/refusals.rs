//! Folders that cannot be loaded, each with an error that names the cause.

use std::fs;

use gemmnet::Error;
use gemmnet::models::{self, Pooling};
use serde_json::{Value, json};

use crate::common::assert_refused;
use crate::folders::{copy_of, edit_tensors, with_settings};

/// Each of these settings, alone, must make the model an error that has these parts and its name.
#[track_caller]
fn assert_each_refused(model: &str, settings: Value, parts: &[&str]) {
    for (key, value) in settings.as_object().unwrap() {
        let loaded = models::load(with_settings(model, json!({key: value})));
        assert_refused(loaded, &[&["config.json", key.as_str()], parts].concat());
    }
}

#[test]
fn an_unknown_architecture_is_named() {
    let refused = |model, settings, parts| {
        assert_refused(models::load(with_settings(model, settings)), parts)
    };
    refused("resnet-basic", json!({"architecture": "resnet18d"}), &["resnet18d", "resnet50"]);
    refused("resnet-basic", json!({"architecture": null}), &["`model_type`", "`architecture`"]);
    refused("resnet-basic", json!({"model_type": "swin"}), &["swin", "ResNet from timm"]);
    refused("bert", json!({"architectures": ["BertForMultipleChoice"]}), &["Choice", "BertModel"]);
    refused("gpt2", json!({"architectures": ["GPT2DoubleHeadsModel"]}), &["Double", "GPT2Model"]);
}

#[test]
fn a_setting_that_is_not_implemented_is_never_ignored() {
    let resnet = json!({"global_pool": "max", "model_args": {"output_stride": 8}});
    assert_each_refused("resnet-basic", resnet, &["implements only"]);
    let bert = json!({
        "position_embedding_type": "relative_key",
        "hidden_act": "mish",
        "is_decoder": true,
        "add_cross_attention": true,
        "pruned_heads": {"0": [1]},
        "quantization_config": {"bits": 4},
        "auto_map": {"AutoModel": "own.Model"},
        "classifier_pooling": "weightedmean",
    });
    assert_each_refused("bert", bert, &["implements only"]);
    let gpt2 = json!({
        "scale_attn_weights": false,
        "scale_attn_by_inverse_layer_idx": true,
        "activation_function": "quick_gelu",
        "num_attention_heads": 4,
    });
    assert_each_refused("gpt2", gpt2, &["implements only"]);
}

#[test]
fn a_setting_out_of_range_is_named() {
    let resnet =
        json!({"num_classes": 1_u64 << 40, "model_args": {"layers": [1, 1, 1_000_000, 1]}});
    assert_each_refused("resnet-basic", resnet, &["must be"]);
    let bert = json!({
        "num_hidden_layers": 1_000_000_000,
        "hidden_size": u64::MAX,
        "vocab_size": 0,
        "num_attention_heads": 5,
        "layer_norm_eps": -1,
        "hidden_dropout_prob": 1.5,
        "pad_token_id": 5000,
    });
    assert_each_refused("bert", bert, &["must be"]);
    assert_each_refused("gpt2", json!({"n_head": 0, "n_embd": "16", "n_layer": -2}), &[]);
    assert_each_refused("bert-classifier", json!({"id2label": {"0": "a", "2": "b"}}), &["class 1"]);
}

/// Were the layers allocated before they are compared with the file, these would need terabytes.
#[test]
fn huge_sizes_are_compared_with_the_file_first() {
    for (model, settings) in [
        (
            "resnet-basic",
            json!({"model_args": {"channels": vec![16_384; 4], "layers": vec![128; 4]}}),
        ),
        ("bert", json!({"vocab_size": 1 << 24, "hidden_size": 3 << 20})),
        ("gpt2", json!({"n_embd": 1 << 20, "n_positions": 1 << 24})),
    ] {
        assert_refused(models::load(with_settings(model, settings)), &["misshapen"]);
    }
}

#[test]
fn missing_and_extra_tensors_are_listed() {
    let folder = copy_of("resnet-basic");
    edit_tensors(&folder, |tensors| {
        let bias = tensors.remove("layer2.0.bn1.bias").unwrap();
        tensors.insert("layer2.0.se.bias".to_owned(), bias);
        tensors.retain(|name, _| !name.ends_with("num_batches_tracked"));
    });
    let Err(Error::Tensors { missing, extra, misshapen, .. }) = models::load(&folder) else {
        panic!("the tensors were not refused");
    };
    assert_eq!(
        [missing, extra, misshapen],
        [&["layer2.0.bn1.bias"][..], &["layer2.0.se.bias"], &[]]
    );
}

#[test]
fn a_configuration_cannot_drop_or_invent_a_part_of_the_file() {
    let load = |model, settings| models::load(with_settings(model, settings));
    assert_refused(load("bert", json!({"num_hidden_layers": 1})), &["extra: encoder.layer.1."]);
    let classifier = json!({"architectures": ["BertForSequenceClassification"]});
    assert_refused(load("bert", classifier), &["missing: classifier.weight"]);
    let encoder = json!({"architectures": ["BertModel"]});
    assert_refused(load("bert-classifier", encoder), &["extra: classifier.bias"]);
    assert_refused(
        load("gpt2", json!({"tie_word_embeddings": false})),
        &["missing: lm_head.weight"],
    );
}

#[test]
fn weights_in_another_form_are_named() {
    let folder = copy_of("resnet-basic");
    let path = |name| folder.path().join(name);
    let pointer =
        "version https://git-lfs.github.com/spec/v1\noid sha256:80c49dee\nsize 46807446\n";
    fs::write(path("model.safetensors"), pointer).unwrap();
    assert_refused(models::load(&folder), &["model.safetensors", "Git LFS pointer"]);
    fs::rename(path("model.safetensors"), path("model.safetensors.index.json")).unwrap();
    assert_refused(models::load(&folder), &["index.json", "Git LFS pointer"]);
    fs::rename(path("model.safetensors.index.json"), path("pytorch_model.bin")).unwrap();
    assert_refused(models::load(&folder), &["pytorch_model.bin", "pickle"]);
    fs::remove_file(path("config.json")).unwrap();
    assert_refused(models::load(&folder), &["pytorch_model.bin", "pickle"]);
    assert_refused(models::load(path("absent")), &["absent", "config.json"]);
}

#[test]
fn a_configuration_is_json_with_or_without_a_byte_order_mark() {
    let folder = copy_of("resnet-basic");
    let path = folder.path().join("config.json");
    let config = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("\u{feff}{}", config.replace('\n', "\r\n"))).unwrap();
    assert_eq!(models::load(&folder).unwrap().param("fc.bias").unwrap().shape(), [6]);
    fs::write(&path, &config[..100]).unwrap();
    assert_refused(models::load(&folder), &["config.json", "JSON", "line"]);
}

#[test]
fn the_pooling_of_sentence_transformers_is_followed_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Pooling::published(&folder).unwrap(), Pooling::Mean);
    fs::create_dir(folder.path().join("1")).unwrap();
    let published = |last: &str, config: Value| {
        let module =
            |kind| json!({"path": "1", "type": format!("sentence_transformers.models.{kind}")});
        let modules = json!([module("Transformer"), module("Pooling"), module(last)]);
        fs::write(folder.path().join("modules.json"), modules.to_string()).unwrap();
        fs::write(folder.path().join("1/config.json"), config.to_string()).unwrap();
        Pooling::published(&folder)
    };
    let first = json!({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false});
    assert_eq!(published("Normalize", first).unwrap(), Pooling::FirstToken);
    assert_refused(published("Dense", json!({"out_features": 4})), &["modules.json", "Dense"]);
    let weighted = json!({"pooling_mode_weightedmean_tokens": true});
    assert_refused(published("Normalize", weighted), &["pooling_mode_weightedmean_tokens"]);
}
