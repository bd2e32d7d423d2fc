//! Watching a run, and stopping it.

use std::sync::Mutex;

use gemmnet::Error;
use gemmnet::train::Control;

use crate::common::{assert_refused, assert_same_bits};
use crate::trainer::{data, network, trained, trainer};

fn stop_if(stop: bool) -> gemmnet::Result<Control> {
    Ok(if stop { Control::Stop } else { Control::Continue })
}

#[test]
fn callbacks_hear_of_every_step_and_epoch_in_order() {
    let log = Mutex::new(Vec::new());
    let note = |line: String| {
        log.lock().unwrap().push(line);
        Ok(Control::Continue)
    };
    let watching = trainer()
        .epochs(2)
        .on_step(|at, _| {
            note(format!("{}.{} {}/{}", at.epoch, at.step, at.rows_done, at.rows_per_epoch))
        })
        .on_epoch(|epoch, _| note(format!("end {}", epoch.epoch)));
    trained(watching, &data(11));
    let expected = ["1.1 8/11", "1.2 11/11", "end 1", "2.3 8/11", "2.4 11/11", "end 2"];
    assert_eq!(*log.lock().unwrap(), expected);
}

#[test]
fn a_run_stopped_at_any_step_goes_on_with_the_very_next_batch() {
    let mut unbroken = network();
    let expected = trainer().epochs(3).fit(&mut unbroken, &data(20)).unwrap();
    for last in 1..9 {
        let mut network = network();
        let mut stopping = trainer().epochs(3).on_step(|step, _| stop_if(step.step == last));
        let history = stopping.fit(&mut network, &data(20)).unwrap();
        assert!(history.was_interrupted());
        assert_eq!(history.epochs().len() as u64, last / 3);

        let rest = 3 - history.epochs().len();
        let history = stopping.epochs(rest).fit(&mut network, &data(20)).unwrap();
        assert_same_bits(&format!("stopped at step {last}"), &network, &unbroken);
        for (found, expected) in history.epochs().iter().zip(expected.epochs()) {
            assert_eq!((found.steps, found.loss), (expected.steps, expected.loss));
        }
    }
}

#[test]
fn an_epochs_callback_can_stop_the_run() {
    let stopping = trainer().epochs(9).on_epoch(|epoch, _| stop_if(epoch.epoch == 2));
    assert_same_bits(
        "stopped",
        &trained(stopping, &data(20)),
        &trained(trainer().epochs(2), &data(20)),
    );
}

#[test]
fn a_callbacks_error_ends_the_run_at_its_last_completed_step() {
    let mut failing = trainer().epochs(9).on_step(|step, _| match step.step {
        4 => Err(Error::other("the log is full")),
        _ => Ok(Control::Continue),
    });
    let mut network = network();
    assert_refused(failing.fit(&mut network, &data(20)), &["the log is full"]);
    let stopping = trainer().epochs(9).on_step(|step, _| stop_if(step.step == 4));
    assert_same_bits("failed", &network, &trained(stopping, &data(20)));
}
