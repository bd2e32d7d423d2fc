//! Safetensors files as another program sees them.

use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::ndarray::ArrayD;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde_json::{Map, Value};

use crate::networks::Arrays;

const CHECKSUM: &str = "gemmnet.crc32";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

/// A file of tensors, each with its name, type, shape and bytes.
pub fn file_of(tensors: &[(&str, Dtype, &[usize], Vec<u8>)]) -> Vec<u8> {
    let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
        (*name, TensorView::new(*dtype, shape.to_vec(), bytes).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

pub fn f32_bytes<'a>(values: impl IntoIterator<Item = &'a f32>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[cfg(feature = "onnx")]
pub fn write_arrays(path: &Path, arrays: &Arrays) {
    let tensors = arrays.iter().map(|(name, x)| (&name[..], Dtype::F32, x.shape(), f32_bytes(x)));
    fs::write(path, file_of(&tensors.collect::<Vec<_>>())).unwrap();
}

pub fn array_of(tensor: TensorView<'_>) -> ArrayD<f32> {
    assert_eq!(tensor.dtype(), Dtype::F32);
    let values = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    ArrayD::from_shape_vec(tensor.shape(), values.collect()).unwrap()
}

pub fn read_arrays(path: &Path) -> Arrays {
    let bytes = fs::read(path).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.into_iter().map(|(name, tensor)| (name, array_of(tensor))).collect()
}

/// A file's header, in which our records appear as objects, and its tensors' bytes.
pub fn parts(file: &[u8]) -> (Value, &[u8]) {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: Value = serde_json::from_slice(header).unwrap();
    let metadata = header["__metadata__"].as_object_mut().unwrap();
    metadata.remove(CHECKSUM);
    for record in records(metadata) {
        *record = serde_json::from_str(record.as_str().unwrap()).unwrap();
    }
    (header, data)
}

/// The entries of the metadata that hold JSON. The others are plain text.
fn records(metadata: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    let ours = metadata.iter_mut().filter(|(key, _)| key.starts_with("gemmnet."));
    ours.map(|(_, record)| record)
}

/// The reverse of [`parts`], with a valid checksum, so that the checks behind that one are reached.
pub fn sealed(mut header: Value, data: &[u8]) -> Vec<u8> {
    if let Some(Value::Object(mut metadata)) = header.get("__metadata__").cloned() {
        records(&mut metadata).for_each(|record| *record = record.to_string().into());
        metadata.insert(CHECKSUM.to_owned(), checksum(&metadata, &header, data).into());
        header["__metadata__"] = metadata.into();
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// As `docs/file-formats.md` defines it. A `Map` is in the order of its keys.
fn checksum(metadata: &Map<String, Value>, header: &Value, data: &[u8]) -> String {
    let mut covered = Vec::new();
    for (key, record) in metadata.iter().filter(|(key, _)| key.starts_with("gemmnet.")) {
        covered.extend(key.bytes().chain(record.as_str().unwrap().bytes()));
    }
    for (name, tensor) in header.as_object().unwrap() {
        if let Ok((start, end)) = serde_json::from_value(tensor["data_offsets"].clone()) {
            covered.extend(name.as_bytes().iter().chain(data.get(start..end).unwrap_or_default()));
        }
    }
    format!("{:08x}", crc32fast::hash(&covered))
}

/// The file after `edit` has changed its header.
pub fn edited(file: &[u8], edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let (mut header, data) = parts(file);
    edit(&mut header);
    sealed(header, data)
}

/// One of our records in a header that is being [`edited`].
pub fn record<'a>(header: &'a mut Value, name: &str) -> &'a mut Value {
    &mut header["__metadata__"][format!("gemmnet.{name}")]
}
