//! Adapters that gemmnet writes.

use std::fs;

use gemmnet::Network;
use gemmnet::layer::Linear;
use gemmnet::models::{self, Head, Loader};
use gemmnet::network::Lora;
use serde_json::json;

use super::expected::{SETTINGS, TENSORS, adapter, disturb, output, tensor_names};
use super::folders::{copy_of, fixture, read_json};
use super::reading::adapters;
use crate::common::{assert_close, assert_refused, random};

/// Returns models with trained adapters of every kind that a folder must express.
pub fn tuned_models() -> Vec<(&'static str, Network)> {
    let tuned = |loader: Loader, loras: &[Lora], thawed: &[&str]| {
        let mut net = loader.load().unwrap();
        loras.iter().for_each(|lora| net.add_adapters(lora).unwrap());
        thawed.iter().for_each(|prefix| net.set_frozen_by_prefix(prefix, false).unwrap());
        disturb(&mut net);
        // What a folder holds does not depend on what is frozen by then.
        net.set_frozen_by_prefix("", true).unwrap();
        net
    };
    let gpt2 = || Loader::new(fixture("gpt2"));
    let bert = || Loader::new(fixture("bert"));
    let all = [Lora::new(2).dropout(0.1)];
    let mixed = [
        Lora::new(4).alpha(0.7).rank_stabilized().layers(&["c_attn"]),
        Lora::new(3).layers(&["h.1.mlp.c_proj"]),
    ];
    let labels = ["bad", "fair", "good"];
    let roberta = Loader::new(fixture("encoders/roberta")).new_head(3);
    vec![
        ("gpt2", tuned(gpt2(), &all, &[])),
        ("mixed ranks", tuned(gpt2(), &mixed, &[])),
        ("thawed layers", tuned(gpt2(), &mixed, &["wte", "ln_f", "h.0.attn", "h.0.mlp.c_fc"])),
        ("llama", tuned(Loader::new(fixture("decoders/llama")), &all, &[])),
        ("qwen3", tuned(Loader::new(fixture("decoders/qwen3")), &all, &[])),
        ("t5", tuned(Loader::new(fixture("encoder-decoders/flan-t5")), &all, &[])),
        ("features", tuned(bert(), &all, &[])),
        ("classifier", tuned(bert().new_head_for(&labels), &all, &["classifier"])),
        ("tagger", tuned(bert().head(Head::TokenClassification).new_head(3), &all, &[])),
        ("adapter in a head", tuned(roberta, &all, &["classifier.out_proj"])),
    ]
}

#[test]
fn a_saved_adapter_opens_over_its_base() {
    for (case, net) in tuned_models() {
        let folder = tempfile::tempdir().unwrap();
        models::save(&net, &folder).unwrap();
        let loaded = models::load(&folder).unwrap();
        assert_close(case, &output(&loaded), &output(&net), 1e-6);
        assert_eq!(models::labels(&loaded).unwrap(), models::labels(&net).unwrap());
    }
}

#[test]
fn pefts_adapters_are_written_back_with_the_same_tensors() {
    for name in adapters() {
        let net = models::load(adapter(name)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        net.save_adapter(&folder).unwrap();
        assert_eq!(output(&models::load(&folder).unwrap()), output(&net), "{name}");
        // PEFT keeps a trained bias without its weight, and gemmnet keeps whole layers.
        if name != "bert-classifier" {
            let found = tensor_names(folder.path().join(TENSORS));
            assert_eq!(found, tensor_names(adapter(name).join(TENSORS)));
        }
    }
}

#[test]
fn the_settings_are_pefts() {
    let (_, net) = tuned_models().swap_remove(1);
    let folder = tempfile::tempdir().unwrap();
    net.save_adapter(&folder).unwrap();
    let settings = read_json(folder.path().join(SETTINGS));
    assert_eq!(settings["base_model_name_or_path"], json!(fixture("gpt2").canonicalize().unwrap()));
    assert_eq!(settings["task_type"], "CAUSAL_LM");
    assert_eq!(settings["fan_in_fan_out"], true);
    assert_eq!(settings["lora_alpha"], 0.7);
    assert_eq!(settings["rank_pattern"], json!({"transformer.h.1.mlp.c_proj": 3}));
    assert_eq!(tensor_names(folder.path().join(TENSORS)).len(), 6);
}

#[test]
fn a_base_in_the_hubs_cache_is_named_as_on_the_hub() {
    let cache = tempfile::tempdir().unwrap();
    let snapshot = cache.path().join("models--owner--tiny-gpt2/snapshots/c0ffee");
    models::save(&models::load(fixture("gpt2")).unwrap(), &snapshot).unwrap();
    let mut net = models::load(&snapshot).unwrap();
    net.add_adapters(&Lora::new(2)).unwrap();
    net.save_adapter(cache.path().join("adapter")).unwrap();
    let settings = read_json(cache.path().join("adapter").join(SETTINGS));
    assert_eq!(settings["base_model_name_or_path"], "owner/tiny-gpt2");
    assert_eq!(settings["revision"], "c0ffee");
}

#[test]
fn a_merged_model_replaces_an_adapter_and_an_adapter_replaces_no_model() {
    let (_, mut net) = tuned_models().swap_remove(0);
    let base = copy_of("gpt2");
    assert_refused(net.save_adapter(&base), &["holds a whole model"]);
    assert_eq!(fs::read_dir(&base).unwrap().count(), 4);

    let folder = tempfile::tempdir().unwrap();
    let expected = output(&net);
    for _ in 0..2 {
        models::save(&net, &folder).unwrap();
    }
    net.merge_adapters().unwrap();
    assert_refused(net.save_adapter(&folder), &["no adapters"]);
    models::save(&net, &folder).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
    assert_close("merged", &output(&models::load(&folder).unwrap()), &expected, 1e-5);
}

#[test]
fn a_network_of_ones_own_saves_its_adapters_even_where_one_name_ends_another() {
    let base = Network::sequential(&[5])
        .layer_named("fc", Linear::new(5, 5))
        .layer_named("second.fc", Linear::new(5, 5))
        .layer_named("last", Linear::new(5, 2))
        .build()
        .unwrap();
    let mut net = base.clone();
    net.add_adapters(&Lora::new(3).layers(&["second.fc"])).unwrap();
    assert_refused(net.add_adapters(&Lora::new(2).layers(&["fc"])), &["already"]);
    net.add_adapters(&Lora::new(2).alpha(5.0)).unwrap();
    net.set_frozen("last", false).unwrap();
    disturb(&mut net);

    let folder = tempfile::tempdir().unwrap();
    net.save_adapter(&folder).unwrap();
    let mut loaded = base.clone();
    loaded.load_adapter(&folder).unwrap();
    assert_eq!(loaded.to_bytes().unwrap(), net.to_bytes().unwrap());
    let x = random((3, 5), 1);
    assert_ne!(loaded.predict(&x).unwrap(), base.predict(&x).unwrap());

    net.add_adapters(&Lora::new(2).dropout(0.5).layers(&["last"])).unwrap();
    assert_refused(net.save_adapter(&folder), &["one dropout"]);
}
