//! Finding the input or output of a network that each field of a data set is for.

use super::field::BatchField;
use crate::data::{Dataset, Field};
use crate::error::{Error, Result};
use crate::graph::Wiring;

/// Returns a field for each of the network's inputs.
pub(super) fn input_fields<'d>(
    data: &'d Dataset<'d>,
    wiring: &Wiring,
) -> Result<Vec<BatchField<'d>>> {
    let find = |name: &str| wiring.input(name);
    let with_rows = (0..wiring.required_inputs()).filter(|&input| wiring.inputs[input].batched);
    let batched = places("inputs", &data.inputs, with_rows, find)?;
    let fixed = places("fixed inputs", &data.fixed_inputs, 0..0, find)?;
    check_source_inputs(data, wiring)?;

    let mut fields = Vec::new();
    for (index, input) in wiring.inputs.iter().enumerate() {
        let given = |places: &[usize], fields: &'d [Field<'d>]| {
            places.iter().position(|&place| place == index).map(|field| &fields[field])
        };
        let field = given(&batched, &data.inputs);
        let array = field.and_then(Field::array);
        let fixed_array = given(&fixed, &data.fixed_inputs).and_then(Field::array);
        let like = input.like.and_then(|node| wiring.input_at(node));
        let refusal = |problem: &str| Error::invalid(format!("{input} {problem}"));
        if input.batched && fixed_array.is_some() {
            return Err(refusal("has a batch axis, so it cannot be a fixed input"));
        }
        let is_missing = fixed_array.is_none() && input.default.is_none();
        if !input.batched && (array.is_some() || is_missing) {
            return Err(refusal("has no batch axis, so it needs `Dataset::fixed_input`"));
        }
        fields.push(if let Some(array) = array {
            BatchField::of_input(input, array, field.and_then(Field::files))?
        } else if let Some(array) = fixed_array {
            BatchField::of_fixed_input(input, array)?
        } else if let Some((default, like)) = input.default.zip(like) {
            BatchField::of_default(input, default, &fields[like])?
        } else if data.source.is_some() {
            BatchField::of_source(input, data.source_inputs.get(&index))?
        } else {
            return Err(Error::invalid(format!("the data set has nothing for {input}")));
        });
    }
    wiring.check_named_axes(|place| {
        let field = &fields[place.input];
        field.fixed.as_ref().map_or(&field.example, |fixed| &fixed.shape).get(place.axis).copied()
    })?;
    Ok(fields)
}

/// Refuses a shape for an input that the source does not decide the shape of.
fn check_source_inputs(data: &Dataset<'_>, wiring: &Wiring) -> Result<()> {
    let required = &wiring.inputs[..wiring.required_inputs()];
    let is_foreign = |&&input: &&usize| required.get(input).is_none_or(|input| !input.batched);
    let Some(input) = data.source_inputs.keys().find(is_foreign) else { return Ok(()) };
    Err(Error::invalid(format!(
        "the data set declares a shape for input number {input}, but the network has no such input \
         that is required and has a batch axis"
    )))
}

/// Returns the input or output of each field: the one that it names or, without names, the next.
pub(super) fn places(
    kind: &str,
    fields: &[Field<'_>],
    in_order: impl Iterator<Item = usize>,
    find: impl Fn(&str) -> Result<usize>,
) -> Result<Vec<usize>> {
    let in_order: Vec<_> = in_order.collect();
    let count = in_order.len();
    let mut places = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let place = match &field.name {
            Some(name) => find(name)?,
            None if fields.len() == count => in_order[index],
            None => {
                let expected = format!("{count} {kind}, or names for them from `Dataset::builder`");
                return Err(Error::shape("data set", expected, fields.len()));
            }
        };
        if let (Some(name), true) = (&field.name, places.contains(&place)) {
            return Err(Error::invalid(format!("the data set has two {kind} named `{name}`")));
        }
        places.push(place);
    }
    Ok(places)
}
