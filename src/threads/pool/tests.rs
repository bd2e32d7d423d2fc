use std::panic::{catch_unwind, panic_any};
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use super::{MAX_THREADS, run};

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        panic!("the payload was dropped");
    }
}

#[test]
fn a_payload_whose_drop_panics_ends_no_job_early_and_no_worker() {
    // Each of the three threads is the slow one in turn, so both the caller and a worker come to
    // drop a payload while another thread is still at work.
    for slow in 0..3 {
        let all_started = Barrier::new(3);
        let finished = AtomicUsize::new(0);
        let task = |index: usize| {
            all_started.wait();
            thread::sleep(Duration::from_millis(20 * ((index + 2 - slow) % 3) as u64));
            finished.fetch_add(1, SeqCst);
            panic_any(PanicsWhenDropped);
        };
        // With every worker allowed, two are idle whatever the other tests do.
        let payload = catch_unwind(|| run(3, MAX_THREADS, 3, &task)).unwrap_err();
        let is_the_tasks_own = payload.is::<PanicsWhenDropped>();
        std::mem::forget(payload);
        assert_eq!(finished.load(SeqCst), 3);
        assert!(is_the_tasks_own);
    }
}
