//! Memory that passes reuse. Every allocation here reports failure as an [`Error::OutOfMemory`].

pub(crate) mod aligned;
mod gradient;

use std::fmt::Display;

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD};

use crate::error::{Error, Result};
pub(crate) use gradient::NodeGradients;
pub use gradient::Sink;

const FITS: &str = "a slice holds as many values as its shape";

/// Values that start on a cache line. The memory grows and never shrinks.
#[derive(Clone, Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Makes room for `len` values of `subject`. What they hold afterwards is unspecified.
    #[inline]
    pub fn resize(&mut self, len: usize, subject: impl Display) -> Result<&mut [f32]> {
        if len > self.storage.len() - self.start {
            self.grow(len, &subject)?;
        }
        self.len = len;
        Ok(self.values_mut())
    }

    #[cold]
    fn grow(&mut self, len: usize, subject: &dyn Display) -> Result<()> {
        // The old memory is freed first, so that it is never held together with the new.
        *self = Self::default();
        (self.storage, self.start) = aligned::storage(len, subject)?;
        Ok(())
    }

    /// Returns as many values as the last `resize` made room for.
    #[inline]
    pub fn values(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }

    /// Borrows those values, to change them.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// Makes room for `len` items in all.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, len: usize, subject: impl Display) -> Result<()> {
    let reserved = items.try_reserve_exact(len.saturating_sub(items.len()));
    reserved.map_err(|_| Error::out_of_memory::<T>(subject, len))
}

/// Returns `len` copies of `value`.
pub(crate) fn filled<T: Clone>(value: T, len: usize, subject: impl Display) -> Result<Vec<T>> {
    collect(std::iter::repeat_n(value, len), subject)
}

pub(crate) fn collect<T>(
    items: impl ExactSizeIterator<Item = T>,
    subject: impl Display,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, items.len(), subject)?;
    all.extend(items);
    Ok(all)
}

/// Lengthens a list of reusable things to at least `len`.
#[inline]
pub(crate) fn lengthen<T: Default>(items: &mut Vec<T>, len: usize) {
    if items.len() < len {
        items.resize_with(len, T::default);
    }
}

#[inline]
pub(crate) fn as_matrix(values: &[f32], dim: (usize, usize)) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape(dim, values).expect(FITS)
}

#[inline]
pub(crate) fn as_matrix_mut(values: &mut [f32], dim: (usize, usize)) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape(dim, values).expect(FITS)
}

pub(crate) fn as_array<'a>(values: &'a [f32], shape: &[usize]) -> ArrayViewD<'a, f32> {
    ArrayViewD::from_shape(shape, values).expect(FITS)
}

pub(crate) fn as_array_mut<'a>(values: &'a mut [f32], shape: &[usize]) -> ArrayViewMutD<'a, f32> {
    ArrayViewMutD::from_shape(shape, values).expect(FITS)
}
