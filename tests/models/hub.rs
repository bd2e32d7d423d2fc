//! Downloads from a stand-in for the Hub, which the test itself serves on the loopback address.

use std::fs;
use std::time::{Duration, Instant};

use gemmnet::models;
use serde_json::json;

use crate::common::assert_refused;
use crate::folders::{fixture, sentence_model, set, with_settings};
use crate::shards::{INDEX, SHARDS, sharded};
use crate::stand_in::{Hub, Reply, Request, SNAPSHOT};

const OFFLINE: [(&str, &str); 1] = [("HF_HUB_OFFLINE", "1")];
const WEIGHTS: &str = "model.safetensors";
const PAGE: &str = "<!DOCTYPE html><html>Please sign in to this network.</html>";

fn tiny(request: &Request) -> Reply {
    Reply::from_folder(&fixture("bert"), request)
}

fn files(requests: Vec<Request>) -> Vec<String> {
    requests.iter().filter_map(Request::file).map(str::to_owned).collect()
}

#[track_caller]
fn assert_has_the_weights(hub: &Hub) {
    let [found, expected] =
        [hub.snapshot(), fixture("bert")].map(|own| fs::read(own.join(WEIGHTS)));
    assert!(found.unwrap() == expected.unwrap());
}

#[test]
fn a_model_is_fetched_once_and_whole() {
    let listing =
        |weights| Reply::listing(&["config.json", weights, "tokenizer.json", "README.md"]);
    let hub = Hub::start(move |request| match request.path.split('/').collect::<Vec<_>>()[1..] {
        ["api", "models", "own", "pickled", ..] => listing("pytorch_model.bin"),
        ["api", "models", "own", ..] => listing(WEIGHTS),
        ["own", "other", _, _, "config.json"] => Reply::of(r#"{"model_type": "unheard-of"}"#),
        ["own", "cut", _, _, WEIGHTS] => {
            Reply { cut: Some(100), ..tiny(&Request { start: 0, ..request.clone() }) }
        }
        ["own", ..] => tiny(request),
        _ => Reply::status(404),
    });
    let fetch = |name, variables: &[_], expected| files(hub.fetch(name, variables, expected));

    assert!(fetch("own/tiny", &OFFLINE, "HF_HUB_OFFLINE is set").is_empty());
    assert_eq!(fetch("own/tiny", &[], SNAPSHOT), ["config.json", "tokenizer.json", WEIGHTS]);
    models::load(hub.snapshot()).unwrap();
    let failing = format!("{}/down", hub.endpoint);
    for variables in [&[][..], &OFFLINE, &[("HF_ENDPOINT", &*failing)]] {
        assert!(fetch("own/tiny", variables, SNAPSHOT).is_empty());
    }

    assert!(fetch("nobody/tiny", &[], "no such model").is_empty());
    assert!(fetch("own/pickled", &[], "pytorch_model.bin is a Python pickle").is_empty());
    assert_eq!(fetch("own/other", &[], "unheard-of"), ["config.json"]);
    fetch("own/cut", &[], "cannot fetch it");
    assert!(!hub.home.path().join("hub/models--own--cut/snapshots/c0ffee").join(WEIGHTS).exists());
}

#[test]
fn a_folder_is_used_as_it_is_and_a_wrong_path_is_no_name() {
    assert_eq!(models::fetch(fixture("bert")).unwrap(), fixture("bert"));
    for path in ["./absent", "../absent", "/absent", "a/b/c", "a b", ""] {
        assert_refused(models::fetch(path), &["neither a folder nor a name"]);
    }
}

#[test]
fn a_snapshot_that_is_cached_in_part_is_refused_offline() {
    let hub = Hub::start(|request| {
        let model = sentence_model("cls", &[]);
        set(&model, "sentence_bert_config.json", json!({"max_seq_length": 9}));
        set(&model, "config_sentence_transformers.json", json!({"truncate_dim": 5}));
        Reply::from_folder(model.path(), request)
    });
    for file in [
        "modules.json",
        "1_Pooling/config.json",
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
        "tokenizer_config.json",
    ] {
        hub.fetch("own/tiny", &[], SNAPSHOT);
        hub.fetch("own/tiny", &OFFLINE, SNAPSHOT);
        fs::remove_file(hub.snapshot().join(file)).unwrap();
        hub.fetch("own/tiny", &OFFLINE, &format!("lacks {file}"));
    }
}

#[test]
fn the_weights_of_a_dense_module_are_fetched_and_missed() {
    const DENSE: &str = "2_Dense/model.safetensors";
    let hub = Hub::start(|request| {
        let model = sentence_model("mean", &["Dense"]);
        set(&model, "2_Dense/config.json", json!({"in_features": 12, "out_features": 7}));
        let weights = fixture("../../tasks/fixtures/dense-12-7.safetensors");
        fs::copy(weights, model.path().join(DENSE)).unwrap();
        let settings =
            ["config.json", "modules.json", "1_Pooling/config.json", "2_Dense/config.json"];
        match request.file() {
            Some(_) => Reply::from_folder(model.path(), request),
            None => Reply::listing(&[&settings[..], &[WEIGHTS, DENSE]].concat()),
        }
    });
    hub.fetch("own/tiny", &[], SNAPSHOT);
    hub.fetch("own/tiny", &OFFLINE, SNAPSHOT);
    let net = models::Loader::new(hub.snapshot()).embedding().load().unwrap();
    assert_eq!(net.param("2_Dense.linear.weight").unwrap().shape(), [7, 12]);
    fs::remove_file(hub.snapshot().join(DENSE)).unwrap();
    hub.fetch("own/tiny", &OFFLINE, &format!("lacks {DENSE}"));
}

#[test]
fn pythons_records_of_a_models_files_are_believed_offline() {
    let hub = Hub::start(tiny);
    hub.fetch("own/tiny", &[], SNAPSHOT);
    let cache = hub.home.path().join("hub/models--own--tiny");
    assert!(cache.join(".no_exist/c0ffee/modules.json").exists());
    fs::remove_dir_all(cache.join(".no_exist")).unwrap();
    hub.fetch("own/tiny", &OFFLINE, "lacks modules.json");
    let tree = json!({"format_version": 1, "files": {"config.json": {}, WEIGHTS: {}}});
    set(&cache, "trees/c0ffee.json", tree);
    hub.fetch("own/tiny", &OFFLINE, SNAPSHOT);
}

#[test]
fn a_download_goes_on_after_a_busy_server_a_cut_and_a_stall() {
    let hub = Hub::start(|request| match request.repeats {
        0 if request.file().is_none() || request.is_for_weights() => Reply::status(503),
        1 if request.is_for_weights() => Reply { cut: Some(5000), ..tiny(request) },
        2 if request.is_for_weights() => Reply { cut: Some(3000), stalls: true, ..tiny(request) },
        _ => tiny(request),
    });
    let start = Instant::now();
    let requests = hub.fetch("own/tiny", &[("HF_HUB_DOWNLOAD_TIMEOUT", "3")], SNAPSHOT);
    assert!(start.elapsed() < Duration::from_secs(30));
    let starts = requests.iter().filter(|own| own.is_for_weights()).map(|own| own.start);
    assert_eq!(Vec::from_iter(starts), [0, 0, 5000, 8000]);
    assert_has_the_weights(&hub);
}

#[test]
fn a_server_that_cannot_resume_sends_the_file_again() {
    let hub = Hub::start(|request| {
        let cut = (request.is_for_weights() && request.repeats == 0).then_some(5000);
        Reply { cut, ..tiny(&Request { start: 0, ..request.clone() }) }
    });
    hub.fetch("own/tiny", &[], SNAPSHOT);
    assert_has_the_weights(&hub);
}

#[test]
fn a_web_page_is_never_kept_as_a_file() {
    for file in [WEIGHTS, "tokenizer.json"] {
        let hub = Hub::start(move |request| match request.file() == Some(file) {
            true => Reply::of(PAGE),
            false => tiny(request),
        });
        hub.fetch("own/tiny", &[], "web page");
        assert!(!hub.snapshot().join(file).exists());
    }
}

#[test]
fn a_damaged_file_in_the_cache_is_fetched_again() {
    let hub = Hub::start(tiny);
    hub.fetch("own/tiny", &[], SNAPSHOT);
    fs::write(hub.snapshot().join(WEIGHTS), PAGE).unwrap();
    assert_eq!(files(hub.fetch("own/tiny", &[], SNAPSHOT)), [WEIGHTS]);
    assert_has_the_weights(&hub);
}

#[test]
fn a_silent_hub_soon_gives_way_to_the_cache() {
    let hub = Hub::start(|request| match request.path.starts_with("/silent") {
        true => Reply::silence(),
        false => tiny(request),
    });
    hub.fetch("own/tiny", &[], SNAPSHOT);
    let start = Instant::now();
    let silent = format!("{}/silent", hub.endpoint);
    assert_eq!(hub.fetch("own/tiny", &[("HF_ENDPOINT", &silent)], SNAPSHOT).len(), 1);
    assert!(start.elapsed() < Duration::from_secs(30));
}

#[test]
fn the_token_comes_from_a_variable_or_else_from_its_file() {
    let hub = Hub::start(tiny);
    fs::write(hub.home.path().join("token"), "made-up\n").unwrap();
    fs::write(hub.home.path().join("other"), "elsewhere").unwrap();
    let sent = |variables: &[_]| hub.fetch("own/tiny", variables, SNAPSHOT).remove(0).authorization;
    assert_eq!(sent(&[]).unwrap(), "Bearer made-up");
    assert_eq!(sent(&[("HF_TOKEN", "given")]).unwrap(), "Bearer given");
    assert_eq!(sent(&[("HF_TOKEN_PATH", "~/other")]).unwrap(), "Bearer elsewhere");
    assert_eq!(sent(&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]), None);
}

