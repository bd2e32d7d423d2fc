//! How far a client lags behind what the server expects of it.
//!
//! The lag grows while the server waits for the client, and each byte that moves makes up for a little
//! of it. So one limit covers a client that is idle, one that sends a byte now and then, and one that
//! never reads its answer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A client that moves 10,000 bytes a second keeps up.
const TIME_PER_BYTE: Duration = Duration::from_micros(100);

pub struct Pace(Mutex<State>);

struct State {
    /// The client has kept up until this time.
    kept_up: Instant,
    /// The number of its requests that the server is working on.
    turns: usize,
    /// Whether the last write found the client's buffers full.
    is_blocked: bool,
}

/// While this lives the client waits for the server, and so does not fall behind.
pub struct ServersTurn(Arc<Pace>);

impl Pace {
    pub fn new() -> Self {
        Self(Mutex::new(State { kept_up: Instant::now(), turns: 0, is_blocked: false }))
    }

    pub fn lag(&self) -> Duration {
        let mut state = self.state();
        if state.turns > 0 && !state.is_blocked {
            state.kept_up = Instant::now();
        }
        state.kept_up.elapsed()
    }

    pub fn restart(&self) {
        self.state().kept_up = Instant::now();
    }

    pub fn servers_turn(self: Arc<Self>) -> ServersTurn {
        self.state().turns += 1;
        ServersTurn(self)
    }

    fn note_bytes(&self, count: usize) {
        let mut state = self.state();
        let credit = TIME_PER_BYTE * u32::try_from(count).unwrap_or(u32::MAX);
        state.kept_up = Instant::now().min(state.kept_up + credit);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ServersTurn {
    fn drop(&mut self) {
        self.0.state().turns -= 1;
        self.0.restart();
    }
}

/// A stream that reports its traffic to a [`Pace`].
pub struct PacedStream<'a> {
    pub stream: &'a mut TcpStream,
    pub pace: &'a Pace,
}

impl AsyncRead for PacedStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut *self.stream).poll_read(context, buffer);
        self.pace.note_bytes(buffer.filled().len() - before);
        outcome
    }
}

impl AsyncWrite for PacedStream<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut *self.stream).poll_write_vectored(context, slices);
        self.pace.state().is_blocked = outcome.is_pending();
        if let Poll::Ready(Ok(count)) = outcome {
            self.pace.note_bytes(count);
        }
        outcome
    }

    /// Otherwise hyper would copy each answer, and the copy would escape the quota.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(context)
    }
}
