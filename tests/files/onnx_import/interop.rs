//! Models that Python writes. `make interop` and `make test-onnx` run these.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;

use gemmnet::Network;

use super::cases::{check_all, read_cases, subfolders};

/// ONNX's runner allows 10⁻³ too, which a few tests in `f16` need.
const NODE_TOLERANCE: f32 = 1e-3;
/// So many of the node tests of `onnx` 1.21 pass. Later versions have more.
const LEAST_PASSED: usize = 868;

/// Returns the folder that a script has filled. It is kept for the next run, until the script changes.
fn written_by(script: &str, arguments: &[&str]) -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/onnx_import").join(script);
    let version = crc32fast::hash(&std::fs::read(&script).unwrap());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("onnx-{version:08x}-{}", arguments.concat()));
    if !folder.exists() {
        let unfinished = folder.with_extension("unfinished");
        let python =
            std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
        let mut command = Command::new(python);
        assert!(
            command
                .arg("-B")
                .arg(script)
                .arg(&unfinished)
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
        std::fs::rename(unfinished, &folder).unwrap();
    }
    folder
}

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn operators_on_free_axes_match_onnx_runtime() {
    check_all(&written_by("settings.py", &[]), 1);
}

#[test]
#[ignore = "downloads a model, and needs ONNX Runtime: run `make test-onnx`"]
fn larger_minilm_matches_onnx_runtime() {
    check_all(&written_by("peers.py", &["minilm"]), 3);
}

#[test]
#[ignore = "needs timm and ONNX Runtime: run `make test-onnx`"]
fn larger_five_timm_models_match_onnx_runtime() {
    check_all(&written_by("peers.py", &["timm"]), 3);
}

#[test]
#[ignore = "needs timm and ONNX Runtime: run `make test-onnx`"]
fn larger_ten_more_timm_models_match_onnx_runtime() {
    check_all(&written_by("peers.py", &["more"]), 3);
}

/// Returns the difference from the expected outputs, or the refusal.
fn run_node_test(folder: &Path) -> gemmnet::Result<f32> {
    let net = Network::load_onnx(folder.join("model.onnx"))?;
    read_cases(folder)[0].difference(&net)
}

#[test]
#[ignore = "needs the onnx package: run `make interop`"]
fn each_of_onnxs_node_tests_passes_or_is_refused() {
    let tests = subfolders(&written_by("node_tests.py", &[]));
    let mut passed = 0;
    let mut failures = Vec::new();
    for test in &tests {
        let mut has_passed = false;
        let mut refusal = String::new();
        // Real models are most like the forms with fewer inputs, so theirs is the refusal to show.
        for form in subfolders(test).iter().rev() {
            match catch_unwind(|| run_node_test(form)) {
                Ok(Ok(difference)) if difference <= NODE_TOLERANCE => {
                    has_passed |= !form.ends_with("0-inputs") || subfolders(test).len() == 1;
                }
                Ok(Ok(difference)) => {
                    failures.push(format!("{}: off by {difference}", form.display()))
                }
                Ok(Err(error)) if refusal.is_empty() || !form.ends_with("0-inputs") => {
                    refusal = error.to_string().replace(&*form.to_string_lossy(), "");
                }
                Ok(Err(_)) => {}
                Err(_) => failures.push(format!("{}: a panic", form.display())),
            }
        }
        passed += usize::from(has_passed);
        if !has_passed {
            println!("{} is refused: {refusal}", test.file_name().unwrap().display());
        }
    }
    println!("{passed} of {} node tests pass", tests.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(passed >= LEAST_PASSED);
}
