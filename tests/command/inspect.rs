//! `gemmnet inspect`.

use gemmnet::Network;
use serde_json::json;

use crate::shell::Shell;

#[test]
fn a_saved_network_and_its_export_have_the_sizes_of_their_layers() {
    let shell = Shell::new();
    let net = Network::mlp(&[3, 50, 2]).build().unwrap();
    net.save(shell.path("net")).unwrap();
    net.save_onnx(shell.path("net.onnx")).unwrap();
    let parameters = 3 * 50 + 50 + 50 * 2 + 2;
    for file in ["net", "net.onnx"] {
        let found = &shell.run(&format!("inspect {file} --batch-size 10 --json")).json()[0];
        assert_eq!(found["parameters"], parameters);
        assert_eq!(found["multiplications"], 10 * (3 * 50 + 50 * 2));
        let shapes = found["layers"].as_array().unwrap().iter().map(|layer| layer["shape"].clone());
        assert_eq!(json!(Vec::from_iter(shapes)), json!([[10, 3], [10, 50], [10, 50], [10, 2]]));
        let bytes = json!({
            "weights": 4 * parameters,
            "gradients_and_moments": 12 * parameters,
            "all_outputs": 40 * (3 + 50 + 50 + 2),
            "largest_output": 40 * 50,
        });
        assert_eq!(found["bytes"], bytes);
    }
    let printed = shell.run("inspect net").stdout;
    assert!(printed.starts_with(&net.summary(1).unwrap().to_string()), "{printed}");
    assert!(printed.contains("1.21 kB  weights"), "{printed}");
}

#[test]
fn int8_takes_a_byte_for_each_weight_and_four_for_each_row() {
    let shell = Shell::new();
    Network::mlp(&[64, 10]).build().unwrap().save(shell.path("net")).unwrap();
    let bytes = |model| shell.run(&format!("inspect {model} --json")).json()[0]["bytes"].clone();
    assert_eq!(bytes("net --int8")["weights"], 10 * (64 + 4 + 4));
    // Two weights of the tiny GPT-2 have rows that are long enough.
    let [wide, narrow] = ["#gpt2", "#gpt2 --int8"].map(|model| bytes(model)["weights"].as_u64());
    assert_eq!(wide.unwrap() - narrow.unwrap(), 2 * 16 * (3 * 64 - 4));
}

#[test]
fn a_published_model_says_what_it_can_do() {
    let shell = Shell::new();
    for (model, ability) in [
        ("bert-tagger", "find entities (classify)"),
        ("resnet-basic", "classify pictures (classify)"),
        ("decoders/llama", "generate text (generate, chat)"),
        ("encoder-decoders/whisper", "transcribe speech (transcribe)"),
    ] {
        let printed = shell.run(&format!("inspect #{model}")).stdout;
        assert!(printed.contains(&format!("it can {ability}")), "{printed}");
    }
}

#[test]
fn a_table_model_has_its_columns() {
    let shell = Shell::new();
    shell.pipe(format!("x,y\n{}", "1.5,a\n2.5,b\n".repeat(10)), "table train --target y --save m");
    let expected = json!({"columns": ["x"], "target": "y", "classes": ["a", "b"]});
    assert_eq!(shell.run("inspect m --json").json()[0]["table"], expected);
    assert!(shell.run("inspect m").stdout.contains("2 columns, fitted on 16 rows"));
}

#[test]
fn a_file_that_is_absent_or_no_model_is_named() {
    let shell = Shell::new();
    shell.assert_refused("inspect absent.safetensors", "absent.safetensors: No such file");
    shell.assert_refused("inspect #cat.png", "cat.png");
}
