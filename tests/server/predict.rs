//! `/predict`, with arrays and with a table's records.

use std::io::BufReader;

use gemmnet::Network;
use gemmnet::layer::{Linear, MatMul};
use gemmnet::table::{Schema, Table, TableModel};
use serde_json::json;

use crate::models::{
    PREDICT, assert_close, endless_prediction, serve_deep_attention, serve_network,
};
use crate::process::{Answer, Server};

/// Returns the network of y = x₀ + 2·x₁ + 10.
fn line() -> Network {
    let mut network =
        Network::sequential(&[2]).layer_named("fc", Linear::new(2, 1)).build().unwrap();
    network.param_mut("fc.weight").unwrap().set(&[[1, 2]]).unwrap();
    network.param_mut("fc.bias").unwrap().set(&[10]).unwrap();
    network
}

/// Serves a model of parcels, whose grams are 4000 + 100·size, and 500 more if wet.
fn serve_parcels(target: &str) -> Server {
    let mut text = "size,wet,grams\n".to_owned();
    for row in 0..100 {
        let size = row / 2 % 10;
        let wet = ["no", "yes"][row % 2];
        text += &format!("{size},{wet},{}\n", 4000 + 100 * size + 500 * (row % 2));
    }
    let model = TableModel::fit(&Schema::new(target), &Table::parse(text).unwrap(), 0).unwrap();
    serve_network(model.network(), &[])
}

