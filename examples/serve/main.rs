//! Serves a model file over HTTP.
//!
//! ```sh
//! cargo run --release --features serve --example serve -- model.safetensors
//! curl localhost:8080/predict --json '{"inputs": {"input": [[0.5, -1.0]]}}'
//! ```
//!
//! A table's model takes records instead:
//!
//! ```sh
//! curl localhost:8080/predict --json '{"records": [{"size": 86, "town": "Oslo", "age": null}]}'
//! ```

mod arrays;
mod nested;
mod records;
mod routes;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::available_parallelism;

use clap::Parser;
use gemmnet::Network;
use tokio::net::TcpListener;

/// Answers `POST /predict` with a model's predictions, and `GET /` with what the model takes and gives.
#[derive(Parser)]
struct Options {
    /// A file that `Network::save` or `TableModel::save` wrote.
    model: PathBuf,
    /// Where to listen. There is no authentication, so the default is this machine alone.
    #[arg(long, default_value = "127.0.0.1:8080")]
    address: SocketAddr,
    /// The size in bytes past which a request is refused.
    #[arg(long, default_value_t = 1 << 20)]
    max_request_bytes: usize,
}

fn main() -> ExitCode {
    match serve(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut network = Network::load(&options.model)?;
    network.optimize_for_serving()?;
    let router = routes::router(network, options.max_request_bytes)?;
    // Each prediction takes one core, and requests beyond the cores wait their turn.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(available_parallelism()?.get())
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind(options.address)
            .await
            .map_err(|error| format!("cannot listen on {}: {error}", options.address))?;
        println!("listening on http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, router).await?)
    })
}
