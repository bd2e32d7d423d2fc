//! TensorBoard's file format: `Event` messages in TFRecord frames.
//!
//! The messages have those fields of `event.proto` and `summary.proto` that scalars need.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prost::Message;

use crate::error::{Error, Result};

/// From this version on, a reader finds restarts by their `SessionLog`.
const FILE_VERSION: &str = "brain.Event:2";
const SESSION_START: i32 = 1;
/// A step's record fits in this many bytes, however large the step's number grows.
const RECORD_CAPACITY: usize = 256;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// One point of a curve.
#[derive(Message)]
pub(super) struct Scalar {
    #[prost(string, tag = "1")]
    pub tag: String,
    /// The schema has this in a `oneof`, so even a zero must be written.
    #[prost(float, optional, tag = "2")]
    pub value: Option<f32>,
}

pub(super) struct EventFile {
    file: File,
    path: PathBuf,
    record: Vec<u8>,
}

impl EventFile {
    /// Starts a new file in a folder. A reader then drops what earlier files there hold from
    /// `first_step` on, as a run that was killed after its last checkpoint leaves it.
    pub fn create(folder: &Path, first_step: u64) -> Result<Self> {
        fs::create_dir_all(folder).map_err(|cause| Error::io(folder, cause))?;
        // A reader takes the files in the order of their names.
        let time = now();
        let path = folder.join(format!(
            "events.out.tfevents.{:010}.{:09}.{}",
            time.as_secs(),
            time.subsec_nanos(),
            std::process::id()
        ));
        let file = File::create_new(&path).map_err(|cause| Error::io(&path, cause))?;
        let mut created = Self { file, path, record: Vec::with_capacity(RECORD_CAPACITY) };
        let file_version = Some(FILE_VERSION.to_owned());
        created.write(&mut Event { file_version, ..Event::default() })?;
        let session_log = Some(SessionLog { status: SESSION_START });
        created.write(&mut Event { step: first_step, session_log, ..Event::default() })?;
        Ok(created)
    }

    /// Appends the scalars of a step. It gives them back, so that their memory can be used again.
    pub fn write_scalars(&mut self, step: u64, scalars: Vec<Scalar>) -> Result<Vec<Scalar>> {
        let summary = Some(Summary { values: scalars });
        let mut event = Event { step, summary, ..Event::default() };
        self.write(&mut event)?;
        Ok(event.summary.unwrap_or_default().values)
    }

    /// Each record goes out in one write, so a reader sees it at once.
    fn write(&mut self, event: &mut Event) -> Result<()> {
        event.wall_time = now().as_secs_f64();
        let length = (event.encoded_len() as u64).to_le_bytes();
        self.record.clear();
        self.record.extend(length);
        self.record.extend(masked_checksum(&length));
        let start = self.record.len();
        event.encode(&mut self.record).map_err(Error::other)?;
        let checksum = masked_checksum(&self.record[start..]);
        self.record.extend(checksum);
        self.file.write_all(&self.record).map_err(|cause| Error::io(&self.path, cause))
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