#[test]
fn a_saved_network_and_an_onnx_file_predict_any_number_of_rows() {
    let folder = tempfile::tempdir().unwrap();
    let onnx = folder.path().join("line.onnx");
    line().save_onnx(&onnx).unwrap();
    for server in [serve_network(&line(), &[]), Server::start(&onnx, &[])] {
        assert_eq!(server.get("/").json(), json!({"inputs": ["input"], "outputs": ["output"]}));
        let answer = server.post(PREDICT, r#"{"inputs": {"input": [[1, 2], [0.5, -1]]}}"#);
        assert_eq!(answer.json(), json!({"outputs": {"output": [[15.0], [8.5]]}}));

        let rows = Vec::from_iter((0..1000).map(|row| [row, 1]));
        let expected = Vec::from_iter((0..1000).map(|row| [f64::from(row + 12)]));
        let answer = server.post(PREDICT, json!({"inputs": {"input": rows}})).json();
        assert_eq!(answer["outputs"]["output"], json!(expected));
    }
}

#[test]
fn an_input_without_rows_is_neither_split_nor_joined() {
    let mut graph = Network::graph();
    let operands = [graph.input("x", &[1, 2]), graph.fixed_input("w", &[2, 1])];
    let product = graph.add(MatMul::new(), &operands);
    graph.output("y", product);
    let server = serve_network(&graph.build().unwrap(), &[]);
    let request = json!({"inputs": {"x": vec![[[1, 2]]; 300], "w": [[3], [4]]}});
    assert_eq!(server.post(PREDICT, request).json()["outputs"]["y"], json!(vec![[[11.0]]; 300]));
}

#[test]
fn requests_that_wait_together_share_a_batch_and_a_bad_one_fails_alone() {
    let server = serve_deep_attention(&[]);
    let request = |value: f64, steps| json!({"inputs": {"x": [vec![[value; 4]; steps]]}});
    for (last, last_steps, passes) in [(0.5, 1, 1.0), (0.5, 2, 2.0), (1e300, 1, 9.0)] {
        let blocker = server.send(PREDICT, endless_prediction());
        server.wait_for("running_inputs", 1.0);
        let clients =
            Vec::from_iter((0..7).map(|own| server.send(PREDICT, request(own.into(), 1))));
        server.wait_for("queued_requests", 8.0);
        let last_client = server.send(PREDICT, request(last, last_steps));
        server.wait_for("queued_requests", 9.0);
        let before = server.metric("batch_size_count");
        drop(blocker);

        for (value, client) in clients.into_iter().enumerate() {
            let answer = Answer::read(&mut BufReader::new(client)).json();
            assert_close(&answer["outputs"]["y"][0][0], [value as f32; 4], 0.0);
        }
        let answer = Answer::read(&mut BufReader::new(last_client));
        assert_eq!(answer.status, if last > 1.0 { 422 } else { 200 }, "{}", answer.text);
        assert_eq!(server.metric("batch_size_count") - before, passes);
    }
}

#[test]
fn a_bad_request_gets_a_4xx_that_names_the_cause() {
    let server = serve_network(&line(), &["--max-request-bytes", "5000"]);
    let input = |array: &str| format!(r#"{{"inputs": {{"input": {array}}}}}"#);
    for (body, status, cause) in [
        (r#"{"inputs": {"input": [[1, 2]"#.to_owned(), 400, "EOF"),
        (input(&json!(vec![[1, 2]; 1000]).to_string()), 413, "--max-request-bytes"),
        (r#"{"input": [[1, 2]]}"#.to_owned(), 422, "`inputs`"),
        (r#"{"inputs": {"picture": [[1, 2]]}}"#.to_owned(), 422, "picture"),
        (r#"{"inputs": {}}"#.to_owned(), 422, "input"),
        (input(r#"[[1, "2"]]"#), 422, "expected numbers"),
        (input("[[1, 2], [3]]"), 422, "uneven"),
        (input("[[1, 2], 3]"), 422, "uneven"),
        (input("[1, [2]]"), 422, "uneven"),
        (input("[[1, 2, 3]]"), 422, "(1, 3)"),
        (input(&format!("[{}[1, 1e300]]", "[1, 2], ".repeat(300))), 422, "row 300, column 1"),
        (input("1"), 422, "input"),
        (input("[]"), 422, "input"),
    ] {
        server.post(PREDICT, body).assert_refused(status, cause);
    }
}

#[test]
fn a_tables_model_takes_records_and_answers_in_the_targets_unit() {
    let server = serve_parcels("grams");
    let description = json!({"columns": ["size", "wet"], "target": "grams", "classes": null});
    assert_eq!(server.get("/").json(), description);

    let request = json!({"records": [
        {"size": 3, "wet": "no"},
        {"Wet": true, "size": "7", "colour": "red"},
        {"size": 900, "wet": null},
    ]});
    let predictions = server.post(PREDICT, request).json()["predictions"].take();
    for (place, grams) in [4300.0, 5200.0].into_iter().enumerate() {
        assert!((predictions[place]["value"].as_f64().unwrap() - grams).abs() < 20.0);
        assert_eq!(predictions[place]["unseen"], json!([]));
    }
    assert_eq!(predictions[2]["unseen"], json!(["wet"]));
    assert_eq!(predictions[2]["out_of_range"], json!(["size"]));

    for (body, cause) in [
        (r#"{"inputs": {"input": [[3, 1, 0]]}}"#, "`records`"),
        (r#"{"records": [[3, "no"]]}"#, "an object"),
        (r#"{"records": [{"size": 3}]}"#, "no column named `wet`"),
        (r#"{"records": [{"size": [3], "wet": "no"}]}"#, "column `size`"),
        (r#"{"records": [{"size": 3, "wet": "no"}, {"size": "big", "wet": "no"}]}"#, "records[1]"),
    ] {
        server.post(PREDICT, body).assert_refused(422, cause);
    }
}

#[test]
fn a_tables_classifier_answers_with_the_names_of_its_classes() {
    let server = serve_parcels("wet");
    assert_eq!(server.get("/").json()["classes"], json!(["no", "yes"]));
    let answer = server.post(PREDICT, r#"{"records": [{"size": 3, "grams": 4800}]}"#).json();
    let prediction = &answer["predictions"][0];
    assert_eq!(prediction["class"], "yes");
    assert!(prediction["probabilities"]["yes"].as_f64().unwrap() > 0.9, "{answer}");
}
