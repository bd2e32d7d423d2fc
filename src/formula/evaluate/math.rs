//! Branch-free logarithms, powers, sines and the error function, which vectorise where libm's calls
//! cannot. NaN goes through all of them.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::FRAC_2_PI;

use crate::kernels::math::{exp, polynomial};

/// [`sin`] and [`cos`] keep their digits for angles up to this size.
pub(super) const LARGEST_ANGLE: f32 = 1e6;
/// Each `f32` of at least this size is a whole number, and adding it rounds a smaller one.
const ALL_WHOLE: f32 = 8_388_608.0;
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

#[inline(always)]
pub(super) fn min(a: f32, b: f32) -> f32 {
    if (a < b) | a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn max(a: f32, b: f32) -> f32 {
    if (a > b) | a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn ln(x: f32) -> f32 {
    const SERIES: [f32; 4] = [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0];
    // ln 2 in two parts, the first so short that its product with an exponent is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = (if is_subnormal { x * ALL_WHOLE } else { x }).to_bits();

    // x = m·2ⁿ with m between √½ and √2, and ln m = 2·atanh s.
    let n = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> MANTISSA_BITS;
    let m = f32::from_bits(bits.wrapping_sub((n << MANTISSA_BITS) as u32));
    let n = n as f32 - if is_subnormal { MANTISSA_BITS as f32 } else { 0.0 };
    let s = (m - 1.0) / (m + 1.0);
    let ln_m = (m - 1.0) - s * ((m - 1.0) - s * s * polynomial(s * s, SERIES));
    let value = n * LN_2_HIGH + (ln_m + n * LN_2_LOW);

    let at_edge = if x == 0.0 { f32::NEG_INFINITY } else { x };
    let value = if (x > 0.0) & (x < f32::INFINITY) { value } else { at_edge };
    if x < 0.0 { f32::NAN } else { value }
}

#[inline(always)]
pub(super) fn ln_1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    // This is what the rounding of the sum has taken from its logarithm.
    let lost = (x - (sum - 1.0)) / sum;
    ln(sum) + if lost.is_nan() { 0.0 } else { lost }
}

#[inline(always)]
fn is_whole(x: f32) -> bool {
    (x.abs() >= ALL_WHOLE) | (x.abs() + ALL_WHOLE - ALL_WHOLE == x.abs())
}

#[inline(always)]
pub(super) fn pow(base: f32, exponent: f32) -> f32 {
    let is_one = (exponent == 0.0) | (base.abs() == 1.0);
    let magnitude = if is_one { 1.0 } else { exp(exponent * ln(base.abs())) };
    let is_odd = is_whole(exponent) & !is_whole(0.5 * exponent);
    let value = if is_odd { magnitude.copysign(base) } else { magnitude };
    let is_complex = (base < 0.0) & (base > f32::NEG_INFINITY) & !is_whole(exponent);
    if is_complex { f32::NAN } else { value }
}

#[inline(always)]
pub(super) fn sin(x: f32) -> f32 {
    sine_after(0, x)
}

#[inline(always)]
pub(super) fn cos(x: f32) -> f32 {
    sine_after(1, x)
}

/// Returns the sine of `x` plus some quarter turns.
#[inline(always)]
fn sine_after(quarters: u32, x: f32) -> f32 {
    // Adding 1.5 × 2⁵² rounds to a whole number and leaves it in the low bits.
    const ROUND: f64 = 6_755_399_441_055_744.0;
    // π / 2 in two parts, the first so short that its product with n is exact.
    const QUARTER_HIGH: f64 = 1.570_796_326_734_125_6;
    const QUARTER_LOW: f64 = 6.077_100_506_506_192e-11;
    const SINE: [f32; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
    const COSINE: [f32; 4] = [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5];

    let rounded = f64::from(x) * FRAC_2_PI + ROUND;
    let n = rounded - ROUND;
    let r = (f64::from(x) - n * QUARTER_HIGH - n * QUARTER_LOW) as f32;
    let quadrant = (rounded.to_bits() as u32).wrapping_add(quarters);
    let sine = r + r * (r * r * polynomial(r * r, SINE));
    let cosine = 1.0 + r * r * polynomial(r * r, COSINE);
    let value = if quadrant & 1 == 0 { sine } else { cosine };
    if quadrant & 2 == 0 { value } else { -value }
}

/// Takes `x · P(x²) / Q(x²)`, which is fitted for the least relative error.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    /// The function rounds to 1 beyond this.
    const SATURATED: f32 = 3.95;
    const P: [f32; 6] =
        [2.050_086_3e-6, 2.848_834_3e-4, 3.765_639_2e-3, 0.052_748_792, 0.190_406_96, P_AT_0];
    const P_AT_0: f32 = std::f32::consts::FRAC_2_SQRT_PI;
    const Q: [f32; 6] =
        [3.809_174e-5, 1.162_541_3e-3, 0.014_969_261, 0.114_109_32, 0.502_076_5, 1.0];
    let x = x.clamp(-SATURATED, SATURATED);
    (x * quintic(x * x, P) / quintic(x * x, Q)).clamp(-1.0, 1.0)
}

/// Takes a [`polynomial`] in pairs of terms, which do not wait for each other.
#[inline(always)]
fn quintic(x: f32, coefficients: [f32; 6]) -> f32 {
    let pair = |first: usize| coefficients[first] * x + coefficients[first + 1];
    polynomial(x * x, [pair(0), pair(2), pair(4)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Iterates over floats of every size and both signs, and over those at the edges.
    fn floats() -> impl Iterator<Item = f32> {
        let spread = (0..f32::INFINITY.to_bits()).step_by(30_011).map(f32::from_bits);
        spread.chain([1.0, f32::INFINITY, f32::NAN]).flat_map(|x| [x, -x])
    }

    #[track_caller]
    fn assert_close(found: f32, truth: f64, tolerance: f64, at: impl std::fmt::Debug) {
        let is_same = found == truth as f32 || found.is_nan() && truth.is_nan();
        let is_close = (f64::from(found) - truth).abs() <= tolerance * truth.abs();
        assert!(is_same || is_close && truth.is_finite(), "{found}, not {truth}, at {at:?}");
    }

    #[test]
    fn logarithms_and_sines_are_within_a_few_ulps_of_f64() {
        for x in floats() {
            assert_close(ln(x), f64::from(x).ln(), 3e-7, x);
            assert_close(ln_1p(x), f64::from(x).ln_1p(), 3e-7, x);
        }
        for x in floats().filter(|x| x.abs() <= LARGEST_ANGLE || x.is_nan()) {
            assert_close(sin(x), f64::from(x).sin(), 3e-7, x);
            assert_close(cos(x), f64::from(x).cos(), 3e-7, x);
        }
    }

    #[test]
    fn powers_have_the_signs_and_the_special_cases_of_f64() {
        let sizes = [0.0, 0.3, 0.5, 1.0, 2.0, 3.0, 7.5, f32::INFINITY, f32::NAN];
        let values = sizes.map(|size| [size, -size]).concat();
        for &base in &values {
            for &exponent in &values {
                let truth = f64::from(base).powf(exponent.into());
                assert_close(pow(base, exponent), truth, 2e-6, (base, exponent));
            }
        }
    }

    #[test]
    fn erf_is_the_integral_of_its_slope() {
        let slope = |x: f64| std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp();
        let step = 1.0 / 1024.0;
        let mut integral = 0.0;
        for x in (0..6 * 1024).map(|at| f64::from(at) * step) {
            assert_close(erf(x as f32), integral, 5e-7, x);
            assert_eq!(erf(-x as f32), -erf(x as f32));
            integral += step * (slope(x) + 4.0 * slope(x + step / 2.0) + slope(x + step)) / 6.0;
        }
        assert_eq!([f32::NEG_INFINITY, 1e30].map(erf), [-1.0, 1.0]);
        assert!(erf(f32::NAN).is_nan());
    }
}
