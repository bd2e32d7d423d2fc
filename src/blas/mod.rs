//! The only caller of OpenBLAS: a safe `sgemm` on ndarray views, the products that layers declare, and
//! a report of the library in use.
#![allow(unsafe_code)]

// Links OpenBLAS into every crate that depends on this one.
extern crate blas_src;

mod bands;
mod call;
mod checks;
mod factor;
mod guard;
mod items;
mod matrix;
mod narrow;
mod openblas;
mod panels;
mod product;
mod tiling;

#[cfg(test)]
mod tests;

use ndarray::{ArrayView2, ArrayViewMut2};

pub(crate) use bands::{Banding, Bands};
pub(crate) use checks::check_library;
pub use factor::Factor;
pub(crate) use guard::Permit;
pub(crate) use items::{Caller, Items};
pub use matrix::{Matrix, MatrixMut, Tile, Transpose};
pub(crate) use narrow::CHUNK;
pub use narrow::{Narrow, Precision};
pub use openblas::{Info, Threading, info};
pub use panels::Panels;
pub use product::{Product, ProductTile};
pub(crate) use product::{UPDATE_WORK, sum_products};

use crate::error::{Error, Result};
use crate::memory::{as_matrix, collect};
use crate::threads::Threads;
use tiling::Kernels;

/// Tells whether products read a weight fastest if its rows lie an odd number of cache lines apart.
/// That holds for the kernels that read bands of its columns in place.
pub(crate) fn prefers_spaced_rows() -> bool {
    Kernels::in_use() == Kernels::SmallMatrix
}

/// Computes `C = alpha · op(A) · op(B) + beta · C` on the calling thread, as Caffe's `caffe_cpu_gemm`.
///
/// Row-major and column-major views go to OpenBLAS as they are; reversed, stepped and broadcast
/// views are copied first. With `beta = 0`, whatever `c` held is overwritten, NaN included.
///
/// ```
/// use gemmnet::blas::{Transpose::{NoTrans, Trans}, gemm};
/// use gemmnet::ndarray::{Array2, array};
///
/// let a = array![[1.0, 2.0]];
/// let w = array![[3.0, 4.0], [5.0, 6.0], [7.0, 8.0]];
/// let mut z = Array2::zeros((1, 3));
/// gemm(NoTrans, Trans, 1.0, a.view(), w.view(), 0.0, z.view_mut())?;
/// assert_eq!(z, array![[11.0, 17.0, 23.0]]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub fn gemm(
    trans_a: Transpose,
    trans_b: Transpose,
    alpha: f32,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    beta: f32,
    c: ArrayViewMut2<'_, f32>,
) -> Result<()> {
    let a = if trans_a == Transpose::Trans { a.reversed_axes() } else { a };
    let b = if trans_b == Transpose::Trans { b.reversed_axes() } else { b };
    gemm_with(Kernels::in_use(), alpha, a, b, beta, c)
}

fn gemm_with(
    kernels: Kernels,
    alpha: f32,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    beta: f32,
    mut c: ArrayViewMut2<'_, f32>,
) -> Result<()> {
    let (m, k) = a.dim();
    let n = b.ncols();
    let found = || format!("op(A) {:?}, op(B) {:?}, C {:?}", a.dim(), b.dim(), c.dim());
    if b.nrows() != k || c.dim() != (m, n) {
        let expected = "op(A) (m, k), op(B) (k, n), C (m, n)";
        return Err(Error::shape("gemm", expected, found()));
    }
    if i32::try_from(m.max(n).max(k)).is_err() {
        return Err(Error::shape("gemm", "sizes below 2³¹", found()));
    }
    let mut a_copy = Vec::new();
    let mut b_copy = Vec::new();
    let a = readable(a.reborrow(), &mut a_copy)?;
    let b = readable(b.reborrow(), &mut b_copy)?;
    let product = Product::with_kernels(kernels, alpha, a, b);
    if let Some(c) = MatrixMut::from_view(c.view_mut()) {
        return product.write_strided(Threads::ONE, beta, c);
    }
    if let Some(c) = MatrixMut::from_view(c.view_mut().reversed_axes()) {
        return product.transposed().write_strided(Threads::ONE, beta, c);
    }
    let mut copy = collect(c.iter().copied(), "a copy of C")?;
    product.write(Threads::ONE, beta, &mut copy)?;
    c.assign(&as_matrix(&copy, (m, n)));
    Ok(())
}

/// Returns the view itself if BLAS can address it, or else a row-major copy that it keeps in `copy`.
#[inline]
fn readable<'a>(view: ArrayView2<'a, f32>, copy: &'a mut Vec<f32>) -> Result<Matrix<'a>> {
    if let Some(matrix) = Matrix::from_view(view) {
        return Ok(matrix);
    }
    *copy = collect(view.iter().copied(), "a copy of an operand")?;
    Ok(Matrix::new(copy, view.dim()))
}
