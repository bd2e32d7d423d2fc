//! What an operator is given: a node's inputs and settings, and the draft to add to.

use std::collections::HashSet;

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::{Draft, Id, Op, Weight};
use crate::io::onnx_import::file::{Attribute, Element, Node, Tensor, Values};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::size::Size;

/// A tensor of the file's graph.
#[derive(Clone, Copy)]
pub struct Value {
    pub id: Id,
    pub element: Element,
}

impl Value {
    /// Adds a tensor. Only an initializer has a `name`, and may be a weight.
    pub fn of_tensor(draft: &mut Draft, tensor: &Tensor, name: Option<&str>) -> Result<Self> {
        let id = match (&tensor.values, name) {
            (Values::Whole(values), _) => draft.wholes(values)?,
            (Values::Real(values), Some(name)) if is_weight(name, values.shape()) => {
                let name = Some(name.into());
                draft.weight(Weight { name, values: values.clone(), is_frozen: false })?
            }
            (Values::Real(values), _) => draft.reals(values.clone())?,
        };
        Ok(Self { id, element: tensor.element })
    }
}

/// Tells weights from the constants that exporters also write as initializers.
fn is_weight(name: &str, shape: &[usize]) -> bool {
    let is_pytorchs_number = name.starts_with("val_") && shape == [1];
    let is_gemmnets_constant = name.trim_end_matches('_').ends_with("/floats");
    !(shape.is_empty() || shape.contains(&0) || is_pytorchs_number || is_gemmnets_constant)
}

pub struct Call<'a> {
    pub draft: &'a mut Draft,
    pub node: &'a Node,
    pub opset: i64,
    /// The values of the node's graph that anything reads.
    pub needed: &'a HashSet<&'a String>,
    pub inputs: Vec<Option<Value>>,
    /// The type of the first output. It starts as that of the first input.
    pub element: Element,
    /// The outputs after the first.
    pub later_outputs: Vec<Value>,
}

macro_rules! attribute {
    ($call:expr, $name:expr, $variant:ident) => {
        match $call.node.attributes.get($name) {
            None => Ok(None),
            Some(Attribute::$variant(value)) => Ok(Some(value)),
            Some(_) => {
                Err(Error::setting($name, concat!("of the type ", stringify!($variant)), "another"))
            }
        }
    };
}

impl<'a> Call<'a> {
    pub fn value(&self, place: usize) -> Result<Value> {
        let value = self.inputs.get(place).copied().flatten();
        value.ok_or_else(|| Error::invalid(format!("it lacks its input {place}")))
    }

    pub fn input(&self, place: usize) -> Result<Id> {
        Ok(self.value(place)?.id)
    }

    pub fn optional(&self, place: usize) -> Option<Id> {
        self.input(place).ok()
    }

    pub fn all_inputs(&self) -> Result<Vec<Id>> {
        (0..self.inputs.len().max(1)).map(|place| self.input(place)).collect()
    }

    /// Returns an input that must have a number of axes within this range.
    pub fn input_of_rank(
        &self,
        place: usize,
        ranks: std::ops::RangeInclusive<usize>,
    ) -> Result<Id> {
        let x = self.input(place)?;
        if !ranks.contains(&self.draft.rank(x)) {
            let expected = format!("from {} to {} axes", ranks.start(), ranks.end());
            return Err(Error::shape(format!("input {place}"), expected, self.draft.rank(x)));
        }
        Ok(x)
    }

    /// Returns an input that must have at least so many axes.
    pub fn input_with_axes(&self, place: usize, least: usize) -> Result<Id> {
        self.input_of_rank(place, least..=Shape::MAX_AXES)
    }

    pub fn weight(&mut self, place: usize) -> Result<Weight> {
        self.draft.weight_of(self.input(place)?)
    }

    /// Returns the inputs from this place on as parameters, if all are constants.
    pub fn weights_from(&mut self, first: usize) -> Result<Option<Vec<Weight>>> {
        let ids: Vec<_> = self.inputs.iter().skip(first).flatten().map(|value| value.id).collect();
        if !ids.iter().all(|&id| self.draft[id].is_constant) {
            return Ok(None);
        }
        ids.into_iter().map(|id| self.draft.weight_of(id)).collect::<Result<_>>().map(Some)
    }

    /// Returns the numbers of an input that is a setting. An empty one counts as left out.
    pub fn numbers(&mut self, place: usize) -> Result<Option<Vec<Number>>> {
        let Some(id) = self.optional(place) else { return Ok(None) };
        let numbers = self.draft.numbers_of(id)?;
        self.draft.spend(numbers.len())?;
        Ok((!numbers.is_empty()).then(|| numbers.iter().cloned().collect()))
    }

