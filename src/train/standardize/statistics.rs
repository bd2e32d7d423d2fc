//! The mean and deviation of each column of many rows.

use crate::array::Scaling;
use crate::error::Result;
use crate::memory::filled;
use crate::train::cluster::Ranks;

/// The statistics of all columns of a field.
pub(super) struct ColumnStatistics {
    /// The columns of a group are known or missing together.
    groups: Vec<Moments>,
}

impl ColumnStatistics {
    pub fn new(columns: usize, is_partial: bool) -> Result<Self> {
        let width = if is_partial { 1 } else { columns };
        let groups = (0..columns / width).map(|_| Moments::new(width));
        Ok(Self { groups: groups.collect::<Result<_>>()? })
    }

    /// Adds a row of one or several positions.
    pub fn add_row(&mut self, row: &[f64], weight: f64) {
        let count = self.groups.len();
        for (at, values) in row.chunks(self.groups[0].mean.len()).enumerate() {
            if !values[0].is_nan() {
                self.groups[at % count].add(values, weight);
            }
        }
    }

    /// Becomes the statistics of all ranks' rows.
    pub fn merge(&mut self, ranks: Ranks) -> Result<()> {
        self.groups.iter_mut().try_for_each(|group| group.merge(ranks))
    }

    pub fn scaling(self) -> Scaling {
        Scaling {
            mean: self.groups.iter().flat_map(|group| &group.mean).copied().collect(),
            deviation: self.groups.iter().flat_map(Moments::deviations).collect(),
        }
    }
}

/// Welford's running mean and sum of squared deviations, with weights.
struct Moments {
    weight: f64,
    mean: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    fn new(width: usize) -> Result<Self> {
        let zeros = || filled(0.0, width, "the statistics to standardise by");
        Ok(Self { weight: 0.0, mean: zeros()?, squares: zeros()? })
    }

    fn add(&mut self, example: &[f64], weight: f64) {
        if weight == 0.0 {
            return;
        }
        self.weight += weight;
        let share = weight / self.weight;
        for ((mean, squares), value) in self.mean.iter_mut().zip(&mut self.squares).zip(example) {
            let offset = value - *mean;
            *mean += share * offset;
            *squares += weight * offset * (value - *mean);
        }
    }

    /// Becomes the moments of all ranks' rows, by Chan's formula, which keeps a constant exact.
    fn merge(&mut self, ranks: Ranks) -> Result<()> {
        let width = self.mean.len();
        let all = ranks.concatenate(&[&[self.weight], &self.mean[..], &self.squares].concat())?;
        *self = Self::new(width)?;
        for part in all.chunks_exact(1 + 2 * width) {
            let (mean, squares) = part[1..].split_at(width);
            self.add(mean, part[0]);
            self.squares.iter_mut().zip(squares).for_each(|(total, squares)| *total += squares);
        }
        Ok(())
    }

    /// A column that is constant, up to rounding, is only centred.
    fn deviations(&self) -> impl Iterator<Item = f64> {
        self.squares.iter().zip(&self.mean).map(|(squares, mean)| {
            let deviation = (squares / self.weight).sqrt();
            let rounding = 4.0 * f64::EPSILON * mean.abs() + f64::from(f32::MIN_POSITIVE);
            if deviation > rounding { deviation } else { 1.0 }
        })
    }
}
