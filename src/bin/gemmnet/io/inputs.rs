//! The texts or pictures that `embed` and `classify` take.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::Result;

use super::lines::Lines;
use super::{STDIN, is_stdin, wrong};

/// Answers are printed after each group of so many pictures.
const PICTURES_PER_GROUP: usize = 64;
/// No picture may take more memory than this, so no file of one can be longer.
const MAX_PICTURE_BYTES: u64 = 512 << 20;

#[derive(Args)]
pub struct Inputs {
    /// Files with a text on each line or, for a model of pictures, pictures; - is standard input
    #[arg(value_name = "FILE", default_value = STDIN)]
    files: Vec<PathBuf>,
    /// A text in place of any file, which may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["files", "list"])]
    text: Vec<String>,
    /// Takes the paths of the pictures from the lines of this file
    #[arg(long, alias = "file", value_name = "FILE", conflicts_with = "files")]
    list: Option<PathBuf>,
}

/// Some pictures to answer together.
pub enum Pictures<'a> {
    Files(&'a [PathBuf]),
    /// The bytes of one picture's file, from standard input.
    Piped(&'a [u8]),
}

impl Inputs {
    /// Returns the files that the user has named.
    pub fn paths(&self) -> &[PathBuf] {
        self.list.as_ref().map_or(&self.files, std::slice::from_ref)
    }

    /// Gives `work` the texts in groups, in their order.
    pub fn texts(&self, mut work: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
        if !self.text.is_empty() {
            return work(&self.text);
        }
        self.paths().iter().try_for_each(|path| Lines::open(path)?.in_groups(&mut work))
    }

    /// Gives `work` the pictures in groups, in their order.
    pub fn pictures(&self, mut work: impl FnMut(Pictures<'_>) -> Result<()>) -> Result<()> {
        if !self.text.is_empty() {
            return Err(gemmnet::Error::other("this model reads pictures, and --text is a text"));
        }
        if let Some(list) = &self.list {
            return Lines::open(list)?.in_groups(|lines| {
                let named = lines.iter().filter(|line| !line.trim().is_empty());
                in_groups(&named.map(PathBuf::from).collect::<Vec<_>>(), &mut work)
            });
        }
        for run in self.files.chunk_by(|one, next| !is_stdin(one) && !is_stdin(next)) {
            match is_stdin(&run[0]) {
                true => work(Pictures::Piped(&piped_picture(&run[0])?))?,
                false => in_groups(run, &mut work)?,
            }
        }
        Ok(())
    }
}

/// Refuses a file that is not there, before any model is downloaded.
pub fn check_exists(path: &Path) -> Result<()> {
    if is_stdin(path) {
        return Ok(());
    }
    match fs::metadata(path).map_err(|cause| wrong(path, cause))?.is_dir() {
        true => Err(wrong(path, "it is a folder: name the files in it")),
        false => Ok(()),
    }
}

fn in_groups(paths: &[PathBuf], work: impl FnMut(Pictures<'_>) -> Result<()>) -> Result<()> {
    paths.chunks(PICTURES_PER_GROUP).map(Pictures::Files).try_for_each(work)
}

fn piped_picture(stdin: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_PICTURE_BYTES + 1).read_to_end(&mut bytes);
    match read.map_err(|cause| wrong(stdin, cause))? as u64 > MAX_PICTURE_BYTES {
        true => Err(wrong(stdin, format_args!("it is longer than {MAX_PICTURE_BYTES} bytes"))),
        false => Ok(bytes),
    }
}
