use std::process::Command;

use tempfile::TempDir;

use crate::{take_turn, write_program};

/// A folder that serves as the whole PATH. Its programs print their calls, and install nothing.
fn machine(manager: &str, user_id: u32) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let program = |name, script: &str| write_program(folder.path(), name, script);
    program("id", &format!("echo {user_id}"));
    program("sudo", r#"printf 'sudo '; "$@""#);
    program("env", r#"shift; "$@""#);
    program("pkg-config", r#"[ -e "$PATH/installed" ]"#);
    let install = format!(r#"echo "ran {manager} $*"; : >"$PATH/installed""#);
    program(manager, &format!(r#"[ "$1" = --prefix ] && exit; {install}"#));
    folder
}

/// Whether the script succeeded, and all that it printed.
fn install(machine: &TempDir, need: &str) -> (bool, String) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install.sh");
    let mut command = Command::new("/bin/sh");
    command.args([script, need]).env_clear().env("PATH", machine.path());
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat());
    (output.status.success(), printed.unwrap())
}

#[test]
fn each_manager_installs_once_and_says_what() {
    let _turn = take_turn();
    for (manager, package) in [
        ("apt-get", "libopenblas-dev"),
        ("dnf", "openblas-devel"),
        ("pacman", "openblas"),
        ("brew", "openblas"),
    ] {
        for user_id in [0, 1000] {
            let machine = machine(manager, user_id);
            let (succeeded, said) = install(&machine, "openblas");
            let announcement = format!("Installing with {manager}: {package}");
            assert!(succeeded && said.starts_with(&announcement), "{said}");
            let call = said.lines().last().unwrap();
            assert!(call.contains("ran ") && call.contains(package), "{said}");
            assert_eq!(call.starts_with("sudo"), user_id != 0 && manager != "brew");
            assert_eq!(install(&machine, "openblas"), (true, String::new()));
        }
    }
}

#[test]
fn what_cannot_be_installed_is_explained() {
    let _turn = take_turn();
    let without_sudo = machine("dnf", 1000);
    std::fs::remove_file(without_sudo.path().join("sudo")).unwrap();
    for (machine, need, words) in [
        (without_sudo, "openblas", "as root, then try again: dnf install"),
        (machine("zypper", 0), "openblas", "no apt-get, dnf, pacman or brew"),
        (machine("dnf", 0), "mpi", "still not found"),
        (machine("dnf", 0), "cuda", "no need named 'cuda'"),
    ] {
        let (succeeded, said) = install(&machine, need);
        assert!(!succeeded && said.contains(words), "{said}");
    }
}