#[test]
fn the_token_follows_a_redirect_only_within_the_hub() {
    let storage = Hub::start(tiny);
    let elsewhere = storage.endpoint.clone();
    let hub = Hub::start(move |request| {
        let location = match request.path.starts_with("/renamed") {
            false => format!("/renamed{}", request.path),
            true if request.is_for_weights() => format!("{elsewhere}{}", request.path),
            true => return tiny(request),
        };
        Reply { header: Some(format!("Location: {location}")), ..Reply::status(307) }
    });
    let requests = hub.fetch("own/tiny", &[("HF_TOKEN", "made-up")], SNAPSHOT);
    assert!(requests.iter().all(|request| request.authorization.is_some()), "{requests:?}");
    assert_eq!(storage.take_requests()[0].authorization, None);
    assert_has_the_weights(&hub);
}

#[test]
fn a_tilde_or_a_variable_in_the_caches_path_is_expanded() {
    let hub = Hub::start(tiny);
    for (path, folder) in [("~/a", "a"), ("$HOME/b", "b"), ("${HOME}/c", "c")] {
        let snapshot = hub.home.path().join(folder).join(SNAPSHOT);
        hub.fetch("own/tiny", &[("HF_HOME", path)], snapshot.to_str().unwrap());
    }
}

#[test]
fn a_registered_family_is_fetched() {
    let hub = Hub::start(|request| {
        let model = with_settings("bert", json!({"model_type": "outside-bert"}));
        Reply::from_folder(model.path(), request)
    });
    hub.fetch("own/tiny", &[], SNAPSHOT);
    assert_has_the_weights(&hub);
    hub.fetch("own/tiny", &OFFLINE, SNAPSHOT);
}

