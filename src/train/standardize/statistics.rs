//! The mean and deviation of each column of many rows.

use crate::array::Scaling;
use crate::error::Result;
use crate::memory::filled;
use crate::train::cluster::Ranks;

/// Welford's running mean and sum of squared deviations, with weights.
pub(super) struct ColumnStatistics {
    weight: f64,
    mean: Vec<f64>,
    squares: Vec<f64>,
}

impl ColumnStatistics {
    pub fn new(width: usize) -> Result<Self> {
        let zeros = || filled(0.0, width, "the statistics to standardise by");
        Ok(Self { weight: 0.0, mean: zeros()?, squares: zeros()? })
    }

    /// Adds a row of one or several positions.
    pub fn add_row(&mut self, row: &[f64], weight: f64) {
        row.chunks(self.mean.len()).for_each(|position| self.add(position, weight));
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
    pub fn merge(&mut self, ranks: Ranks) -> Result<()> {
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
    pub fn scaling(self) -> Scaling {
        let deviation = |(squares, mean): (&f64, &f64)| match (squares / self.weight).sqrt() {
            deviation
                if deviation > 4.0 * f64::EPSILON * mean.abs() + f64::from(f32::MIN_POSITIVE) =>
            {
                deviation
            }
            _ => 1.0,
        };
        Scaling {
            deviation: self.squares.iter().zip(&self.mean).map(deviation).collect(),
            mean: self.mean,
        }
    }
}
