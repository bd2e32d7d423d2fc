//! The shape of an output with the axis of its classes, and the matrix that a loss sees of it.

use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::layer::Layout;
use crate::memory::Buffer;
use crate::threads::Threads;

/// An output as a matrix: its classes give the columns, and each place on the other axes a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputShape {
    pub shape: Shape,
    /// An output that has only the batch axis has one class, on an axis beyond its last.
    pub class_axis: usize,
}

impl OutputShape {
    /// Puts the classes on the axis of the channels or, without one, on the last.
    #[inline]
    pub fn new(shape: Shape, channel_axis: Option<usize>) -> Self {
        Self { shape, class_axis: channel_axis.unwrap_or(shape.len().max(2) - 1) }
    }

    #[inline]
    pub fn classes(&self) -> usize {
        self.shape.get(self.class_axis).copied().unwrap_or(1)
    }

    /// Iterates over the extents of all axes but that of the classes.
    pub fn row_extents(&self) -> impl Iterator<Item = usize> {
        let axes = self.shape.iter().enumerate();
        axes.filter(|&(axis, _)| axis != self.class_axis).map(|(_, &extent)| extent)
    }

    /// Counts the steps or pixels of one example.
    pub fn rows_per_example(&self) -> usize {
        self.row_extents().skip(1).product()
    }

    /// Returns the distance in memory from one class of a row to the next.
    #[inline]
    pub fn class_stride(&self) -> usize {
        self.shape.iter().skip(self.class_axis + 1).product()
    }

    /// Tells whether so many columns on the class axis lie as rows already.
    #[inline]
    pub fn lies_as_rows(&self, columns: usize) -> bool {
        columns <= 1 || self.class_stride() <= 1
    }

    /// Returns values that have `columns` on the class axis as rows, in `copy` if they have to move.
    #[inline]
    pub fn as_rows<'a>(
        &self,
        values: &'a [f32],
        columns: usize,
        copy: &'a mut Buffer,
        threads: Threads,
    ) -> Result<&'a [f32]> {
        if self.lies_as_rows(columns) {
            return Ok(values);
        }
        let rows = copy.resize(values.len(), "a copy with the classes last")?;
        Layout::Standard.reorder(threads, &self.as_images(columns)?, values, (&mut *rows).into());
        Ok(rows)
    }

    /// Lets `write` fill rows of all classes, and leaves them in `to` in the output's own order.
    #[inline]
    pub fn write_rows<R>(
        &self,
        to: &mut [f32],
        copy: &mut Buffer,
        threads: Threads,
        write: impl FnOnce(&mut [f32]) -> R,
    ) -> Result<R> {
        if self.lies_as_rows(self.classes()) {
            return Ok(write(to));
        }
        let rows = copy.resize(to.len(), "a copy with the classes last")?;
        let result = write(rows);
        Layout::ChannelsLast.reorder(threads, &self.as_images(self.classes())?, rows, to.into());
        Ok(result)
    }

    /// Undoes [`as_rows`](Self::as_rows).
    pub fn in_true_order<'a>(
        &self,
        rows: &'a [f32],
        columns: usize,
        copy: &'a mut Buffer,
        threads: Threads,
    ) -> Result<&'a [f32]> {
        if self.lies_as_rows(columns) {
            return Ok(rows);
        }
        let values = copy.resize(rows.len(), "a copy with the channels first")?;
        Layout::ChannelsLast.reorder(
            threads,
            &self.as_images(columns)?,
            rows,
            (&mut *values).into(),
        );
        Ok(values)
    }

    /// Lets `write` fill values in the output's own order, and leaves them in `rows` with the classes
    /// last.
    pub fn write_in_true_order(
        &self,
        rows: &mut [f32],
        copy: &mut Buffer,
        threads: Threads,
        write: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<()> {
        if self.lies_as_rows(self.classes()) {
            return write(rows);
        }
        let values = copy.resize(rows.len(), "a copy with the channels first")?;
        write(values)?;
        Layout::Standard.reorder(threads, &self.as_images(self.classes())?, values, rows.into());
        Ok(())
    }

    /// Returns the output's shape with so many columns in the place of its classes.
    pub fn with_columns(&self, columns: usize) -> Result<Shape> {
        match self.class_axis < self.shape.len() {
            true => self.shape.with_extent(self.class_axis, columns),
            false if columns == 1 => Ok(self.shape),
            false => {
                Err(Error::shape("targets", "one for each output", format!("{columns} columns")))
            }
        }
    }

    fn as_images(&self, channels: usize) -> Result<Shape> {
        let images = self.shape[..self.class_axis].iter().product();
        Shape::new(&[images, channels, self.class_stride()])
    }

    /// Refuses targets that have the extents of an example, or of its labels, in another order.
    /// Their number of values would fit.
    pub fn check_axis_order(&self, example: &[usize]) -> Result<()> {
        if example.len() < 2 {
            return Ok(());
        }
        let labels: Vec<_> = self.row_extents().skip(1).collect();
        for expected in [self.shape.get(1..).unwrap_or_default(), &labels] {
            if is_reordering(expected, example) {
                let expected = format!("examples of shape {}", Tuple(expected));
                return Err(Error::shape("targets", expected, Tuple(example)));
            }
        }
        Ok(())
    }
}

/// Tells whether two lists have the same extents above 1, in different orders.
fn is_reordering(first: &[usize], second: &[usize]) -> bool {
    let above_one = |extents: &[usize]| -> Vec<usize> {
        extents.iter().copied().filter(|&extent| extent > 1).collect()
    };
    let mut first = above_one(first);
    let mut second = above_one(second);
    let differ = first != second;
    first.sort_unstable();
    second.sort_unstable();
    differ && first == second
}
