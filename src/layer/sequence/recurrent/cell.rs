//! One step of one example, once the products have given its gates their sums.
//!
//! Both cells have a row of four gates. An LSTM's are i, f, g and o. A GRU's are r, z, and the two sums
//! of n: that of the input, and that of the state, which r multiplies.

use std::ops::Range;

use crate::kernels::math::{sigmoid, tanh};

/// The number of gates in a row, each as wide as the state.
pub(super) const ROW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell {
    Lstm,
    Gru,
}

/// Some gates of `weight_hh`, and the gate of the row at which their sums start.
pub(super) type Route = (Range<usize>, usize);

impl Cell {
    /// Returns the number of gates in a weight.
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    pub(super) fn state_parts(self) -> usize {
        match self {
            Self::Lstm => 2,
            Self::Gru => 1,
        }
    }

    /// Tells where the sums of the state go.
    pub(super) fn routes(self) -> &'static [Route] {
        match self {
            Self::Lstm => &[(0..4, 0)],
            Self::Gru => &[(0..2, 0), (2..3, 3)],
        }
    }

    /// Replaces the sums in `gates` by the gates' values, and writes the next state.
    #[inline(always)]
    pub(super) fn forward(self, gates: &mut [f32], state: &[f32], next: &mut [f32]) {
        let width = gates.len() / ROW;
        match self {
            Self::Lstm => {
                let [i, f, g, o] = cut_mut(gates, width);
                let [_, c] = cut(state, width);
                let [next_h, next_c] = cut_mut(next, width);
                map(i, sigmoid);
                map(f, sigmoid);
                map(g, tanh);
                map(o, sigmoid);
                for at in 0..width {
                    next_c[at] = f[at] * c[at] + i[at] * g[at];
                    next_h[at] = o[at] * tanh(next_c[at]);
                }
            }
            Self::Gru => {
                let [r, z, n, of_state] = cut_mut(gates, width);
                let [h] = cut(state, width);
                let [next_h] = cut_mut(next, width);
                map(r, sigmoid);
                map(z, sigmoid);
                for at in 0..width {
                    n[at] = tanh(n[at] + r[at] * of_state[at]);
                    next_h[at] = n[at] + z[at] * (h[at] - n[at]);
                }
            }
        }
    }

    /// Writes the gradient of the gates' sums. `carried` holds the gradient of the next state, and is
    /// left with that of this one, apart from what comes through the product.
    #[inline(always)]
    pub(super) fn backward(
        self,
        gates: &[f32],
        state: &[f32],
        next: &[f32],
        carried: &mut [f32],
        sums: &mut [f32],
    ) {
        let width = gates.len() / ROW;
        match self {
            Self::Lstm => {
                let [i, f, g, o] = cut(gates, width);
                let [_, c] = cut(state, width);
                let [_, next_c] = cut(next, width);
                let [dh, dc] = cut_mut(carried, width);
                let [di, df, dg, d_o] = cut_mut(sums, width);
                for at in 0..width {
                    let squashed = tanh(next_c[at]);
                    d_o[at] = dh[at] * squashed * o[at] * (1.0 - o[at]);
                    dc[at] += dh[at] * o[at] * (1.0 - squashed * squashed);
                }
                for at in 0..width {
                    di[at] = dc[at] * g[at] * i[at] * (1.0 - i[at]);
                    dg[at] = dc[at] * i[at] * (1.0 - g[at] * g[at]);
                }
                for at in 0..width {
                    df[at] = dc[at] * c[at] * f[at] * (1.0 - f[at]);
                    dh[at] = 0.0;
                    dc[at] *= f[at];
                }
            }
            Self::Gru => {
                let [r, z, n, of_state] = cut(gates, width);
                let [h] = cut(state, width);
                let [dh] = cut_mut(carried, width);
                let [dr, dz, dn, d_of_state] = cut_mut(sums, width);
                for at in 0..width {
                    dn[at] = dh[at] * (1.0 - z[at]) * (1.0 - n[at] * n[at]);
                    dz[at] = dh[at] * (h[at] - n[at]) * z[at] * (1.0 - z[at]);
                    dh[at] *= z[at];
                }
                for at in 0..width {
                    dr[at] = dn[at] * of_state[at] * r[at] * (1.0 - r[at]);
                    d_of_state[at] = dn[at] * r[at];
                }
            }
        }
    }
}

#[inline(always)]
fn map(values: &mut [f32], function: impl Fn(f32) -> f32) {
    for value in values {
        *value = function(*value);
    }
}

#[inline(always)]
fn cut<const N: usize>(values: &[f32], width: usize) -> [&[f32]; N] {
    let mut parts = [&[][..]; N];
    for (index, part) in parts.iter_mut().enumerate() {
        *part = &values[index * width..][..width];
    }
    parts
}

#[inline(always)]
fn cut_mut<const N: usize>(mut values: &mut [f32], width: usize) -> [&mut [f32]; N] {
    let mut parts = [(); N].map(|()| &mut [][..]);
    for part in &mut parts {
        (*part, values) = values.split_at_mut(width);
    }
    parts
}
