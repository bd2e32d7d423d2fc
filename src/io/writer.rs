//! A safetensors file that is being put together.
//!
//! The safetensors crate's own writer orders the metadata at random and holds the whole file in
//! memory. This one gives the same bytes each time, and holds one block of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use ndarray::ArrayView2;
use safetensors::tensor::{Dtype, TensorInfo};
use serde::Serialize;

use super::checksum::Checksum;
use super::header::MAX_HEADER_BYTES;
use super::narrow::{self, INT8_KEY, SCALE_BYTES};
use super::schema::{CHECKSUM_KEY, FORMAT, FORMAT_KEY};
use super::write_atomically;
use crate::blas::Narrow;
use crate::error::{Error, Result};
use crate::kernels::first_non_finite;
use crate::memory::reserve;
use crate::param::{Param, Role};

pub(crate) struct TensorFileWriter<'a> {
    metadata: BTreeMap<String, String>,
    tensors: BTreeMap<String, Tensor<'a>>,
}

/// Finite values, with the shape and type that they have in a file.
pub(super) enum Tensor<'a> {
    Param {
        values: ArrayView2<'a, f32>,
        shape: &'a [usize],
        dtype: Dtype,
    },
    /// It is written in its own type, or as `f32`.
    Narrow {
        values: &'a Narrow,
        dtype: Dtype,
    },
    Doubles(Vec<f64>),
}

#[derive(Serialize)]
struct Header<'a> {
    #[serde(rename = "__metadata__")]
    metadata: BTreeMap<String, String>,
    #[serde(flatten)]
    tensors: BTreeMap<&'a str, TensorInfo>,
}

impl<'a> Tensor<'a> {
    pub fn new(name: &str, like: &'a Param, values: ArrayView2<'a, f32>) -> Result<Self> {
        let is_clean = values.to_slice().is_some_and(|flat| first_non_finite(flat).is_none());
        let mut suspects = values.indexed_iter().take_while(|_| !is_clean);
        if let Some((place, &value)) = suspects.find(|(_, value)| !value.is_finite()) {
            return Err(Error::value(
                format_args!("cannot save `{name}`"),
                place,
                "a finite f32",
                value,
            ));
        }
        let dtype = if like.role == Role::StepCounter { Dtype::I64 } else { Dtype::F32 };
        Ok(Self::Param { values, shape: like.shape(), dtype })
    }

    /// Takes a parameter's own values as `f32`, without keeping a wide copy of narrow ones.
    pub fn widened(name: &str, param: &'a Param) -> Result<Self> {
        match param.stored().narrow() {
            Some(values) => Ok(Self::Narrow { values, dtype: Dtype::F32 }),
            None => Self::new(name, param, param.value()),
        }
    }

    fn dtype_and_shape(&self) -> (Dtype, Vec<usize>) {
        match self {
            Self::Param { shape, dtype, .. } => (*dtype, shape.to_vec()),
            Self::Narrow { values, dtype } => {
                let (rows, columns) = values.dim();
                let scale_bytes = if *dtype == Dtype::I8 { SCALE_BYTES } else { 0 };
                (*dtype, vec![rows, columns + scale_bytes])
            }
            Self::Doubles(values) => (Dtype::F64, vec![values.len()]),
        }
    }

    pub fn byte_count(&self) -> usize {
        let (dtype, shape) = self.dtype_and_shape();
        shape.iter().product::<usize>() * dtype.bitsize() / 8
    }

    /// Writes the values row-major and little-endian.
    pub fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Doubles(values) => {
                write_blocks(values.iter().map(|value| value.to_le_bytes()), to)
            }
            Self::Narrow { values, dtype } => narrow::write(values, *dtype, to),
            Self::Param { values, dtype: Dtype::I64, .. } => {
                write_blocks(values.iter().map(|&count| (count as i64).to_le_bytes()), to)
            }
            Self::Param { values, .. } => {
                write_blocks(values.iter().map(|value| value.to_le_bytes()), to)
            }
        }
    }
}

pub(super) fn write_blocks<const N: usize>(
    mut values: impl ExactSizeIterator<Item = [u8; N]>,
    to: &mut dyn Write,
) -> io::Result<()> {
    const BLOCK: usize = 1 << 12;
    let mut block = Vec::new();
    while values.len() > 0 {
        block.clear();
        block.extend(values.by_ref().take(BLOCK));
        to.write_all(block.as_flattened())?;
    }
    Ok(())
}

