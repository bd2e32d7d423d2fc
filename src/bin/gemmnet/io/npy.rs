//! Writes a matrix as NumPy's `.npy` file, some rows at a time.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use gemmnet::Result;
use gemmnet::ndarray::Array2;

use super::{outputs, wrong};

/// The magic string, and the version 1.0.
const START: &[u8] = b"\x93NUMPY\x01\x00";
/// Any shape fits into this, so the header can be filled in last. The values then start at byte 128.
const DICTIONARY_BYTES: u16 = 118;

/// A file that takes its name only once it is [finished](Self::finish).
pub struct NpyFile {
    path: PathBuf,
    file: AtomicWriteFile,
    rows: usize,
    columns: usize,
}

impl NpyFile {
    pub fn create(path: &Path, columns: usize) -> Result<Self> {
        let mut npy =
            Self { path: path.to_owned(), file: outputs::create(path)?, rows: 0, columns };
        npy.write_header().map_err(|cause| wrong(path, cause))?;
        Ok(npy)
    }

    pub fn append(&mut self, rows: &Array2<f32>) -> Result<()> {
        self.rows += rows.nrows();
        let bytes: Vec<_> = rows.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.file.write_all(&bytes).map_err(|cause| wrong(&self.path, cause))
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<usize> {
        let written = self.write_header().and_then(|()| self.file.commit());
        written.map_err(|cause| wrong(&self.path, cause))?;
        Ok(self.rows)
    }

    fn write_header(&mut self) -> io::Result<()> {
        let shape = (self.rows, self.columns);
        let dictionary =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape:?}, }}");
        let width = usize::from(DICTIONARY_BYTES) - 1;
        let padded = format!("{dictionary:width$}\n");
        self.file.rewind()?;
        self.file.write_all(&[START, &DICTIONARY_BYTES.to_le_bytes(), padded.as_bytes()].concat())
    }
}
