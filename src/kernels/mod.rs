//! Elementwise loops, compiled for several instruction sets and chosen at run time.
//!
//! No loop uses a fused multiply-add or lets the compiler reorder a sum, so every instruction set
//! gives the same bits.

pub(crate) mod lanes;
pub(crate) mod math;
mod prefetch;
mod reduce;
mod softmax;
pub(crate) mod winograd;

use multiversion::multiversion;

pub(crate) use prefetch::{VALUES_PER_LINE, prefetch, prefetch_after};
pub(crate) use reduce::{
    add_rows, argmax, dot, first_beyond, first_non_finite, largest_lane, max, sum, sum_by,
    sum_columns, sum_inline, sum_of_squares,
};
pub(crate) use softmax::{SOFTMAX_WORK, shifted_exp, softmax};

/// Runs `work` with the widest vectors that the CPU has. Only what is inlined into `work` gains,
/// so the closure and the functions that it calls must be `#[inline(always)]`. The result has the
/// same bits on every CPU.
// `multiversion` takes AVX-512 only from Ice Lake and Zen 4 on.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn vectorized<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Wraps a block in [`vectorized`].
macro_rules! simd {
    ($body:expr) => {
        $crate::kernels::vectorized(
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use simd;

/// `each!(sink, [x, y] => x * y)` writes, or adds, the formula of each element of the slices `x`
/// and `y` to a slice or a [`Sink`](crate::memory::Sink). A name before the list stands for the index.
macro_rules! each {
    ($sink:expr, [$($source:ident),*] => $formula:expr) => {
        each!($sink, index, [$($source),*] => $formula)
    };
    ($sink:expr, $index:ident, [$($source:ident),*] => $formula:expr) => {{
        let $crate::memory::Sink { values, accumulate } = $crate::memory::Sink::from($sink);
        $(let $source: &[f32] = &$source[..];)*
        $crate::kernels::simd!({
            // Slices of one length let the compiler drop its bounds checks.
            $(let $source = &$source[..values.len()];)*
            for $index in 0..values.len() {
                $(let $source = $source[$index];)*
                let value: f32 = $formula;
                if accumulate {
                    values[$index] += value;
                } else {
                    values[$index] = value;
                }
            }
        })
    }};
}
pub(crate) use each;

/// Passing one value through memory takes about as long as this many multiplications of a product.
pub(crate) const ELEMENT_WORK: usize = 8;

/// Replaces each value by `formula(value)`.
#[inline(always)]
pub(crate) fn map_in_place(values: &mut [f32], formula: impl Fn(f32) -> f32) {
    // Where a formula keeps some values, as ReLU does, the compiler would store the others under a
    // mask, which is ten times slower on AMD's Zen 3. It cannot see through these bits.
    let no_bits = std::hint::black_box(0);
    simd!(for value in values {
        *value = f32::from_bits(formula(*value).to_bits() | no_bits);
    });
}
