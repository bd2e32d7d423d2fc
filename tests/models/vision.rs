//! ViT, DINOv2 and transformers' ResNet, against what transformers computed for `make_vision.py`.

use std::path::{Path, PathBuf};

use gemmnet::check::GradientCheck;
use gemmnet::layer::{GridPositions, Layer};
use gemmnet::loss::CrossEntropy;
use gemmnet::models::{self, Head, Loader, Pooling};
use gemmnet::ndarray::{Array4, ArrayD, Axis, array, s};
use gemmnet::optim::AdamW;
use gemmnet::{Dataset, Network, Trainer, Workspace, io::StateDict};
use serde_json::json;
use tempfile::tempdir;

use crate::common::{assert_close, assert_refused, assert_same_bits, random};
use crate::expected::Expected;
use crate::folders::{fixture, read_json, with_settings};

pub const MODELS: [&str; 6] =
    ["vit", "vit-bare", "dinov2", "dinov2-gated", "resnet", "resnet-bare"];

pub fn folder(model: &str) -> PathBuf {
    fixture(&format!("vision/{model}"))
}

pub fn load(model: &str) -> Network {
    models::load(folder(model)).unwrap()
}

pub fn expected(model: &str) -> Expected {
    Expected::of(&format!("tiny-{model}"))
}

fn pictures() -> Array4<f32> {
    random((4, 3, 12, 20), 1)
}

fn output(net: &Network, pictures: &Array4<f32>) -> ArrayD<f32> {
    net.predict_named(&[("pixel_values", pictures)]).unwrap().pop_first().unwrap().1
}

/// Saves a network as a folder, which must give it back.
fn round_trip(net: &Network) -> tempfile::TempDir {
    let saved = tempdir().unwrap();
    models::save(net, &saved).unwrap();
    let reloaded = models::load(&saved).unwrap();
    assert!(reloaded.output_names().eq(net.output_names()));
    assert_eq!(output(&reloaded, &pictures()), output(net, &pictures()));
    saved
}

fn tensors(folder: &Path) -> Vec<(String, ArrayD<f32>)> {
    let file = StateDict::read(folder).unwrap();
    file.shapes().map(|(name, _)| (name.to_owned(), file.tensor(name).unwrap())).collect()
}

#[test]
fn outputs_are_those_of_transformers_at_the_trained_size_and_at_others() {
    for model in MODELS {
        let mut net = load(model);
        expected(model).check_outputs(&net, 1e-5);
        net.optimize_for_serving().unwrap();
        expected(model).check_outputs(&net, 1e-5);
    }
}

#[test]
fn gradients_are_those_of_transformers() {
    for model in ["vit", "dinov2", "dinov2-gated", "resnet"] {
        expected(model).check_gradients(&load(model), 1e-4);
    }
}

#[test]
fn a_picture_gives_the_same_alone_as_in_a_batch() {
    for model in MODELS {
        let net = load(model);
        let alone = output(&net, &pictures().slice_move(s![2..3, .., .., ..]));
        assert_close(model, &output(&net, &pictures()).select(Axis(0), &[2]), &alone, 1e-5);
    }
}

#[test]
fn a_model_is_written_back_as_it_was_published() {
    for model in MODELS {
        let net = Network::from_bytes(&load(model).to_bytes().unwrap()).unwrap();
        let saved = round_trip(&net);
        assert_eq!(tensors(saved.path()), tensors(&folder(model)), "{model}");
        for file in ["config.json", "preprocessor_config.json"] {
            assert_eq!(read_json(saved.path().join(file)), read_json(folder(model).join(file)));
        }
    }
}

#[test]
fn a_new_head_is_tuned_and_saved_as_the_familys_classifier() {
    for (model, published) in [("vit-bare", "vit"), ("dinov2", "dinov2"), ("resnet-bare", "resnet")]
    {
        let mut net = Loader::new(folder(model)).new_head_for(&["a", "b"]).load().unwrap();
        let data = Dataset::new(pictures(), array![0, 1, 1, 0]).unwrap();
        let trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.02));
        trainer.epochs(60).fit(&mut net, &data).unwrap();
        assert_eq!(net.predict_classes(&pictures()).unwrap().to_vec(), [0, 1, 1, 0], "{model}");

        let saved = round_trip(&net);
        let config = read_json(saved.path().join("config.json"));
        let classifier = read_json(folder(published).join("config.json"));
        assert_eq!(config["architectures"], classifier["architectures"]);
        assert_eq!(config["id2label"], json!({"0": "a", "1": "b"}));
        for (name, _) in tensors(saved.path()) {
            assert!(name.starts_with(published) || name.starts_with("classifier."), "{name}");
        }
    }
}

