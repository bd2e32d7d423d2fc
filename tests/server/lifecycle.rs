//! Starting and ending, the key, and what the server prints.

use std::io::{BufReader, Read};
use std::process::Command;

use serde_json::json;

use crate::models::{CHAT, COMPLETIONS, EMBEDDINGS, endless_completion, serve_long_llama};
use crate::process::{Answer, Server, command};
use crate::tasks::folders::fixture;

#[track_caller]
fn assert_fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && message.contains(cause), "{message}");
}

/// Sends SIGTERM, and waits until the server has closed a connection that was idle.
fn terminate(server: &Server) {
    let mut idle =
        BufReader::new(server.connect(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"));
    Answer::read(&mut idle).json();
    server.terminate();
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let bert = fixture("bert");
    // The model is missing too, so this server could never listen for long.
    assert_fails(&mut command("none.onnx", &["--host", "0.0.0.0"]), "needs a key");
    assert_fails(command(&bert, &["--port", "0"]).env("GEMMNET_API_KEY", ""), "--api-key");
    assert_fails(&mut command("none.onnx", &["--port", "0"]), "none.onnx: No such file");
    assert_fails(&mut command(&bert, &["--port", "0", "--task", "rerank"]), "cannot rerank");

    let server = Server::start(&bert, &[]);
    assert!(server.address.starts_with("127.0.0.1:"));
    assert_fails(&mut command(&bert, &["--address", &server.address]), "cannot listen");
}

#[test]
fn with_a_key_only_health_is_open() {
    let mut command = command(fixture("bert"), &["--address", "127.0.0.1:0"]);
    let server = Server::of(command.env("GEMMNET_API_KEY", "sesame"));
    server.get("/health").json();
    for path in ["/", "/metrics", "/v1/models", "/nothing"] {
        server.get(path).assert_refused(401, "key");
    }
    for (credentials, status) in
        [("Bearer sesame", 200), ("Bearer sesam", 401), ("Bearer sesame!", 401), ("sesame", 401)]
    {
        let request = server.agent.post(server.url(EMBEDDINGS)).content_type("application/json");
        let response = request.header("Authorization", credentials).send(r#"{"input": "a"}"#);
        assert_eq!(response.unwrap().status(), status, "{credentials}");
    }
}

#[test]
fn sigterm_finishes_what_was_accepted_and_no_text_is_printed() {
    let server = serve_long_llama(&["--max-replies", "1", "--timeout", "3600"]);
    server.post(CHAT, json!({"messages": "my secret"})).assert_refused(400, "my secret");
    server.get("/my-secret").assert_refused(404, "no such route");
    assert!(!server.get("/metrics").text.contains("secret"));

    let blocker = server.send(COMPLETIONS, endless_completion());
    server.wait_for("running_inputs", 1.0);
    let waiting = server.send(COMPLETIONS, json!({"prompt": "my secret", "max_tokens": 9}));
    server.wait_for("queued_requests", 2.0);
    terminate(&server);
    drop(blocker);

    let answer = Answer::read(&mut BufReader::new(waiting)).json();
    assert_eq!(answer["usage"]["completion_tokens"], 9);
    let exit = server.wait();
    assert!(exit.status.success());
    assert_eq!(exit.log, "");
}

#[test]
fn a_second_signal_ends_the_last_requests() {
    let server = serve_long_llama(&["--timeout", "3600"]);
    let _endless = server.send(COMPLETIONS, endless_completion());
    server.wait_for("running_inputs", 1.0);
    terminate(&server);
    server.terminate();
    let exit = server.wait();
    assert_eq!(exit.status.code(), Some(1));
    assert!(exit.log.contains("second signal"), "{}", exit.log);
}
