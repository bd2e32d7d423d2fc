//! How indices pair the places of two arrays along an axis, and the loops that follow them.
//!
//! The *listed* array has a place for each index, and the *indexed* one has the places that the indices
//! name. Gathering copies from the indexed to the listed, and scattering adds the other way, so each is
//! the gradient of the other.

use crate::array::{Shape, indices};
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, simd};
use crate::layer::{Blob, Buffer, Parallel, Sink};
use crate::onnx::Program;

/// Returns how many indices there are along `axis`, if their shape fits values of this shape.
pub(super) fn index_count(values: &Shape, indices: &Shape, axis: usize) -> Result<usize> {
    if axis >= values.len() {
        return Err(Error::shape("input", format!("an axis {axis}"), values));
    }
    let has_leading_axes = indices.len() > axis && indices[..axis] == values[..axis];
    match **indices {
        [count] => Ok(count),
        _ if has_leading_axes && [&[], &values[axis + 1..]].contains(&&indices[axis + 1..]) => {
            Ok(indices[axis])
        }
        _ => {
            let expected = format!(
                "one list, or the extents of {values} before axis {axis} with none or all of those \
                 after it"
            );
            Err(Error::shape("indices", expected, indices))
        }
    }
}

/// Checked indices. Both arrays are seen as (groups, places, width).
pub(super) struct Indexing<'a> {
    indices: &'a [f32],
    groups: usize,
    listed_places: usize,
    indexed_places: usize,
    width: usize,
    /// Whether all groups have the same indices.
    is_shared: bool,
    /// How many values of a place follow one index: all of them, or one.
    run: usize,
}

impl<'a> Indexing<'a> {
    /// Checks that the indices name places on this axis of the `indexed` shape.
    pub fn new(indices: Blob<'a>, indexed: &Shape, axis: usize) -> Result<Self> {
        let is_shared = indices.shape.len() == 1;
        let columns = if is_shared { indices.values.len() } else { indices.shape.examples().1 };
        indices::check(indices.values, columns, indexed[axis]).map_err(|error| match error {
            // The place in a shared list is no row of the batch.
            Error::Value { column, expected, found, .. } if is_shared => {
                Error::setting(format!("index {column} of the list"), expected, found as f32)
            }
            Error::Value { row, column, expected, found, .. } => {
                Error::value("index", (row, column), expected, found)
            }
            other => other,
        })?;
        let width = indexed[axis + 1..].iter().product();
        Ok(Self {
            indices: indices.values,
            groups: indexed[..axis].iter().product(),
            listed_places: indices.shape[if is_shared { 0 } else { axis }],
            indexed_places: indexed[axis],
            width,
            is_shared,
            run: if indices.shape.len() > axis + 1 { 1 } else { width },
        })
    }

    /// Returns how many values of the listed array belong to one group.
    fn listed_len(&self) -> usize {
        self.listed_places * self.width
    }

    fn indexed_len(&self) -> usize {
        self.indexed_places * self.width
    }

    /// Iterates over the runs of one listed place. Each item is where a run starts in the group's part
    /// of the indexed array.
    #[inline(always)]
    fn runs(&self, group: usize, place: usize) -> impl Iterator<Item = usize> {
        let count = self.width / self.run;
        let list = if self.is_shared { 0 } else { group };
        let own = &self.indices[(list * self.listed_places + place) * count..][..count];
        let start = |(run, &index): (usize, &f32)| indices::decode(index) * self.width + run;
        own.iter().enumerate().map(start)
    }

    /// Gives each place of the listed array the values that its index names.
    pub fn gather(&self, parallel: Parallel<'_>, indexed: &[f32], listed: Sink<'_>) {
        if listed.values.is_empty() {
            return;
        }
        let rows = self.groups * self.listed_places;
        parallel.for_rows(rows, self.width * ELEMENT_WORK, listed, |rows, listed| {
            simd!(for (row, listed) in rows.zip(listed.rows(self.width)) {
                let group = row / self.listed_places;
                let indexed = &indexed[group * self.indexed_len()..];
                let starts = self.runs(group, row % self.listed_places);
                for (start, to) in starts.zip(listed.rows(self.run)) {
                    for (value, &source) in to.values.iter_mut().zip(&indexed[start..]) {
                        *value = if to.accumulate { *value + source } else { source };
                    }
                }
            });
        });
    }

