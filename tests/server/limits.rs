//! Requests that are too large or too many, and clients that leave or stall.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use gemmnet::Network;
use serde_json::json;

use crate::models::{
    COMPLETIONS, PREDICT, endless_completion, endless_prediction, serve_deep_attention,
    serve_long_llama, serve_network, steps, with,
};
use crate::process::{Answer, Server, at_once, head, wait_until};

const ONE_ROW: &str = r#"{"inputs": {"input": [[0, 0]]}}"#;

fn serve_thousand_classes(flags: &[&str]) -> Server {
    serve_network(&Network::mlp(&[2, 1000]).build().unwrap(), flags)
}

fn rows(count: usize) -> String {
    json!({"inputs": {"input": vec![[0, 0]; count]}}).to_string()
}

#[track_caller]
fn assert_closed(mut stream: TcpStream) {
    match stream.read(&mut [0]) {
        Ok(count) => assert_eq!(count, 0),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }
}

#[test]
fn zeros_within_120_brackets_take_no_memory() {
    let server = serve_thousand_classes(&[]);
    let before = server.megabytes("VmHWM");
    let array = format!("{}{}0{}", "[".repeat(120), "0,".repeat(400_000), "]".repeat(120));
    let answer = server.post(PREDICT, format!(r#"{{"inputs": {{"input": {array}}}}}"#));
    answer.assert_refused(422, "at most 6 axes");
    assert!(server.megabytes("VmHWM") < before + 20.0);
}

#[test]
fn an_answer_that_would_not_fit_is_refused_before_any_work() {
    let server = serve_thousand_classes(&[]);
    server.post(PREDICT, rows(170_000)).assert_refused(413, "ask for less");
    assert_eq!(server.metric("batch_size_count"), 0.0);
    server.post(PREDICT, ONE_ROW).json();
}

#[test]
fn two_clients_that_hang_up_on_very_long_inputs_hold_nobody_up() {
    let server = serve_deep_attention(&[]);
    let clients = [0, 1].map(|_| server.send(PREDICT, endless_prediction()));
    server.wait_for("queued_requests", 2.0);
    server.wait_for("running_inputs", 1.0);
    drop(clients);
    let answer = server.post(PREDICT, steps(1)).json();
    assert_eq!(answer["outputs"]["y"], json!([[[1.0, 0.0, 0.0, 2.0]]]));
    assert_eq!(server.count(PREDICT, 499), 2.0);
    server.wait_for("queued_bytes", 0.0);

    // A single layer of this input would take minutes, and nothing could interrupt it.
    server.post(PREDICT, steps(100_000)).assert_refused(413, "--max-layer-work");
}

#[test]
fn a_reply_ends_when_its_client_hangs_up() {
    let server = serve_long_llama(&["--max-replies", "1"]);
    let long_prompt = json!({"prompt": "x".repeat(500_000), "max_tokens": 1});
    let streaming = with(endless_completion(), json!({"stream": true}));
    for request in [endless_completion(), streaming, long_prompt] {
        let client = server.send(COMPLETIONS, request);
        server.wait_for("running_inputs", 1.0);
        drop(client);
        server.post(COMPLETIONS, json!({"prompt": "1", "max_tokens": 1})).json();
        server.wait_for("queued_bytes", 0.0);
    }
}

/// Lets this process open more files than the server may.
#[allow(unsafe_code)]
fn raise_limit_on_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a whole `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = limit.rlim_cur.max(4096);
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

/// Opens connections that send nothing, a part of a head, or a part of a large body.
fn stall(server: &Server, count: usize) -> Vec<TcpStream> {
    let start = head(PREDICT, 1_000_000) + "{";
    let lengths = [0, 20, start.len()].into_iter().cycle();
    lengths.take(count).map(|length| server.connect(&start.as_bytes()[..length])).collect()
}

#[test]
fn more_clients_than_files_stall_and_others_are_still_served() {
    raise_limit_on_files();
    // With this timeout, only making room can let the next client in.
    let server = serve_thousand_classes(&["--timeout", "3600"]);
    let stalled = stall(&server, 1030);
    server.post(PREDICT, ONE_ROW).json();
    drop(stalled);

    let server = serve_thousand_classes(&["--timeout", "2"]);
    let stalled = stall(&server, 1030);
    server.post(PREDICT, ONE_ROW).json();
    stalled.into_iter().for_each(assert_closed);
}

#[test]
fn a_client_that_trickles_or_never_reads_is_dropped() {
    let server = serve_thousand_classes(&["--timeout", "2"]);
    let mut trickling = server.connect(head(PREDICT, 1_000_000).as_bytes());
    wait_until(|| trickling.write_all(b" ").is_err());

    let _deaf = server.send(PREDICT, rows(2000));
    wait_until(|| server.count(PREDICT, 200) == 1.0);
    server.wait_for("queued_bytes", 0.0);
}

#[test]
fn a_client_may_wait_for_the_server_longer_than_the_timeout() {
    let server = serve_deep_attention(&["--timeout", "1"]);
    let blocker = server.send(PREDICT, endless_prediction());
    server.wait_for("running_inputs", 1.0);
    let waiting = server.send(PREDICT, steps(1));
    std::thread::sleep(Duration::from_secs(2));
    drop(blocker);
    Answer::read(&mut BufReader::new(waiting)).json();
}

#[test]
fn of_150_clients_with_a_megabyte_each_those_that_do_not_fit_get_429() {
    let server = serve_deep_attention(&["--timeout", "3600"]);
    let _blocker = server.send(PREDICT, endless_prediction());
    server.wait_for("running_inputs", 1.0);
    let before = server.megabytes("VmHWM");
    let request = json!({"inputs": {"x": vec![[[1, 0, 0, 2]]; 85_000]}}).to_string();
    let clients = at_once(150, |_| server.send(PREDICT, &request));
    wait_until(|| server.count(PREDICT, 429) + server.metric("queued_requests") == 151.0);
    wait_until(|| server.count(PREDICT, 429) >= 130.0);
    assert!(server.metric("queued_bytes") <= f64::from(128 << 20));
    assert!(server.megabytes("VmHWM") < before + 200.0);

    let has_answer = |client: &TcpStream| {
        client.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        client.peek(&mut [0]).is_ok()
    };
    let refused = Vec::from_iter(clients.into_iter().filter(has_answer));
    assert!((130..150).contains(&refused.len()), "{}", refused.len());
    for client in refused {
        Answer::read(&mut BufReader::new(client)).assert_refused(429, "queue is full");
    }
}

#[test]
fn a_full_queue_answers_429_until_there_is_room() {
    let server = serve_deep_attention(&["--max-requests", "1"]);
    let blocker = server.send(PREDICT, endless_prediction());
    server.wait_for("queued_requests", 1.0);
    let request = server.agent.post(server.url(PREDICT)).content_type("application/json");
    let response = request.send(steps(1).to_string()).unwrap();
    assert_eq!(response.headers()["retry-after"], "1");
    assert_eq!(Answer::from(response).assert_refused(429, "full")["type"], "rate_limit_error");
    assert_eq!(server.get("/health").json(), json!({"status": "ok"}));

    drop(blocker);
    server.wait_for("queued_requests", 0.0);
    server.post(PREDICT, steps(1)).json();
}
