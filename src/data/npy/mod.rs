//! NumPy's `.npy` and `.npz` files.

mod header;
mod number;
mod row_file;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use ndarray::ArrayD;

use crate::array::{ArrayShape, ReadRows, RowSelection, Scaling, read_all};
use crate::error::{Error, Result};
use crate::memory::filled;
use header::{Header, Problem};
use number::{Encoded, Request};
use row_file::RowFile;

/// A NumPy array of floats, integers or booleans, in either order and either byte order.
///
/// It goes wherever an ndarray array does. Its values keep the file's type until they enter a
/// batch, so `uint8` images take one byte a pixel.
///
/// ```no_run
/// use gemmnet::{Dataset, data::Npy};
///
/// let train = Dataset::new(Npy::map("images.npy")?, Npy::read("labels.npy")?)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub struct Npy {
    header: Header,
    values: Values,
}

enum Values {
    InMemory(Vec<u8>),
    InFile(RowFile),
}

impl Npy {
    /// Reads a `.npy` file into memory.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || Self::from_reader(File::open(path)?);
        read().map_err(|problem| file_error(path, problem))
    }

    /// Opens a `.npy` file, which may be larger than memory: rows are read when a batch needs them.
    ///
    /// If the file is cut short meanwhile, reading a lost row is an error. A file in Fortran order
    /// is first copied, row by row, to an unnamed file in the system's temporary folder.
    pub fn map(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let mut file = File::open(path)?;
            let header = Header::read(&mut file)?;
            header.check_size(file.metadata()?.len().saturating_sub(file.stream_position()?))?;
            Ok((file, header))
        };
        let (file, header) = open().map_err(|problem| file_error(path, problem))?;
        Ok(Self { values: Values::InFile(RowFile::new(file, &header, path)?), header })
    }

    /// Reads every array of numbers in a `.npz` file, compressed or not, by its name.
    ///
    /// Arrays of other types, such as strings and objects, are left out, and so are entries that
    /// are not arrays. If that leaves nothing, the error says what the first entry is.
    pub fn read_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Self>> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
        let damaged = |cause: &dyn Display| {
            Error::format(path.display(), format!("not a readable .npz file: {cause}"))
        };
        let mut archive =
            zip::ZipArchive::new(BufReader::new(file)).map_err(|cause| damaged(&cause))?;
        let mut arrays = BTreeMap::new();
        let mut first_left_out = None;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
            let name = entry.name().map_err(|cause| damaged(&cause))?.into_owned();
            let problem = match Self::from_reader(&mut entry) {
                Ok(array) => {
                    arrays.insert(name.strip_suffix(".npy").unwrap_or(&name).to_owned(), array);
                    continue;
                }
                Err(Problem::Io(cause)) => return Err(damaged(&cause)),
                Err(problem) => problem,
            };
            let error = Error::format(format!("{}, {name}", path.display()), &problem);
            if !is_left_out(&name, &problem) {
                return Err(error);
            }
            // Only the checksum at its end tells a foreign entry from a damaged array.
            std::io::copy(&mut entry, &mut std::io::sink()).map_err(|cause| damaged(&cause))?;
            first_left_out.get_or_insert(error);
        }
        first_left_out.filter(|_| arrays.is_empty()).map_or(Ok(arrays), Err)
    }

    /// Returns the length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Returns a copy of all the values, converted to `f32`.
    ///
    /// It is an error if they do not fit in memory, or if a mapped file has been cut short.
    pub fn to_f32(&self) -> Result<ArrayD<f32>> {
        let mut values = filled(0.0, self.shape().iter().product(), "a copy of a NumPy array")?;
        read_all(self, &mut values)?;
        Ok(ArrayD::from_shape_vec(self.shape(), values).expect("the header's size was checked"))
    }

    fn from_reader(mut file: impl Read) -> Result<Self, Problem> {
        let header = Header::read(&mut file)?;
        // The buffer grows with the bytes that are there, not with the size that is claimed.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        bytes.shrink_to_fit();
        header.check_size(bytes.len() as u64)?;
        Ok(Self { header, values: Values::InMemory(bytes) })
    }

    fn decode(&self, request: Request<'_>) -> Result<()> {
        let Header { number_type, ref shape, is_fortran } = self.header;
        match &self.values {
            Values::InMemory(bytes) => {
                (number_type.decode)(Encoded { bytes, shape, is_fortran }, request);
                Ok(())
            }
            Values::InFile(file) => file.decode(&self.header, request),
        }
    }
}

/// Tells whether an archive's entry with this problem is something other than an array of numbers.
fn is_left_out(name: &str, problem: &Problem) -> bool {
    match problem {
        Problem::NotNumbers(_) => true,
        // The Finder adds an entry of the same name under `__MACOSX` for each file that it packs.
        Problem::NoMagic | Problem::Archive => {
            !name.ends_with(".npy") || name.starts_with("__MACOSX/")
        }
        _ => false,
    }
}

fn file_error(path: &Path, problem: Problem) -> Error {
    match problem {
        Problem::Io(cause) => Error::io(path, cause),
        _ => Error::format(path.display(), problem),
    }
}

impl ReadRows for Npy {
    fn extents(&self) -> ArrayShape<'_> {
        self.shape().into()
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        if to.is_empty() { Ok(()) } else { self.decode(Request::Batch(rows, scaling, to)) }
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        self.decode(Request::Exact(row, to))
    }

    fn is_in_memory(&self) -> bool {
        matches!(self.values, Values::InMemory(_))
    }

    fn holds_bytes(&self) -> bool {
        self.header.number_type.is_byte
    }
}

impl fmt::Debug for Npy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Npy").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
