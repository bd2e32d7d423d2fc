//! The gradient of a table, stored only for the rows that were looked up.

use crate::error::Result;
use crate::kernels::each;
use crate::memory::{Buffer, Sink, reserve};

const SUBJECT: &str = "the gradient of a table";

/// The rows of a table that have a gradient. Their values lie one after another in a buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseRows {
    /// These are in ascending order, each once.
    numbers: Vec<u32>,
    /// No more rows than this can have been looked up. Room is made for so many, so that a step needs
    /// no more than any other of its size.
    bound: usize,
    /// Each term of the sums is a row, and its place among the older rows followed by the new ones.
    terms: Vec<(u32, usize)>,
    older: Buffer,
}

impl SparseRows {
    pub fn clear(&mut self) {
        self.numbers.clear();
        self.bound = 0;
    }

    pub fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    /// Adds each row of `new` to the row of a table that `rows` gives for it, if any. Without `new`, it
    /// gives those rows a place. Terms are added in the order in which they came.
    pub fn add(
        &mut self,
        values: &mut Buffer,
        dim: (usize, usize),
        rows: impl ExactSizeIterator<Item = Option<usize>>,
        new: Option<&[f32]>,
    ) -> Result<()> {
        let (entries, width) = dim;
        let older_rows = self.numbers.len();
        let older_bound = self.bound;
        self.older.resize(older_bound * width, SUBJECT)?;
        let older = self.older.resize(older_rows * width, SUBJECT)?;
        older.copy_from_slice(&values.values()[..older.len()]);

        self.terms.clear();
        reserve(&mut self.terms, older_bound + rows.len(), SUBJECT)?;
        self.bound = entries.min(older_bound + rows.len());
        self.terms.extend(self.numbers.drain(..).zip(0..));
        self.terms
            .extend(rows.zip(older_rows..).filter_map(|(row, place)| Some((row? as u32, place))));
        self.terms.sort_unstable();

        reserve(&mut self.numbers, self.bound, SUBJECT)?;
        let sums = values.resize(self.bound * width, SUBJECT)?.chunks_exact_mut(width);
        for (terms, sum) in self.terms.chunk_by(|a, b| a.0 == b.0).zip(sums) {
            self.numbers.push(terms[0].0);
            sum.fill(0.0);
            for &(_, place) in terms {
                let term = match (place.checked_sub(older_rows), new) {
                    (None, _) => &older[place * width..],
                    (Some(place), Some(new)) => &new[place * width..],
                    (Some(_), None) => continue,
                };
                each!(Sink::adding_to(sum), [term] => term);
            }
        }
        values.resize(self.numbers.len() * width, SUBJECT).map(drop)
    }

    /// Fills `to` with the whole table's gradient, from value number `start` on.
    pub fn expand(&self, values: &[f32], width: usize, start: usize, to: &mut [f32]) {
        to.fill(0.0);
        let first = self.numbers.partition_point(|&row| (row as usize) < start / width);
        let end = start + to.len();
        let rows =
            self.numbers.iter().map(|&row| row as usize * width).zip(values.chunks_exact(width));
        for (place, row) in rows.skip(first).take_while(|&(place, _)| place < end) {
            let shared = place.max(start)..end.min(place + width);
            to[shared.start - start..shared.end - start]
                .copy_from_slice(&row[shared.start - place..shared.end - place]);
        }
    }
}

/// Starts to bring some rows of a large table into the cache. Loads that need nothing of each other wait
/// for memory together, where copies would wait in turn.
pub(crate) fn fetch_rows(table: &[f32], width: usize, rows: impl Iterator<Item = usize>) {
    let ends =
        rows.map(|row| table[row * width].to_bits() | table[(row + 1) * width - 1].to_bits());
    std::hint::black_box(ends.fold(0, |all, bits| all | bits));
}
