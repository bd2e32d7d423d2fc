//! NumPy's broadcasting, as arithmetic on row-major indices.

use std::ops::Range;

/// An operand's items, spread over the items of a result.
#[derive(Clone, Copy)]
pub(crate) struct Spread<'a> {
    pub operand: &'a [usize],
    pub result: &'a [usize],
}

impl Spread<'_> {
    /// Yields each extent of the result from the last, and whether the operand repeats along it.
    fn axes(&self) -> impl Iterator<Item = (usize, bool)> {
        let operand = self.operand.iter().rev().chain(std::iter::repeat(&1));
        self.result.iter().rev().zip(operand).map(|(&whole, &own)| (whole, own != whole))
    }

    /// Returns the item of the operand that this item of the result reads.
    #[inline]
    pub fn source(&self, mut item: usize) -> usize {
        if self.operand.iter().eq(self.result) {
            return item;
        }
        let mut source = 0;
        let mut stride = 1;
        for (extent, repeats) in self.axes() {
            if !repeats {
                source += item % extent * stride;
                stride *= extent;
            }
            item /= extent;
        }
        source
    }

    /// Returns how many items of the result read each item of the operand.
    pub fn readers(&self) -> usize {
        self.axes().filter(|&(_, repeats)| repeats).map(|(extent, _)| extent).product()
    }

    /// Returns the `nth` item of the result that reads this item of the operand.
    pub fn reader(&self, mut source: usize, mut nth: usize) -> usize {
        let mut item = 0;
        let mut stride = 1;
        for (extent, repeats) in self.axes() {
            let digits = if repeats { &mut nth } else { &mut source };
            item += *digits % extent * stride;
            *digits /= extent;
            stride *= extent;
        }
        item
    }
}

/// The longest runs of a result along which each of two operands either advances or stays put.
/// A loop over one run is a plain vector loop, also for an operand such as (C, 1, 1).
pub(crate) struct Runs<'a> {
    /// The number of values in a run.
    pub len: usize,
    /// For each operand, which of its runs a run of the result reads.
    pub spreads: [Spread<'a>; 2],
    /// For each operand, whether it has a single value for a whole run.
    pub repeats: [bool; 2],
}

/// What an operand holds for a run of the result.
#[derive(Clone, Copy)]
pub(crate) enum RunValues<'a> {
    Each(&'a [f32]),
    Repeated(f32),
}

impl<'a> Runs<'a> {
    pub fn new(result: &'a [usize], operands: [&'a [usize]; 2]) -> Self {
        let mut axes = 0;
        let mut repeats = None;
        for (from_last, &extent) in result.iter().rev().enumerate() {
            let here =
                operands.map(|own| own.iter().nth_back(from_last).is_none_or(|&n| n != extent));
            if extent > 1 && *repeats.get_or_insert(here) != here {
                break;
            }
            axes += 1;
        }
        let (outer, inner) = result.split_at(result.len() - axes);
        let spread = |own: &'a [usize]| Spread {
            operand: &own[..own.len().saturating_sub(axes)],
            result: outer,
        };
        let repeats = repeats.unwrap_or([false; 2]);
        Self { len: inner.iter().product(), spreads: operands.map(spread), repeats }
    }

    /// Returns what `values`, operand number `operand`, holds for a run, from place `start` on.
    pub fn read<'v>(
        &self,
        operand: usize,
        values: &'v [f32],
        run: usize,
        start: usize,
    ) -> RunValues<'v> {
        let source = self.spreads[operand].source(run);
        match self.repeats[operand] {
            true => RunValues::Repeated(values[source]),
            false => RunValues::Each(&values[source * self.len + start..]),
        }
    }

    /// Cuts a span of values at the ends of runs. Yields each run with its places in the span.
    pub fn pieces(&self, span: Range<usize>) -> impl Iterator<Item = Piece> {
        let len = self.len;
        (span.start / len..span.end.div_ceil(len)).map(move |run| {
            let start = span.start.max(run * len);
            let end = span.end.min((run + 1) * len);
            Piece { run, start: start - run * len, in_span: start - span.start..end - span.start }
        })
    }
}

/// The part of one run that lies in a span of values.
pub(crate) struct Piece {
    pub run: usize,
    /// Where the part starts in its run.
    pub start: usize,
    pub in_span: Range<usize>,
}
