//! Weights in several files, with an index.

use std::collections::BTreeMap;
use std::fs;

use gemmnet::io::StateDict;
use gemmnet::models;
use half::bf16;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;
use tempfile::TempDir;

use crate::common::{assert_refused, assert_same_bits};
use crate::expected::Expected;
use crate::folders::{copy_of, read_json, set};
use crate::tiny::load;

const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
pub const SHARDS: [&str; 2] =
    ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];

/// Copies a model with its floats rounded to bf16. They are stored as `dtype`, and dealt out in turn
/// to these files. Returns the file of each tensor too.
fn rounded(model: &str, dtype: Dtype, files: &[&str]) -> (TempDir, BTreeMap<String, String>) {
    let folder = copy_of(model);
    let bytes = fs::read(folder.path().join(WEIGHTS)).unwrap();
    fs::remove_file(folder.path().join(WEIGHTS)).unwrap();
    let tensors = BTreeMap::from_iter(SafeTensors::deserialize(&bytes).unwrap().tensors());
    let round = |bytes: &[u8; 4]| match (bf16::from_f32(f32::from_le_bytes(*bytes)), dtype) {
        (value, Dtype::BF16) => value.to_le_bytes().to_vec(),
        (value, _) => value.to_f32().to_le_bytes().to_vec(),
    };
    let floats = tensors.iter().filter(|(_, tensor)| tensor.dtype() == Dtype::F32);
    let data: Vec<(_, _, Vec<u8>)> = floats
        .map(|(name, x)| (name, x.shape(), x.data().as_chunks().0.iter().flat_map(round).collect()))
        .collect();

    let mut weight_map = BTreeMap::new();
    for (number, file) in files.iter().enumerate() {
        let mut views = Vec::new();
        for (name, shape, bytes) in data.iter().skip(number).step_by(files.len()) {
            views.push((name, TensorView::new(dtype, shape.to_vec(), bytes).unwrap()));
            weight_map.insert(name.to_string(), file.to_string());
        }
        fs::write(folder.path().join(file), safetensors::serialize(views, None).unwrap()).unwrap();
    }
    (folder, weight_map)
}

/// Copies a model into two shards of bf16.
pub fn sharded(model: &str) -> TempDir {
    let (folder, weight_map) = rounded(model, Dtype::BF16, &SHARDS);
    set(&folder, INDEX, json!({"metadata": {"total_size": 0}, "weight_map": weight_map}));
    folder
}

#[test]
fn a_sharded_bf16_copy_gives_the_outputs_of_the_single_file() {
    for model in ["bert-classifier", "bert-old", "gpt2", "resnet-basic"] {
        let from_shards = models::load(sharded(model)).unwrap();
        for dtype in [Dtype::F32, Dtype::BF16] {
            let single = models::load(rounded(model, dtype, &[WEIGHTS]).0).unwrap();
            for batch in &Expected::of(model).batches {
                assert_eq!(batch.output(&from_shards), batch.output(&single), "{model}");
            }
        }
    }
}

#[test]
fn a_state_dict_reads_shards_from_their_folder_or_their_index() {
    let folder = sharded("bert-classifier");
    let expected = models::load(&folder).unwrap();
    for path in [folder.path().to_owned(), folder.path().join(INDEX)] {
        let weights = StateDict::read(path).unwrap().strip_prefix("bert.").unwrap();
        assert!(weights.shapes().is_sorted());
        assert_eq!(weights.shape("pooler.dense.weight"), Some(&[12, 12][..]));
        assert_eq!(weights.shape("bert.pooler.dense.weight"), None);
        let mut net = load("bert-classifier");
        net.load_state_dict(&weights).unwrap();
        assert_same_bits("shards", &net, &expected);
    }
}

#[test]
fn threads_can_read_one_state_dict_together() {
    let weights = StateDict::read(sharded("bert")).unwrap();
    let read_all =
        || Vec::from_iter(weights.shapes().map(|(name, _)| weights.tensor(name).unwrap()));
    let expected = read_all();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..20).for_each(|_| assert_eq!(read_all(), expected)));
        }
    });
}

#[test]
fn a_missing_or_damaged_shard_is_named() {
    let folder = sharded("bert");
    let path = folder.path().join(SHARDS[1]);
    let whole = fs::read(&path).unwrap();
    let mut with_nan = whole.clone();
    with_nan.splice(whole.len() - 2.., bf16::NAN.to_le_bytes());
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "truncated"),
        (Vec::new(), "truncated"),
        (with_nan, "NaN"),
        (fs::read(folder.path().join(SHARDS[0])).unwrap(), "lacks"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_refused(models::load(&folder), &[SHARDS[1], cause]);
    }
    fs::remove_file(&path).unwrap();
    assert_refused(models::load(&folder), &[SHARDS[1]]);
}

#[test]
fn an_index_may_name_only_shards_beside_it() {
    let folder = sharded("bert");
    let inner = folder.path().join("inner");
    let absolute = folder.path().join(SHARDS[0]).display().to_string();
    for shard in [&format!("../{}", SHARDS[0]), &absolute, "../x", "..\\x.safetensors", ""] {
        set(&inner, INDEX, json!({"weight_map": {"embeddings.LayerNorm.bias": shard}}));
        assert_refused(StateDict::read(&inner), &[INDEX, "same folder"]);
    }
    for weight_map in [json!({}), json!(null), json!({"a": 1})] {
        set(&inner, INDEX, json!({"weight_map": weight_map}));
        assert_refused(StateDict::read(&inner), &[INDEX]);
    }
}

#[test]
fn a_save_leaves_none_of_the_old_shards() {
    let folder = sharded("bert");
    models::save(&load("gpt2"), &folder).unwrap();
    assert!([INDEX, SHARDS[0], SHARDS[1]].iter().all(|name| !folder.path().join(name).exists()));
    assert_eq!(read_json(folder.path().join("config.json"))["model_type"], "gpt2");
}

#[cfg(feature = "tokenizers")]
#[test]
fn a_tokenizer_that_is_saved_beside_shards_keeps_them() {
    let folder = sharded("bert");
    let before = models::load(&folder).unwrap();
    models::Tokenizer::load(&folder).unwrap().max_tokens(9).save(&folder).unwrap();
    assert_eq!(models::Tokenizer::load(&folder).unwrap().limit(), 9);
    assert_same_bits("shards", &models::load(&folder).unwrap(), &before);
}
