//! OpenAI's own Python client works with nothing but the server's address.

use std::process::Command;

use gemmnet::tasks::Transcriber;
use serde_json::json;

use crate::completions::turn;
use crate::process::Server;
use crate::speech::WHISPER;
use crate::tasks::cases::{find, tiny_model};
use crate::tasks::folders::fixture;

#[test]
#[ignore = "needs Python with openai: run `make interop`"]
fn openais_client_embeds_chats_streams_and_transcribes() {
    let flags = ["--api-key", "sesame", "--name", "owner/tiny"];
    let embedder = Server::start(tiny_model("dense").path(), &flags);
    let generator = Server::start(fixture("decoders/llama"), &flags);
    let transcriber = Server::start(fixture(WHISPER), &flags);

    let embedding = find("tiny.json", "dense");
    let speech = fixture("speech.flac");
    let transcript = Transcriber::load(fixture(WHISPER)).unwrap().transcribe(&speech).unwrap();
    let cases = json!({
        "embeddings": {
            "url": embedder.url("/v1"),
            "texts": embedding["inputs"],
            "vectors": embedding["expected"],
        },
        "chat": {
            "url": generator.url("/v1"),
            "messages": turn(0).messages,
            "replies": [turn(0).reply, turn(1).reply],
            "next": turn(1).messages.last(),
        },
        "speech": {"url": transcriber.url("/v1"), "file": speech, "text": transcript.text},
    });
    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let mut client = Command::new(python);
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/openai_client.py"));
    // A proxy in the environment would not reach this machine's loopback interface.
    client.arg(cases.to_string()).env("no_proxy", "127.0.0.1");
    assert!(client.status().unwrap().success());
}
