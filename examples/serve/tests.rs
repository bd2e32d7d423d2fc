//! Real requests to a server on a free port of the loopback interface.

use gemmnet::Network;
use gemmnet::layer::Linear;
use gemmnet::table::{Schema, Table, TableModel};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::routes::router;

const MAX_REQUEST_BYTES: usize = 2000;

/// Starts a server of y = x₀ + 2·x₁ + 10, and returns its address.
fn start() -> String {
    let mut network =
        Network::sequential(&[2]).layer_named("fc", Linear::new(2, 1)).build().unwrap();
    network.param_mut("fc.weight").unwrap().set(&[[1, 2]]).unwrap();
    network.param_mut("fc.bias").unwrap().set(&[10]).unwrap();
    start_with(network)
}

fn start_with(network: Network) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let app = router(network, MAX_REQUEST_BYTES).unwrap();
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, app).await }));
    address
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

fn post(address: &str, body: &str) -> (u16, Value) {
    let request = client().post(format!("{address}/predict")).content_type("application/json");
    let mut response = request.send(body).unwrap();
    let answer = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
    (response.status().as_u16(), answer)
}

fn describe(address: &str) -> Value {
    let mut response = client().get(address).call().unwrap();
    serde_json::from_reader(response.body_mut().as_reader()).unwrap()
}

#[track_caller]
fn assert_refused(address: &str, body: &str, status: u16, cause: &str) {
    let (found, answer) = post(address, body);
    let message = answer["error"].as_str().unwrap();
    assert!(found == status && message.contains(cause), "{body}: {found} {message}");
}

/// Serves the file of a model of parcels, whose grams are 4000 + 100·size, and 500 more if wet.
fn start_with_parcels(schema: &Schema) -> String {
    let mut text = "size,wet,grams\n".to_owned();
    for row in 0..100 {
        let size = row / 2 % 10;
        let wet = ["no", "yes"][row % 2];
        text += &format!("{size},{wet},{}\n", 4000 + 100 * size + 500 * (row % 2));
    }
    let model = TableModel::fit(schema, &Table::parse(text).unwrap(), 0).unwrap();
    let mut network = Network::from_bytes(&model.network().to_bytes().unwrap()).unwrap();
    network.optimize_for_serving().unwrap();
    start_with(network)
}

#[test]
fn it_predicts_and_describes_the_model() {
    let address = start();
    let answer = post(&address, r#"{"inputs": {"input": [[1, 2], [0.5, -1]]}}"#);
    assert_eq!(answer, (200, json!({"outputs": {"output": [[15.0], [8.5]]}})));

    assert_eq!(describe(&address), json!({"inputs": ["input"], "outputs": ["output"]}));
}

#[test]
fn a_bad_request_gets_a_4xx_that_names_the_cause() {
    let address = start();
    let oversized = json!({"inputs": {"input": vec![[1, 2]; MAX_REQUEST_BYTES / 4]}}).to_string();
    let deep = format!(r#"{{"inputs": {{"input": {}1{}}}}}"#, "[".repeat(500), "]".repeat(500));
    for (body, status, cause) in [
        (r#"{"inputs": {"input": [[1, 2]"#, 400, "EOF"),
        (&deep, 400, "recursion limit"),
        (&oversized, 413, "length limit"),
        (r#"{"input": [[1, 2]]}"#, 422, "`inputs`"),
        (r#"{"inputs": {"input": [[1, "2"]]}}"#, 422, "expected numbers"),
        (r#"{"inputs": {"input": [[1, 2], [3]]}}"#, 422, "uneven"),
        (r#"{"inputs": {"input": [[1, 2, 3]]}}"#, 422, "(1, 3)"),
        (r#"{"inputs": {"input": [[1, 1e300]]}}"#, 422, "finite"),
        (r#"{"inputs": {"input": 1}}"#, 422, "input"),
        (r#"{"inputs": {"picture": [[1, 2]]}}"#, 422, "picture"),
        (r#"{"inputs": {}}"#, 422, "input"),
    ] {
        assert_refused(&address, body, status, cause);
    }
}

#[test]
fn a_tables_model_takes_records_and_answers_in_the_targets_unit() {
    let address = start_with_parcels(&Schema::new("grams"));
    let description = json!({"columns": ["size", "wet"], "target": "grams", "classes": null});
    assert_eq!(describe(&address), description);

    let request = json!({"records": [
        {"size": 3, "wet": "no"},
        {"Wet": true, "size": "7", "colour": "red"},
        {"size": 900, "wet": null},
    ]});
    let (status, answer) = post(&address, &request.to_string());
    assert_eq!(status, 200, "{answer}");
    let predictions = &answer["predictions"];
    for (place, grams) in [4300.0, 5200.0].into_iter().enumerate() {
        assert!((predictions[place]["value"].as_f64().unwrap() - grams).abs() < 20.0, "{answer}");
        assert_eq!(predictions[place]["unseen"], json!([]));
    }
    assert_eq!(predictions[2]["unseen"], json!(["wet"]));
    assert_eq!(predictions[2]["out_of_range"], json!(["size"]));

    for (body, cause) in [
        (r#"{"inputs": {"input": [[3, 1, 0]]}}"#, "`records`"),
        (r#"{"records": [{"size": 3}]}"#, "no column named `wet`"),
        (r#"{"records": [{"size": [3], "wet": "no"}]}"#, "column `size`"),
        (r#"{"records": [{"size": 3, "wet": "no"}, {"size": "big", "wet": "no"}]}"#, "records[1]"),
    ] {
        assert_refused(&address, body, 422, cause);
    }
}

#[test]
fn a_tables_classifier_answers_with_the_names_of_its_classes() {
    let address = start_with_parcels(&Schema::new("wet"));
    assert_eq!(describe(&address)["classes"], json!(["no", "yes"]));
    let (_, answer) = post(&address, r#"{"records": [{"size": 3, "grams": 4800}]}"#);
    let prediction = &answer["predictions"][0];
    assert_eq!(prediction["class"], "yes");
    assert!(prediction["probabilities"]["yes"].as_f64().unwrap() > 0.9, "{answer}");
}
