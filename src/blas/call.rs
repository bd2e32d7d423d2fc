//! One call into OpenBLAS.

use cblas_sys::{CBLAS_LAYOUT::CblasRowMajor, CBLAS_TRANSPOSE, cblas_sgemm, cblas_sgemv};
use ndarray::{ArrayView2, ArrayViewMut2};

use super::guard::Seat;
use super::layout::{Layout, Transpose};
use super::tiling::suits_sgemv;

/// Past this, the AVX-512 small-matrix kernels overflow an offset and write the wrong rows.
const MAX_LDC: i32 = i32::MAX / 16;

/// `c = alpha · a · b + beta · c`, for operands that BLAS can address and any `c`.
pub(super) fn multiply(
    _seat: &Seat<'_>,
    alpha: f32,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    beta: f32,
    mut c: ArrayViewMut2<'_, f32>,
) {
    // OpenBLAS answers a bad argument by printing a line and leaving C as it was.
    assert!(a.ncols() == b.nrows() && c.dim() == (a.nrows(), b.ncols()));
    if c.is_empty() {
        return;
    }
    if a.is_empty() {
        return c.mapv_inplace(|value| if beta == 0.0 { 0.0 } else { beta * value });
    }
    let writable = |c: &Layout| c.transpose == Transpose::NoTrans && c.leading <= MAX_LDC;
    let Some(Layout { leading: ldc, .. }) = Layout::of(&c).filter(writable) else {
        let mut compact = c.as_standard_layout().into_owned();
        multiply(_seat, alpha, a, b, beta, compact.view_mut());
        return c.assign(&compact);
    };
    let [m, n, k] = [a.nrows(), b.ncols(), a.ncols()]
        .map(|size| i32::try_from(size).expect("a product's sizes were checked"));
    let [in_a, in_b] = [Layout::of(&a), Layout::of(&b)]
        .map(|layout| layout.expect("a product's operands are addressable"));

    if m == 1 && in_a.transpose == Transpose::NoTrans && suits_sgemv(in_b.transpose, b.dim()) {
        let (rows, columns) = match in_b.transpose {
            Transpose::NoTrans => (k, n),
            Transpose::Trans => (n, k),
        };
        // Some releases of sgemv multiply by a zero beta, which would keep a NaN.
        if beta == 0.0 {
            c.fill(0.0);
        }
        let beta = if beta == 0.0 { 1.0 } else { beta };
        // SAFETY: `a` and `c` are contiguous rows of k and n values, `b` is addressable with this
        // leading dimension, and `c` is borrowed exclusively.
        #[rustfmt::skip]
        unsafe {
            cblas_sgemv(
                CblasRowMajor, flag(in_b.transpose.flipped()), rows, columns,
                alpha, b.as_ptr(), in_b.leading, a.as_ptr(), 1,
                beta, c.as_mut_ptr(), 1,
            );
        };
    } else {
        // SAFETY: the sizes agree, each layout was derived from the view that it describes, and `c`
        // is borrowed exclusively.
        #[rustfmt::skip]
        unsafe {
            cblas_sgemm(
                CblasRowMajor, flag(in_a.transpose), flag(in_b.transpose), m, n, k,
                alpha, a.as_ptr(), in_a.leading, b.as_ptr(), in_b.leading,
                beta, c.as_mut_ptr(), ldc,
            );
        };
    }
}

fn flag(transpose: Transpose) -> CBLAS_TRANSPOSE {
    match transpose {
        Transpose::NoTrans => CBLAS_TRANSPOSE::CblasNoTrans,
        Transpose::Trans => CBLAS_TRANSPOSE::CblasTrans,
    }
}
