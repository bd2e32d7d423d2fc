//! One call into OpenBLAS.

use cblas_sys::CBLAS_LAYOUT::CblasRowMajor;
use cblas_sys::{CBLAS_TRANSPOSE, cblas_sdot, cblas_sgemm, cblas_sgemv};

use super::guard::CallGuard;
use super::matrix::{Matrix, MatrixMut, Tile, Transpose};
use super::tiling::{Kernels, cached_blocks};

/// Past this, the AVX-512 small-matrix kernels overflow an offset and write the wrong rows.
const MAX_LDC: usize = i32::MAX as usize / 16;

/// Computes `c = alpha · a · b + beta · c`.
#[inline]
pub(super) fn multiply(
    guard: &CallGuard<'_>,
    kernels: Kernels,
    alpha: f32,
    a: Matrix<'_>,
    b: Matrix<'_>,
    beta: f32,
    mut c: MatrixMut<'_>,
) {
    let (m, k) = a.dim();
    let n = b.dim().1;
    // OpenBLAS answers a bad argument by printing a line and leaving C as it was.
    assert!(b.dim().0 == k && c.dim() == (m, n));
    if m == 0 || n == 0 || k == 0 {
        return scale(c, beta);
    }
    if m > 1 && c.address().1 > MAX_LDC {
        return multiply_row_by_row(guard, kernels, alpha, a, b, beta, c);
    }
    if a.flag() == Transpose::NoTrans && kernels.suit_sgemv_for_each(m, k, n) {
        return multiply_few_rows(guard, kernels, alpha, a, b, beta, c);
    }
    let is_vector = m == 1 && a.flag() == Transpose::NoTrans && kernels.suit_sgemv(b.flag(), k, n);
    // Some releases of sgemv multiply by a zero beta, which would keep a NaN. And where sgemm clears
    // C in a loop of its own, that loop takes several times as long as ours.
    let beta = if beta == 0.0 && (is_vector || kernels == Kernels::Packing) {
        scale(c.reborrow(), 0.0);
        1.0
    } else {
        beta
    };
    let (a_start, lda) = a.address();
    let (b_start, ldb) = b.address();
    let (c_start, ldc) = c.address();
    let ldc = if m == 1 { n } else { ldc };
    assert!(i32::try_from(m | n | k | lda | ldb).is_ok(), "a product's sizes were checked");
    let m = m as i32;
    let n = n as i32;
    let k = k as i32;
    let lda = lda as i32;
    let ldb = ldb as i32;
    let ldc = ldc as i32;

    if is_vector {
        let (rows, columns) = match b.flag() {
            Transpose::NoTrans => (k, n),
            Transpose::Trans => (n, k),
        };
        // SAFETY: `a` and `c` are contiguous rows of k and n values, `b` is addressable with this
        // leading dimension, and `c` is borrowed exclusively.
        #[rustfmt::skip]
        unsafe {
            cblas_sgemv(
                CblasRowMajor, flag(b.flag().flipped()), rows, columns,
                alpha, b_start, ldb, a_start, 1,
                beta, c_start, 1,
            );
        };
    } else {
        // SAFETY: the sizes agree, each matrix is addressable with its leading dimension, and `c`
        // is borrowed exclusively.
        #[rustfmt::skip]
        unsafe {
            cblas_sgemm(
                CblasRowMajor, flag(a.flag()), flag(b.flag()), m, n, k,
                alpha, a_start, lda, b_start, ldb,
                beta, c_start, ldc,
            );
        };
    }
}

/// Multiplies each row by one block of `b` after another, so that only the first waits for memory.
#[inline(never)]
fn multiply_few_rows(
    guard: &CallGuard<'_>,
    kernels: Kernels,
    alpha: f32,
    a: Matrix<'_>,
    b: Matrix<'_>,
    beta: f32,
    mut c: MatrixMut<'_>,
) {
    let (m, k) = a.dim();
    let blocks = cached_blocks(b.flag(), (k, b.dim().1));
    scale(c.reborrow(), beta);
    for Tile { rows: terms, columns } in (0..blocks.len()).map(|index| blocks.tile(index)) {
        let b = b.part(terms.clone(), columns.clone());
        let c = c.tile(&Tile { rows: 0..m, columns });
        multiply_row_by_row(guard, kernels, alpha, a.part(0..m, terms), b, 1.0, c);
    }
}

#[inline(never)]
fn multiply_row_by_row(
    guard: &CallGuard<'_>,
    kernels: Kernels,
    alpha: f32,
    a: Matrix<'_>,
    b: Matrix<'_>,
    beta: f32,
    mut c: MatrixMut<'_>,
) {
    for row in 0..a.dim().0 {
        let tile = Tile { rows: row..row + 1, columns: 0..b.dim().1 };
        let a = a.part(row..row + 1, 0..a.dim().1);
        multiply(guard, kernels, alpha, a, b, beta, c.tile(&tile));
    }
}

/// Returns the sum of the products of two equally long rows.
#[inline]
pub(super) fn dot(_guard: &CallGuard<'_>, x: &[f32], y: &[f32]) -> f32 {
    assert!(x.len() == y.len());
    let len = i32::try_from(x.len()).expect("a product's sizes were checked");
    // SAFETY: both slices hold this many values.
    unsafe { cblas_sdot(len, x.as_ptr(), 1, y.as_ptr(), 1) }
}

/// Computes `c = beta · c`, where a `beta` of zero also clears NaN.
pub(super) fn scale(mut c: MatrixMut<'_>, beta: f32) {
    if beta == 1.0 {
        return;
    }
    for run in c.runs() {
        if beta == 0.0 {
            run.fill(0.0);
        } else {
            run.iter_mut().for_each(|value| *value *= beta);
        }
    }
}

#[inline]
fn flag(transpose: Transpose) -> CBLAS_TRANSPOSE {
    match transpose {
        Transpose::NoTrans => CBLAS_TRANSPOSE::CblasNoTrans,
        Transpose::Trans => CBLAS_TRANSPOSE::CblasTrans,
    }
}
