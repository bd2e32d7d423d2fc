//! The fingerprint of a data set, which tells a resumed run that its data has changed.

use crc32fast::Hasher;

use super::loader::{Batch, DataLoader};
use crate::array::{AnyArray, RowSelection};
use crate::data::{Dataset, Field, Files};
use crate::error::Result;
use crate::kernels::simd;
use crate::memory::filled;
use crate::threads::Threads;

/// The sample of arrays holds about this many values, and so is all of a small data set.
const SAMPLED_VALUES: usize = 1 << 18;
/// The sample has at least this many rows. That of a user's source, which may be slow, has no more.
const MIN_SAMPLED_ROWS: usize = 16;

/// Two CRC-32s of a data set. A checkpoint may lack either.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fingerprint {
    /// That of evenly spaced training rows, unless a source gives other values each time it is asked.
    pub sample: Option<u32>,
    /// That of every value, unless they come from a source.
    pub whole: Option<u32>,
}

impl Fingerprint {
    /// `data` has all the rows that `fit` was given, and `training` those that are not held out.
    pub(super) fn of(data: &Dataset<'_>, training: &DataLoader<'_>) -> Result<Self> {
        let whole = data.source.is_none().then(|| hash_arrays(data, |_| true)).transpose()?;
        Ok(Self { sample: hash_sample(training)?, whole })
    }

    /// Tells whether the data is known to differ, by the best checksum that both have.
    pub fn differs_from(self, other: Self) -> bool {
        let checksums = self.whole.zip(other.whole).or(self.sample.zip(other.sample));
        checksums.is_some_and(|(own, other)| own != other)
    }
}

/// Returns the CRC-32 of all rows of the arrays that are `chosen`. It depends on their values alone,
/// and not on their number types or their order in memory.
pub(super) fn hash_arrays(
    data: &Dataset<'_>,
    chosen: impl Fn(&dyn AnyArray) -> bool,
) -> Result<u32> {
    let weights = data.weights.as_deref().map(|weights| weights as &dyn AnyArray);
    let mut crc = Hasher::new();
    for field in by_name(&data.inputs).chain(by_name(&data.targets)) {
        let Some(array) = field.array().filter(|&array| chosen(array)) else { continue };
        match field.files() {
            Some(files) => hash_files(&mut crc, files, &data.own_rows())?,
            None => hash_array(&mut crc, array, &data.own_rows())?,
        }
    }
    if let Some(array) = weights.filter(|&array| chosen(array)) {
        hash_array(&mut crc, array, &data.own_rows())?;
    }
    hash_fixed_inputs(&mut crc, data)?;
    Ok(crc.finalize())
}

fn hash_fixed_inputs(crc: &mut Hasher, data: &Dataset<'_>) -> Result<()> {
    by_name(&data.fixed_inputs)
        .filter_map(Field::array)
        .try_for_each(|array| hash_array(crc, array, &RowSelection::Span(0..array.extents()[0])))
}

fn by_name<'a>(fields: &'a [Field<'a>]) -> impl Iterator<Item = &'a Field<'a>> {
    let mut sorted: Vec<_> = fields.iter().collect();
    sorted.sort_by_key(|field| &field.name);
    sorted.into_iter()
}

/// Decoding every file would take as long as an epoch, so the files are only identified.
fn hash_files(crc: &mut Hasher, files: &dyn Files, rows: &RowSelection<'_>) -> Result<()> {
    for row in rows.iter() {
        crc.update(files.identity(row)?.as_bytes());
    }
    Ok(())
}

fn hash_array(crc: &mut Hasher, array: &dyn AnyArray, rows: &RowSelection<'_>) -> Result<()> {
    if let Some(pixels) = array.as_pixels() {
        let moments = pixels.scaling.mean().iter().chain(pixels.scaling.deviation());
        moments.for_each(|moment| crc.update(&moment.to_le_bytes()));
        return hash_array(crc, pixels.bytes, rows);
    }
    let width: usize = array.extents()[1..].iter().product();
    let mut values = filled(0.0, width, "a row of the data")?;
    let mut encoded = filled(0, width.saturating_mul(size_of::<f64>()), "a row of the data")?;
    for row in rows.iter() {
        let len = array.lengths().map_or(width, |lengths| lengths.real_len(row));
        let bytes = match array.bytes_in_place(row) {
            Some(bytes) => bytes,
            None => {
                array.read_exact(row, &mut values[..len])?;
                encode_narrowly(&values[..len], &mut encoded)
            }
        };
        crc.update(&(bytes.len() as u64).to_le_bytes());
        crc.update(bytes);
    }
    Ok(())
}

/// Returns the values as bytes, as `f32` or as `f64`: the first of these that holds them all exactly.
fn encode_narrowly<'a>(values: &[f64], room: &'a mut [u8]) -> &'a [u8] {
    if values.iter().all(|&value| f64::from(value as u8) == value) {
        return encode(values, room, |value| [value as u8]);
    }
    // Without an early exit the loop vectorises.
    let is_exact = |value: &f64| f64::from(*value as f32) == *value;
    match simd!(values.iter().fold(true, |all, value| all & is_exact(value))) {
        true => encode(values, room, |value| (value as f32).to_le_bytes()),
        false => encode(values, room, f64::to_le_bytes),
    }
}

fn encode<'a, const SIZE: usize>(
    values: &[f64],
    room: &'a mut [u8],
    bytes_of: impl Fn(f64) -> [u8; SIZE],
) -> &'a [u8] {
    let encoded = &mut room[..values.len() * SIZE];
    let pairs = encoded.as_chunks_mut().0.iter_mut().zip(values);
    simd!(pairs.for_each(|(to, &value)| *to = bytes_of(value)));
    encoded
}

fn hash_sample(loader: &DataLoader<'_>) -> Result<Option<u32>> {
    let loader = loader.as_given();
    let all = loader.data.own_rows();
    let width =
        loader.fields.iter().map(|field| field.example.elements()).fold(0, usize::saturating_add);
    let wanted = if loader.data.source.is_some() { 0 } else { SAMPLED_VALUES / width };
    let count = wanted.max(MIN_SAMPLED_ROWS).min(all.len());
    let sample: Vec<_> = (0..count).map(|at| all.get(at * all.len() / count) as u32).collect();

    // An augmentation adds a field of weights that are all 1, which is no other data.
    let fields =
        loader.target_field(loader.outputs.len()) + usize::from(loader.data.weights.is_some());
    let mut batch = Batch::default();
    let mut hash = || {
        let mut crc = Hasher::new();
        for rows in sample.chunks(wanted.max(1)).map(RowSelection::List) {
            loader.fit_shapes(&mut batch, &rows)?;
            loader.gather(&mut batch, &rows, None, Threads::ONE)?;
            for gathered in &batch.fields[..fields] {
                gathered.values.values().iter().for_each(|value| crc.update(&value.to_le_bytes()));
            }
        }
        hash_fixed_inputs(&mut crc, loader.data)?;
        Result::<_>::Ok(crc.finalize())
    };
    let first = hash()?;
    Ok((loader.data.source.is_none() || hash()? == first).then_some(first))
}
