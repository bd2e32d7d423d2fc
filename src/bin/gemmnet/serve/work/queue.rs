//! Jobs that wait for the model's thread, for as long as their clients do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use gemmnet::{Error, Result};

use super::lock;

/// As much as a main thread has, on which the same model would run in any other subcommand.
const STACK_BYTES: usize = 8 << 20;

/// The sender of a request, as the model's thread sees it.
#[derive(Clone, Default)]
pub struct Client(Arc<AtomicBool>);

impl Client {
    pub fn has_left(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Entry<J> {
    pub job: J,
    pub client: Client,
}

pub struct Queue<J> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J> {
    entries: VecDeque<Entry<J>>,
    is_closed: bool,
}

impl<J> Queue<J> {
    /// Waits for a job, and returns false if none will ever come.
    pub fn wait(&self) -> bool {
        let is_idle = |state: &mut State<J>| state.entries.is_empty() && !state.is_closed;
        let state = self.changed.wait_while(lock(&self.state), is_idle);
        !state.unwrap_or_else(PoisonError::into_inner).is_closed
    }

    /// Takes the oldest job, if there is one and it is wanted.
    pub fn pop_if(&self, is_wanted: impl FnOnce(&J) -> bool) -> Option<Entry<J>> {
        lock(&self.state).entries.pop_front_if(|entry| is_wanted(&entry.job))
    }

    /// Puts a job behind all others, unless its client has left.
    pub fn push(&self, entry: Entry<J>) {
        let mut state = lock(&self.state);
        if !entry.client.has_left() {
            state.entries.push_back(entry);
        }
        drop(state);
        self.changed.notify_one();
    }
}

/// A thread and its queue. Dropping it waits for the thread, which must not be in OpenBLAS when the
/// process ends.
pub struct Worker<J> {
    queue: Arc<Queue<J>>,
    thread: Option<JoinHandle<()>>,
}

impl<J: Send + 'static> Worker<J> {
    pub fn spawn(work: impl FnOnce(&Queue<J>) + Send + 'static) -> Result<Self> {
        let state = State { entries: VecDeque::new(), is_closed: false };
        let queue = Arc::new(Queue { state: Mutex::new(state), changed: Condvar::new() });
        let own_queue = Arc::clone(&queue);
        let builder = thread::Builder::new().name("model".to_owned()).stack_size(STACK_BYTES);
        let thread = builder.spawn(move || work(&own_queue)).map_err(Error::other)?;
        Ok(Self { queue, thread: Some(thread) })
    }

    /// Queues the jobs of one request.
    pub fn submit(&self, jobs: impl IntoIterator<Item = J>) -> Presence<J> {
        let client = Client::default();
        for job in jobs {
            self.queue.push(Entry { job, client: client.clone() });
        }
        Presence { queue: Arc::clone(&self.queue), client }
    }
}

impl<J> Drop for Worker<J> {
    fn drop(&mut self) {
        lock(&self.queue.state).is_closed = true;
        self.queue.changed.notify_one();
        // The hook has already reported any panic.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Shows that a client still waits. Dropping it frees the client's jobs, or interrupts them.
#[must_use = "the jobs end when this is dropped"]
pub struct Presence<J> {
    queue: Arc<Queue<J>>,
    client: Client,
}

impl<J> Drop for Presence<J> {
    fn drop(&mut self) {
        self.client.0.store(true, Ordering::Relaxed);
        lock(&self.queue.state).entries.retain(|entry| !entry.client.has_left());
    }
}
