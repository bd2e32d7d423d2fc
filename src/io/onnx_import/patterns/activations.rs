//! Activations that the layer before them can apply to each tile.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::sync::LazyLock;

use super::matching::Form;
use crate::error::Result;
use crate::formula::Expr;
use crate::io::onnx_import::draft::{Draft, Id};
use crate::layer::Activation;

/// √(2 / π) and the cubic coefficient of GELU's approximation.
const GELU_SLOPE: f32 = 0.797_884_6;
const GELU_CUBIC: f32 = 0.044_715;

/// Twice the factor that an activation multiplies its input by.
type Gate = fn(Expr) -> Expr;

static FORMS: LazyLock<Vec<(Activation, Form<1>)>> = LazyLock::new(|| {
    let mut forms = vec![
        (Activation::Silu, Form::new(|[x]| x * x.sigmoid())),
        (Activation::Relu6, Form::new(|[x]| x.clamp(0.0, 6.0))),
        (Activation::Hardswish, Form::new(|[x]| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0))),
        // This is how gemmnet exports it.
        (
            Activation::GeluTanh,
            Form::new(|[x]| {
                x * (x * (x * x * (2.0 * GELU_SLOPE * GELU_CUBIC) + 2.0 * GELU_SLOPE)).sigmoid()
            }),
        ),
    ];
    let gates: [(Activation, Gate); 4] = [
        (Activation::Gelu, |x| (x / SQRT_2).erf() + 1.0),
        (Activation::Gelu, |x| (x * FRAC_1_SQRT_2).erf() + 1.0),
        (Activation::GeluTanh, |x| ((x + x * x * x * GELU_CUBIC) * GELU_SLOPE).tanh() + 1.0),
        (Activation::GeluTanh, |x| (x * GELU_SLOPE * (x * GELU_CUBIC * x + 1.0)).tanh() + 1.0),
    ];
    for (activation, gate) in gates {
        forms.push((activation, Form::new(|[x]| x * gate(x) * 0.5)));
        forms.push((activation, Form::new(|[x]| x * 0.5 * gate(x))));
        forms.push((activation, Form::new(|[x]| x * (gate(x) * 0.5))));
    }
    forms
});

pub(super) fn activation(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    for (activation, form) in FORMS.iter() {
        if let Some(&[x]) = form.matches(draft, id).first() {
            return draft.apply(*activation, Vec::new(), x).map(Some);
        }
    }
    Ok(None)
}
