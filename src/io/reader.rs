//! A safetensors file that has been opened and checked. Its tensors are read as they are needed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::slice;
use std::sync::{Mutex, PoisonError};

use half::f16;
use ndarray::{Array2, ArrayD};
use safetensors::tensor::{Dtype, TensorInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checksum::Checksum;
use super::header::{Header, read_exactly};
use super::narrow::{INT8_KEY, has_scales};
use super::schema::{
    CHECKSUM_KEY, EDITED, FORMAT_KEY, KEY_PREFIX, NETWORK_KEY, OPTIMIZER_KEY, SCALING_PREFIX,
    TRAINING_PREFIX, WAY_BACK,
};
use crate::array::{RowSelection, Shape, Tuple, check_finite};
use crate::error::{Error, Result};
use crate::memory::{aligned, filled, reserve};
use crate::param::{Param, Role};

/// Tensors are read in blocks of this size, which every number type divides.
const BLOCK_BYTES: usize = 1 << 16;

pub(crate) struct TensorFile<'a> {
    /// What errors call it.
    pub(super) file: String,
    metadata: BTreeMap<String, String>,
    pub(super) tensors: BTreeMap<String, TensorInfo>,
    source: Source<'a>,
    /// Where the tensors start in the source.
    data_start: u64,
}

enum Source<'a> {
    /// Threads that share the file would move its position under each other.
    Disk(Mutex<File>),
    Memory(Cow<'a, [u8]>),
}

