//! Subsets, seeded splits and folds. They share the arrays, and hold only the numbers of their rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Dataset, for_chunks, shuffle};
use crate::error::{Error, Result, require};
use crate::kernels::argmax;
use crate::memory::{collect, reserve};
use crate::random::{Key, Purpose};

const SUBJECT: &str = "the rows of a split";

impl Dataset<'_> {
    /// Returns the examples at these places, in this order. A place may be given more than once.
    pub fn subset(&self, places: impl IntoIterator<Item = usize>) -> Result<Self> {
        let own = self.own_rows();
        let mut rows = Vec::new();
        for place in places {
            if place >= own.len() {
                let expected = format!("below {}, the number of rows", own.len());
                return Err(Error::setting("a row of a subset", expected, place));
            }
            push(&mut rows, own.get(place) as u32)?;
        }
        require::at_least_one("the number of rows of a subset", rows.len())?;
        Ok(self.with_rows(rows))
    }

    /// Iterates over the row that each example has in the arrays, to look up those of a subset.
    pub fn row_numbers(&self) -> impl ExactSizeIterator<Item = usize> {
        let own = self.own_rows();
        (0..own.len()).map(move |place| own.get(place))
    }

    /// Holds this fraction of the rows out, at random. Returns the rows that are kept, and those.
    pub fn split(&self, held_out: f64, seed: u64) -> Result<(Self, Self)> {
        self.split_groups(self.as_one_group()?, held_out, seed)
    }

    /// Splits as [`split`](Self::split) does, and holds out each class in the same proportion. The
    /// classes are those of the first target: one column of labels, or the largest of several columns.
    pub fn stratified_split(&self, held_out: f64, seed: u64) -> Result<(Self, Self)> {
        self.split_groups(self.classes()?, held_out, seed)
    }

    /// Deals the rows at random into `count` folds, for cross-validation. Each pair has the rows of
    /// all other folds, then those of one fold.
    ///
    /// ```
    /// let data = gemmnet::Dataset::new(gemmnet::ndarray::Array2::<f32>::eye(10), gemmnet::ndarray::Array1::<u8>::ones(10))?;
    /// for (training, test) in data.folds(5, 0)? {
    ///     assert_eq!((training.rows(), test.rows()), (8, 2));
    /// }
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn folds(&self, count: usize, seed: u64) -> Result<impl Iterator<Item = (Self, Self)>> {
        self.deal(self.as_one_group()?, count, seed)
    }

    /// Makes [`folds`](Self::folds) that each have the same share of every class of the first target.
    pub fn stratified_folds(
        &self,
        count: usize,
        seed: u64,
    ) -> Result<impl Iterator<Item = (Self, Self)>> {
        self.deal(self.classes()?, count, seed)
    }

    fn as_one_group(&self) -> Result<Vec<Vec<u32>>> {
        Ok(vec![collect(self.own_rows().numbers(), SUBJECT)?])
    }

    fn classes(&self) -> Result<Vec<Vec<u32>>> {
        let labels = self.targets.first().and_then(|target| target.array());
        let Some(labels) = labels.filter(|labels| labels.lengths().is_none()) else {
            return Err(Error::invalid("a stratified split needs an array of targets"));
        };
        let width = labels.extents()[1..].iter().product();
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for_chunks(labels, self.own_rows(), |rows, values| {
            for (row, target) in rows.numbers().zip(values.chunks_exact(width)) {
                let class = match target {
                    // The rows whose label is missing are a class of their own.
                    [label] => (!label.is_nan()).then(|| label.round() as usize),
                    _ => argmax(target),
                };
                push(classes.entry(class).or_default(), row)?;
            }
            Ok(())
        })?;
        Ok(classes.into_values().collect())
    }

    fn deal(
        &self,
        groups: Vec<Vec<u32>>,
        count: usize,
        seed: u64,
    ) -> Result<impl Iterator<Item = (Self, Self)>> {
        if !(2..=self.rows()).contains(&count) {
            let expected = format!("from 2 to {}, the number of rows", self.rows());
            return Err(Error::setting("the number of folds", expected, count));
        }
        let mut dealt = Vec::new();
        reserve(&mut dealt, self.rows(), SUBJECT)?;
        let folds = (0..count as u32).cycle();
        dealt.extend(shuffled(groups, seed).flatten().zip(folds));
        dealt.sort_unstable();
        Ok((0..count as u32).map(move |fold| {
            let part = |in_fold: bool| {
                let chosen = dealt.iter().filter(|&&(_, own)| (own == fold) == in_fold);
                self.with_rows(chosen.map(|&(row, _)| row).collect())
            };
            (part(false), part(true))
        }))
    }

    fn split_groups(
        &self,
        groups: Vec<Vec<u32>>,
        fraction: f64,
        seed: u64,
    ) -> Result<(Self, Self)> {
        let share = |rows: usize| (fraction * rows as f64).round() as usize;
        let rows = self.rows();
        if !(1..rows).contains(&share(rows)) {
            let expected =
                format!("a fraction that leaves rows on both sides of a split of {rows}");
            return Err(Error::setting("the share held out", expected, fraction));
        }
        let mut kept = Vec::new();
        let mut held_out = Vec::new();
        let mut seen = 0;
        reserve(&mut held_out, share(rows), SUBJECT)?;
        reserve(&mut kept, rows - share(rows), SUBJECT)?;
        for group in shuffled(groups, seed) {
            // Rounding the running total keeps the groups' rounding errors from adding up.
            seen += group.len();
            let (taken, left) = group.split_at((share(seen) - held_out.len()).min(group.len()));
            held_out.extend_from_slice(taken);
            kept.extend_from_slice(left);
        }
        kept.sort_unstable();
        held_out.sort_unstable();
        Ok((self.with_rows(kept), self.with_rows(held_out)))
    }

    fn with_rows(&self, rows: Vec<u32>) -> Self {
        let mut part = self.clone();
        part.subset = Some(Arc::new(rows));
        part
    }
}

fn shuffled(groups: Vec<Vec<u32>>, seed: u64) -> impl Iterator<Item = Vec<u32>> {
    groups.into_iter().zip(0..).map(move |(mut group, index)| {
        shuffle(&mut group, Key::new(seed, Purpose::Split).child(index));
        group
    })
}

fn push(rows: &mut Vec<u32>, row: u32) -> Result<()> {
    reserve(rows, (rows.len() + 1).next_power_of_two(), SUBJECT)?;
    rows.push(row);
    Ok(())
}
