//! The variables that steer a download, which mean what they do in Python's `huggingface_hub`.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use crate::error::{Error, Result};

const DEFAULT_TIMEOUT_SECONDS: u32 = 10;

pub(super) fn endpoint() -> String {
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
    endpoint.trim_end_matches('/').to_owned()
}

pub(super) fn is_offline() -> bool {
    is_true(variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE")))
}

/// Returns how long the Hub may be silent when it is asked for a model's files.
pub(super) fn listing_timeout() -> Duration {
    timeout("HF_HUB_ETAG_TIMEOUT")
}

/// Returns how long a download may be silent.
pub(super) fn download_timeout() -> Duration {
    timeout("HF_HUB_DOWNLOAD_TIMEOUT")
}

pub(super) fn cache_folder() -> Result<PathBuf> {
    let given = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
    let cache = given.or_else(|| Some(home()?.join("hub")));
    cache.ok_or_else(|| Error::invalid("there is no home folder for the cache: set HF_HOME"))
}

/// Returns the user's token, from a variable or from the file that `hf auth login` writes.
pub(super) fn token() -> Option<String> {
    if is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
        return None;
    }
    let file = || path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
    let token = given.or_else(|| fs::read_to_string(file()?).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn timeout(name: &str) -> Duration {
    let seconds = variable(name).and_then(|value| value.trim().parse().ok());
    Duration::from_secs(
        seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS).into(),
    )
}

/// Returns a variable's path. No shell has expanded it if it was set in a Dockerfile or a service.
fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(expand_variables(&variable(name)?));
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

/// Replaces each `$NAME` and `${NAME}` by the variable's value, if it has one.
fn expand_variables(text: &str) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = braced.unwrap_or_else(|| part.split_at(end.unwrap_or(part.len())));
        match env::var(name) {
            Ok(value) => expanded.extend([&value, rest]),
            Err(_) => expanded.extend(["$", part]),
        }
    }
    expanded
}
