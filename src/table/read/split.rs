//! Holds rows of a table out: at random, in folds, or by time.

use super::date::days_in_column;
use super::number::{Reading, read};
use super::table::Table;
use crate::error::{Error, Result};
use crate::random::{Key, Purpose};
use crate::table::text::{counted, quoted};

impl Table {
    /// Holds out a random share of the rows. Returns the rest, then the rows held out.
    pub fn split(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        // Knuth's selection sampling: each row is taken with the chance wanted / left.
        let key = Key::new(seed, Purpose::Split);
        let mut wanted = self.rows_in(share)? as u64;
        let mut left = self.rows() as u64;
        Ok(self.partition(|| {
            let is_taken = key.child(left).bits() % left < wanted;
            wanted -= u64::from(is_taken);
            left -= 1;
            is_taken
        }))
    }

    /// Deals the rows at random into `count` folds, for cross-validation. Each pair has the rows of
    /// all other folds, then those of one fold.
    pub fn folds(&self, count: usize, seed: u64) -> Result<impl Iterator<Item = (Self, Self)>> {
        if !(2..=self.rows()).contains(&count) {
            let expected = format!("at least 2 and at most the {} rows", self.rows());
            return Err(Error::setting("the number of folds", expected, count));
        }
        let places = shuffled(self.rows(), Key::new(seed, Purpose::Split));
        Ok((0..count).map(move |fold| {
            let mut places = places.iter();
            self.partition(|| places.next().is_some_and(|place| place % count == fold))
        }))
    }

    /// Holds out the latest share of the rows, by a column of dates or of numbers such as years.
    /// Returns the earlier rows, then the later.
    ///
    /// Rows of one time stay together, so the share may not be met exactly. Rows without a time
    /// count as early, with a notice.
    pub fn split_by_time(&self, column: &str, share: f64) -> Result<(Self, Self)> {
        let wanted = self.rows_in(share)?;
        let at = self.column_named(column)?;
        let times = self.times(at)?;
        let mut sorted: Vec<_> = times.iter().flatten().copied().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let name = quoted(&self.columns()[at]);
        let timeless = times.len() - sorted.len();
        if timeless > sorted.len() || sorted.first() == sorted.last() {
            return Err(
                self.error(format!("column {name} has too few dates or numbers to split by"))
            );
        }
        let after_the_earliest = sorted.partition_point(|&time| time <= sorted[0]);
        let start = sorted[sorted.len().saturating_sub(wanted).max(after_the_earliest)];
        let mut times = times.into_iter();
        let (mut earlier, later) =
            self.partition(|| times.next().flatten().is_some_and(|time| time >= start));
        if timeless > 0 {
            let rows = counted(timeless, "row");
            earlier
                .add_notice(format!("column {name} has no time in {rows}, which count as early"));
        }
        Ok((earlier, later))
    }

    /// Reads each row's date or, in a column without dates, its number.
    fn times(&self, at: usize) -> Result<Vec<Option<f64>>> {
        let mut dates = Vec::new();
        let mut numbers = Vec::new();
        self.scan(|record| {
            let cell = record.cell(at);
            let days = days_in_column(cell, self.date_order(at));
            dates.push(days.map_err(|problem| self.cell_error(record.line(), at, problem))?);
            numbers.push(match read(cell, self.marks(at)) {
                Reading::Number(value, "") => Some(value),
                _ => None,
            });
            Ok(())
        })?;
        let count = |times: &[Option<f64>]| times.iter().flatten().count();
        Ok(if count(&dates) > count(&numbers) { dates } else { numbers })
    }

    fn rows_in(&self, share: f64) -> Result<usize> {
        if !(share > 0.0 && share < 1.0) {
            return Err(Error::setting("the share held out", "between 0 and 1", share));
        }
        let rows = self.rows();
        match (share * rows as f64).round() as usize {
            part if part > 0 && part < rows => Ok(part),
            _ => {
                Err(self
                    .error(format!("{rows} rows of data are too few to hold out {share} of them")))
            }
        }
    }
}

/// Returns the numbers below `count` in a random order.
pub fn shuffled(count: usize, key: Key) -> Vec<usize> {
    let mut numbers: Vec<_> = (0..count).collect();
    numbers.sort_by_cached_key(|&number| key.child(number as u64).bits());
    numbers
}
