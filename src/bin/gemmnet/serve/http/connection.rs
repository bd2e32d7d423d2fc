//! One client's connection, from its first byte to its end.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::pace::{Pace, PacedStream};

/// This bounds a request's head, and what an idle connection holds.
const BUFFER_BYTES: usize = 64 << 10;
/// A connection looks at its client's pace this often.
const CHECK: Duration = Duration::from_millis(250);
/// While others wait for a connection, a client that stalls gets only this long.
const CROWDED_TIMEOUT: Duration = Duration::from_secs(1);

/// What the listener tells all connections.
#[derive(Clone, Copy)]
pub struct Conditions {
    timeout: Duration,
    /// When there was last no room for a connection.
    pub last_crowded: Option<Instant>,
    pub is_closing: bool,
}

impl Conditions {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, last_crowded: None, is_closing: false }
    }

    fn patience(self) -> Duration {
        let is_crowded = self.last_crowded.is_some_and(|time| time.elapsed() < CROWDED_TIMEOUT);
        if is_crowded { CROWDED_TIMEOUT } else { self.timeout }
    }
}

/// Answers a client's requests. If it leaves, hyper drops the request under way, which frees its work.
pub async fn serve(mut stream: TcpStream, router: Router, conditions: watch::Receiver<Conditions>) {
    // A streamed token should not wait for the next. Without this option it is merely slower.
    let _ = stream.set_nodelay(true);
    let pace = Arc::new(Pace::new());
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        pace.restart();
        request.extensions_mut().insert(Arc::clone(&pace));
        router.call(request)
    });
    {
        let io = TokioIo::new(PacedStream { stream: &mut stream, pace: &pace });
        let mut builder = http1::Builder::new();
        let mut connection = pin!(builder.max_buf_size(BUFFER_BYTES).serve_connection(io, service));
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => break,
                () = sleep(CHECK) => {}
            }
            let conditions = *conditions.borrow();
            if pace.lag() > conditions.patience() {
                return;
            }
            if conditions.is_closing {
                connection.as_mut().graceful_shutdown();
            }
        }
    }
    let patience = conditions.borrow().patience();
    let _ = timeout(patience, discard_the_rest(&stream)).await;
}

/// Reads for as long as a client goes on sending. Closing on unread bytes would reset the connection,
/// and the client would never see why its request was refused.
async fn discard_the_rest(stream: &TcpStream) {
    while let Ok(Ok(())) = timeout(CROWDED_TIMEOUT / 2, stream.readable()).await {
        match stream.try_read(&mut [0; 1 << 14]) {
            Ok(1..) => tokio::task::coop::consume_budget().await,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