#[test]
fn a_head_on_the_embedding_is_the_familys_own_where_that_is_the_same() {
    for model in ["vit", "resnet"] {
        let loader = Loader::new(folder(model)).new_head(2);
        let pooled = loader.clone().embedding().load().unwrap();
        assert_same_bits(model, &pooled, &loader.load().unwrap());
        let config = read_json(round_trip(&pooled).path().join("config.json"));
        assert!(config["architectures"][0].as_str().unwrap().ends_with("ForImageClassification"));
    }
    round_trip(&Loader::new(folder("dinov2")).embedding().new_head(2).load().unwrap());
}

#[test]
fn an_embedding_is_the_class_token_unless_another_pooling_is_asked_for() {
    for model in ["vit", "dinov2"] {
        let loader = Loader::new(folder(model));
        let states = output(&loader.clone().head(Head::Features).load().unwrap(), &pictures());
        assert_eq!(Pooling::published(folder(model)).unwrap(), Pooling::FirstToken);
        for (loader, expected) in [
            (loader.clone().embedding(), states.index_axis(Axis(1), 0).to_owned()),
            (loader.clone().pooling(Pooling::Mean), states.mean_axis(Axis(1)).unwrap()),
        ] {
            let net = loader.clone().load().unwrap();
            assert_close(model, &output(&net, &pictures()), &expected, 1e-6);
            round_trip(&net);
            round_trip(&loader.normalize().load().unwrap());
        }
    }
    round_trip(&Loader::new(folder("resnet")).embedding().normalize().load().unwrap());
}

#[test]
fn drop_path_leaves_out_halves_of_blocks_for_whole_pictures() {
    let settings = json!({"drop_path_rate": 0.5});
    let net = models::load(with_settings("vision/dinov2", settings)).unwrap();
    expected("dinov2").check_outputs(&net, 1e-5);

    let copies = pictures().select(Axis(0), &[0; 200]);
    let mut workspace = Workspace::new().training(true);
    let pass = net.forward_named(&mut workspace, &[("pixel_values", &copies)]).unwrap();
    let mut logits = pass.output("logits").unwrap().column(0).to_vec();
    logits.sort_by(f32::total_cmp);
    logits.dedup_by(|a, b| (*a - *b).abs() < 1e-5);
    // Each of the four halves is kept or not.
    assert_eq!(logits.len(), 16);
}

#[test]
fn positions_have_the_gradients_of_finite_differences_and_refuse_other_shapes() {
    let layer = GridPositions::new([2, 3]);
    let table = random((1, 7, 4), 1);
    for [height, width] in [[2, 3], [1, 1], [5, 2]] {
        let tokens = random((2, 1 + height * width, 4), 2);
        let patches = random((2, 1, height, width), 3);
        GradientCheck::new().layer(layer, &[&tokens, &table, &patches]).unwrap();
    }
    let patches = random((2, 1, 2, 2), 3);
    assert_refused(layer.apply(&[&table, &table, &patches]), &["tokens", "(B, 5, C)"]);
    let tokens = random((2, 5, 4), 2);
    assert_refused(layer.apply(&[&tokens, &tokens, &patches]), &["table", "(1, 7, 4)"]);
    assert_refused(layer.apply(&[&tokens, &table, &tokens]), &["(B, C, H, W)"]);
}

#[test]
fn a_setting_that_is_wrong_or_not_implemented_is_refused_by_name() {
    for (model, key, value) in [
        ("vit", "architectures", json!(["ViTForMaskedImageModeling"])),
        ("vit", "pooler_act", json!("relu")),
        ("vit", "head_dim", json!(64)),
        ("vit", "patch_size", json!(0)),
        ("vit", "patch_size", json!([4, 4, 4])),
        ("vit", "image_size", json!(3)),
        ("vit", "pruned_heads", json!({"0": [1]})),
        ("dinov2", "model_type", json!("dinov2_with_registers")),
        ("dinov2", "image_size", json!([8, 32])),
        ("dinov2", "mlp_ratio", json!(1e30)),
        ("dinov2", "drop_path_rate", json!(1)),
        ("resnet", "layer_type", json!("preactivation")),
        ("resnet", "depths", json!([1])),
        ("resnet", "hidden_sizes", json!([3, 8])),
        ("resnet", "hidden_act", json!("mish")),
    ] {
        let folder = with_settings(&format!("vision/{model}"), json!({key: value}));
        assert_refused(models::load(folder), &["config.json", key]);
    }
    let tagger = Loader::new(folder("vit")).head(Head::TokenClassification).new_head(2);
    assert_refused(tagger.load(), &["classifies tokens"]);
    assert_refused(Loader::new(folder("resnet")).pooling(Pooling::Max).load(), &["Max"]);
}

#[test]
fn a_model_from_timm_that_is_no_resnet_is_refused_by_name() {
    for architecture in ["vit_base_patch16_224", "convnext_tiny", "resnetv2_50"] {
        let folder = with_settings("resnet-basic", json!({"architecture": architecture}));
        assert_refused(models::load(folder), &[architecture, "resnet50"]);
    }
}
