//! The record of a formula, whole and damaged.

use gemmnet::Network;
use gemmnet::layer::Formula;
use serde_json::{Value, json};

use crate::raw::{edited, parts, record};

fn file() -> Vec<u8> {
    let formula = Formula::new(|[x]| x.gt(0.5).select(x.exp(), f32::NEG_INFINITY).logsumexp(-1));
    Network::sequential(&[4]).layer_named("pool", formula).build().unwrap().to_bytes().unwrap()
}

fn formula(header: &mut Value) -> &mut Value {
    &mut record(header, "network")["nodes"][1]["apply"]["layer"]["formula"]
}

#[test]
fn the_record_of_a_formula_is_a_flat_list_of_terms() {
    let terms = json!([
        {"input": 0},
        {"number": 0.5},
        {"binary": ["gt", [0, 1]]},
        {"unary": ["exp", 0]},
        {"number": "-inf"},
        {"select": [2, 3, 4]},
        {"reduce": {"reduction": "logsumexp", "operand": 5, "axis": -1}},
    ]);
    assert_eq!(*formula(&mut parts(&file()).0), json!({"inputs": 1, "terms": terms}));
}

#[test]
fn a_damaged_formula_is_refused_with_its_file_and_its_node() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.safetensors");
    let refused = |terms: Value, cause: &str| {
        std::fs::write(&path, edited(&file(), |header| formula(header)["terms"] = terms)).unwrap();
        let message = Network::load(&path).unwrap_err().to_string();
        for part in ["damaged.safetensors", "`pool`", cause] {
            assert!(message.contains(part), "{message:?} lacks {part:?}");
        }
    };
    let input = json!({"input": 0});
    refused(json!([]), "at least one term");
    refused(json!([{"input": 1}]), "input 1");
    refused(json!([input, {"unary": ["exp", 1]}]), "not before it");
    refused(json!([input, {"unary": ["gamma", 0]}]), "gamma");
    refused(json!([input, {"number": "many"}]), "expected a number");
    refused(json!([{"constant": {"shape": [1_u64 << 40], "values": [1.0]}}]), "a value for each");
    refused(
        json!([input, {"reduce": {"reduction": "sum", "operand": 0, "axis": i64::MIN}}]),
        "axis",
    );

    let nested = (0..50_000).map(|below| json!({"unary": ["neg", below]}));
    refused([input].into_iter().chain(nested).collect(), "at most 1024");
}
