//! Finding the pictures in a folder that has a folder for each class.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

const EXTENSIONS: [&str; 9] = ["bmp", "gif", "jfif", "jpeg", "jpg", "png", "tif", "tiff", "webp"];

/// The pictures of a folder. Classes and files are in the order of their names.
#[derive(Clone, Default)]
pub(super) struct Listing {
    pub paths: Vec<PathBuf>,
    /// The class of each path, or none for files that were given as a list.
    pub labels: Vec<usize>,
    pub classes: Vec<String>,
    /// The number of files in the classes' folders that are not named as pictures are.
    pub other_files: usize,
}

impl Listing {
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let mut listing = Self::default();
        for class in entries(folder, 1) {
            let class = class?;
            if class.file_type().is_dir() {
                listing.add_class(&class)?;
            }
        }
        if listing.classes.is_empty() {
            let problem = "it must have a folder of pictures for each class, and has no folder";
            return Err(Error::format(folder.display(), problem));
        }
        listing.paths.shrink_to_fit();
        listing.labels.shrink_to_fit();
        Ok(listing)
    }

    /// Says how many files were left out, if any were.
    pub fn notice(&self) -> Option<String> {
        let count = Some(self.other_files).filter(|&count| count > 0)?;
        Some(format!("left out {count} whose names end in none of {}", EXTENSIONS.join(", ")))
    }

    fn add_class(&mut self, folder: &DirEntry) -> Result<()> {
        let refusal = |problem| Error::format(folder.path().display(), problem);
        let name = folder.file_name().to_str();
        let name = name.ok_or_else(|| refusal("the name of a class must be UTF-8".to_owned()))?;
        let count_before = self.paths.len();
        for entry in entries(folder.path(), usize::MAX) {
            let entry = entry?;
            if entry.file_type().is_file() && is_picture(entry.path()) {
                self.paths.push(entry.path().to_owned());
            } else if entry.file_type().is_file() {
                self.other_files += 1;
            }
        }
        if self.paths.len() == count_before {
            let extensions = EXTENSIONS.join(", ");
            return Err(refusal(format!(
                "this class has no file that ends in one of {extensions}"
            )));
        }
        self.labels.resize(self.paths.len(), self.classes.len());
        self.classes.push(name.to_owned());
        Ok(())
    }
}

/// Iterates over what a folder holds down to some depth, through links, and without hidden names.
fn entries(folder: &Path, depth: usize) -> impl Iterator<Item = Result<DirEntry>> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).follow_links(true);
    walk.sort_by_file_name().into_iter().filter_entry(is_visible).map(|entry| {
        entry.map_err(|error| {
            let path = error.path().unwrap_or(folder).to_owned();
            match error.into_io_error() {
                Some(cause) => Error::io(&path, cause),
                None => Error::format(path.display(), "it links to a folder that holds it"),
            }
        })
    })
}

fn is_picture(path: &Path) -> bool {
    let is_known = |own: &OsStr| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known));
    path.extension().is_some_and(is_known)
}
