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

/// Returns the number and the text of each line that is not blank.
pub fn lines(path: &Path) -> Result<(Vec<usize>, Vec<String>)> {
    let bytes = fs::read(path).map_err(|cause| wrong(path, cause))?;
    // A byte order mark makes this UTF-16 instead.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(wrong(path, "it is not text in UTF-8: save it as that"));
    }
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.trim().to_owned()));
    let (numbers, lines): (Vec<_>, Vec<_>) = lines.filter(|(_, line)| !line.is_empty()).unzip();
    if lines.is_empty() { Err(wrong(path, "it holds no text")) } else { Ok((numbers, lines)) }
}

/// Lists the pictures in a folder that has a subfolder for each class.
pub fn pictures(folder: &Path) -> Result<Labelled> {
    let pictures = ImageFolder::open(folder)?;
    if let Some(notice) = pictures.notice() {
        eprintln!("notice: {}: {notice}", folder.display());
    }
    Labelled::picture_folder(&pictures)
}
