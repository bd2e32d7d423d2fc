//! Branch-free `exp` and its relatives, which vectorise where libm's calls cannot.
//!
//! NaN goes through all of them.

use std::f32::consts::LOG2_E;

/// Smaller magnitudes are flushed to zero before they can become subnormal, which is slow.
const NEGLIGIBLE: f32 = 1e-30;
/// `exp` of less than this would be subnormal.
const EXP_LOWEST: f32 = -87.0;
/// `exp` of this overflows, as it should.
const EXP_HIGHEST: f32 = 89.0;

#[inline(always)]
pub(crate) fn flush(x: f32) -> f32 {
    if x.abs() < NEGLIGIBLE { 0.0 } else { x }
}

/// `x²`, or zero where that is negligible.
#[inline(always)]
pub(crate) fn square(x: f32) -> f32 {
    let x = if x.abs() < 1e-15 { 0.0 } else { x };
    x * x
}

/// −1, 0 or 1; `f32::signum` has no 0.
#[inline(always)]
pub(crate) fn sign(x: f32) -> f32 {
    if x.abs() > 0.0 { 1.0_f32.copysign(x) } else { x }
}

/// Coefficients run from the highest power down.
#[inline(always)]
pub(crate) fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// Splits `x = n·ln 2 + r` with `|r| ≤ ln 2 / 2`, and returns `n` and `r`.
#[inline(always)]
fn split(x: f32) -> (i32, f32) {
    // Adding 1.5 × 2²³ rounds to a whole number and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    // ln 2 in two parts, the first so short that its product with n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let rounded = x * LOG2_E + ROUND;
    let n = rounded - ROUND;
    (rounded.to_bits().wrapping_sub(ROUND.to_bits()) as i32, x - n * LN_2_HIGH - n * LN_2_LOW)
}

/// Splits `x` as [`split`] does, and returns `n` and `exp(r) − 1`.
#[inline(always)]
fn reduce(x: f32) -> (i32, f32) {
    const TAYLOR: [f32; 6] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
    let (n, r) = split(x);
    (n, r + r * r * polynomial(r, TAYLOR))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    let (n, fraction) = reduce(x.clamp(EXP_LOWEST, EXP_HIGHEST));
    // Two factors, because 2¹²⁸ alone is not finite.
    let value = (1.0 + fraction) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
    if x < EXP_LOWEST { 0.0 } else { value }
}

/// `exp(x)` for `x ≤ 0`, in about half the time of [`exp`]. Below `lowest`, which is at least
/// [`EXP_LOWEST`], it is zero.
#[inline(always)]
pub(crate) fn exp_down_to(lowest: f32, x: f32) -> f32 {
    let (n, r) = split(x);
    let value = quick_series(r) * power_of_two(n);
    if x < lowest { 0.0 } else { value }
}

/// `exp(x)`, in about two thirds of the time of [`exp`] and with twice its error.
#[inline(always)]
pub(crate) fn quick_exp(x: f32) -> f32 {
    const LAST_FINITE: f32 = 88.722_83;
    let (n, r) = split(x);
    // 2¹²⁸ is not finite, so `n` is added to the exponent.
    let value = f32::from_bits(quick_series(r).to_bits().wrapping_add((n as u32) << 23));
    let value = if x <= LAST_FINITE { value } else { x + f32::INFINITY };
    if x < EXP_LOWEST { 0.0 } else { value }
}

/// `exp(r)` for a remainder of [`split`], in pairs of terms that do not wait for each other.
#[inline(always)]
fn quick_series(r: f32) -> f32 {
    let s = r * r;
    let rest = 0.5 + r * (1.0 / 6.0) + s * (1.0 / 24.0 + r * (1.0 / 120.0) + s * (1.0 / 720.0));
    1.0 + (r + s * rest)
}

/// `exp(x) − 1` for `x ≤ 0`, exact near zero.
#[inline(always)]
pub(crate) fn exp_m1(x: f32) -> f32 {
    let (n, fraction) = reduce(x.clamp(EXP_LOWEST, 0.0));
    let scale = power_of_two(n);
    scale * fraction + (scale - 1.0)
}