impl<'a> TensorFile<'a> {
    /// Leaves the tensors of a regular file on disk, so that loading needs no second copy of them.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(path, cause);
        let file = File::open(path).map_err(failed)?;
        let status = file.metadata().map_err(failed)?;
        if !status.is_file() {
            return Self::read_stream(path, file);
        }
        let header = Header::read(path, &file, Some(status.len()))?;
        Self::checked(path, header.start, header, Source::Disk(Mutex::new(file)))
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let path = Path::new("the bytes in memory");
        let header = Header::read(path, bytes, Some(bytes.len() as u64))?;
        Self::checked(path, header.start, header, Source::Memory(bytes.into()))
    }

    /// A pipe can be read only once.
    fn read_stream(path: &Path, mut stream: impl Read) -> Result<Self> {
        let header = Header::read(path, &mut stream, None)?;
        let data = read_exactly(path, stream, header.start, header.contents.data_len() as u64)?;
        Self::checked(path, 0, header, Source::Memory(data.into()))
    }

    fn checked(path: &Path, data_start: u64, header: Header, source: Source<'a>) -> Result<Self> {
        let tensors =
            header.contents.tensors().into_iter().map(|(name, info)| (name, info.clone()));
        let file = path.display().to_string();
        let tensors = tensors.collect();
        let mut opened = Self { file, metadata: header.metadata, tensors, source, data_start };
        opened.check_checksum()?;
        if opened.metadata.contains_key(INT8_KEY) {
            opened.hide_scales();
        }
        Ok(opened)
    }

    /// Copies the tensors into memory of its own.
    pub fn into_owned(self) -> Result<TensorFile<'static>> {
        let len = self.tensors.values().map(|info| info.data_offsets.1).max().unwrap_or(0);
        let mut data = Vec::new();
        reserve(&mut data, len, &self.file)?;
        self.for_blocks((0, len), |block| data.extend_from_slice(block))?;
        let Self { file, metadata, tensors, .. } = self;
        Ok(TensorFile {
            file,
            metadata,
            tensors,
            source: Source::Memory(data.into()),
            data_start: 0,
        })
    }

    /// Shows `visit` the bytes between two offsets of the tensors' data.
    fn for_blocks(&self, offsets: (usize, usize), mut visit: impl FnMut(&[u8])) -> Result<()> {
        let (start, end) = offsets;
        let mut file = match &self.source {
            Source::Disk(file) => file.lock().unwrap_or_else(PoisonError::into_inner),
            Source::Memory(bytes) => {
                visit(&bytes[self.data_start as usize..][start..end]);
                return Ok(());
            }
        };
        let failed = |cause| Error::io(Path::new(&self.file), cause);
        file.seek(SeekFrom::Start(self.data_start + start as u64)).map_err(failed)?;
        let mut block = vec![0; BLOCK_BYTES.min(end - start)];
        for at in (start..end).step_by(BLOCK_BYTES) {
            let block = &mut block[..BLOCK_BYTES.min(end - at)];
            file.read_exact(block).map_err(failed)?;
            visit(block);
        }
        Ok(())
    }

    /// Another program's file has none of our keys, and so no checksum.
    fn check_checksum(&self) -> Result<()> {
        if !self.metadata.keys().any(|key| key.starts_with(KEY_PREFIX)) {
            return Ok(());
        }
        // Were either optional, damage to its key would switch its check off.
        let required = |key| {
            let lost = || self.wrong(format_args!("`{key}` is missing: the file is damaged"));
            self.metadata.get(key).ok_or_else(lost)
        };
        required(FORMAT_KEY)?;
        let expected = required(CHECKSUM_KEY)?;
        if expected == EDITED {
            return Ok(());
        }
        let mut checksum = Checksum::of_metadata(&self.metadata);
        for (name, info) in &self.tensors {
            checksum.add(name.as_bytes());
            self.for_blocks(info.data_offsets, |block| checksum.add(block))?;
        }
        match checksum.finish() {
            found if found == *expected => Ok(()),
            found => Err(self.wrong(format_args!(
                "expected the checksum {expected}, found {found}: the file is damaged; {WAY_BACK}"
            ))),
        }
    }

    /// Makes an error about this file.
    pub fn wrong(&self, problem: impl Display) -> Error {
        Error::format(&self.file, problem)
    }

    /// Makes an error that arose from this file's content name the file.
    pub fn blame(&self, error: Error) -> Error {
        match error {
            Error::Format { .. }
            | Error::Tensors { .. }
            | Error::Io { .. }
            | Error::OutOfMemory { .. } => error,
            _ => self.wrong(error),
        }
    }

    /// Reads the JSON under this key of the metadata, if the key is there.
    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let record = self.metadata.get(key).map(|json| serde_json::from_str(json)).transpose();
        record.map_err(|cause| {
            self.wrong(format_args!("`{key}` is damaged, or from a newer gemmnet: {cause}"))
        })
    }

    /// Changes a record for those who read it afterwards. The file itself stays as it is.
    pub(super) fn replace_record(&mut self, key: &str, record: &impl Serialize) -> Result<()> {
        self.metadata.insert(key.to_owned(), serde_json::to_string(record).map_err(Error::other)?);
        Ok(())
    }

    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.info(name)?.shape)
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        let unknown =
            || Error::unknown_name("tensor", name, self.tensors.keys().map(String::as_str));
        self.tensors.get(name).ok_or_else(unknown)
    }

    /// Checks that, apart from a checkpoint's, its tensors are these parameters and no more.
    pub fn check_params<'p>(
        &self,
        params: impl Iterator<Item = (&'p str, &'p Param)>,
    ) -> Result<()> {
        check_params(&self.file, slice::from_ref(self), params)
    }

    /// Tells whether a tensor is a trainer's state or a scaling, which no parameter takes.
    fn is_bookkeeping(&self, name: &str) -> bool {
        self.metadata.contains_key(OPTIMIZER_KEY) && name.starts_with(TRAINING_PREFIX)
            || self.metadata.contains_key(NETWORK_KEY) && name.starts_with(SCALING_PREFIX)
    }

    /// Reads a finite tensor of the shape of `param`, as the matrix that `param` is in memory.
    pub fn matrix(&self, name: &str, param: &Param) -> Result<Array2<f32>> {
        let shape = Shape::new(param.shape())?;
        let dim = param.dim()?;
        // No result depends on a counter, so one that is missing or has overflowed stays as it is.
        let own_count = || match param.is_initialized() {
            true => aligned::copy(param.value()),
            false => aligned::zeros(dim),
        };
        if param.role == Role::StepCounter && !self.tensors.contains_key(name) {
            return own_count();
        }
        let Some(info) = self.tensors.get(name).filter(|info| info.shape == *shape) else {
            return Err(self.wrong(format_args!("expected a tensor `{name}` of shape {shape}")));
        };
        let is_count = info.dtype == Dtype::I64 && param.role == Role::StepCounter;
        let is_float = matches!(info.dtype, Dtype::F32 | Dtype::F64 | Dtype::F16 | Dtype::BF16);
        if !(is_float || is_count || has_scales(info)) {
            return Err(self.wrong(format_args!(
                "tensor `{name}`: expected F32, F64, F16 or BF16, found {}",
                info.dtype
            )));
        }
        let mut matrix = aligned::zeros(dim)?;
        let values = matrix.as_slice_mut().expect("it is row-major");
        self.read_into(name, values)?;
        if param.role == Role::StepCounter && !values[0].is_finite() {
            return own_count();
        }
        check_finite(format_args!("tensor `{name}`"), &RowSelection::Span(0..dim.0), values)
            .map_err(|error| self.blame(error))?;
        Ok(matrix)
    }

    /// Reads a tensor of any common number type as `f32`, whatever values it holds.
    pub(super) fn array(&self, name: &str) -> Result<ArrayD<f32>> {
        let shape = self.shape(name)?;
        let mut values = filled(0.0, shape.iter().product(), format_args!("tensor `{name}`"))?;
        self.read_into(name, &mut values)?;
        ArrayD::from_shape_vec(shape, values)
            .map_err(|cause| self.wrong(format_args!("tensor `{name}`: {cause}")))
    }

    fn read_into(&self, name: &str, values: &mut [f32]) -> Result<()> {
        let info = self.info(name)?;
        if !has_scales(info) {
            return self.decode(name, info.dtype, info.data_offsets, values);
        }
        self.for_rows(name, info, |row, numbers, scale| {
            for (value, number) in values[row * numbers.len()..].iter_mut().zip(numbers) {
                *value = number * scale.unwrap_or(1.0);
            }
        })
    }

    /// Reads the numbers between two offsets of the tensors' data.
    pub(super) fn decode(
        &self,
        name: &str,
        dtype: Dtype,
        offsets: (usize, usize),
        values: &mut [f32],
    ) -> Result<()> {
        let decode = decoder(dtype).ok_or_else(|| {
            self.wrong(format_args!("tensor `{name}`: {dtype} cannot be read as f32"))
        })?;
        let mut done = 0;
        self.for_blocks(offsets, |block| {
            decode(block, &mut values[done..]);
            done += block.len() * 8 / dtype.bitsize();
        })
    }

    /// Reads a tensor of `f64` values.
    pub fn doubles(&self, name: &str) -> Result<Vec<f64>> {
        let Some(info) = self.tensors.get(name).filter(|info| info.dtype == Dtype::F64) else {
            return Err(self.wrong(format_args!("expected an F64 tensor `{name}`")));
        };
        let mut values = Vec::new();
        reserve(&mut values, info.shape.iter().product(), format_args!("tensor `{name}`"))?;
        self.for_blocks(info.data_offsets, |block| {
            values.extend(block.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        })?;
        Ok(values)
    }
}

