//! Requests that any of OpenAI's routes refuses.

use serde_json::json;

use crate::models::{EMBEDDINGS, serve_fixture};
use crate::process::{Answer, Server};
use crate::tasks::folders::fixture;

#[test]
fn each_fault_gets_an_error_in_openais_form_and_the_server_goes_on() {
    let server = serve_fixture("bert");
    for (body, status, cause) in [
        (r#"{"input": "a"#.to_owned(), 400, "not JSON"),
        (r#"["a"]"#.to_owned(), 400, "a JSON object"),
        ("{}".to_owned(), 400, "`input`: this parameter is required"),
        (r#"{"input": []}"#.to_owned(), 400, "empty"),
        (r#"{"input": ["a", null]}"#.to_owned(), 400, "input[1]"),
        (r#"{"input": "\ud800"}"#.to_owned(), 400, "input[0]"),
        (json!({"input": vec!["a"; 2049]}).to_string(), 400, "at most 2048"),
        (r#"{"input": "a", "dimensions": 4}"#.to_owned(), 400, "only 12"),
        (r#"{"input": "a", "encoding_format": "int8"}"#.to_owned(), 400, "base64"),
        (r#"{"input": "a", "normalize": true}"#.to_owned(), 400, "`normalize`"),
        (json!({"input": "a".repeat(20 << 20)}).to_string(), 413, "--max-request-bytes"),
    ] {
        server.post(EMBEDDINGS, body).assert_refused(status, cause);
        server.post(EMBEDDINGS, json!({"input": "a"})).json();
    }
    server.post_as(EMBEDDINGS, "text/plain", b"{}").assert_refused(415, "application/json");
    server
        .post_as(EMBEDDINGS, "application/json", b"{\"\xff\": 1}")
        .assert_refused(400, "not JSON");
    server.post("/v1/embeddings?dimensions=4", json!({"input": "a"})).assert_refused(400, "URL");
    server.get(EMBEDDINGS).assert_refused(405, "GET");
    server.post("/v1/rerank", json!({})).assert_refused(404, EMBEDDINGS);

    // A body in chunks states no length.
    let mut endless = std::io::Read::take(std::io::repeat(b' '), 5 << 20);
    let request = server.agent.post(server.url(EMBEDDINGS)).content_type("application/json");
    let answer = Answer::from(request.send(ureq::SendBody::from_reader(&mut endless)).unwrap());
    answer.assert_refused(413, "--max-request-bytes");
}

#[test]
fn a_request_for_another_model_is_refused() {
    let server = Server::start(fixture("bert"), &["--name", "me/first", "--name", "second"]);
    assert_eq!(server.get("/v1/models").json()["data"][0]["id"], "me/first");
    for name in ["me/first", "second", "bert", fixture("bert").to_str().unwrap()] {
        let answer = server.post(EMBEDDINGS, json!({"model": name, "input": "a"}));
        assert_eq!(answer.json()["model"], "me/first");
    }
    assert_eq!(server.get("/v1/models/me/first").json()["id"], "me/first");
    let answer = server.post(EMBEDDINGS, json!({"model": "other", "input": "a"}));
    assert_eq!(answer.assert_refused(404, "--name")["code"], "model_not_found");
    server.get("/v1/models/other").assert_refused(404, "me/first");
}
