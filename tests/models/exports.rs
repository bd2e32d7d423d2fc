//! The encoders and decoders in ONNX Runtime and in transformers, under `make interop`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use gemmnet::io::StateDict;
use gemmnet::ndarray::{ArrayD, s};
use gemmnet::{Network, models};
use serde_json::{Map, json};
use tempfile::tempdir;

use crate::common::assert_close;
use crate::decoders;
use crate::encoders::{each_model, expected, load};
use crate::expected::Batch;

/// Runs a script of `scripts/interop` on some folders.
fn run(script: &str, folders: &[impl AsRef<Path>]) {
    let python = env::var("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/interop").join(script);
    let status = Command::new(python).arg(script).args(folders.iter().map(AsRef::as_ref)).status();
    assert!(status.unwrap().success());
}

fn write_request(folder: &Path, batch: &Batch) {
    let mut inputs = Map::new();
    for (name, values) in &batch.0 {
        let rows = values.rows().into_iter().map(|row| row.mapv(|x| x as i64).to_vec());
        inputs.insert(name.to_string(), rows.collect());
    }
    fs::write(folder.join("request.json"), json!({"int64": inputs}).to_string()).unwrap();
}

fn check_answer(folder: &Path, net: &Network, batch: &Batch) {
    let theirs = StateDict::read(folder.join("outputs.safetensors")).unwrap();
    for (name, ours) in net.predict_named(&batch.inputs()).unwrap() {
        assert_close(&folder.display().to_string(), &theirs.tensor(&name).unwrap(), &ours, 1e-5);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_encoder_in_onnx_runtime() {
    let root = tempdir().unwrap();
    for (family, head) in each_model() {
        let net = load(family, head);
        let mut batch = expected(family, head).batches.pop().unwrap();
        if net.input_names().any(|name| name == "token_type_ids") {
            let zeros = ArrayD::zeros(batch.0["input_ids"].shape());
            batch.0.entry("token_type_ids").or_insert(zeros);
        }
        let folder = root.path().join(format!("{family}-{head:?}"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("model.onnx"), net.to_onnx().unwrap()).unwrap();
        write_request(&folder, &batch);
        run("run_export.py", &[&folder]);
        check_answer(&folder, &net, &batch);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_decoder_in_onnx_runtime() {
    for family in decoders::DECODERS {
        let net = decoders::load(family);
        let batch = decoders::expected(family).batches.pop().unwrap();
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("model.onnx"), net.to_onnx().unwrap()).unwrap();
        write_request(folder.path(), &batch);
        run("run_export.py", &[&folder]);
        check_answer(folder.path(), &net, &batch);
    }
}

#[test]
#[ignore = "needs transformers"]
fn interop_opens_each_saved_encoder_in_transformers() {
    let root = tempdir().unwrap();
    let mut saved = Vec::new();
    for (family, head) in each_model() {
        let net = load(family, head);
        // The first text is the longest, and so has no padding.
        let mut batch = expected(family, head).batches.pop().unwrap();
        batch.0.values_mut().for_each(|x| *x = x.slice(s![..1, ..]).into_dyn().to_owned());
        let folder = root.path().join(format!("{family}-{head:?}"));
        models::save(&net, &folder).unwrap();
        write_request(&folder, &batch);
        saved.push((folder, net, batch));
    }
    run("run_saved.py", &Vec::from_iter(saved.iter().map(|(folder, ..)| folder)));
    saved.iter().for_each(|(folder, net, batch)| check_answer(folder, net, batch));
}
