//! `gemmnet transcribe`.

use std::fs;

use crate::shell::Shell;
use crate::tasks::folders::fixture;

const TRANSCRIBE: &str = "transcribe #encoder-decoders/whisper";

#[test]
fn each_segment_is_printed_from_a_file_or_a_pipe() {
    let shell = Shell::new();
    let timed = shell.run(&format!("{TRANSCRIBE} #speech.flac --timestamps"));
    assert_eq!(timed.lines()[0], "0.04\t0.68\tk");
    let sound = fs::read(fixture("speech.flac")).unwrap();
    assert_eq!(timed.column(2), shell.pipe(&sound, TRANSCRIBE).lines());
    let first = &shell.pipe(&sound, &format!("{TRANSCRIBE} - --json")).json()[0];
    assert!(first["start"] == 0.04 && first["end"] == 0.68 && first["text"] == "k", "{first}");
}

#[test]
fn a_damaged_file_and_an_unknown_language_are_named() {
    let shell = Shell::new();
    shell.assert_refused(&format!("{TRANSCRIBE} #speech.flac --language xx"), "`xx`");
    shell.write("cut.wav", b"RIFF");
    shell.assert_refused("transcribe no/model cut.wav", "cut.wav");
    shell.assert_refused(TRANSCRIBE, "standard input");
}