/// Checks that the tensors of some files, which errors call `origin`, are these parameters and no more.
pub(super) fn check_params<'p>(
    origin: &str,
    files: &[TensorFile<'_>],
    params: impl Iterator<Item = (&'p str, &'p Param)>,
) -> Result<()> {
    let mut unclaimed = BTreeMap::new();
    for file in files {
        unclaimed.extend(file.tensors.iter().map(|(name, info)| (name.as_str(), (file, info))));
    }
    let mut missing = Vec::new();
    let mut misshapen = Vec::new();
    for (name, param) in params {
        match unclaimed.remove(name) {
            // PyTorch's strict loading does without this counter too.
            None if param.role == Role::StepCounter => {}
            None => missing.push(name.to_owned()),
            Some((_, info)) => misshapen.extend(misfit(name, param.shape(), &info.shape)),
        }
    }
    unclaimed.retain(|name, (file, _)| !file.is_bookkeeping(name));
    check_fit(origin, missing, unclaimed.into_keys().map(str::to_owned).collect(), misshapen)
}

/// Describes a tensor for [`check_fit`], if it has another shape than expected.
pub(crate) fn misfit(name: &str, expected: &[usize], found: &[usize]) -> Option<String> {
    (found != expected)
        .then(|| format!("{name} (expected {}, found {})", Tuple(expected), Tuple(found)))
}

/// Makes an error of whatever did not match between a file's tensors and a network's parameters.
pub(crate) fn check_fit(
    file: &str,
    missing: Vec<String>,
    extra: Vec<String>,
    misshapen: Vec<String>,
) -> Result<()> {
    match missing.is_empty() && extra.is_empty() && misshapen.is_empty() {
        true => Ok(()),
        false => Err(Error::Tensors { file: file.to_owned(), missing, extra, misshapen }),
    }
}

/// Turns the bytes of some numbers into `f32`.
type Decoder = fn(&[u8], &mut [f32]);

fn decoder(dtype: Dtype) -> Option<Decoder> {
    Some(match dtype {
        Dtype::F32 => |bytes, to| decode(bytes, to, f32::from_le_bytes),
        Dtype::F64 => |bytes, to| decode(bytes, to, |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => |bytes, to| decode(bytes, to, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => {
            |bytes, to| decode(bytes, to, |[low, high]| f32::from_le_bytes([0, 0, low, high]))
        }
        Dtype::I64 => |bytes, to| decode(bytes, to, |bytes| i64::from_le_bytes(bytes) as f32),
        Dtype::I32 => |bytes, to| decode(bytes, to, |bytes| i32::from_le_bytes(bytes) as f32),
        Dtype::I16 => |bytes, to| decode(bytes, to, |bytes| i16::from_le_bytes(bytes).into()),
        Dtype::I8 => |bytes, to| decode(bytes, to, |bytes| i8::from_le_bytes(bytes).into()),
        Dtype::U8 | Dtype::BOOL => |bytes, to| decode(bytes, to, |[byte]| byte.into()),
        _ => return None,
    })
}

fn decode<const N: usize>(bytes: &[u8], to: &mut [f32], value: impl Fn([u8; N]) -> f32) {
    to.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, &bytes)| *to = value(bytes));
}
