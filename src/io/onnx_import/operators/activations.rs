//! Activations that have settings, and the softmax.

use super::Call;
use super::arithmetic::unary;
use crate::error::Result;
use crate::formula::Expr;
use crate::io::onnx_import::draft::{Id, Op};
use crate::layer::{Activation, LogSoftmax};

fn apply(call: &mut Call<'_>, activation: Activation) -> Result<Id> {
    call.draft.apply(activation, Vec::new(), call.input(0)?)
}

pub fn leaky_relu(call: &mut Call<'_>) -> Result<Id> {
    apply(call, Activation::LeakyRelu(call.float("alpha", 0.01)?))
}

pub fn elu(call: &mut Call<'_>) -> Result<Id> {
    apply(call, Activation::Elu(call.float("alpha", 1.0)?))
}

pub fn selu(call: &mut Call<'_>) -> Result<Id> {
    let gamma = call.float("gamma", 1.050_701)?;
    let y = apply(call, Activation::Elu(call.float("alpha", 1.673_263_2)?))?;
    call.draft.formula([y], |[y]| gamma * y)
}

pub fn celu(call: &mut Call<'_>) -> Result<Id> {
    let alpha = call.float("alpha", 1.0)?;
    unary(call, |x| x.gt(0.0).select(x, alpha * ((x / alpha).exp() - 1.0)))
}

pub fn gelu(call: &mut Call<'_>) -> Result<Id> {
    match call.choice("approximate", &["none", "tanh"])? {
        "none" => apply(call, Activation::Gelu),
        _ => apply(call, Activation::GeluTanh),
    }
}

pub fn hard_sigmoid(call: &mut Call<'_>) -> Result<Id> {
    let alpha = call.float("alpha", 0.2)?;
    let beta = call.float("beta", 0.5)?;
    unary(call, |x| (x * alpha + beta).clamp(0.0, 1.0))
}

pub fn hard_swish(call: &mut Call<'_>) -> Result<Id> {
    apply(call, Activation::Hardswish)
}

pub fn thresholded_relu(call: &mut Call<'_>) -> Result<Id> {
    let alpha = call.float("alpha", 1.0)?;
    unary(call, |x| x.gt(alpha).select(x, 0.0))
}

pub fn prelu(call: &mut Call<'_>) -> Result<Id> {
    call.draft
        .formula([call.input(0)?, call.input(1)?], |[x, slope]| x.gt(0.0).select(x, slope * x))
}

pub fn softmax(call: &mut Call<'_>) -> Result<Id> {
    let of_rows = |call: &mut Call<'_>, x| call.keeping_shape(Op::Softmax, x);
    normalize(call, of_rows, |shifted, axis| shifted.exp() / shifted.exp().sum(axis))
}

pub fn log_softmax(call: &mut Call<'_>) -> Result<Id> {
    let of_rows = |call: &mut Call<'_>, x| call.draft.apply(LogSoftmax::new(), Vec::new(), x);
    normalize(call, of_rows, |shifted, axis| shifted - shifted.logsumexp(axis))
}

/// Applies a layer to the last axis, or else a formula of the values less their largest.
fn normalize(
    call: &mut Call<'_>,
    of_rows: fn(&mut Call<'_>, Id) -> Result<Id>,
    of_axis: fn(Expr, isize) -> Expr,
) -> Result<Id> {
    let x = call.input(0)?;
    let rank = call.draft.rank(x);
    // Before opset 13, all axes from the named one on are taken together.
    let joins_axes = call.opset < 13;
    let axis = call.axis(x, if joins_axes { 1 } else { -1 })?;
    if axis + 1 == rank && rank > 1 {
        return of_rows(call, x);
    }
    if joins_axes {
        let rows = call.draft.join_axes(x, &[0..axis, axis..rank])?;
        let y = of_rows(call, rows)?;
        return call.draft.reshape(y, call.draft.shape(x));
    }
    let axis = axis as isize - rank as isize;
    call.draft.formula([x], |[x]| of_axis(x - x.amax(axis).detach(), axis))
}
