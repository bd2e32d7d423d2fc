//! A server in a process of its own, which may have 1,024 open files and 4 GB of address space.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body};

/// This only keeps a test that has failed from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    /// The host and the port.
    pub address: String,
    pub agent: Agent,
    process: Child,
    stdout: BufReader<ChildStdout>,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    pub text: String,
}

/// How a server has ended.
pub struct Exit {
    pub status: ExitStatus,
    /// All that it has printed but its address.
    pub log: String,
}

/// Returns the command `gemmnet serve`, within the limits.
pub fn command(model: impl AsRef<OsStr>, flags: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 1024 && ulimit -v 4000000 && exec "$@""#, "sh"]);
    command.args([env!("CARGO_BIN_EXE_gemmnet"), "serve"]).arg(model).args(flags);
    // Each thread takes address space, so a machine's cores must not decide their number.
    command.args(["--threads", "2"]).env("OPENBLAS_NUM_THREADS", "1");
    command.env("HF_HUB_OFFLINE", "1").env_remove("GEMMNET_API_KEY");
    command
}

impl Server {
    /// Starts a server on a free port.
    pub fn start(model: impl AsRef<OsStr>, flags: &[&str]) -> Self {
        Self::of(command(model, flags).args(["--port", "0"]))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().into();
        let address = line.trim().strip_prefix("listening on http://").unwrap_or_default().into();
        let server = Self { address, agent, process, stdout };
        assert!(!server.address.is_empty(), "{line}{}", server.wait().log);
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.agent.get(self.url(path)).call().unwrap().into()
    }

    pub fn post(&self, path: &str, json: impl ToString) -> Answer {
        self.post_as(path, "application/json", json.to_string().as_bytes())
    }

    pub fn post_as(&self, path: &str, content_type: &str, body: &[u8]) -> Answer {
        self.agent.post(self.url(path)).content_type(content_type).send(body).unwrap().into()
    }

    /// Opens a connection, and sends these bytes.
    pub fn connect(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }

    /// Sends a request, and leaves its answer unread. Dropping the stream hangs up.
    pub fn send(&self, path: &str, json: impl ToString) -> TcpStream {
        let body = json.to_string();
        self.connect((head(path, body.len()) + &body).as_bytes())
    }

    /// Returns the sum of the metrics whose name and labels start so, after `gemmnet_`.
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").text;
        let lines = text.lines().filter(|line| line.starts_with(&format!("gemmnet_{name}")));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Returns the number of requests to a route that have ended with this status.
    pub fn count(&self, path: &str, status: u16) -> f64 {
        self.metric(&format!(r#"requests_total{{route="{path}",status="{status}"}}"#))
    }

    #[track_caller]
    pub fn wait_for(&self, metric: &str, value: f64) {
        wait_until(|| self.metric(metric) == value);
    }

    /// Returns a line of the process's status in `/proc`, such as `VmHWM` for its peak, in megabytes.
    pub fn megabytes(&self, name: &str) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    pub fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn wait(mut self) -> Exit {
        wait_until(|| self.process.try_wait().unwrap().is_some());
        let mut log = String::new();
        self.stdout.read_to_string(&mut log).unwrap();
        self.process.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        Exit { status: self.process.wait().unwrap(), log }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Returns the head of a request whose JSON has so many bytes.
pub fn head(path: &str, length: usize) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {length}\r\n\r\n"
    )
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Calls `client` with each number below `count`, each on a thread of its own.
pub fn at_once<T: Send>(count: usize, client: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let client = &client;
        let threads = Vec::from_iter((0..count).map(|number| scope.spawn(move || client(number))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

impl From<Response<Body>> for Answer {
    fn from(mut response: Response<Body>) -> Self {
        let text = std::io::read_to_string(response.body_mut().as_reader()).unwrap();
        Self { status: response.status().as_u16(), text }
    }
}

impl Answer {
    /// Reads one answer of a stated length from a connection.
    pub fn read(stream: &mut impl BufRead) -> Self {
        let lines = stream.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let text = std::io::read_to_string(stream.take(length.parse().unwrap())).unwrap();
        Self { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), text }
    }

    /// Returns the JSON of an answer that must be no refusal.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// Checks that this is a refusal in OpenAI's form that names its cause, and returns the error.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        let error = serde_json::from_str::<Value>(&self.text).unwrap()["error"].take();
        let keys = Vec::from_iter(error.as_object().unwrap().keys());
        assert_eq!(keys, ["code", "message", "param", "type"]);
        assert!(error["message"].as_str().unwrap().contains(cause), "{error} lacks {cause}");
        error
    }
}
