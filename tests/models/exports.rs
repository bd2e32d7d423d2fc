//! The families in ONNX Runtime and in transformers, under `make interop`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use gemmnet::io::StateDict;
use gemmnet::models::{Loader, Pooling};
use gemmnet::ndarray::{ArrayD, ArrayViewD, array, s};
use gemmnet::{Network, models};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::common::assert_close;
use crate::decoders;
use crate::encoder_decoders;
use crate::encoders::{each_model, expected, load};
use crate::expected::Batch;
use crate::folders::fixture;
use crate::vision;

/// Runs a script of `scripts/interop` on some folders.
fn run(script: &str, folders: &[impl AsRef<Path>]) {
    let python = env::var("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/interop").join(script);
    let status = Command::new(python).arg(script).args(folders.iter().map(AsRef::as_ref)).status();
    assert!(status.unwrap().success());
}

fn nested(values: ArrayViewD<'_, f32>) -> Value {
    match values.ndim() {
        1 => values.iter().copied().collect(),
        _ => values.outer_iter().map(nested).collect(),
    }
}

fn write_request(folder: &Path, batch: &Batch) {
    let mut request = json!({});
    for (&name, values) in &batch.0 {
        let dtype = if values.ndim() > 2 { "float32" } else { "int64" };
        request[dtype][name] = nested(values.view());
    }
    fs::write(folder.join("request.json"), request.to_string()).unwrap();
}

fn check_answer(folder: &Path, net: &Network, batch: &Batch) {
    let theirs = StateDict::read(folder.join("outputs.safetensors")).unwrap();
    for (name, ours) in net.predict_named(&batch.inputs()).unwrap() {
        assert_close(&folder.display().to_string(), &theirs.tensor(&name).unwrap(), &ours, 1e-5);
    }
}

fn check_export(case: &str, net: &Network, batch: &Batch) {
    let folder = TempDir::with_prefix(case).unwrap();
    fs::write(folder.path().join("model.onnx"), net.to_onnx().unwrap()).unwrap();
    write_request(folder.path(), batch);
    run("run_export.py", &[&folder]);
    check_answer(folder.path(), net, batch);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_encoder_in_onnx_runtime() {
    for (family, head) in each_model() {
        let net = load(family, head);
        let mut batch = expected(family, head).batches.pop().unwrap();
        if net.input_names().any(|name| name == "token_type_ids") {
            let zeros = ArrayD::zeros(batch.0["input_ids"].shape());
            batch.0.entry("token_type_ids").or_insert(zeros);
        }
        check_export(&format!("{family}-{head:?}"), &net, &batch);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_model_of_pictures_in_onnx_runtime_at_each_size() {
    for model in ["vit", "dinov2-gated", "resnet"] {
        for batch in vision::expected(model).batches {
            check_export(model, &vision::load(model), &batch);
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_decoder_in_onnx_runtime() {
    for family in decoders::DECODERS {
        let net = decoders::load(family);
        let batch = decoders::expected(family).batches.pop().unwrap();
        check_export(family, &net, &batch);
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_pools_the_last_token_in_onnx_runtime() {
    let net = Loader::new(fixture("gpt2")).pooling(Pooling::LastToken).load().unwrap();
    let ids = array![[5.0, 6.0, 7.0], [8.0, 9.0, 10.0], [11.0, 12.0, 13.0]];
    let mask = array![[1.0, 1.0, 0.0], [0.0, 1.0, 1.0], [0.0, 0.0, 0.0]];
    let batch = Batch([("input_ids", ids.into_dyn()), ("attention_mask", mask.into_dyn())].into());
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("model.onnx"), net.to_onnx().unwrap()).unwrap();
    write_request(folder.path(), &batch);
    run("run_export.py", &[&folder]);
    check_answer(folder.path(), &net, &batch);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn interop_runs_each_encoder_decoder_in_onnx_runtime() {
    for (model, case) in encoder_decoders::tiny_cases() {
        check_export(model, &case.net, &case.expected.batches[2]);
    }
}

#[test]
#[ignore = "needs transformers"]
fn interop_opens_each_saved_model_in_transformers() {
    let root = tempdir().unwrap();
    let mut saved = Vec::new();
    let mut save = |case: String, net: Network, batch: Batch| {
        let folder = root.path().join(case);
        models::save(&net, &folder).unwrap();
        write_request(&folder, &batch);
        saved.push((folder, net, batch));
    };
    for (family, head) in each_model() {
        let net = load(family, head);
        // The first text is the longest, and so has no padding.
        let mut batch = expected(family, head).batches.pop().unwrap();
        batch.0.values_mut().for_each(|x| *x = x.slice(s![..1, ..]).into_dyn().to_owned());
        save(format!("{family}-{head:?}"), net, batch);
    }
    for model in vision::MODELS {
        // The first batch has the size that a ViT was trained on.
        let batch = || vision::expected(model).batches.remove(0);
        let with_new_head = Loader::new(vision::folder(model)).new_head(2).load().unwrap();
        save(format!("{model}-new-head"), with_new_head, batch());
        // A bare ResNet's output has another name in transformers.
        if model != "resnet-bare" {
            save(model.to_owned(), vision::load(model), batch());
        }
    }
    for (model, mut case) in encoder_decoders::tiny_cases() {
        save(model.to_owned(), case.net, case.expected.batches.remove(1));
    }
    run("run_saved.py", &Vec::from_iter(saved.iter().map(|(folder, ..)| folder)));
    saved.iter().for_each(|(folder, net, batch)| check_answer(folder, net, batch));
}
