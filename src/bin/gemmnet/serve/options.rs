//! The command line of `gemmnet serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use gemmnet::{Error, Result};

use super::model::Task;
use crate::model::WeightOptions;

#[derive(clap::Args)]
pub struct Options {
    /// A name on the Hugging Face Hub, a folder, a file that gemmnet saved, or an ONNX file
    pub(super) model: PathBuf,
    #[command(flatten)]
    pub(super) weights: WeightOptions,
    /// What to offer [default: the job of a folder's head, or `predict` for a file]
    #[arg(long)]
    pub(super) task: Option<Task>,
    /// A name by which requests may ask for the model, beside MODEL; repeat it for several
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<String>,
    /// The interface to listen on; any but loopback needs a key
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port to listen on, or 0 for any that is free
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The host and the port in one, such as 127.0.0.1:8080
    #[arg(long, conflicts_with_all = ["host", "port"])]
    address: Option<SocketAddr>,
    /// The key that clients must send as a bearer token
    #[arg(long, value_name = "KEY", env = "GEMMNET_API_KEY", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(super) api_key: Option<String>,
    /// The largest request [default: 1 MiB of numbers or records, 4 of text, 25 of pictures or sound]
    #[arg(long, value_name = "BYTES")]
    pub(super) max_request_bytes: Option<usize>,
    /// The memory for all requests and answers that are under way
    #[arg(long, value_name = "BYTES", default_value_t = 128 << 20)]
    pub(super) max_queue_bytes: usize,
    /// The most requests that are under way at once
    #[arg(long, value_name = "COUNT", default_value = "512")]
    pub(super) max_requests: NonZeroUsize,
    /// The most replies that a language model writes at once, each with a cache of its own
    #[arg(long, value_name = "COUNT", default_value = "16")]
    pub(super) max_replies: NonZeroUsize,
    /// The most multiplications that one layer may take for one example of /predict
    #[arg(long, value_name = "COUNT", default_value_t = 10_000_000_000)]
    pub(super) max_layer_work: u64,
    /// How long a client may neither send nor read while the server waits for it
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    timeout: NonZeroU32,
}

impl Options {
    /// Returns where to listen, unless that would let other machines in without a key.
    pub(super) fn address(&self) -> Result<SocketAddr> {
        let address = self.address.unwrap_or(SocketAddr::new(self.host, self.port));
        if self.api_key.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(Error::other(format!(
                "other machines can reach {address}, so the server needs a key: set \
                 GEMMNET_API_KEY or --api-key"
            )));
        }
        Ok(address)
    }

    /// Returns the names of the model, starting with the one that answers carry.
    pub(super) fn names(&self) -> Vec<String> {
        let own_names = [Some(self.model.as_os_str()), self.model.file_name()];
        let own_names = own_names.into_iter().flatten().map(|name| name.to_string_lossy().into());
        self.names.iter().cloned().chain(own_names).collect()
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.get().into())
    }
}
