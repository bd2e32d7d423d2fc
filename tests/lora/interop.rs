//! PEFT opens gemmnet's adapters, and ONNX Runtime runs a model that has some.

use std::process::Command;

use gemmnet::models;

use super::expected::{check_gradients, check_output};
use super::writing::tuned_models;

fn python(script: &str) -> Command {
    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let mut command = Command::new(python);
    command.arg(format!("{}/{script}", env!("CARGO_MANIFEST_DIR")));
    // The reference runs PyTorch's own operators, and downloads nothing.
    command.env("USE_HUB_KERNELS", "NO").env("HF_HUB_OFFLINE", "1");
    command
}

#[test]
#[ignore = "needs Python with PEFT: run `make interop`"]
fn peft_opens_our_adapters_and_gives_our_outputs_and_gradients() {
    let root = tempfile::tempdir().unwrap();
    let tuned = tuned_models();
    let mut reference = python("tests/lora/reference.py");
    for (case, net) in &tuned {
        models::save(net, root.path().join(case)).unwrap();
        reference.arg(root.path().join(case));
    }
    assert!(reference.status().unwrap().success());
    for (case, net) in &tuned {
        let folder = root.path().join(case);
        check_output(&folder, net);
        check_gradients(&folder, &models::load(&folder).unwrap());
    }
}

#[test]
#[cfg(feature = "onnx")]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn onnx_runtime_runs_a_model_with_adapters() {
    use super::expected::{ids, output};

    let (_, net) = tuned_models().into_iter().find(|(case, _)| *case == "classifier").unwrap();
    let folder = tempfile::tempdir().unwrap();
    net.save_onnx(folder.path().join("model.onnx")).unwrap();
    let ids: Vec<_> = ids().outer_iter().map(|row| row.to_vec()).collect();
    let inputs = serde_json::json!({"input_ids": ids, "attention_mask": vec![[1; 6]; 2], "token_type_ids": vec![[0; 6]; 2]});
    let request = serde_json::json!({"int64": inputs});
    std::fs::write(folder.path().join("request.json"), request.to_string()).unwrap();
    assert!(python("scripts/interop/run_export.py").arg(folder.path()).status().unwrap().success());
    let found = gemmnet::io::StateDict::read(folder.path().join("outputs.safetensors")).unwrap();
    crate::common::assert_close("logits", &found.tensor("logits").unwrap(), &output(&net), 1e-5);
}