    pub fn sizes(&mut self, place: usize) -> Result<Option<Vec<Size>>> {
        self.converted(place, "whole numbers", Number::size)
    }

    /// Returns the sizes of an input that cannot be left out, though it may be empty.
    pub fn required_sizes(&mut self, place: usize) -> Result<Vec<Size>> {
        self.input(place)?;
        Ok(self.sizes(place)?.unwrap_or_default())
    }

    pub fn wholes(&mut self, place: usize) -> Result<Option<Vec<i64>>> {
        self.converted(place, "fixed whole numbers", |number| number.size()?.number())
    }

    pub fn reals(&mut self, place: usize) -> Result<Option<Vec<f32>>> {
        self.converted(place, "fixed numbers", Number::real)
    }

    fn converted<T>(
        &mut self,
        place: usize,
        expected: &str,
        convert: impl Fn(&Number) -> Option<T>,
    ) -> Result<Option<Vec<T>>> {
        let Some(numbers) = self.numbers(place)? else { return Ok(None) };
        let converted = numbers.iter().map(convert).collect::<Option<_>>();
        converted
            .map(Some)
            .ok_or_else(|| Error::setting(format!("input {place}"), expected, "others"))
    }

    /// Returns a list that was an attribute in earlier opsets, and is an input in later ones.
    pub fn list(&mut self, name: &str, place: usize) -> Result<Option<Vec<i64>>> {
        match self.ints(name)? {
            Some(list) => Ok(Some(list)),
            None => self.wholes(place),
        }
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(attribute!(self, name, Int)?.copied())
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// Returns a positive whole attribute.
    pub fn count(&self, name: &str, default: i64) -> Result<usize> {
        positive(name, self.int(name, default)?)
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(attribute!(self, name, Float)?.copied().unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(attribute!(self, name, Ints)?.filter(|list| !list.is_empty()).cloned())
    }

    pub fn texts(&self, name: &str) -> Result<Option<&'a Vec<String>>> {
        attribute!(self, name, Texts)
    }

    pub fn tensor(&self, name: &str) -> Result<Option<&'a Tensor>> {
        attribute!(self, name, Tensor)
    }

    /// Returns a text attribute that must be one of these. The first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let Some(text) = attribute!(self, name, Text)? else { return Ok(choices[0]) };
        let choice = choices.iter().copied().find(|choice| choice == text);
        choice.ok_or_else(|| Error::setting(name, format!("one of {}", choices.join(", ")), text))
    }

    /// Refuses any but one value of a whole attribute.
    pub fn only(&self, name: &str, default: i64, supported: i64) -> Result<()> {
        match self.int(name, default)? {
            found if found == supported => Ok(()),
            found => Err(Error::setting(name, supported, found)),
        }
    }

    /// Returns the attribute `axis` of a node, counted from the front.
    pub fn axis(&self, x: Id, default: i64) -> Result<usize> {
        axis_within(self.int("axis", default)?, self.draft.rank(x))
    }

    /// Tells whether anything reads this output.
    pub fn needs_output(&self, place: usize) -> bool {
        self.node.outputs.get(place).is_some_and(|name| self.needed.contains(name))
    }

    /// Adds a node with the shape of its one input.
    pub fn keeping_shape(&mut self, op: Op, x: Id) -> Result<Id> {
        self.draft.push(op, &[x], self.draft.shape(x))
    }
}

/// Counts one of so many axes from the front.
pub fn axis_within(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    let valid = usize::try_from(from_front).ok().filter(|&axis| axis < rank);
    valid.ok_or_else(|| Error::setting("an axis", format!("one of {rank}"), axis))
}

/// Counts axes from the front. Each may be named once.
pub fn axes_within(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut counted = Vec::new();
    for &axis in axes {
        let own = axis_within(axis, rank)?;
        if counted.contains(&own) || counted.len() == Shape::MAX_AXES {
            return Err(Error::setting(
                "the axes",
                "at most six different ones",
                format!("{axis} too"),
            ));
        }
        counted.push(own);
    }
    Ok(counted)
}

/// Checks a count. The upper limit keeps all arithmetic on it from overflowing.
pub fn positive(name: &str, value: i64) -> Result<usize> {
    let valid = i32::try_from(value).ok().filter(|&value| value > 0);
    valid
        .map(|value| value as usize)
        .ok_or_else(|| Error::setting(name, "at least 1 and below 2³¹", value))
}
