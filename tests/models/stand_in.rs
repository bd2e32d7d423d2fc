//! A stand-in for the Hub on the loopback address, and a process that fetches from it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use gemmnet::models;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A process that has this variable fetches that model, and prints what came of it.
const NAME_TO_FETCH: &str = "GEMMNET_TEST_FETCH";
/// The model `own/tiny` lies here, below the home of the cache.
pub const SNAPSHOT: &str = "hub/models--own--tiny/snapshots/c0ffee";

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    /// The first byte that a `Range` asks for.
    pub start: usize,
    /// How many requests for this path came before.
    pub repeats: usize,
}

impl Request {
    fn read(client: &TcpStream, earlier: &Mutex<Vec<Self>>) -> Self {
        let lines = BufReader::new(client).lines().map(Result::unwrap);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |start: &str| lines.iter().find_map(|line| line.strip_prefix(start));
        let path = lines[0].split(' ').nth(1).unwrap().to_owned();
        let mut earlier = earlier.lock().unwrap();
        let request = Self {
            authorization: header("authorization: ").map(str::to_owned),
            start: header("range: bytes=")
                .map_or(0, |at| at.trim_end_matches('-').parse().unwrap()),
            repeats: earlier.iter().filter(|request| request.path == path).count(),
            path,
        };
        earlier.push(request.clone());
        request
    }

    pub fn file(&self) -> Option<&str> {
        Some(self.path.split_once("/resolve/c0ffee/")?.1)
    }

    pub fn is_for_weights(&self) -> bool {
        self.file() == Some("model.safetensors")
    }
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub header: Option<String>,
    pub body: Vec<u8>,
    /// Only so many bytes of the body are sent.
    pub cut: Option<usize>,
    /// The connection stays open, and nothing more comes.
    pub stalls: bool,
}

impl Reply {
    pub fn of(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// Sends not even a status.
    pub fn silence() -> Self {
        Self { stalls: true, ..Self::default() }
    }

    pub fn listing(files: &[&str]) -> Self {
        let siblings = Value::from_iter(files.iter().map(|file| json!({"rfilename": file})));
        Self::of(json!({"sha": "c0ffee", "siblings": siblings}).to_string())
    }

    /// Answers as the Hub would for a model with the files of this folder.
    pub fn from_folder(folder: &Path, request: &Request) -> Self {
        let Some(file) = request.file() else {
            let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
            let names = entries.map(|entry| match entry.path().is_dir() {
                true => format!("{}/config.json", entry.file_name().display()),
                false => entry.file_name().into_string().unwrap(),
            });
            return Self::listing(
                &Vec::from_iter(names).iter().map(|name| &**name).collect::<Vec<_>>(),
            );
        };
        let Ok(bytes) = fs::read(folder.join(file)) else { return Self::status(404) };
        if request.start == 0 {
            return Self::of(bytes);
        }
        let range =
            format!("Content-Range: bytes {}-{}/{}", request.start, bytes.len() - 1, bytes.len());
        Self { status: 206, header: Some(range), ..Self::of(&bytes[request.start..]) }
    }

    fn send(self, mut client: TcpStream) -> std::io::Result<()> {
        if self.status != 0 {
            let header = self.header.map_or(String::new(), |header| header + "\r\n");
            write!(client, "HTTP/1.1 {} X\r\nConnection: close\r\n{header}", self.status)?;
            write!(client, "Content-Length: {}\r\n\r\n", self.body.len())?;
            client.write_all(&self.body[..self.cut.unwrap_or(self.body.len())])?;
        }
        if self.stalls {
            // A client that never gives up must not hang the tests.
            client.set_read_timeout(Some(Duration::from_secs(40)))?;
            client.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

pub struct Hub {
    pub endpoint: String,
    /// The home of the user who fetches, which is also `HF_HOME`.
    pub home: TempDir,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    /// Starts the server. The process of [`fetch`](Self::fetch) runs the same test, and ends here.
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        if let Ok(name) = env::var(NAME_TO_FETCH) {
            crate::outside::register_all();
            println!("{:?}", models::fetch(name).map_err(|error| error.to_string()));
            std::process::exit(0);
        }
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", server.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        thread::spawn(move || {
            for client in server.incoming().map(Result::unwrap) {
                let reply = answer(&Request::read(&client, &log));
                thread::spawn(|| reply.send(client));
            }
        });
        Self { endpoint, home: tempfile::tempdir().unwrap(), requests }
    }

    pub fn snapshot(&self) -> PathBuf {
        self.home.path().join(SNAPSHOT)
    }

    /// Fetches a model, whose folder or error must hold `expected`. Returns the requests that it took.
    #[track_caller]
    pub fn fetch(&self, name: &str, variables: &[(&str, &str)], expected: &str) -> Vec<Request> {
        // Only a new process can be given variables safely.
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        child.env_clear().current_dir(&self.home);
        child.envs(env::vars().filter(|(name, _)| name.ends_with("LIBRARY_PATH")));
        child.env("HOME", self.home.path()).env("HF_HOME", self.home.path());
        child.env(NAME_TO_FETCH, name).env("HF_ENDPOINT", &self.endpoint);
        let printed = String::from_utf8(child.envs(variables.to_vec()).output().unwrap().stdout);
        assert!(printed.as_ref().unwrap().contains(expected), "{printed:?} lacks {expected:?}");
        self.take_requests()
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut *self.requests.lock().unwrap())
    }
}
