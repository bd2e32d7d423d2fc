//! The thread that runs the model, and the queue before it.

mod batcher;
mod decoder;
mod queue;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::available_parallelism;

use gemmnet::{Error, Result};

use super::metrics::Metrics;
pub use batcher::{Batched, Batcher};
pub use decoder::{Decoder, Ending, Event, Order, Prompt, Replies};
use queue::Client;

/// What the model's thread needs beside the model.
pub struct Setup {
    pub threads: usize,
    metrics: Metrics,
    /// The clients of the pass that is under way.
    audience: Arc<Mutex<Vec<Client>>>,
}

/// The error of a pass that panicked.
#[derive(Debug, thiserror::Error)]
#[error("the request has met a bug in gemmnet")]
pub struct Panic;

impl Setup {
    pub fn new(threads: Option<usize>, metrics: &Metrics) -> Self {
        let threads = threads.unwrap_or_else(|| available_parallelism().map_or(1, usize::from));
        Self { threads, metrics: metrics.clone(), audience: Arc::default() }
    }

    /// Returns the condition on which the model should give up a pass: all its clients have left.
    pub fn is_deserted(&self) -> impl Fn() -> bool + Send + Sync + 'static {
        let audience = Arc::clone(&self.audience);
        move || {
            let clients = lock(&audience);
            !clients.is_empty() && clients.iter().all(Client::has_left)
        }
    }

    /// Does some work for these clients. A panic becomes an error, so that the server goes on.
    fn work_for<T>(&self, clients: Vec<Client>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        *lock(&self.audience) = clients;
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::other(Panic)))
    }

    /// Does such work on a batch of `size` inputs, which the metrics count.
    fn run_batch<T>(
        &self,
        clients: Vec<Client>,
        size: usize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.metrics.batch_size.observe(size as f64);
        self.metrics.running_inputs.set(size as i64);
        let outcome = self.work_for(clients, work);
        self.metrics.running_inputs.set(0);
        outcome
    }
}

/// Nothing under these locks is left half done by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
