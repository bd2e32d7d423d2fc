//! Memory that starts on a cache line, so that vector loads never straddle two.

use std::fmt::Display;

use ndarray::{Array1, Array2, ArrayView2, s};

use super::reserve;
use crate::error::{Error, Result};

const VALUES_PER_LINE: usize = 64 / size_of::<f32>();

/// Returns zeros, and the index from which `len` of them start on a cache line.
pub(super) fn storage(len: usize, subject: &dyn Display) -> Result<(Vec<f32>, usize)> {
    let mut storage = Vec::new();
    let padded = len.saturating_add(VALUES_PER_LINE - 1);
    reserve(&mut storage, padded, "").map_err(|_| Error::out_of_memory::<f32>(subject, len))?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(storage.spare_capacity_mut());
    storage.resize(padded, 0.0);
    let start = (storage.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % VALUES_PER_LINE;
    Ok((storage, start))
}

/// Asks Linux to back a large array with huge pages, as NumPy does. Most of its address
/// translations would otherwise miss their cache.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages(memory: &mut [std::mem::MaybeUninit<f32>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within `memory`, and this advice changes no contents. If it is
        // refused, the pages stay small.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

/// Returns a row-major matrix of zeros.
pub(crate) fn zeros(dim: (usize, usize)) -> Result<Array2<f32>> {
    let len = dim.0 * dim.1;
    let (storage, start) = storage(len, &format_args!("a {dim:?} parameter"))?;
    let values = Array1::from(storage).slice_move(s![start..start + len]);
    Ok(values.into_shape_with_order(dim).expect("the slice is contiguous"))
}

/// Returns a row-major copy.
pub(crate) fn copy(matrix: ArrayView2<'_, f32>) -> Result<Array2<f32>> {
    copy_with_stride(matrix, matrix.ncols())
}

/// Returns a copy whose rows lie an odd number of cache lines apart, unless they are short. With an even
/// number, a band of columns would crowd into a few of the cache's sets.
pub(crate) fn spaced_copy(matrix: ArrayView2<'_, f32>) -> Result<Array2<f32>> {
    let lines = matrix.ncols().div_ceil(VALUES_PER_LINE);
    copy_with_stride(matrix, if lines > 4 { (lines | 1) * VALUES_PER_LINE } else { matrix.ncols() })
}

fn copy_with_stride(matrix: ArrayView2<'_, f32>, stride: usize) -> Result<Array2<f32>> {
    let mut copy = zeros((matrix.nrows(), stride))?.slice_move(s![.., ..matrix.ncols()]);
    copy.assign(&matrix);
    Ok(copy)
}
