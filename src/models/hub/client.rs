//! Requests to the Hub, which time out, follow redirects and are tried again.

use std::fmt::Display;
use std::thread;
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::environment;

const MAX_REDIRECTS: usize = 10;
/// These are the pauses before each further attempt.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];

/// Why an attempt came to nothing.
pub(super) struct Failure {
    pub cause: String,
    pub prospect: Prospect,
}

/// What another attempt may bring.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prospect {
    /// It would fail in the same way.
    Hopeless,
    /// The network or the server may have recovered.
    Passing,
    /// This attempt got further than any before it.
    Progressing,
}

impl Failure {
    pub fn lasting(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), prospect: Prospect::Hopeless }
    }

    pub fn passing(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), prospect: Prospect::Passing }
    }
}

/// Repeats an attempt until it succeeds, or has failed a few times in a row without progress.
pub(super) fn with_retries<T>(
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut pauses = PAUSES.iter();
    loop {
        let failure = match attempt() {
            Err(failure) if failure.prospect != Prospect::Hopeless => failure,
            result => return result,
        };
        if failure.prospect == Prospect::Progressing {
            pauses = PAUSES.iter();
        }
        thread::sleep(*pauses.next().ok_or(failure)?);
    }
}

pub(super) struct Client {
    endpoint: String,
    token: Option<String>,
    agent: Agent,
}

impl Client {
    /// Makes a client that gives up on a server which is silent for so long.
    pub fn new(timeout: Duration) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout))
            .http_status_as_error(false)
            // ureq would either drop the token at each redirect, or pass it on to other ports.
            .max_redirects(0);
        Self {
            endpoint: environment::endpoint(),
            token: environment::token(),
            agent: config.build().new_agent(),
        }
    }

    /// Asks for what lies at a path of the Hub, from the byte `start` on. Only the Hub gets the token.
    pub fn get(&self, path: &str, start: u64) -> Result<Response<Body>, Failure> {
        let mut url = parse(&format!("{}/{path}", self.endpoint))?;
        let hub = origin(&url);
        for _ in 0..MAX_REDIRECTS {
            // A range counts the bytes that are sent, so they must not be compressed.
            let mut request = self.agent.get(&url).header("Accept-Encoding", "identity");
            if start > 0 {
                request = request.header("Range", format!("bytes={start}-"));
            }
            if let Some(token) = self.token.as_ref().filter(|_| origin(&url) == hub) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(Failure::passing)?;
            match header(&response, "Location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = resolve(&url, location)?,
                None => return check_status(response),
            }
        }
        Err(Failure::lasting(format_args!("there are more than {MAX_REDIRECTS} redirects")))
    }
}

pub(super) fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn check_status(response: Response<Body>) -> Result<Response<Body>, Failure> {
    match response.status().as_u16() {
        // The last answers a range that starts past the end, which the download sorts out.
        200 | 206 | 416 => Ok(response),
        status @ (401 | 403 | 404) => Err(Failure::lasting(format_args!(
            "there is no such folder, and no such model or revision unless it needs HF_TOKEN (status {status})"
        ))),
        status @ (408 | 429 | 500..) => Err(Failure::passing(format_args!("status {status}"))),
        status => Err(Failure::lasting(format_args!("status {status}"))),
    }
}

fn parse(url: &str) -> Result<Uri, Failure> {
    let parsed = url.parse::<Uri>().ok().filter(|url| url.scheme().is_some());
    parsed.ok_or_else(|| Failure::lasting(format_args!("{url:?} is not a URL")))
}

/// Returns the scheme, the host and any port.
fn origin(url: &Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    format!("{}://{authority}", url.scheme_str().unwrap_or_default()).to_lowercase()
}

/// Returns the URL that a redirect from `base` leads to.
fn resolve(base: &Uri, location: &str) -> Result<Uri, Failure> {
    let folder = base.path().rsplit_once('/').map_or("", |(folder, _)| folder);
    parse(&match location {
        _ if location.starts_with("//") => {
            format!("{}:{location}", base.scheme_str().unwrap_or_default())
        }
        _ if location.starts_with('/') => format!("{}{location}", origin(base)),
        _ if parse(location).is_ok() => location.to_owned(),
        _ => format!("{}{folder}/{location}", origin(base)),
    })
}
