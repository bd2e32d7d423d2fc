use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::Duration;

use gemmnet::Error;
use gemmnet::train::Control;

use crate::{fit, trainer};

const WIPE_LINE: &str = "\r\x1b[2K";

/// Steps slow enough to be drawn, a line after the first epoch, and an error inside the second.
#[test]
#[ignore = "the other tests start it with a standard error of their choice"]
fn slow_run() {
    let slowed = trainer(2).on_step(|step, _| {
        std::thread::sleep(Duration::from_millis(60));
        if step.step == 8 { Err(Error::other("failed")) } else { Ok(Control::Continue) }
    });
    let printing = slowed.on_epoch(|_, _| {
        eprintln!("finished");
        Ok(Control::Continue)
    });
    let mut trainer = printing.progress_bar();
    eprintln!("{}", fit(&mut trainer).unwrap_err());
}

fn slow_run_command() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["progress_bar::slow_run", "--exact", "--ignored", "--nocapture"]);
    command.env("TERM", "xterm").env_remove("NO_COLOR");
    command
}

/// The two ends of a pseudo-terminal: the screen, and what a program writes to.
#[allow(unsafe_code)]
fn terminal() -> (File, File) {
    let (mut screen, mut device) = (0, 0);
    // SAFETY: the three settings may be null, and on success both descriptors are new and ours.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut device, null_mut(), null(), null()), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(device))
    }
}

#[test]
fn it_draws_on_a_terminal_only_and_is_wiped_before_others_print() {
    assert_eq!(slow_run_command().output().unwrap().stderr, b"finished\nfailed\n");

    let (mut screen, device) = terminal();
    assert!(slow_run_command().stderr(device).output().unwrap().status.success());
    let mut shown = Vec::new();
    // Linux ends a terminal's output with an error.
    screen.read_to_end(&mut shown).ok();
    let shown = String::from_utf8(shown).unwrap();
    for words in ["epoch 1", "epoch 2", "/40 rows, loss "] {
        assert!(shown.contains(words), "{shown:?}");
    }
    for line in ["finished", "failed"] {
        assert!(shown.contains(&format!("{WIPE_LINE}{line}\r\n")), "{shown:?}");
    }
}
