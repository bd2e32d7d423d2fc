//! Where a batch is cut into chunks, and how far the rows of a `Ragged` chunk are padded.

use std::ops::Range;

use super::feeds::{Feed, Feeds, NamedArrays};
use super::results::Results;
use crate::array::{RowSelection, Shape};
use crate::error::Result;
use crate::graph::{BatchUse, Graph, MAX_CHUNK_ROWS, Plan};

/// A chunk may hold as many steps of padding as real ones, and this many more.
const SPARE_PADDING: usize = 256;

/// How one prediction goes through its rows.
pub(super) struct Chunking<'a> {
    graph: &'a Graph,
    arrays: NamedArrays<'a>,
    /// The number of rows of all chunks together, unless the batch goes through at once.
    pub all_rows: Option<usize>,
    /// The rows of a chunk that is padded to the longest row of all.
    size: usize,
    /// Whether each chunk is padded only to its own longest row instead.
    trims: bool,
}

impl<'a> Chunking<'a> {
    /// Chooses the chunks. If there is only one, the plan is left fitted to it.
    #[inline]
    pub fn new(
        graph: &'a Graph,
        arrays: NamedArrays<'a>,
        plan: &mut Plan,
        feeds: &Feeds,
        results: &mut Results,
    ) -> Result<Self> {
        let mut chunking = Self { graph, arrays, all_rows: None, size: 0, trims: false };
        let Some(rows) = chunking.separable_rows(plan, feeds, results) else {
            plan.fit_shapes(graph, |array| Ok(feeds.feeds[array].shape))?;
            return Ok(chunking);
        };
        let most = rows.min(MAX_CHUNK_ROWS);
        chunking.fit_rows(plan, feeds, most)?;
        chunking.size = plan.rows_per_chunk(most);
        chunking.trims = chunking.can_trim(plan, feeds);
        if chunking.trims {
            results.keep_shapes_of(plan);
        }
        chunking.all_rows = (chunking.trims || chunking.size != rows).then_some(rows);
        Ok(chunking)
    }

    /// Fits the plan to the chunk that starts at `first_row`, and returns its rows unless it is the
    /// whole batch.
    #[inline]
    pub fn fit_chunk(
        &self,
        plan: &mut Plan,
        feeds: &mut Feeds,
        results: &Results,
        first_row: usize,
    ) -> Result<Option<Range<usize>>> {
        let Some(all_rows) = self.all_rows else { return Ok(None) };
        if !self.trims {
            let rows = first_row..all_rows.min(first_row + self.size);
            self.fit_rows(plan, feeds, rows.len())?;
            return Ok(Some(rows));
        }
        let mut rows = first_row..all_rows.min(first_row + MAX_CHUNK_ROWS);
        rows.end = first_row + self.rows_of_similar_length(feeds, rows.clone());
        loop {
            self.fit_least_padding(plan, feeds, results, &RowSelection::Span(rows.clone()))?;
            let size = plan.rows_per_chunk(rows.len());
            if size >= rows.len() {
                return Ok(Some(rows));
            }
            rows.end = first_row + size;
        }
    }

    #[inline]
    pub fn has_rows(&self, node: usize) -> bool {
        self.graph.wiring.nodes[node].batch_use == BatchUse::RowsApart
    }

    /// Returns the number of rows, if there are several and they can go through apart.
    #[inline]
    fn separable_rows(&self, plan: &Plan, feeds: &Feeds, results: &Results) -> Option<usize> {
        let bound = feeds.nodes.iter().zip(&feeds.feeds);
        let batched = bound.filter(|&(&node, _)| plan.needs(node) && self.has_rows(node));
        let mut counts = batched.map(|(_, feed)| feed.rows());
        counts.next().filter(|&rows| {
            rows > 1
                && counts.all(|other| other == rows)
                && self.graph.wiring.keeps_rows_apart(results.nodes.iter().copied())
        })
    }

    #[inline]
    fn fit_rows(&self, plan: &mut Plan, feeds: &Feeds, rows: usize) -> Result<()> {
        plan.fit_shapes(self.graph, |array| {
            let feed = &feeds.feeds[array];
            if self.has_rows(feeds.nodes[array]) { feed.chunk_shape(rows) } else { Ok(feed.shape) }
        })
    }

