//! One file's download, which resumes where it broke off and is checked before it gets its name.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::IgnoredAny;
use ureq::http::StatusCode;

use super::client::{self, Client, Failure, Prospect};
use crate::error::{Error, Result};
use crate::io::published::open_tensors;
use crate::models::files::folder;
use crate::models::files::side_files::MAX_BYTES;

const BLOCK_BYTES: usize = 1 << 16;
const WEB_PAGE: &str = "the answer is a web page, such as a proxy's or a login, and not the file";

/// Refuses what is at `path`, unless it is a whole file of the kind that `name` says.
pub(super) fn check_file(name: &str, path: &Path) -> Result<()> {
    if name.ends_with(".safetensors") {
        return open_tensors(path).map(drop);
    }
    let text = folder::read_text(path, MAX_BYTES)?;
    if is_web_page(text.as_bytes()) {
        return Err(Error::format(name, WEB_PAGE));
    }
    if name.ends_with(".json") {
        serde_json::from_str::<IgnoredAny>(&text).map_err(|cause| Error::format(name, cause))?;
    }
    Ok(())
}

fn is_web_page(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start();
    let starts_with =
        |tag: &[u8]| start.get(..tag.len()).is_some_and(|own| own.eq_ignore_ascii_case(tag));
    starts_with(b"<!doctype html") || starts_with(b"<html")
}

pub(super) struct Download<'a> {
    pub client: &'a Client,
    /// The file's name in the model.
    pub name: &'a str,
    /// Where the file lies on the Hub.
    pub source: &'a str,
    /// Where its bytes gather. They stay there after a failure, for the next download to go on from.
    pub partial: &'a Path,
    pub target: &'a Path,
}

impl Download<'_> {
    pub fn run(&self) -> Result<(), Failure> {
        for path in [self.partial, self.target] {
            folder::create(path.parent().expect("it lies in the cache"))
                .map_err(Failure::lasting)?;
        }
        let file = File::options().create(true).append(true).open(self.partial);
        let file = file.map_err(|cause| self.unwritable(cause))?;
        // Another process may be fetching the same file. Not every file system has locks.
        if file.lock().is_ok() && check_file(self.name, self.target).is_ok() {
            return Ok(());
        }
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
        let bar = ProgressBar::no_length()
            .with_style(style.expect("the template is valid"))
            .with_message(self.name.to_owned())
            .with_finish(ProgressFinish::AndClear);

        let mut furthest = self.length(&file)?;
        client::with_retries(|| {
            let Err(mut failure) = self.attempt(&file, &bar) else { return Ok(()) };
            let length = self.length(&file)?;
            if failure.prospect == Prospect::Passing && length > furthest {
                furthest = length;
                failure.prospect = Prospect::Progressing;
            }
            Err(failure)
        })?;
        file.sync_all().map_err(|cause| self.unwritable(cause))?;
        fs::rename(self.partial, self.target).map_err(|cause| self.unwritable(cause))
    }

    /// Appends the rest of the file to what is there.
    fn attempt(&self, mut file: &File, bar: &ProgressBar) -> Result<(), Failure> {
        let mut start = self.length(file)?;
        let response = self.client.get(self.source, start)?;
        let range = client::header(&response, "Content-Range").unwrap_or_default();
        let starts_over = response.status() == StatusCode::OK;
        if !starts_over && !range.starts_with(&format!("bytes {start}-")) {
            self.empty(file)?;
            return Err(Failure::passing("the server did not send the part that was asked for"));
        }
        let body = response.into_body();
        let length = body.content_length();
        let mut body = BufReader::with_capacity(BLOCK_BYTES, body.into_reader());
        if starts_over {
            if is_web_page(body.fill_buf().map_err(Failure::passing)?) {
                return Err(Failure::passing(WEB_PAGE));
            }
            self.empty(file)?;
            start = 0;
        }
        bar.set_position(start);
        length.into_iter().for_each(|length| bar.set_length(start.saturating_add(length)));

        let mut block = vec![0; BLOCK_BYTES];
        loop {
            let count = body.read(&mut block).map_err(Failure::passing)?;
            if count == 0 {
                break;
            }
            file.write_all(&block[..count]).map_err(|cause| self.unwritable(cause))?;
            bar.inc(count as u64);
        }
        check_file(self.name, self.partial).or_else(|damage| {
            self.empty(file)?;
            Err(Failure::passing(damage))
        })
    }

    fn length(&self, file: &File) -> Result<u64, Failure> {
        Ok(file.metadata().map_err(|cause| self.unwritable(cause))?.len())
    }

    fn empty(&self, file: &File) -> Result<(), Failure> {
        file.set_len(0).map_err(|cause| self.unwritable(cause))
    }

    fn unwritable(&self, cause: io::Error) -> Failure {
        Failure::lasting(Error::io(self.partial, cause))
    }
}
