//! Reads the user's lines and folders of pictures.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use gemmnet::data::ImageFolder;
use gemmnet::tasks::Labelled;
use gemmnet::{Error, Result};

pub fn wrong(path: &Path, problem: impl Display) -> Error {
    Error::other(format!("{}: {problem}", path.display()))
}

/// A line of a file, without white space at its ends.
pub struct Line {
    /// The first line has the number 1.
    pub number: usize,
    pub text: String,
}

impl AsRef<str> for Line {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// Returns the lines that are not blank.
pub fn lines(path: &Path) -> Result<Vec<Line>> {
    let bytes = fs::read(path).map_err(|cause| wrong(path, cause))?;
    // A byte order mark makes this UTF-16 instead.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(wrong(path, "it is not text in UTF-8: save it as that"));
    }
    let text = text.replace("\r\n", "\n");
    let numbered = (1..).zip(text.split(['\n', '\r']));
    let lines = numbered.map(|(number, line)| Line { number, text: line.trim().to_owned() });
    let lines: Vec<_> = lines.filter(|line| !line.text.is_empty()).collect();
    if lines.is_empty() { Err(wrong(path, "it holds no text")) } else { Ok(lines) }
}

/// Lists the pictures in a folder that has a subfolder for each class.
pub fn pictures(folder: &Path) -> Result<Labelled> {
    let pictures = ImageFolder::open(folder)?;
    if let Some(notice) = pictures.notice() {
        eprintln!("notice: {}: {notice}", folder.display());
    }
    Labelled::picture_folder(&pictures)
}