#[test]
fn shards_are_fetched_and_one_that_is_lost_is_fetched_again() {
    let hub = Hub::start(|request| Reply::from_folder(sharded("bert").path(), request));
    let fetched = files(hub.fetch("own/tiny", &[], SNAPSHOT));
    assert!(fetched.ends_with(&[INDEX, SHARDS[0], SHARDS[1]].map(str::to_owned)), "{fetched:?}");
    models::load(hub.snapshot()).unwrap();
    hub.fetch("own/tiny", &OFFLINE, SNAPSHOT);

    fs::remove_file(hub.snapshot().join(SHARDS[1])).unwrap();
    hub.fetch("own/tiny", &OFFLINE, &format!("lacks {}", SHARDS[1]));
    assert_eq!(files(hub.fetch("own/tiny", &[], SNAPSHOT)), [SHARDS[1]]);
}

#[test]
fn no_shard_is_fetched_for_an_index_that_names_a_wrong_one() {
    let hub = Hub::start(|request| {
        let model = sharded("bert");
        let is_outside = request.path.contains("own/outside");
        let shard = if is_outside { "../x.safetensors" } else { "absent.safetensors" };
        set(&model, INDEX, json!({"weight_map": {"a": SHARDS[0], "b": shard}}));
        Reply::from_folder(model.path(), request)
    });
    for (name, cause) in [("own/outside", "same folder"), ("own/gap", "no absent.safetensors")] {
        assert_eq!(files(hub.fetch(name, &[], cause)).last().unwrap(), INDEX);
    }
}

