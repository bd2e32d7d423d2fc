//! Exclusive borrows that can be divided among threads, row by row.

use std::marker::PhantomData;
use std::ops::Range;

use crate::memory::Sink;

/// Memory that a task writes: a slice, a sink, a tiled matrix, or an option, array or pair of them.
pub(crate) trait Divide {
    /// What the threads share. It keeps the borrow alive.
    type Handle: Sync;
    /// What one task gets.
    type Part;

    fn into_handle(self, rows: usize) -> Self::Handle;

    /// Borrows some rows.
    ///
    /// # Safety
    /// They must lie within the rows of `into_handle`, and no row may be taken twice.
    unsafe fn part(handle: &Self::Handle, rows: Range<usize>) -> Self::Part;
}

/// An exclusively borrowed slice, as rows of `width` items.
pub(crate) struct SliceRows<'a, T> {
    start: *mut T,
    width: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared handle only ever yields disjoint `&mut [T]`, which may go to another thread.
unsafe impl<T: Send> Sync for SliceRows<'_, T> {}

impl<'a, T: Send> Divide for &'a mut [T] {
    type Handle = SliceRows<'a, T>;
    type Part = Self;

    #[inline]
    fn into_handle(self, rows: usize) -> Self::Handle {
        let width = self.len().checked_div(rows).unwrap_or(0);
        SliceRows { start: self.as_mut_ptr(), width, borrow: PhantomData }
    }

    #[inline]
    unsafe fn part(&SliceRows { start, width, .. }: &Self::Handle, rows: Range<usize>) -> Self {
        // SAFETY: the caller promises that these rows are within the slice, and taken only once.
        unsafe { std::slice::from_raw_parts_mut(start.add(rows.start * width), rows.len() * width) }
    }
}

impl<'a> Divide for Sink<'a> {
    type Handle = (SliceRows<'a, f32>, bool);
    type Part = Self;

    fn into_handle(self, rows: usize) -> Self::Handle {
        (self.values.into_handle(rows), self.accumulate)
    }

    unsafe fn part(handle: &Self::Handle, rows: Range<usize>) -> Self {
        let (values, accumulate) = handle;
        // SAFETY: the caller's promise is passed on.
        Self { values: unsafe { <&mut [f32]>::part(values, rows) }, accumulate: *accumulate }
    }
}

impl<A: Divide> Divide for Option<A> {
    type Handle = Option<A::Handle>;
    type Part = Option<A::Part>;

    #[inline]
    fn into_handle(self, rows: usize) -> Self::Handle {
        self.map(|inner| inner.into_handle(rows))
    }

    #[inline]
    unsafe fn part(handle: &Self::Handle, rows: Range<usize>) -> Self::Part {
        // SAFETY: the caller's promise is passed on.
        handle.as_ref().map(|inner| unsafe { A::part(inner, rows) })
    }
}

impl<A: Divide, const N: usize> Divide for [A; N] {
    type Handle = [A::Handle; N];
    type Part = [A::Part; N];

    #[inline]
    fn into_handle(self, rows: usize) -> Self::Handle {
        self.map(|inner| inner.into_handle(rows))
    }

    #[inline]
    unsafe fn part(handle: &Self::Handle, rows: Range<usize>) -> Self::Part {
        // SAFETY: the caller's promise is passed on.
        handle.each_ref().map(|inner| unsafe { A::part(inner, rows.clone()) })
    }
}

impl<A: Divide, B: Divide> Divide for (A, B) {
    type Handle = (A::Handle, B::Handle);
    type Part = (A::Part, B::Part);

    #[inline]
    fn into_handle(self, rows: usize) -> Self::Handle {
        (self.0.into_handle(rows), self.1.into_handle(rows))
    }

    #[inline]
    unsafe fn part(handle: &Self::Handle, rows: Range<usize>) -> Self::Part {
        // SAFETY: the caller's promise is passed on.
        unsafe { (A::part(&handle.0, rows.clone()), B::part(&handle.1, rows)) }
    }
}

/// A task that only reads has nothing to divide.
impl Divide for () {
    type Handle = ();
    type Part = ();

    fn into_handle(self, _: usize) {}

    unsafe fn part((): &(), _: Range<usize>) {}
}
