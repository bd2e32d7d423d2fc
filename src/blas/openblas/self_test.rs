//! A few small products with known results, since some releases have had kernels that are wrong on
//! one CPU. For example, 0.3.30 returns zeros for untransposed products on Apple's M4.

use cblas_sys::CBLAS_LAYOUT::CblasRowMajor;
use cblas_sys::CBLAS_TRANSPOSE::{CblasNoTrans, CblasTrans};
use cblas_sys::cblas_sgemm;

/// Each (m, n, k) is tried: a single row, less than one vector, and odd sizes of several vectors.
const SIZES: [[usize; 3]; 3] = [[1, 5, 3], [3, 4, 2], [21, 35, 9]];

/// Tries each pair of flags, and describes the first wrong product. The caller holds a permit.
pub fn check_products() -> Result<(), String> {
    for sizes @ [m, n, k] in SIZES {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            // Some kernels serve only a beta of 0.
            if !is_right(sizes, transposed, 0.0) || !is_right(sizes, transposed, 1.0) {
                let [a, b] = transposed.map(|is_transposed| if is_transposed { 'T' } else { 'N' });
                return Err(format!(
                    "computes a wrong product on this CPU (sgemm {a}{b}, m = {m}, n = {n}, \
                     k = {k}); install another release, or name other kernels in OPENBLAS_CORETYPE"
                ));
            }
        }
    }
    Ok(())
}

/// Multiplies small whole numbers, whose sums are exact in any order.
fn is_right(sizes: [usize; 3], transposed: [bool; 2], beta: f32) -> bool {
    let [m, n, k] = sizes;
    let whole_numbers = |count: usize, period: usize| -> Vec<f32> {
        (0..count).map(|index| (1 + index % period) as f32).collect()
    };
    let a = whole_numbers(m * k, 11);
    let b = whole_numbers(k * n, 13);
    let mut c = vec![1.0; m * n];
    let (flag_a, lda) = if transposed[0] { (CblasTrans, m) } else { (CblasNoTrans, k) };
    let (flag_b, ldb) = if transposed[1] { (CblasTrans, k) } else { (CblasNoTrans, n) };
    // SAFETY: the three matrices are dense, and have these sizes and leading dimensions.
    #[rustfmt::skip]
    unsafe {
        cblas_sgemm(
            CblasRowMajor, flag_a, flag_b, m as i32, n as i32, k as i32,
            1.0, a.as_ptr(), lda as i32, b.as_ptr(), ldb as i32,
            beta, c.as_mut_ptr(), n as i32,
        );
    };
    let in_a = |row, depth| a[if transposed[0] { depth * m + row } else { row * k + depth }];
    let in_b =
        |depth, column| b[if transposed[1] { column * k + depth } else { depth * n + column }];
    c.iter().enumerate().all(|(index, &found)| {
        let terms = (0..k).map(|depth| in_a(index / n, depth) * in_b(depth, index % n));
        found == beta + terms.sum::<f32>()
    })
}
