//! Ctrl-C pauses the training after its step, so that the checkpoint is written. At any other time,
//! or when it comes again, it ends the program at once.

use std::process;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gemmnet::train::Control;
use gemmnet::{Error, Result, Trainer};

use crate::INTERRUPTED;
use crate::io::stderr;

/// One Ctrl-C comes twice where a wrapper such as `timeout` passes it on.
const ECHO: Duration = Duration::from_millis(500);

static CAN_PAUSE: AtomicBool = AtomicBool::new(false);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// The run has ended at Ctrl-C, with its checkpoint written.
#[derive(Debug, thiserror::Error)]
#[error("paused: run the same command to go on")]
pub struct Interrupted;

pub fn listen() -> Result<()> {
    let mut pressed: Option<Instant> = None;
    let on_ctrl_c = move || {
        if pressed.is_some_and(|time| time.elapsed() < ECHO) {
            return;
        }
        pressed = Some(Instant::now());
        if !CAN_PAUSE.swap(false, SeqCst) {
            process::exit(INTERRUPTED.into());
        }
        IS_PAUSED.store(true, SeqCst);
        stderr::say("pausing after this step; Ctrl-C again ends it at once");
    };
    ctrlc::set_handler(on_ctrl_c).map_err(Error::other)
}

/// Takes a trainer that is about to start.
pub fn pause_on_ctrl_c(trainer: Trainer<'_>) -> Trainer<'_> {
    CAN_PAUSE.store(true, SeqCst);
    trainer
        .on_step(|_, _| Ok(if IS_PAUSED.load(SeqCst) { Control::Stop } else { Control::Continue }))
}

/// Notes that the training has returned, and fails if it was only paused.
pub fn end_training() -> Result<()> {
    match CAN_PAUSE.swap(false, SeqCst) {
        true => Ok(()),
        false => Err(Error::other(Interrupted)),
    }
}
