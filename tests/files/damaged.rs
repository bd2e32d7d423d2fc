//! Files that are truncated, damaged, newer, or claim more than they hold.

#[cfg(feature = "image")]
mod pictures;

use std::fs::{self, File};

use gemmnet::io::StateDict;
use gemmnet::layer::{Activation, Add, Constant, Scale};
use gemmnet::{Error, Init, Network};
use serde_json::{Value, json};

use crate::checkpoints::{ROWS, fit, new_path, stopping_at, trainer};
use crate::child;
use crate::networks::*;
use crate::raw::*;

fn model() -> Vec<u8> {
    classifier(1).to_bytes().unwrap()
}

/// The model, with `value` at this place in its nodes.
fn with_node_part(pointer: &str, value: Value) -> Vec<u8> {
    edited(&model(), |header| {
        *record(header, "network")["nodes"].pointer_mut(pointer).unwrap() = value;
    })
}

#[test]
fn a_file_cut_at_any_length_or_with_bytes_added_is_refused() {
    let file = model();
    for length in 0..file.len() {
        assert_refused(Network::from_bytes(&file[..length]), &["truncated"]);
    }
    let (_folder, path) = new_path();
    fs::write(&path, [&file[..], b"\n"].concat()).unwrap();
    let sizes = format!("expected {} bytes, found {}", file.len(), file.len() + 1);
    assert_refused(Network::load(&path), &["run.safetensors", &sizes]);
}

