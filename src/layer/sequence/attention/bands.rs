//! Bands of queries, which let more threads share a forward pass than it has heads.

use std::ops::Range;

use super::operands::Heads;
use crate::threads::Borders;

/// A pass with fewer heads than this, in all of its examples, is cut into about so many items.
const WANTED_ITEMS: usize = 32;

/// The rows of each example, cut between its blocks. So no result depends on the cuts.
pub(super) struct Bands {
    /// These are the first row of each band, and then the number of all rows.
    starts: [usize; 2 * WANTED_ITEMS],
    count: usize,
}

impl Bands {
    /// Returns `None` if the heads are enough items by themselves.
    pub fn of(all: &Heads<'_>) -> Option<Self> {
        let per_example = WANTED_ITEMS.div_ceil(all.sizes.examples * all.sizes.heads);
        if per_example == 1 {
            return None;
        }
        let mut bands = Self { starts: [0; _], count: 0 };
        for (example, rows) in all.query_borders.iter().enumerate() {
            let block_rows = all.head(example, 0).block_rows();
            let band_rows = rows.len().div_ceil(per_example).next_multiple_of(block_rows);
            for start in rows.clone().step_by(band_rows) {
                bands.count += 1;
                bands.starts[bands.count] = rows.end.min(start + band_rows);
            }
        }
        Some(bands)
    }

    pub fn borders(&self) -> Borders<'_> {
        Borders::Listed(&self.starts[..=self.count])
    }
}

/// Returns the example that holds some rows, and their places among its queries.
pub(super) fn locate(all: &Heads<'_>, rows: Range<usize>) -> (usize, Range<usize>) {
    let (example, first) = all.query_borders.locate(rows.start);
    (example, first..first + rows.len())
}
