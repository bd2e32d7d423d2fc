//! What all subcommands share: reading lines, closed pipes, and their flags.

use std::io;

use crate::shell::Shell;

const TEXT: &str = "the cat\n\n Zoë is here\nwhere is my card\n";

#[test]
fn a_file_gives_the_same_results_however_it_was_saved() {
    let shell = Shell::new();
    let classify = "classify #bert-classifier --json";
    let clean = shell.pipe(TEXT, classify);
    assert_eq!(
        Vec::from_iter(clean.json().iter().map(|own| &own["text"])),
        Vec::from_iter(TEXT.lines())
    );

    let windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 6] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        TEXT.replace('\n', "\r").into(),
        TEXT.trim_end().into(),
        TEXT.replace("where", "\u{feff}where").into(),
    ];
    for bytes in variants {
        shell.write("lines", &bytes);
        assert_eq!(shell.run(&format!("{classify} lines")).stdout, clean.stdout);
        assert_eq!(shell.pipe(&bytes, classify).stdout, clean.stdout);
    }
    shell.write("lines", TEXT.trim_end());
    assert_eq!(shell.run(&format!("{classify} lines lines")).stdout, clean.stdout.repeat(2));
}

#[test]
fn what_is_not_lines_of_text_is_refused() {
    let shell = Shell::new();
    shell.write("latin", b"cat\ncaf\xe9");
    shell.assert_refused("embed #bert latin", "latin: line 2: it is not text in UTF-8");
    shell.write("unmarked", b"c\0a\0t\0");
    shell.assert_refused("embed #bert unmarked", "line 1: it has a NUL byte");
    let endless = shell.try_to_pipe(vec![b'a'; (64 << 20) + 1], "embed #bert");
    assert!(endless.stderr.contains("standard input: line 1: it is longer than"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let shell = Shell::new();
    shell.write("lines", TEXT);
    shell.write("table", format!("x,y\n{}", "1.5,a\n2.5,b\n".repeat(10)));
    for words in [
        "embed #bert lines",
        "rerank #bert lines --query cat --cosine --json",
        "classify #bert-classifier lines",
        "generate #gpt2 --prompt cat",
        "transcribe #encoder-decoders/whisper #speech.flac",
        "table train table --target y --save model",
        "table predict model table",
        "inspect model",
        "completions bash",
    ] {
        let (_, closed) = io::pipe().unwrap();
        let output = shell.command(words).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}

#[test]
fn the_work_goes_on_if_nobody_reads_the_notices() {
    let (_, closed) = io::pipe().unwrap();
    let embed = "embed #bert --text the~cat~is~in --max-tokens 3";
    let output = Shell::new().command(embed).stderr(closed).output().unwrap();
    assert!(output.status.success() && !output.stdout.is_empty(), "{output:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = Shell::new().command("embed #bert --text cat").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: standard output: No space left"), "{output:?}");
}

#[test]
fn each_shell_has_completions() {
    for name in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = Shell::new().run(&format!("completions {name}")).stdout;
        assert!(script.contains("transcribe") && script.contains("max-tokens"), "{name}");
    }
}

#[test]
fn global_flags_may_come_first_and_are_checked() {
    let shell = Shell::new();
    assert_eq!(shell.run("--json --threads 2 embed #bert --text cat").json().len(), 1);
    shell.assert_refused("embed #bert --threads 0", "--threads");
}