#[test]
fn any_flipped_bit_is_noticed() {
    let mut file = model();
    for bit in 0..8 * file.len() {
        file[bit / 8] ^= 1 << (bit % 8);
        let result = Network::from_bytes(&file);
        assert!(matches!(result, Err(Error::Format { .. })), "bit {bit}: {result:?}");
        file[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_damaged_checkpoint_stops_the_run_and_is_kept() {
    let (_folder, path) = new_path();
    fit(stopping_at(trainer().checkpoint(&path), 7), 1);
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    *flipped.last_mut().unwrap() ^= 1;
    let newer = edited(&whole, |header| *record(header, "format") = json!(2));
    let past_the_end =
        edited(&whole, |header| record(header, "trainer")["current"]["rows_done"] = json!(80));
    for (content, problem) in [
        (&whole[..whole.len() / 2], "truncated"),
        (&flipped, "checksum"),
        (&newer, "format 2"),
        (&past_the_end, "contradict"),
    ] {
        fs::write(&path, content).unwrap();
        let mut net = classifier(2);
        assert_refused(trainer().checkpoint(&path).fit(&mut net, &classes(ROWS)), &[problem]);
        assert_eq!((bits(&net), &fs::read(&path).unwrap()[..]), (bits(&classifier(2)), content));
    }
}

#[test]
fn what_a_newer_release_wrote_asks_for_a_newer_release() {
    let newer = edited(&model(), |header| *record(header, "format") = json!(2));
    assert_refused(Network::from_bytes(&newer), &["format 2", "up to 1", "newer gemmnet"]);
    assert_refused(StateDict::from_bytes(&newer), &["format 2"]);

    let new_layer = with_node_part("/3/apply/layer", json!("mish"));
    assert_refused(Network::from_bytes(&new_layer), &["newer gemmnet", "`mish`"]);
    let new_field = edited(&model(), |header| record(header, "network")["pruned"] = json!(true));
    assert_refused(Network::from_bytes(&new_field), &["newer gemmnet", "`pruned`"]);
}

#[test]
fn a_record_that_this_release_does_not_know_is_passed_over() {
    let file = edited(&model(), |header| {
        *record(header, "notes") = json!("from a later release");
        header["__metadata__"]["author"] = json!("another program");
    });
    assert_eq!(Network::from_bytes(&file).unwrap().to_bytes().unwrap(), model());
}

#[test]
fn files_of_other_kinds_say_what_they_are() {
    let (folder, path) = new_path();
    assert!(matches!(Network::load(&path), Err(Error::Io { .. })));
    assert!(matches!(Network::load(folder.path()), Err(Error::Io { .. })));
    assert_refused(Network::from_bytes(b"PK\x03\x04\0\0\x08\x08"), &["torch.save", "save_file"]);
    assert_refused(Network::from_bytes(b"<!DOCTYPE html>"), &["another format"]);
}

#[test]
fn a_graph_that_cannot_run_is_refused() {
    for (pointer, value, problem) in [
        ("/1/apply/inputs", json!([1]), "node 1 is used before it is defined"),
        ("/0/input/example", json!([7]), "layer `0` (Linear)"),
        ("/4/apply/layer/dropout/probability", json!(1.5), "1.5"),
        ("/3/apply/name", json!("3"), "a name of its own"),
    ] {
        assert_refused(Network::from_bytes(&with_node_part(pointer, value)), &[problem]);
    }
}

#[test]
fn huge_claims_are_refused_without_a_large_allocation() {
    child::within_memory(1, |folder| {
        let claim = |length: u64| [&length.to_le_bytes(), &model()[8..]].concat();
        let huge_tensor = |rows: u64| {
            let end = rows.wrapping_mul(4 << 20);
            let tensor =
                json!({"dtype": "F32", "shape": [rows, 1 << 20], "data_offsets": [0, end]});
            sealed(json!({"0.weight": tensor}), &[0; 64])
        };
        for (file, problem) in [
            (claim(u64::MAX), "a header of at most"),
            (claim(30 << 20), "truncated"),
            (huge_tensor(1 << 20), "truncated"),
            (huge_tensor(1 << 60), "overflow"),
            (with_node_part("/1/apply/layer/linear/outputs", json!(1 << 30)), "misshapen"),
            (with_node_part("/2/apply/layer/batch_norm/channels", json!(u64::MAX)), "misshapen"),
            (with_node_part("/0/input/example", json!([1_u64 << 60, 6])), "memory can address"),
            (with_node_part("/0/input/example", json!([1, 16, 1 << 30, 6])), "layer `1`"),
        ] {
            assert_refused(Network::from_bytes(&file), &[problem]);
        }

        // Sparse, so that it takes no room.
        let path = folder.join("padded");
        fs::write(&path, model()).unwrap();
        File::options().write(true).open(&path).unwrap().set_len(1 << 30).unwrap();
        assert_refused(Network::load(&path), &["found 1073741824"]);
    });
}

#[test]
fn small_tensors_that_broadcast_to_a_huge_pass_are_refused() {
    let broadcasting = |rows| {
        let mut graph = Network::graph();
        let x = graph.input("x", &[rows, 1]);
        let wide = graph.add(Constant::new(&[1024], Init::Constant(1.0)), &[]);
        let sum = graph.add(Add::new(), &[x, wide]);
        graph.output("y", sum);
        graph.build().unwrap().to_bytes()
    };
    child::within_memory(1, |_| {
        let file = edited(&broadcasting(1).unwrap(), |header| {
            record(header, "network")["nodes"][0]["input"]["example"][0] = json!(1 << 20);
        });
        let problem = ["values in a pass", "at most 1073741824"];
        assert_refused(Network::from_bytes(&file), &problem);
        assert_refused(broadcasting(1 << 20), &problem);
    });
}

#[test]
fn what_could_not_be_loaded_does_not_replace_a_file() {
    let (_folder, path) = new_path();
    classifier(1).save(&path).unwrap();
    let mut diverged = classifier(2);
    diverged.param_mut("4.bias").unwrap().value_mut()[[0, 1]] = f32::INFINITY;
    assert_refused(diverged.save(&path), &["cannot save `4.bias`", "inf"]);

    let one_layer = || Network::sequential(&[2]);
    for (builder, problem) in [
        (one_layer().layer_named(&"n".repeat(256), Activation::Relu), "at most 255"),
        (one_layer().layer(Scale::new(f32::NAN)), "NaN"),
        (one_layer().layer(Activation::LeakyRelu(f32::INFINITY)), "inf"),
        (one_layer().layer(Activation::Elu(f32::NAN)), "NaN"),
    ] {
        assert_refused(builder.build().and_then(|net| net.save(&path)), &[problem]);
    }
    assert_eq!(fs::read(&path).unwrap(), model());
}
