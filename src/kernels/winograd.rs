//! The transforms of Winograd's minimal filtering, along one axis.
//!
//! F(m, r) gives m outputs of a filter `g` of r taps on data `d` with n = m + r − 1 multiplications:
//! `y = Aᵀ·((G·g) ⊙ (Bᵀ·d))`. The matrices come from evaluating polynomials at n − 1 points and at
//! infinity, and interpolating.
#![allow(unsafe_code)]

use super::lanes::{LANES, add_scaled, chunk_starts};
use super::simd;

/// The largest n.
pub(crate) const MAX_POINTS: usize = 6;

/// One F(m, r).
pub(crate) struct Scheme {
    /// The number m of outputs.
    pub tile: usize,
    /// The number r of taps.
    pub taps: usize,
    /// `Bᵀ`, and then its transpose.
    pub data: [Transform; 2],
    /// `G`, and then its transpose.
    pub filter: [Transform; 2],
    /// `Aᵀ`, and then its transpose.
    pub output: [Transform; 2],
}

pub(crate) static SCHEMES: [Scheme; 3] =
    [Scheme::of::<2, 3>(), Scheme::of::<4, 3>(), Scheme::of::<2, 5>()];

impl Scheme {
    const fn of<const M: usize, const R: usize>() -> Self {
        Self {
            tile: M,
            taps: R,
            data: Transform::and_transpose::<M, R, DATA>(),
            filter: Transform::and_transpose::<M, R, FILTER>(),
            output: Transform::and_transpose::<M, R, OUTPUT>(),
        }
    }

    /// Returns the number n of multiplications.
    pub fn points(&self) -> usize {
        self.tile + self.taps - 1
    }
}

/// A small constant matrix that combines whole runs of values.
pub(crate) struct Transform {
    pub inputs: usize,
    pub outputs: usize,
    pub apply: fn(Runs<'_>),
}

impl Transform {
    const fn and_transpose<const M: usize, const R: usize, const KIND: u8>() -> [Self; 2] {
        let Coefficients { rows, columns, .. } = Coefficients::new(M, R, KIND, false);
        [
            Self { inputs: columns, outputs: rows, apply: combine::<M, R, KIND, false> },
            Self { inputs: rows, outputs: columns, apply: combine::<M, R, KIND, true> },
        ]
    }
}

/// Where a transform reads and writes. It is applied `repeats` times, each a step further on.
pub(crate) struct Runs<'a> {
    /// The number of values in a run, which is at least [`LANES`].
    pub len: usize,
    pub repeats: usize,
    /// Each input starts one of these slices.
    pub from: [&'a [f32]; MAX_POINTS],
    pub from_step: usize,
    pub to: &'a mut [f32],
    /// The distance between two outputs.
    pub to_stride: usize,
    pub to_step: usize,
    /// How many of the outputs are written.
    pub kept: usize,
}

const DATA: u8 = 0;
const FILTER: u8 = 1;
const OUTPUT: u8 = 2;

struct Coefficients {
    rows: usize,
    columns: usize,
    values: [[f32; MAX_POINTS]; MAX_POINTS],
}

impl Coefficients {
    const fn new(m: usize, r: usize, kind: u8, transposed: bool) -> Self {
        let n = m + r - 1;
        // Points near 1 and near each other's reciprocals round far less than the usual ±1 and ±2.
        let points: &[f64] =
            if n == 4 { &[0.0, 1.0, -1.0] } else { &[0.0, 0.625, -0.625, 1.5, -1.5] };
        let (columns, transposed) = match kind {
            DATA => (n, transposed),
            FILTER => (r, transposed),
            _ => (m, !transposed),
        };
        let mut values = [[0.0; MAX_POINTS]; MAX_POINTS];
        let mut at = 0;
        while at < n * columns {
            let point = at / columns;
            let power = at % columns;
            let others = vanishing_polynomial(points, point);
            let mut monomial = [0.0; MAX_POINTS];
            monomial[power] = 1.0;
            let value = match kind {
                DATA => others[power],
                _ if point == n - 1 => monomial[columns - 1],
                FILTER => evaluate(monomial, points[point]) / evaluate(others, points[point]),
                _ => evaluate(monomial, points[point]),
            };
            let (row, column) = if transposed { (power, point) } else { (point, power) };
            values[row][column] = value as f32;
            at += 1;
        }
        let (rows, columns) = if transposed { (columns, n) } else { (n, columns) };
        Self { rows, columns, values }
    }
}

/// Returns the coefficients of the product of `x − p` over all points `p` but number `skipped`.
const fn vanishing_polynomial(points: &[f64], skipped: usize) -> [f64; MAX_POINTS] {
    let mut product = [0.0; MAX_POINTS];
    let mut point = 0;
    product[0] = 1.0;
    while point < points.len() {
        let mut power = MAX_POINTS;
        while point != skipped && power > 0 {
            power -= 1;
            let lower = if power > 0 { product[power - 1] } else { 0.0 };
            product[power] = lower - points[point] * product[power];
        }
        point += 1;
    }
    product
}

const fn evaluate(polynomial: [f64; MAX_POINTS], x: f64) -> f64 {
    let mut value = 0.0;
    let mut power = MAX_POINTS;
    while power > 0 {
        power -= 1;
        value = value * x + polynomial[power];
    }
    value
}

/// Repeats a statement for each index below `count`. The compiler would not unroll so large a loop,
/// and only unrolling drops the zeros and ones of a constant matrix.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3 4 5)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)*) => {{$(
        let $index: usize = $value;
        if $index < $count {
            $body
        }
    )*}};
}

