//! Asking for memory before a loop needs it.
#![allow(unsafe_code)]

/// So many values fill a line of the cache.
pub(crate) const VALUES_PER_LINE: usize = 16;

/// Starts bringing these values into the cache. It does nothing on CPUs other than x86-64.
#[inline(always)]
pub(crate) fn prefetch(values: &[f32]) {
    values.chunks(VALUES_PER_LINE).for_each(|line| prefetch_line(line.as_ptr().cast()));
}

/// Starts bringing in the memory that a loop over consecutive items will soon reach. The CPU's own
/// prefetcher stops at the end of each page.
#[inline(always)]
pub(crate) fn prefetch_after<T>(item: &T) {
    /// Memory delivers about so many bytes in the time that it takes to answer.
    const DISTANCE: usize = 1_536;
    let start = std::ptr::from_ref(item).cast::<i8>().wrapping_add(DISTANCE);
    for offset in (0..size_of::<T>()).step_by(VALUES_PER_LINE * size_of::<f32>()) {
        prefetch_line(start.wrapping_add(offset));
    }
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has this instruction, which changes no memory and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
