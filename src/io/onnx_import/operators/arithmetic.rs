//! Arithmetic and logic on each value. A boolean is 0 or 1.

use super::Call;
use crate::array::indices::FIRST_LONG;
use crate::error::{Error, Result};
use crate::formula::{Binary, Expr};
use crate::io::onnx_import::draft::Id;
use crate::io::onnx_import::file::Element;
use crate::io::onnx_import::number::Rounding;

pub fn unary(call: &mut Call<'_>, function: impl FnOnce(Expr) -> Expr) -> Result<Id> {
    refuse_wrapping(call)?;
    call.draft.formula([call.input(0)?], |[x]| function(x))
}

pub fn rounding(call: &mut Call<'_>, rounding: Rounding) -> Result<Id> {
    call.draft.rounded(call.input(0)?, rounding)
}

/// Combines any number of inputs, from the left.
pub fn binary(call: &mut Call<'_>, function: Binary) -> Result<Id> {
    let inputs = call.all_inputs()?;
    let y = inputs[1..].iter().try_fold(inputs[0], |y, &x| call.draft.binary(function, y, x))?;
    match function {
        Binary::Min | Binary::Max => Ok(y),
        Binary::Pow if !call.element.is_real() => Err(Error::invalid("its base must be real")),
        _ => kept_exact(call, y),
    }
}

/// Makes NaN of a whole result that the network may have rounded, so that a prediction reports it.
pub fn kept_exact(call: &mut Call<'_>, y: Id) -> Result<Id> {
    refuse_wrapping(call)?;
    if call.element.is_real() || call.draft.as_known(y).is_some() || call.draft.uniform(y).is_some()
    {
        return Ok(y);
    }
    call.draft.formula([y], |[y]| y.abs().lt(FIRST_LONG as f32).select(y, f32::NAN))
}

fn refuse_wrapping(call: &Call<'_>) -> Result<()> {
    if call.element.wraps() {
        return Err(Error::invalid(format!("arithmetic on {:?} is not supported", call.element)));
    }
    Ok(())
}

pub fn div(call: &mut Call<'_>) -> Result<Id> {
    if call.element.is_real() {
        return binary(call, Binary::Div);
    }
    let dividend = kept_exact(call, call.input(0)?)?;
    call.draft.quotient(dividend, call.input(1)?, Rounding::TowardsZero)
}

/// The remainder has the sign of the divisor or, with `fmod`, of the dividend.
pub fn modulo(call: &mut Call<'_>) -> Result<Id> {
    let rounding = if call.flag("fmod", false)? { Rounding::TowardsZero } else { Rounding::Down };
    let a = kept_exact(call, call.input(0)?)?;
    let b = call.input(1)?;
    let quotient = call.draft.quotient(a, b, rounding)?;
    call.draft.formula([a, b, quotient], |[a, b, quotient]| a - quotient * b)
}

pub fn mean(call: &mut Call<'_>) -> Result<Id> {
    let count = call.inputs.len() as f32;
    let sum = binary(call, Binary::Add)?;
    call.draft.formula([sum], |[sum]| sum / count)
}

pub fn clip(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    let mut bound = |place, otherwise: f32| match call.optional(place) {
        Some(bound) => Ok(bound),
        None => call.draft.number(otherwise),
    };
    let operands = [x, bound(1, f32::NEG_INFINITY)?, bound(2, f32::INFINITY)?];
    // An infinite bound would keep the arithmetic of shapes from being folded.
    call.draft.formula(operands, |[x, least, most]| {
        match call.inputs.iter().map(Option::is_some).collect::<Vec<_>>()[1..] {
            [true, true] => x.clamp(least, most),
            [true] | [true, false] => x.lt(least).select(least, x),
            [false, true] => x.gt(most).select(most, x),
            _ => x,
        }
    })
}

pub fn logical(call: &mut Call<'_>, function: fn(Expr, Expr) -> Expr) -> Result<Id> {
    call.element = Element::Bool;
    call.draft.formula([call.input(0)?, call.input(1)?], |[a, b]| function(a, b))
}

pub fn test(call: &mut Call<'_>, function: impl FnOnce(Expr) -> Expr) -> Result<Id> {
    call.element = Element::Bool;
    unary(call, function)
}

pub fn is_inf(call: &mut Call<'_>) -> Result<Id> {
    let positive = f32::from(call.flag("detect_positive", true)?);
    let negative = f32::from(call.flag("detect_negative", true)?);
    test(call, |x| positive * x.eq(f32::INFINITY) + negative * x.eq(f32::NEG_INFINITY))
}

pub fn choose(call: &mut Call<'_>) -> Result<Id> {
    call.element = call.value(1)?.element;
    let operands = [call.input(0)?, call.input(1)?, call.input(2)?];
    call.draft.formula(operands, |[condition, then, otherwise]| condition.select(then, otherwise))
}
