//! Reads the user's lines and folders of pictures.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::{Error, Result};

/// Other files in a folder of pictures are left out, with a notice.
const PICTURE_EXTENSIONS: [&str; 9] =
    ["bmp", "gif", "jfif", "jpeg", "jpg", "png", "tif", "tiff", "webp"];

/// Examples, and the name of each one's class.
pub struct Labelled<T> {
    pub examples: Vec<T>,
    pub labels: Vec<String>,
}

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
pub fn pictures(folder: &Path) -> Result<Labelled<PathBuf>> {
    let (mut found, mut others) = (Labelled { examples: Vec::new(), labels: Vec::new() }, 0);
    for class in entries(folder)?.iter().filter(|entry| entry.is_dir()) {
        for file in entries(class)? {
            let extension = file.extension().unwrap_or_default();
            if PICTURE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                found.examples.push(file);
                found.labels.push(class.file_name().unwrap_or_default().display().to_string());
            } else {
                others += 1;
            }
        }
    }
    if found.examples.is_empty() {
        return Err(wrong(folder, "expected a subfolder of pictures for each class"));
    }
    if others > 0 {
        eprintln!(
            "notice: {}: left out {others} whose names end in none of {}",
            folder.display(),
            PICTURE_EXTENSIONS.join(", ")
        );
    }
    Ok(found)
}

/// Lists what is not hidden in a folder, in the order of the names.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|cause| wrong(folder, cause))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}