impl<'a> TensorFileWriter<'a> {
    pub fn new() -> Self {
        let metadata = BTreeMap::from([(FORMAT_KEY.to_owned(), FORMAT.to_string())]);
        Self { metadata, tensors: BTreeMap::new() }
    }

    /// Starts a file as PyTorch's libraries write them, with none of gemmnet's keys.
    pub fn for_pytorch() -> Self {
        Self { metadata: BTreeMap::from([("format".to_owned(), "pt".to_owned())]), ..Self::new() }
    }

    /// Puts JSON under this key of the metadata.
    pub fn add_record(&mut self, key: &str, record: &impl Serialize) -> Result<()> {
        self.metadata.insert(key.to_owned(), serde_json::to_string(record).map_err(Error::other)?);
        Ok(())
    }

    /// Adds a parameter's own values, in the precision that they are stored in.
    pub fn add_param(&mut self, name: &str, param: &'a Param) -> Result<()> {
        let Some(values) = param.stored().narrow() else {
            return self.add(name, param, param.value());
        };
        let dtype = narrow::dtype_of(values);
        if dtype == Dtype::I8 {
            self.metadata.insert(INT8_KEY.to_owned(), "scaled rows".to_owned());
        }
        self.insert(name, Tensor::Narrow { values, dtype })
    }

    /// Adds values that have the shape of the parameter `like`.
    pub fn add(&mut self, name: &str, like: &'a Param, values: ArrayView2<'a, f32>) -> Result<()> {
        self.insert(name, Tensor::new(name, like, values)?)
    }

    pub(super) fn insert(&mut self, name: &str, tensor: Tensor<'a>) -> Result<()> {
        match self.tensors.insert(name.to_owned(), tensor) {
            Some(_) => Err(Error::invalid(format!("two tensors would be named `{name}`"))),
            None => Ok(()),
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.tensors.remove(name);
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let header = self.header()?;
        write_atomically(path, |file| self.write(&header, file))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let header = self.header()?;
        let mut bytes = Vec::new();
        let data: usize = self.tensors.values().map(Tensor::byte_count).sum();
        reserve(&mut bytes, size_of::<u64>() + header.len() + data, "the bytes of the file")?;
        self.write(&header, &mut bytes).map_err(Error::other)?;
        Ok(bytes)
    }

    /// The widest type comes first, so that every tensor is aligned.
    fn in_file_order(&self) -> Vec<(&String, &Tensor<'a>)> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype_and_shape().0.bitsize()));
        tensors
    }

    fn checksum(&self) -> Result<String> {
        let mut checksum = Checksum::of_metadata(&self.metadata);
        for (name, tensor) in &self.tensors {
            checksum.add(name.as_bytes());
            tensor.write(&mut checksum).map_err(Error::other)?;
        }
        Ok(checksum.finish())
    }

    fn header(&self) -> Result<Vec<u8>> {
        let mut metadata = self.metadata.clone();
        if metadata.contains_key(FORMAT_KEY) {
            metadata.insert(CHECKSUM_KEY.to_owned(), self.checksum()?);
        }
        let mut tensors = BTreeMap::new();
        let mut end = 0;
        for (name, tensor) in self.in_file_order() {
            let (dtype, shape) = tensor.dtype_and_shape();
            let start = end;
            end += tensor.byte_count();
            let info = TensorInfo { dtype, shape, data_offsets: (start, end) };
            tensors.insert(name.as_str(), info);
        }
        let mut header = serde_json::to_vec(&Header { metadata, tensors }).map_err(Error::other)?;
        header.resize(header.len().next_multiple_of(size_of::<i64>()), b' ');
        if header.len() as u64 > MAX_HEADER_BYTES {
            let expected = format!("at most {MAX_HEADER_BYTES} bytes");
            return Err(Error::setting("a file's header", expected, header.len()));
        }
        Ok(header)
    }

    fn write(&self, header: &[u8], file: &mut dyn Write) -> io::Result<()> {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(header)?;
        self.in_file_order().iter().try_for_each(|(_, tensor)| tensor.write(file))
    }
}
