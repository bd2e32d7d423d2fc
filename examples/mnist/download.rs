//! Fetches files into a cache, and trusts only those with the right SHA-256.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use atomic_write_file::AtomicWriteFile;
use gemmnet::{Error, Result};
use sha2::{Digest, Sha256};
use ureq::Agent;

const MIRRORS: [&str; 2] = [
    "https://ossci-datasets.s3.amazonaws.com/mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist",
];

/// Each file's name and SHA-256.
const FILES: [(&str, &str); 4] = [
    (
        "train-images-idx3-ubyte.gz",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    (
        "train-labels-idx1-ubyte.gz",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    (
        "t10k-images-idx3-ubyte.gz",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    (
        "t10k-labels-idx1-ubyte.gz",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
];

/// Above the largest file's 9.9 MB.
const MOST_BYTES: u64 = 16 << 20;

/// Returns the folder that now holds MNIST's four files.
pub fn mnist() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| Error::other("there is no home folder: set XDG_CACHE_HOME"))?;
    let folder = cache.join("gemmnet").join("mnist");
    let config = Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_global(Some(Duration::from_secs(600)));
    let agent = config.build().new_agent();
    for (name, sha256) in FILES {
        fetch(&agent, &MIRRORS, name, sha256, &folder)?;
    }
    Ok(folder)
}

/// Unless `folder` has a good copy of the file, gets one from the first mirror that does.
pub fn fetch(
    agent: &Agent,
    mirrors: &[&str],
    name: &str,
    sha256: &str,
    folder: &Path,
) -> Result<()> {
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|cached| checksum(&cached) == sha256) {
        return Ok(());
    }
    let mut failures = String::new();
    for mirror in mirrors {
        let url = format!("{mirror}/{name}");
        eprintln!("downloading {url}");
        let problem = match get(agent, &url) {
            Ok(bytes) if checksum(&bytes) == sha256 => {
                let unwritable = |cause| Error::other(format!("{}: {cause}", path.display()));
                return store(folder, &path, &bytes).map_err(unwritable);
            }
            Ok(bytes) => format!("expected SHA-256 {sha256}, found {}", checksum(&bytes)),
            Err(cause) => cause.to_string(),
        };
        failures += &format!("\n  {url}: {problem}");
    }
    Err(Error::other(format!(
        "no mirror gave {name}; get MNIST's four files another way and pass --data DIR{failures}"
    )))
}

fn get(agent: &Agent, url: &str) -> Result<Vec<u8>, ureq::Error> {
    agent.get(url).call()?.body_mut().with_config().limit(MOST_BYTES).read_to_vec()
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn store(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(bytes)?;
    file.commit()
}
