//! Constants, shapes as values, and changes of type.

use super::{Call, Value};
use crate::error::{Error, Result};
use crate::formula::Binary;
use crate::io::onnx_import::draft::{Id, Op, Weight};
use crate::io::onnx_import::file::{Attribute, Element};
use crate::io::onnx_import::number::{Number, Rounding};
use crate::io::onnx_import::size::Size;

pub fn constant(call: &mut Call<'_>) -> Result<Id> {
    let draft = &mut *call.draft;
    let real = |id| Value { id, element: Element::F32 };
    let whole = |id| Value { id, element: Element::I64 };
    let value = match call.node.attributes.values().next() {
        Some(Attribute::Tensor(tensor)) => Value::of_tensor(draft, tensor, None)?,
        Some(&Attribute::Float(number)) => real(draft.number(number)?),
        Some(Attribute::Floats(list)) => real(draft.list(list.iter().copied().map(Number::from))?),
        Some(&Attribute::Int(number)) => whole(draft.number(Number::Whole(number))?),
        Some(Attribute::Ints(list)) => whole(draft.list(list.iter().copied().map(Number::Whole))?),
        _ => return Err(Error::invalid("it holds no numbers")),
    };
    call.element = value.element;
    Ok(value.id)
}

pub fn constant_of_shape(call: &mut Call<'_>) -> Result<Id> {
    let shape = call.required_sizes(0)?;
    let value = match call.tensor("value")? {
        Some(tensor) => Value::of_tensor(call.draft, tensor, None)?,
        None => Value { id: call.draft.number(0.0)?, element: Element::F32 },
    };
    call.element = value.element;
    let number = call.draft.reshape(value.id, Vec::new())?;
    call.draft.expand(number, &shape)
}

/// TorchScript writes equal weights once, and names the others by this operator. They train apart.
pub fn identity(call: &mut Call<'_>) -> Result<Id> {
    let x = call.input(0)?;
    match (&call.draft[x].op, call.node.outputs.first()) {
        (Op::Weight(weight), Some(name)) if weight.name.is_some() => {
            call.draft.weight(Weight { name: Some(name.as_str().into()), ..weight.clone() })
        }
        _ => Ok(x),
    }
}

pub fn shape(call: &mut Call<'_>) -> Result<Id> {
    let shape = call.draft.shape(call.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let axes = clamped(call.int("start", 0)?)..clamped(call.int("end", rank)?);
    call.element = Element::I64;
    call.draft.list(shape.get(axes).unwrap_or_default().iter().cloned().map(Number::from))
}

pub fn size(call: &mut Call<'_>) -> Result<Id> {
    call.element = Element::I64;
    call.draft.number(Size::product(&call.draft[call.input(0)?].shape))
}

pub fn range(call: &mut Call<'_>) -> Result<Id> {
    let mut setting = |place| {
        let numbers = call.draft.numbers_of(call.input(place)?)?;
        let known = call.draft.known(numbers)?;
        call.draft.reshape(known, Vec::new())
    };
    let [start, limit, step] = [setting(0)?, setting(1)?, setting(2)?];
    let shortfall = call.draft.binary(Binary::Sub, start, limit)?;
    // Rounding the negative count down rounds the count up.
    let negative_count = call.draft.quotient(shortfall, step, Rounding::Down)?;
    let count = call.draft.numbers_of(negative_count)?.first().and_then(Number::size);
    let count = count.ok_or_else(|| Error::invalid("its length is not a number"))?;
    call.draft.progression(start, step, &(count * -1).greater(0))
}

pub fn cast(call: &mut Call<'_>) -> Result<Id> {
    convert(call, Element::of(call.int("to", 0)?)?)
}

pub fn cast_like(call: &mut Call<'_>) -> Result<Id> {
    convert(call, call.value(1)?.element)
}

/// All real types are computed as `f32`.
fn convert(call: &mut Call<'_>, to: Element) -> Result<Id> {
    let Value { id: x, element: from } = call.value(0)?;
    call.element = to;
    match to {
        _ if to == from || from == Element::Bool => Ok(x),
        Element::F16 | Element::F32 | Element::F64 => Ok(x),
        Element::Bool => call.draft.formula([x], |[x]| 1.0 - x.eq(0.0)),
        Element::I32 | Element::I64 if from.is_real() => {
            call.draft.rounded(x, Rounding::TowardsZero)
        }
        Element::I32 | Element::I64 => Ok(x),
        _ => Err(Error::invalid(format!("a cast to {to:?} is not supported"))),
    }
}
