//! Groups of rows that may differ in length, such as the sequences of a packed batch.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayViewMut2, ShapeBuilder};

use super::{Divide, Threads};
use crate::memory::{Sink, as_matrix_mut};

/// Where each of some consecutive groups of rows starts and ends.
#[derive(Clone, Copy, Debug)]
pub enum Borders<'a> {
    /// All groups are equally long.
    Even {
        /// The number of groups.
        groups: usize,
        /// The number of rows in each.
        rows: usize,
    },
    /// These are the first row of each group, and then the number of all rows.
    Listed(&'a [usize]),
}

impl Borders<'_> {
    /// Returns the number of groups.
    #[inline]
    pub fn groups(self) -> usize {
        match self {
            Self::Even { groups, .. } => groups,
            Self::Listed(starts) => starts.len() - 1,
        }
    }

    /// Returns the rows of one group.
    #[inline]
    pub fn rows(self, group: usize) -> Range<usize> {
        match self {
            Self::Even { rows, .. } => group * rows..(group + 1) * rows,
            Self::Listed(starts) => starts[group]..starts[group + 1],
        }
    }

    /// Returns the number of rows in all groups together.
    #[inline]
    pub fn all_rows(self) -> usize {
        match self {
            Self::Even { groups, rows } => groups * rows,
            Self::Listed(starts) => starts[starts.len() - 1],
        }
    }

    /// Iterates over the rows of each group.
    pub fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.groups()).map(move |group| self.rows(group))
    }

    /// Returns the group that holds a row, and the row's place in it.
    #[inline]
    pub fn locate(self, row: usize) -> (usize, usize) {
        let group = match self {
            Self::Even { rows, .. } => row / rows,
            Self::Listed(starts) => starts.partition_point(|&start| start <= row) - 1,
        };
        (group, row - self.rows(group).start)
    }
}

impl Threads {
    /// Calls `task` with the number of each group, and with that group's rows of `to`.
    #[inline]
    pub fn for_groups(
        self,
        borders: Borders<'_>,
        work_per_row: usize,
        to: Sink<'_>,
        task: impl Fn(usize, Sink<'_>) + Sync,
    ) {
        let all_rows = borders.all_rows();
        let width = to.values.len() / all_rows;
        if let Borders::Even { groups, rows } = borders {
            return self.for_rows(groups, rows * work_per_row, to, |groups, to| {
                groups.zip(to.rows(rows * width)).for_each(|(group, to)| task(group, to));
            });
        }
        let Sink { values, accumulate } = to;
        let blocks = Blocks::new(as_matrix_mut(values, (all_rows, width)), borders, width);
        let threads = self.for_work(all_rows.saturating_mul(work_per_row));
        threads.for_items(borders.groups(), blocks, |parts| {
            for (group, block) in parts {
                let values = block.into_slice().expect("whole rows lie together");
                task(group, Sink { values, accumulate });
            }
        });
    }
}

/// A matrix that is cut at the borders of its rows, and into columns of one width. Item number `i`
/// gets block number `i`, counted along the rows.
pub(crate) struct Blocks<'a> {
    start: *mut f32,
    stride: usize,
    borders: Borders<'a>,
    width: usize,
    across: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: a shared handle only ever yields disjoint blocks, which may go to another thread.
unsafe impl Sync for Blocks<'_> {}

impl<'a> Blocks<'a> {
    /// Cuts a matrix whose rows are contiguous, and in order.
    pub fn new(mut matrix: ArrayViewMut2<'a, f32>, borders: Borders<'a>, width: usize) -> Self {
        let (rows, columns) = matrix.dim();
        let stride = if rows > 1 { matrix.strides()[0] } else { columns as isize };
        assert!(stride >= columns as isize && (columns == 1 || matrix.strides()[1] == 1));
        assert!(rows == borders.all_rows() && borders.iter().all(|rows| !rows.is_empty()));
        Self {
            start: matrix.as_mut_ptr(),
            stride: stride as usize,
            borders,
            width,
            across: columns / width,
            borrow: PhantomData,
        }
    }
}

impl<'a> Divide for Blocks<'a> {
    type Handle = Self;
    type Part = ArrayViewMut2<'a, f32>;

    #[inline]
    fn into_handle(self, items: usize) -> Self {
        assert!(items == self.borders.groups() * self.across);
        self
    }

    #[inline]
    unsafe fn part(whole: &Self, items: Range<usize>) -> Self::Part {
        assert!(items.len() == 1);
        let rows = whole.borders.rows(items.start / whole.across);
        let offset = rows.start * whole.stride + items.start % whole.across * whole.width;
        let shape = (rows.len(), whole.width).strides((whole.stride, 1));
        // SAFETY: `new` has checked that the groups follow each other within the matrix, so the
        // blocks are disjoint. The caller takes each only once.
        unsafe { ArrayViewMut2::from_shape_ptr(shape, whole.start.add(offset)) }
    }
}