    /// Tells whether a feed has rows of different lengths, for a node that takes any length.
    fn is_trimmable(&self, node: usize, feed: &Feed) -> bool {
        self.has_rows(node)
            && self.graph.wiring.nodes[node].pattern.is_free(1)
            && feed.lengths(self.arrays).is_some()
    }

    /// Tells whether there is padding to leave out. A plain array on a free axis rules that out, since
    /// it may have to match the padded length, as a mask does.
    fn can_trim(&self, plan: &Plan, feeds: &Feeds) -> bool {
        let mut has_padding = false;
        for (&node, feed) in feeds.nodes.iter().zip(&feeds.feeds) {
            let pattern = &self.graph.wiring.nodes[node].pattern;
            let mut example_axes = usize::from(self.has_rows(node))..pattern.sample.len();
            if self.is_trimmable(node, feed) {
                has_padding |= plan.needs(node);
            } else if plan.needs(node) && example_axes.any(|axis| pattern.is_free(axis)) {
                return false;
            }
        }
        has_padding
    }

    fn trimmable<'f>(&self, feeds: &'f Feeds) -> impl Iterator<Item = &'f Feed> {
        let bound = feeds.nodes.iter().zip(&feeds.feeds);
        let trimmable = bound.filter(|&(&node, feed)| self.is_trimmable(node, feed));
        // An array that the plan does not need may have another number of rows.
        trimmable.map(|(_, feed)| feed).filter(|feed| Some(feed.rows()) == self.all_rows)
    }

    /// Counts how many of these rows, from the first on, make a chunk that is not mostly padding.
    fn rows_of_similar_length(&self, feeds: &Feeds, rows: Range<usize>) -> usize {
        let mut count = rows.len();
        for lengths in self.trimmable(feeds).filter_map(|feed| feed.lengths(self.arrays)) {
            let mut real = 0;
            let mut longest = 0;
            let wastes = |(before, row): (usize, usize)| {
                real += lengths.of(row);
                longest = longest.max(lengths.of(row));
                (before + 1) * longest > 2 * real + SPARE_PADDING
            };
            count = rows.clone().take(count).enumerate().position(wastes).unwrap_or(count);
        }
        count
    }

    /// Pads these rows to their longest or, if the layers cannot take that length, to the next power
    /// of two that they can.
    fn fit_least_padding(
        &self,
        plan: &mut Plan,
        feeds: &mut Feeds,
        results: &Results,
        rows: &RowSelection<'_>,
    ) -> Result<()> {
        let mut least = 1;
        loop {
            let mut is_whole = true;
            for (&node, feed) in feeds.nodes.iter().zip(&mut feeds.feeds) {
                let is_trimmed = plan.needs(node) && self.is_trimmable(node, feed);
                let Some(lengths) = feed.lengths(self.arrays).filter(|_| is_trimmed) else {
                    continue;
                };
                let steps = lengths.longest(rows).max(least).min(feed.shape[1]);
                feed.steps = Some(steps);
                is_whole &= steps == feed.shape[1];
            }
            let fitted = self.fit_rows(plan, feeds, rows.len());
            let can_pad = |(node, whole)| self.can_pad(feeds, plan.shape(node), whole);
            if is_whole || fitted.is_ok() && results.kept_shapes().all(can_pad) {
                return fitted;
            }
            least *= 2;
        }
    }

    /// Tells whether the result of a chunk lacks nothing but the padding of an input.
    fn can_pad(&self, feeds: &Feeds, chunk: &Shape, whole: &Shape) -> bool {
        let is_steps = |axis: usize| {
            let mut trimmed = self.trimmable(feeds);
            trimmed.any(|feed| feed.steps == Some(chunk[axis]) && feed.shape[1] == whole[axis])
        };
        let mut shorter_axes = (1..whole.len()).filter(|&axis| chunk.get(axis) != whole.get(axis));
        chunk.len() == whole.len()
            && shorter_axes.next().is_none_or(is_steps)
            && shorter_axes.next().is_none()
    }
}
