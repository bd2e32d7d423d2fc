//! Bins are the piecewise-linear encoding of numbers, by Gorishniy, Rubachev and Babenko (2022).
//!
//! Each bin is an input that climbs from 0 to 1 between its two edges. With them the first layer can
//! bend and jump along one column, which a network otherwise learns far more slowly than a tree.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A variable gets a bin at each of at most so many jumps of the target, and bins between them.
const JUMPS: usize = 31;
/// A jump needs this many rows on each side.
const LEAST_ROWS: usize = 8;
/// A jump must explain this many times the target's variance in one row, which chance rarely does.
const LEAST_GAIN: f64 = 8.0;
/// A bin's input is this small beside a standardised number, so that smooth trends are learnt first.
const HEIGHT: f32 = 0.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bins {
    edges: Vec<f32>,
    /// Each bin's mean over the training rows is taken off, so that a missing value is zeros.
    means: Vec<f32>,
}

/// A point is a row's value, and its standardised amount or the index of its class.
pub type Point = (f32, f32);

impl Bins {
    /// Cuts a variable's values into bins, unless the target nowhere jumps. `classes` is
    /// `None` if the targets are amounts.
    pub fn fit(mut points: Vec<Point>, classes: Option<usize>) -> Option<Self> {
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        let last = points.len().checked_sub(1)?;
        let around_jumps = jumps(&points, classes).into_iter().flat_map(|at| [at - 1, at]);
        let mut edges: Vec<_> =
            [0, last].into_iter().chain(around_jumps).map(|at| points[at].0).collect();
        edges.sort_by(f32::total_cmp);
        edges.dedup();
        let mean = |bin: &[f32]| {
            let sum: f64 = points.iter().map(|&(value, _)| f64::from(climb(bin, value))).sum();
            (sum / points.len() as f64) as f32
        };
        let means: Vec<_> = edges.windows(2).map(mean).collect();
        (means.len() > 1).then_some(Self { edges, means })
    }

    pub fn len(&self) -> usize {
        self.means.len()
    }

    /// Tells whether bins that came from a file can be used.
    pub fn are_sound(&self) -> bool {
        self.edges.len() == self.len() + 1 && self.edges.is_sorted_by(|one, next| one < next)
    }

    /// Sets the first of `inputs`, one for each bin.
    pub fn fill(&self, value: f32, inputs: &mut [f32]) {
        for ((input, bin), mean) in inputs.iter_mut().zip(self.edges.windows(2)).zip(&self.means) {
            *input = HEIGHT * (climb(bin, value) - mean);
        }
    }
}

fn climb(bin: &[f32], value: f32) -> f32 {
    ((value - bin[0]) / (bin[1] - bin[0])).clamp(0.0, 1.0)
}

/// A jump parts a run of sorted points in two, as a split of a decision tree does.
struct Jump {
    run: Range<usize>,
    at: usize,
    /// The sum of squared errors falls by this much.
    gain: f64,
}

/// Grows a tree on one variable, best split first, and returns where its leaves start.
fn jumps(points: &[Point], classes: Option<usize>) -> Vec<usize> {
    let variance = classes.map_or(1.0, |_| {
        let shares = sums(points, classes).into_iter().map(|count| count / points.len() as f64);
        1.0 - shares.map(|share| share * share).sum::<f64>()
    });
    let best_in =
        |run| best_jump(points, run, classes).filter(|jump| jump.gain >= LEAST_GAIN * variance);
    let mut candidates = Vec::from_iter(best_in(0..points.len()));
    let mut starts = Vec::new();
    while starts.len() < JUMPS
        && let Some(Jump { run, at, .. }) = candidates.pop()
    {
        starts.push(at);
        candidates.extend([run.start..at, at..run.end].into_iter().filter_map(best_in));
        candidates.sort_by(|one, other| one.gain.total_cmp(&other.gain));
    }
    starts
}

fn best_jump(points: &[Point], run: Range<usize>, classes: Option<usize>) -> Option<Jump> {
    let mut left = sums(&[], classes);
    let mut right = sums(&points[run.clone()], classes);
    let whole: f64 = right.iter().map(|sum| sum * sum).sum();
    // The squared lengths of `left` and `right` are kept up to date, whatever the number of classes.
    let mut left_square = 0.0;
    let mut right_square = whole;
    let mut best: Option<Jump> = None;
    for at in run.start + 1..run.end {
        let (axis, value) = as_vector(points[at - 1].1, classes);
        left_square += value * (2.0 * left[axis] + value);
        right_square -= value * (2.0 * right[axis] - value);
        left[axis] += value;
        right[axis] -= value;
        let left_rows = at - run.start;
        let right_rows = run.end - at;
        let gain = left_square / left_rows as f64 + right_square / right_rows as f64
            - whole / run.len() as f64;
        let may_part = points[at - 1].0 < points[at].0 && left_rows.min(right_rows) >= LEAST_ROWS;
        if may_part && best.as_ref().is_none_or(|best| gain > best.gain) {
            best = Some(Jump { run: run.clone(), at, gain });
        }
    }
    best
}

/// Sums the targets as vectors, in which a class is one-hot.
fn sums(points: &[Point], classes: Option<usize>) -> Vec<f64> {
    let mut sums = vec![0.0; classes.unwrap_or(1)];
    for (axis, value) in points.iter().map(|&(_, target)| as_vector(target, classes)) {
        sums[axis] += value;
    }
    sums
}

/// Returns the one axis on which a target is not zero, and its value there.
fn as_vector(target: f32, classes: Option<usize>) -> (usize, f64) {
    if classes.is_some() { (target as usize, 1.0) } else { (0, target.into()) }
}
