//! What is added to the scores before the softmax.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::sizes::Sizes;
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{each, sum};
use crate::memory::Sink;

/// How the values of a bias are matched to the pairs of a query and a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BiasKind {
    /// It is (B, heads, queries, keys), of which any extent may be 1.
    Full,
    /// It is (heads, 2 · reach + 1), by the key's step less the query's.
    Relative,
}

impl BiasKind {
    pub(super) fn check_shape(self, bias: &Shape, sizes: &Sizes) -> Result<()> {
        let Sizes { examples, heads, queries, keys, .. } = *sizes;
        let fits = |own: usize, full: usize| own == full || own == 1;
        match (self, &**bias) {
            (Self::Full, &[b, h, q, k])
                if fits(b, examples) && fits(h, heads) && fits(q, queries) && fits(k, keys) =>
            {
                Ok(())
            }
            (Self::Full, _) => {
                let expected =
                    format!("({examples}, {heads}, {queries}, {keys}), or 1 for any of those");
                Err(Error::shape("bias", expected, bias))
            }
            (Self::Relative, &[h, distances]) if fits(h, heads) && distances % 2 == 1 => Ok(()),
            (Self::Relative, _) => {
                Err(Error::shape("relative bias", format!("({heads}, an odd number)"), bias))
            }
        }
    }
}

/// The bias of all heads of all examples, as (examples, heads, rows, row length).
#[derive(Clone, Copy)]
pub(crate) struct Bias<'a> {
    kind: BiasKind,
    values: &'a [f32],
    examples: usize,
    heads: usize,
    rows: usize,
    row_len: usize,
}

impl<'a> Bias<'a> {
    pub fn new(kind: BiasKind, shape: &Shape, values: &'a [f32]) -> Self {
        let [examples, heads, rows, row_len] = match kind {
            BiasKind::Full => [shape[0], shape[1], shape[2], shape[3]],
            BiasKind::Relative => [1, shape[0], 1, shape[1]],
        };
        Self { kind, values, examples, heads, rows, row_len }
    }

    /// Returns the number of values that one head of one example reads.
    pub fn head_len(&self) -> usize {
        self.rows * self.row_len
    }

    fn head_range(&self, example: usize, head: usize) -> Range<usize> {
        let start = (example % self.examples * self.heads + head % self.heads) * self.head_len();
        start..start + self.head_len()
    }

    /// Returns the bias of one head, whose first query stands at the step of key `first_query`.
    pub fn of_head(&self, example: usize, head: usize, first_query: isize) -> HeadBias<'a> {
        HeadBias {
            values: &self.values[self.head_range(example, head)],
            row_len: self.row_len,
            first_query: (self.kind == BiasKind::Relative).then_some(first_query),
            first_key: 0,
        }
    }

    /// Adds to the bias's gradient the share of each of so many heads of each example, in their order.
    pub fn add_shares(&self, gradient: &mut [f32], shares: &[f32], heads: usize) {
        for (index, share) in shares.chunks_exact(self.head_len()).enumerate() {
            let own = self.head_range(index / heads, index % heads);
            each!(Sink::adding_to(&mut gradient[own]), [share] => share);
        }
    }
}

/// The bias of one head of one example.
#[derive(Clone, Copy)]
pub(crate) struct HeadBias<'a> {
    values: &'a [f32],
    row_len: usize,
    /// The step of the first query, if the bias is relative.
    first_query: Option<isize>,
    /// The key of the first score in a row.
    first_key: isize,
}

/// The values that one query reads. Some keys have one each, and those before and after them share
/// the first and the last of the row.
struct Reading {
    row: Range<usize>,
    keys: Range<usize>,
    /// The place of the value of the first of `keys`.
    start: usize,
}

impl HeadBias<'_> {
    /// Returns the bias for rows of scores that start at this key.
    pub fn starting_at(self, first_key: usize) -> Self {
        Self { first_key: first_key as isize, ..self }
    }

    fn reading(&self, query: usize, keys: usize) -> Reading {
        let row_start = query * self.row_len % self.values.len();
        let row_len = self.row_len as isize;
        let first_read = self.first_query.map_or(0, |first| first + query as isize - row_len / 2);
        let first_read = first_read - self.first_key;
        let [start, end] =
            [first_read, first_read + row_len].map(|key| key.clamp(0, keys as isize));
        Reading {
            row: row_start..row_start + self.row_len,
            keys: start as usize..end as usize,
            start: row_start + (start - first_read).clamp(0, row_len) as usize,
        }
    }

    /// Adds the bias to one query's scores.
    pub fn add_to(&self, query: usize, scores: &mut [f32]) {
        let Reading { row, keys, start } = self.reading(query, scores.len());
        let first = self.values[row.start];
        let last = self.values[row.end - 1];
        let own = &self.values[start..][..keys.len()];
        each!(Sink::adding_to(&mut scores[..keys.start]), [] => first);
        each!(Sink::adding_to(&mut scores[keys.clone()]), [own] => own);
        each!(Sink::adding_to(&mut scores[keys.end..]), [] => last);
    }

    /// Adds the gradient of one query's scores to `share`, which is shaped like this head's bias.
    pub fn add_gradient(&self, query: usize, scores: &[f32], share: &mut [f32]) {
        let Reading { row, keys, start } = self.reading(query, scores.len());
        let own = &scores[keys.clone()];
        share[row.start] += sum(&scores[..keys.start]);
        each!(Sink::adding_to(&mut share[start..][..keys.len()]), [own] => own);
        share[row.end - 1] += sum(&scores[keys.end..]);
    }
}