    /// Adds each place of the listed array to the place that its index names, in the order of the list.
    /// What rounding takes from a sum is kept in `scratch` and given back, so a long sum does not drift.
    pub fn scatter(
        &self,
        parallel: Parallel<'_>,
        listed: &[f32],
        indexed: Sink<'_>,
        scratch: &mut Buffer,
    ) -> Result<()> {
        let sums = indexed.into_sum();
        if sums.is_empty() {
            return Ok(());
        }
        let lost = scratch.resize(sums.len(), "the rounding errors of sums")?;
        let work = (self.listed_len() + self.indexed_len()) * 2 * ELEMENT_WORK;
        parallel.for_rows(self.groups, work, [sums, lost], |groups, parts| {
            let [sums, lost] = parts.map(|part| part.chunks_exact_mut(self.indexed_len()));
            for ((group, sums), lost) in groups.zip(sums).zip(lost) {
                let listed = &listed[group * self.listed_len()..][..self.listed_len()];
                self.scatter_group(group, listed, sums, lost);
            }
        });
        Ok(())
    }

    fn scatter_group(&self, group: usize, listed: &[f32], sums: &mut [f32], lost: &mut [f32]) {
        lost.fill(0.0);
        simd!({
            for (place, listed) in listed.chunks_exact(self.width).enumerate() {
                for (start, values) in self.runs(group, place).zip(listed.chunks_exact(self.run)) {
                    let totals = sums[start..].iter_mut().zip(&mut lost[start..]);
                    for ((sum, lost), &value) in totals.zip(values) {
                        let total = *sum + value;
                        let added = total - *sum;
                        *lost += (*sum - (total - added)) + (value - added);
                        *sum = total;
                    }
                }
            }
            // A sum that is infinite has lost NaN.
            for (sum, &lost) in sums.iter_mut().zip(&*lost) {
                *sum += if lost.is_nan() { 0.0 } else { lost };
            }
        });
    }

    /// Divides each value of the indexed array by the number of indices that name its place.
    pub fn divide_by_counts(&self, indexed: &mut [f32], scratch: &mut Buffer) -> Result<()> {
        if indexed.is_empty() {
            return Ok(());
        }
        let counts = scratch.resize(self.indexed_len() / self.run, "the sizes of segments")?;
        for (group, indexed) in indexed.chunks_exact_mut(self.indexed_len()).enumerate() {
            if group == 0 || !self.is_shared {
                self.count(group, counts);
            }
            for (values, count) in indexed.chunks_exact_mut(self.run).zip(&*counts) {
                let count = count.to_bits().max(1) as f32;
                values.iter_mut().for_each(|value| *value /= count);
            }
        }
        Ok(())
    }

    /// Counts in the bits of each `f32`, since the number itself would stop at 2²⁴.
    fn count(&self, group: usize, counts: &mut [f32]) {
        counts.fill(0.0);
        for start in (0..self.listed_places).flat_map(|place| self.runs(group, place)) {
            let count = &mut counts[start / self.run];
            *count = f32::from_bits(count.to_bits() + 1);
        }
    }
}

/// Gives indices the axes of values that have this rank, with the extent 1 on those that they lack.
pub(super) fn export_with_axes(
    onnx: &mut Program,
    indices: &str,
    index_rank: usize,
    rank: usize,
    axis: usize,
) -> String {
    let lacks = |other: &usize| if index_rank == 1 { *other != axis } else { *other >= index_rank };
    let lacking: Vec<_> = (0..rank).filter(lacks).map(|other| other as i64).collect();
    onnx.unsqueezed(indices, &lacking)
}

/// Returns the shape of `x`, with the vector of one `extent` in the place of that of an axis.
pub(super) fn export_shape_with(onnx: &mut Program, x: &str, axis: usize, extent: &str) -> String {
    let shape = onnx.op("Shape", &[x]);
    let axis = onnx.integers(&[axis as i64]);
    onnx.op("ScatterElements", &[&shape, &axis, extent])
}