#[test]
fn a_revision_is_fetched_and_remembered_apart_from_main() {
    let hub = Hub::start(tiny);
    for (revision, encoded) in [("v1.0", "v1.0"), ("refs/pr/3", "refs%2Fpr%2F3")] {
        let name = format!("own/tiny@{revision}");
        let requests = hub.fetch(&name, &[], SNAPSHOT);
        assert_eq!(requests[0].path, format!("/api/models/own/tiny/revision/{encoded}"));
        hub.fetch(&name, &OFFLINE, SNAPSHOT);
    }
    hub.fetch("own/tiny", &OFFLINE, "not in the cache");
    for revision in ["", "../main", "a//b", "a b", "a@b"] {
        assert!(hub.fetch(&format!("own/tiny@{revision}"), &[], "the revision").is_empty());
    }
}

#[test]
fn a_whole_commit_in_the_cache_needs_no_request() {
    let hub = Hub::start(tiny);
    hub.fetch("own/tiny", &[], SNAPSHOT);
    let commit = "c0ffee".repeat(6) + "abcd";
    let cache = hub.home.path().join("hub/models--own--tiny");
    for part in ["snapshots", ".no_exist"].map(|part| cache.join(part)) {
        fs::rename(part.join("c0ffee"), part.join(&commit)).unwrap();
    }
    assert!(hub.fetch(&format!("own/tiny@{commit}"), &[], &format!("/{commit}")).is_empty());
}

#[test]
fn an_adapter_is_fetched_without_its_base() {
    let adapter = tempfile::tempdir().unwrap();
    let mut net = models::load(fixture("gpt2")).unwrap();
    net.add_adapters(&gemmnet::network::Lora::new(2)).unwrap();
    net.save_adapter(&adapter).unwrap();
    let hub = Hub::start(move |request| Reply::from_folder(adapter.path(), request));

    assert_eq!(files(hub.fetch("own/tiny", &[], SNAPSHOT)).len(), 5);
    assert!(hub.fetch("own/tiny", &OFFLINE, SNAPSHOT).is_empty());
    assert!(models::load(hub.snapshot()).unwrap().adapted_layers().eq(net.adapted_layers()));
    fs::remove_file(hub.snapshot().join("tokenizer.json")).unwrap();
    hub.fetch("own/tiny", &OFFLINE, "the cache lacks tokenizer.json");
}
