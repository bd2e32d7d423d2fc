//! Finds out what kind of examples a file or a folder holds, and reads them.

use std::fs::File;
use std::io;
use std::path::Path;

use gemmnet::Result;
use gemmnet::data::ImageFolder;
use gemmnet::tasks::{Conversations, Labelled};
use tempfile::NamedTempFile;

use super::json_lines;
use super::table::TextFlags;
use crate::io::{is_stdin, stderr, wrong};

pub const NEGATIVES_UNUSED: &str =
    "`negative` is not used: the other pairs of each batch are the negatives";

/// Two texts that belong together.
pub type Pair = (String, String);

pub enum Data {
    /// Texts or pictures with labels, or texts with entities.
    Labelled {
        examples: Labelled,
        test: Option<Labelled>,
    },
    Pairs(Vec<Pair>),
    Conversations(Conversations),
}

impl Data {
    /// Reads the examples, and any labelled ones to test on.
    pub fn read(path: &Path, test_path: Option<&Path>, flags: &TextFlags) -> Result<Self> {
        let copy = copy_of_pipe(path)?;
        let test_copy = test_path.map(copy_of_pipe).transpose()?.flatten();
        let path = copy.as_ref().map_or(path, NamedTempFile::path);
        let test_path = test_copy.as_ref().map(NamedTempFile::path).or(test_path);

        let data = if !path.is_dir() && !json_lines::is_in(path) {
            Self::of_table(path, test_path, flags)?
        } else if *flags != TextFlags::default() {
            return Err(wrong(path, "it is no CSV file, so the options for one do not apply"));
        } else if path.is_dir() {
            Self::Labelled { examples: pictures(path)?, test: test_path.map(pictures).transpose()? }
        } else {
            json_lines::read(path, test_path)?
        };
        if let (Self::Labelled { examples, test: Some(test) }, Some(path)) = (&data, test_path) {
            check_labels(path, test, examples)?;
        }
        Ok(data)
    }

    fn of_table(path: &Path, test_path: Option<&Path>, flags: &TextFlags) -> Result<Self> {
        let table = flags.open(path)?;
        if let Some(pairs) = flags.pairs(path, &table)? {
            return Ok(Self::Pairs(pairs));
        }
        let (layout, examples) = flags.labelled(path, table)?;
        let test = test_path.map(|path| layout.read(path)).transpose()?;
        stderr::say(format_args!(
            "texts from `{}`, labels from `{}`",
            layout.text_column, layout.label_column
        ));
        Ok(Self::Labelled { examples, test })
    }
}

/// Copies what can be read only once, since the data is read first for its kind.
fn copy_of_pipe(path: &Path) -> Result<Option<NamedTempFile>> {
    if !is_stdin(path) && (path.is_file() || path.is_dir()) {
        return Ok(None);
    }
    let copy = || -> io::Result<_> {
        let mut copy = NamedTempFile::with_prefix("piped-data-")?;
        match is_stdin(path) {
            true => io::copy(&mut io::stdin(), &mut copy)?,
            false => io::copy(&mut File::open(path)?, &mut copy)?,
        };
        Ok(Some(copy))
    };
    copy().map_err(|cause| wrong(path, cause))
}

/// Lists the pictures in a folder that has a subfolder for each class.
fn pictures(folder: &Path) -> Result<Labelled> {
    let pictures = ImageFolder::open(folder)?;
    if let Some(notice) = pictures.notice() {
        stderr::notify_about(folder, &notice);
    }
    Labelled::picture_folder(&pictures)
}

/// Refuses now a test that the tuned model could not take.
fn check_labels(path: &Path, test: &Labelled, train: &Labelled) -> Result<()> {
    match test.labels().iter().find(|label| !train.labels().contains(label)) {
        Some(label) => Err(wrong(path, format!("no training example has the label {label:?}"))),
        None => Ok(()),
    }
}
