//! Accepting connections until a signal comes.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::Router;
use gemmnet::{Error, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::connection::{self, Conditions};

/// Further connections wait in the system's backlog, as do those beyond the limit on open files.
const MAX_CONNECTIONS: usize = 2048;
const BACKLOG: u32 = 1024;
/// While there is no room for a connection, the listener looks again this often.
const RETRY: Duration = Duration::from_millis(50);

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|error| Error::other(format!("cannot listen on {address}: {error}")))
}

/// Serves until a signal, and then until the last request has its answer or a second signal comes.
pub async fn serve(listener: TcpListener, router: Router, timeout: Duration) -> Result<()> {
    let mut signals = Signals::new().map_err(Error::other)?;
    let address = listener.local_addr().map_err(Error::other)?;
    // The server is of use even if nobody reads its output.
    let _ = writeln!(io::stdout(), "listening on http://{address}");

    let conditions = watch::Sender::new(Conditions::new(timeout));
    let mut connections = JoinSet::new();
    loop {
        let has_room = connections.len() < MAX_CONNECTIONS;
        let accepted = async { if has_room { listener.accept().await.ok() } else { None } };
        tokio::select! {
            () = signals.next() => break,
            Some(_) = connections.join_next() => {}
            accepted = accepted => match accepted {
                Some((stream, _)) => {
                    let conditions = conditions.subscribe();
                    connections.spawn(connection::serve(stream, router.clone(), conditions));
                }
                None => {
                    conditions.send_modify(|own| own.last_crowded = Some(Instant::now()));
                    sleep(RETRY).await;
                }
            },
        }
    }

    drop(listener);
    conditions.send_modify(|own| own.is_closing = true);
    tokio::select! {
        _ = connections.join_all() => Ok(()),
        () = signals.next() => Err(Error::other("a second signal has ended the last requests")),
    }
}

/// SIGTERM and Ctrl-C.
struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
