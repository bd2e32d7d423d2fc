//! `gemmnet serve`: a model behind HTTP.
//!
//! One thread speaks to all clients (`http`) and reads their requests (`routes`). Another runs the
//! model, on the requests that have gathered meanwhile (`work`).

mod fields;
mod http;
mod metrics;
mod model;
mod options;
mod refusal;
mod routes;
mod work;

use gemmnet::{Error, Result};

use crate::io::stderr;
use metrics::Metrics;
pub use options::Options;
use work::Setup;

/// Serves a model until a signal comes, and then finishes the requests that it has accepted.
pub fn run(options: Options, threads: Option<usize>) -> Result<()> {
    let address = options.address()?;
    let metrics = Metrics::default();
    let setup = Setup::new(threads, &metrics);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::other)?.block_on(async {
        // A port that is taken should not wait for a download.
        let listener = http::listen(address)?;
        let service = model::open(&options, setup)?;
        let router = http::router(service, &options, metrics);
        hide_texts_of_panics();
        http::serve(listener, router, options.timeout()).await
    })
}

/// A panic's message may quote a client's text, so only its place is printed.
fn hide_texts_of_panics() {
    std::panic::set_hook(Box::new(|panic| {
        if let Some(place) = panic.location() {
            stderr::say(format_args!("error: a request has met a bug at {place}"));
        }
    }));
}
