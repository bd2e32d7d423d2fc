//! The tiny models' folders, and changed copies of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures").join(name)
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn copy_of(model: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(fixture(model)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

/// Copies a model, with these settings in place of its own.
pub fn with_settings(model: &str, settings: Value) -> TempDir {
    let copy = copy_of(model);
    set(&copy, "config.json", settings);
    copy
}

/// Puts these settings into a JSON file of a folder, which it makes if need be.
pub fn set(folder: impl AsRef<Path>, file: &str, settings: Value) {
    let path = folder.as_ref().join(file);
    let mut all = if path.exists() { read_json(&path) } else { json!({}) };
    all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, all.to_string()).unwrap();
}

/// Copies the tiny BERT as sentence-transformers saves it, with these modules after the pooling.
#[cfg(any(feature = "hf-hub", feature = "tokenizers"))]
pub fn sentence_model(pooling_mode: &str, later_modules: &[&str]) -> TempDir {
    let folder = copy_of("bert");
    let classes = ["Transformer", "Pooling"].iter().chain(later_modules);
    let modules = classes.enumerate().map(|(index, class)| {
        let path = if index == 0 { String::new() } else { format!("{index}_{class}") };
        json!({"idx": index, "path": path, "type": format!("sentence_transformers.models.{class}")})
    });
    fs::write(folder.path().join("modules.json"), Value::from_iter(modules).to_string()).unwrap();
    set(&folder, "1_Pooling/config.json", json!({"pooling_mode": pooling_mode}));
    folder
}

/// Changes the tensors of the model in a folder.
pub fn edit_tensors(folder: &TempDir, edit: impl FnOnce(&mut BTreeMap<String, TensorView<'_>>)) {
    let path = folder.path().join("model.safetensors");
    let bytes = fs::read(&path).unwrap();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().collect();
    edit(&mut tensors);
    fs::write(path, safetensors::serialize(tensors, None).unwrap()).unwrap();
}
