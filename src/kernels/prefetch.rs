//! Asking for memory before a loop needs it.
#![allow(unsafe_code)]

/// So many values fill a line of the cache.
pub(crate) const VALUES_PER_LINE: usize = 16;

/// Starts bringing these values into the cache. It does nothing on CPUs other than x86-64.
#[inline(always)]
pub(crate) fn prefetch(values: &[f32]) {
    for line in values.chunks(VALUES_PER_LINE) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has this instruction, which changes no memory and cannot fault.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}
