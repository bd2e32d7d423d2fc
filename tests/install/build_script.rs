use std::process::Command;

use crate::{take_turn, write_program};

#[path = "../../build.rs"]
mod script;

#[test]
#[ignore = "the other tests run it in a process of its own, with cargo's variables"]
fn run() {
    script::main();
}

/// The errors and warnings of build.rs. Its pkg-config knows this version, or no OpenBLAS at all.
fn messages(version: Option<&str>, linker: &str, variables: &[(&str, &str)]) -> String {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let pkg_config = version.map_or("exit 1".to_owned(), |version| {
        format!(r#"case "$*" in *--modversion*) echo {version};; esac"#)
    });
    let host = Command::new("rustc").arg("--print=host-tuple").output();
    let host = String::from_utf8(host.unwrap().stdout).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["build_script::run", "--exact", "--ignored", "--nocapture"])
        .env("PKG_CONFIG", write_program(folder, "pkg-config", &pkg_config))
        .env("RUSTC_LINKER", write_program(folder, "linker", linker))
        .env("OUT_DIR", folder)
        .envs([("RUSTC", "rustc"), ("HOST", host.trim()), ("TARGET", host.trim())])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
    let is_message = |line: &&str| line.contains("cargo::error") || line.contains("cargo::warning");
    printed.lines().filter(is_message).collect()
}

const LINKER_WITHOUT_OPENBLAS: &str = r#"case "$*" in *-lopenblas*) exit 1;; esac; exec cc "$@""#;

/// A linker whose programs answer as this version of OpenBLAS would.
fn linker_with(version: &str) -> String {
    format!(
        r#"while [ "$1" != -o ]; do shift; done
        printf '#!/bin/sh\necho OpenBLAS {version} DYNAMIC_ARCH' >"$2"; chmod +x "$2""#
    )
}

#[test]
fn a_missing_library_gets_the_install_command() {
    let said = messages(None, LINKER_WITHOUT_OPENBLAS, &[]);
    assert!(said.contains("cargo::error=OpenBLAS was not found"), "{said}");
    assert!(said.contains("apt-get install libopenblas-dev"), "{said}");
}

#[test]
fn an_old_library_is_named() {
    for said in [messages(Some("0.3.9"), "exit 1", &[]), messages(None, &linker_with("0.3.9"), &[])]
    {
        assert!(said.contains("error=OpenBLAS 0.3.9 is too old"), "{said}");
    }
}

#[test]
fn a_new_enough_library_passes_in_silence() {
    for version in ["0.3.21", "0.3.28.dev", "1.0.0"] {
        assert_eq!(messages(Some(version), "exit 1", &[]), "");
    }
    assert_eq!(messages(None, &linker_with("0.3.21"), &[]), "");
}

#[test]
fn doubt_is_only_a_warning() {
    for said in [
        messages(Some("unknown"), "exit 1", &[]),
        messages(None, "exit 1", &[]),
        messages(None, &linker_with("0.3.9"), &[("HOST", "another")]),
    ] {
        assert!(said.contains("warning=cannot tell") && !said.contains("error"), "{said}");
    }
}

#[test]
fn docs_rs_hears_nothing() {
    assert_eq!(messages(None, LINKER_WITHOUT_OPENBLAS, &[("DOCS_RS", "1")]), "");
}