/// `ln(1 + x)` for `0 ≤ x ≤ 1`, by the series of `2·atanh(x / (2 + x))`.
#[inline(always)]
fn ln_1p(x: f32) -> f32 {
    const SERIES: [f32; 7] = [1.0 / 13.0, 1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0];
    let s = x / (2.0 + x);
    2.0 * s * polynomial(square(s), SERIES)
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    let small = exp_down_to(EXP_LOWEST, -x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// Takes `x · P(x²) / Q(x²)`, which is fitted for the least relative error.
#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    /// The function rounds to 1 beyond this.
    const SATURATED: f32 = 9.02;
    const P: [f32; 5] = [1.338_428e-8, 2.063_581_5e-5, 3.497_457_4e-3, 0.133_826_87, 1.0];
    const Q: [f32; 5] = [7.790_245e-7, 3.288_516_6e-4, 0.025_884_36, 0.467_160_08, 1.0];
    let size = x.abs();
    let value = size * polynomial(square(x), P) / polynomial(square(x), Q);
    (if (size > SATURATED) | (value > 1.0) { 1.0 } else { value }).copysign(x)
}

#[inline(always)]
pub(crate) fn softplus(x: f32) -> f32 {
    (if x < 0.0 { 0.0 } else { x }) + ln_1p(exp(-x.abs()))
}

/// The standard normal density.
#[inline(always)]
pub(crate) fn normal_pdf(x: f32) -> f32 {
    0.398_942_3 * exp_down_to(EXP_LOWEST, -0.5 * x * x)
}

/// The standard normal distribution, `(1 + erf(x / √2)) / 2`, by formula 26.2.17 of Abramowitz and
/// Stegun.
#[inline(always)]
pub(crate) fn normal_cdf(x: f32) -> f32 {
    const FIT: [f32; 5] = [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let tail = normal_pdf(x) * (t * polynomial(t, FIT));
    if x < 0.0 { tail } else { 1.0 - tail }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(name: &str, ours: fn(f32) -> f32, truth: fn(f64) -> f64, span: (f32, f32)) {
        let spread = (0..=20_000).map(|i| span.0 + (span.1 - span.0) * i as f32 / 20_000.0);
        for x in spread.chain([-1e-3, -1e-6, -1e-20]) {
            let found = f64::from(ours(x));
            let expected = truth(f64::from(x));
            let error = (found - expected).abs();
            assert!(error <= 5e-7 * expected.abs(), "{name}({x}) = {found}, not {expected}");
        }
        assert!(ours(f32::NAN).is_nan(), "{name} hides NaN");
    }

    #[test]
    fn each_function_is_within_a_few_ulps_of_f64() {
        assert_close("exp", exp, f64::exp, (-87.0, 88.7));
        assert_close("quick_exp", quick_exp, f64::exp, (-87.0, 88.722_82));
        assert_close("exp_down_to", |x| exp_down_to(EXP_LOWEST, x), f64::exp, (-87.0, 0.0));
        assert_close("exp_m1", exp_m1, f64::exp_m1, (-200.0, 0.0));
        assert_close("tanh", tanh, f64::tanh, (-30.0, 30.0));
        assert_close("sigmoid", sigmoid, |x| 1.0 / (1.0 + (-x).exp()), (-80.0, 80.0));
        assert_close("softplus", softplus, |x| x.exp().ln_1p(), (-80.0, 80.0));
    }

    #[test]
    fn exp_saturates_at_both_ends() {
        for exp in [exp, quick_exp] {
            let found = [f32::NEG_INFINITY, -200.0, 0.0, 88.722_84, 200.0, f32::INFINITY].map(exp);
            assert_eq!(found, [0.0, 0.0, 1.0, f32::INFINITY, f32::INFINITY, f32::INFINITY]);
        }
    }

    #[test]
    fn tanh_never_passes_one() {
        assert!((0..10_000_u16).all(|at| tanh(6.0 + f32::from(at) / 2_000.0) <= 1.0));
        assert_eq!([f32::NEG_INFINITY, -1e30, 0.0, 10.0].map(tanh), [-1.0, -1.0, 0.0, 1.0]);
    }

    #[test]
    fn the_normal_distribution_is_the_integral_of_its_density() {
        let density = |x: f64| (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
        let step = 1.0 / 1024.0;
        let mut integral = 0.0;
        for x in (-9 * 1024..9 * 1024).map(|i| f64::from(i) * step) {
            assert!((f64::from(normal_cdf(x as f32)) - integral).abs() < 4e-7, "at {x}");
            integral +=
                step * (density(x) + 4.0 * density(x + step / 2.0) + density(x + step)) / 6.0;
        }
    }
}
