//! Rows that stay in a file until a batch needs them.
//!
//! They are fetched by positioned reads. A memory map would be a little faster, but another process
//! could end this one by cutting the file short.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use ndarray::{Dimension, IxDyn, indices};

use super::header::Header;
use super::number::{Encoded, Request};
use crate::array::RowSelection;
use crate::error::{Error, Result};

/// Rows are fetched and converted in pieces of about this size, which stay in the cache.
const PIECE_BYTES: usize = 128 << 10;
/// A file in Fortran order is rearranged in bands of at most this many bytes, or else of one row.
const BAND_BYTES: usize = 32 << 20;
/// A band has at most this many rows, so that a cache line of each stays in the cache.
const BAND_ROWS: usize = 4096;

/// An open file whose values lie row by row.
pub(super) struct RowFile {
    file: File,
    /// The first value lies this many bytes into the file.
    start: u64,
    /// Errors name this path.
    path: PathBuf,
}

impl RowFile {
    /// Takes over a file that stands at its first value, and whose size has been checked.
    pub fn new(mut file: File, header: &Header, path: &Path) -> Result<Self> {
        if !header.is_row_major() {
            file = copy_as_rows(file, header, path)?;
        }
        let start = file.stream_position().map_err(|cause| Error::io(path, cause))?;
        Ok(Self { file, start, path: path.to_owned() })
    }

    /// Fetches and converts the rows that `request` names.
    pub fn decode(&self, header: &Header, request: Request<'_>) -> Result<()> {
        match request {
            Request::Exact(row, to) => {
                self.decode_piece(header, &RowSelection::Span(row..row + 1), Request::Exact(0, to))
            }
            Request::Batch(rows, scaling, to) => {
                let width = header.row_width();
                let piece_rows = PIECE_BYTES.div_ceil(width * header.number_type.size);
                to.chunks_mut(piece_rows * width).enumerate().try_for_each(|(index, to)| {
                    let first = index * piece_rows;
                    let count = to.len() / width;
                    let request = Request::Batch(RowSelection::Span(0..count), scaling, to);
                    self.decode_piece(header, &rows.part(first..first + count), request)
                })
            }
        }
    }

    /// Fetches `rows`, and converts them by a request that numbers them from 0.
    fn decode_piece(
        &self,
        header: &Header,
        rows: &RowSelection<'_>,
        request: Request<'_>,
    ) -> Result<()> {
        thread_local!(static PIECE: RefCell<Vec<u8>> = RefCell::default());
        let shape = &[rows.len(), header.row_width()];
        let row_bytes = shape[1] * header.number_type.size;
        PIECE.with_borrow_mut(|piece| {
            let size = rows.len() * row_bytes;
            piece.resize(piece.len().max(size), 0);
            let bytes = &mut piece[..size];
            self.fetch(rows, row_bytes, bytes).map_err(|cause| read_error(&self.path, cause))?;
            (header.number_type.decode)(Encoded { bytes, shape, is_fortran: false }, request);
            Ok(())
        })
    }

    /// Fills `bytes` with `rows`, by one read for each run of neighbours.
    fn fetch(
        &self,
        rows: &RowSelection<'_>,
        row_bytes: usize,
        mut bytes: &mut [u8],
    ) -> io::Result<()> {
        let mut fetch_run = |first: usize, count: usize| {
            let run = bytes.split_off_mut(..count * row_bytes).expect("there is room for each row");
            read_exact_at(&self.file, run, self.start + first as u64 * row_bytes as u64)
        };
        match rows {
            RowSelection::Span(span) => fetch_run(span.start, span.len()),
            RowSelection::List(list) => list
                .chunk_by(|&row, &next| row.checked_add(1) == Some(next))
                .try_for_each(|run| fetch_run(run[0] as usize, run.len())),
        }
    }
}

/// Copies values in Fortran order to an unnamed temporary file, row by row. Fetching a shuffled
/// batch from the original would take one system call for each value.
fn copy_as_rows(file: File, header: &Header, path: &Path) -> Result<File> {
    let copy_error = |cause: io::Error| {
        let problem = format!(
            "it is in Fortran order, and its rows cannot be copied to {}: {cause}; \
             set TMPDIR, or save it after `ascontiguousarray`",
            std::env::temp_dir().display()
        );
        Error::io(path, io::Error::new(cause.kind(), problem))
    };
    let read_band = match header.number_type.size {
        1 => read_band::<1>,
        2 => read_band::<2>,
        4 => read_band::<4>,
        _ => read_band::<8>,
    };
    let rows = header.shape[0];
    let row_bytes = header.row_width() * header.number_type.size;
    let band_rows = (BAND_BYTES / row_bytes).clamp(1, BAND_ROWS).min(rows);
    let mut band = Vec::new();
    band.try_reserve_exact(band_rows * row_bytes).map_err(|cause| Error::io(path, cause.into()))?;

    let mut file = BufReader::new(file);
    let mut copy = tempfile::tempfile().map_err(copy_error)?;
    for first in (0..rows).step_by(band_rows) {
        band.resize(band_rows.min(rows - first) * row_bytes, 0);
        read_band(&mut file, header, &mut band).map_err(|cause| read_error(path, cause))?;
        copy.write_all(&band).map_err(copy_error)?;
    }
    copy.rewind().map_err(copy_error)?;
    Ok(copy)
}

/// Fills `band` with the next rows of a file in Fortran order. The file stands at the first row's
/// first value, and is left at that of the next band.
fn read_band<const SIZE: usize>(
    file: &mut BufReader<File>,
    header: &Header,
    band: &mut [u8],
) -> io::Result<()> {
    let (band, _) = band.as_chunks_mut::<SIZE>();
    let width = header.row_width();
    let row_shape = &header.shape[1..];
    let mut column = vec![[0; SIZE]; band.len() / width];
    let [part_bytes, column_bytes] = [column.len(), header.shape[0]].map(|n| (n * SIZE) as i64);
    // The file runs through a row's axes with the first one fastest.
    let reversed: Vec<_> = row_shape.iter().rev().copied().collect();
    for index in indices(IxDyn(&reversed)) {
        let axes = index.slice().iter().rev().zip(row_shape);
        let place = axes.fold(0, |place, (at, extent)| place * extent + at);
        file.read_exact(column.as_flattened_mut())?;
        file.seek_relative(column_bytes - part_bytes)?;
        band.chunks_exact_mut(width).zip(&column).for_each(|(row, value)| row[place] = *value);
    }
    file.seek_relative(part_bytes - column_bytes * width as i64)
}

fn read_error(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => {
            Error::format(path.display(), "the file was cut short after it was opened")
        }
        _ => Error::io(path, cause),
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    // Threads share the file's position, so they take turns.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}