#[inline(always)]
fn weighted_sum(factors: &[f32; MAX_POINTS], inputs: &[[f32; LANES]; MAX_POINTS]) -> [f32; LANES] {
    // Adding to −0 changes no value, so the compiler drops the first addition.
    let mut sum = [-0.0; LANES];
    unrolled!(input < MAX_POINTS => if factors[input] != 0.0 {
        add_scaled(&mut sum, factors[input], &inputs[input]);
    });
    sum
}

fn combine<const M: usize, const R: usize, const KIND: u8, const TRANSPOSED: bool>(runs: Runs<'_>) {
    runs.check(const { Coefficients::new(M, R, KIND, TRANSPOSED).columns });
    let Runs { len, repeats, from, from_step, to, to_stride, to_step, kept } = runs;
    simd!({
        let matrix = const { &Coefficients::new(M, R, KIND, TRANSPOSED) };
        let from = from.map(<[f32]>::as_ptr);
        let to = to.as_mut_ptr();
        for repeat in 0..repeats {
            for start in chunk_starts::<LANES>(len) {
                let read = repeat * from_step + start;
                let write = repeat * to_step + start;
                let mut inputs = [[0.0; LANES]; MAX_POINTS];
                unrolled!(input < matrix.columns => {
                    // SAFETY: `check` found every run of every input within its slice.
                    inputs[input] = unsafe { from[input].add(read).cast::<[f32; LANES]>().read() };
                });
                unrolled!(output < matrix.rows => if output < kept {
                    let sum = weighted_sum(&matrix.values[output], &inputs);
                    // SAFETY: `check` found every run of every kept output within `to`.
                    unsafe { to.add(output * to_stride + write).cast::<[f32; LANES]>().write(sum) };
                });
            }
        }
    });
}

impl Runs<'_> {
    fn check(&self, inputs: usize) {
        assert!(self.len >= LANES && self.repeats > 0 && self.kept > 0);
        let end = |step: usize| (self.repeats - 1).saturating_mul(step).saturating_add(self.len);
        assert!(self.from[..inputs].iter().all(|input| end(self.from_step) <= input.len()));
        let last_output = (self.kept - 1).saturating_mul(self.to_stride);
        assert!(last_output.saturating_add(end(self.to_step)) <= self.to.len());
    }
}
