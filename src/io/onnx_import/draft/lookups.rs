//! Lists of places, and picking values by them.

use ndarray::Axis;

use super::{Draft, Id, MAX_FREE, foldable};
use crate::array::indices::FIRST_LONG;
use crate::error::{Error, Result};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::size::{Size, with_size};
use crate::layer::{CumSum, Gather};

impl Draft {
    /// Adds the list 0, 1, 2… of this length.
    pub fn places(&mut self, count: &Size) -> Result<Id> {
        if let Some(extents) = foldable(std::slice::from_ref(count)) {
            return self.list((0..extents[0] as i64).map(Number::Whole));
        }
        let ones = self.filled(1.0, vec![count.clone()])?;
        let counts = self.apply(CumSum::new(0), Vec::new(), ones)?;
        // From 2²⁴ on, the counts would be rounded.
        self.formula([counts], |[count]| count.lt(FIRST_LONG as f32).select(count - 1.0, f32::NAN))
    }

    /// Adds the places of one axis of `x`, shaped to broadcast against it.
    pub fn places_along(&mut self, x: Id, axis: usize) -> Result<Id> {
        let places = self.places(&self.shape(x)[axis])?;
        self.along(places, axis, self.rank(x))
    }

    /// Adds the list of `count` numbers that starts at `first` and goes on in steps.
    pub fn progression(&mut self, first: Id, step: Id, count: &Size) -> Result<Id> {
        let places = self.places(count)?;
        self.formula([places, first, step], |[place, first, step]| first + place * step)
    }

    /// Turns indices that count from the end of an axis into ones that count from its start.
    pub fn wrapped(&mut self, indices: Id, extent: &Size) -> Result<Id> {
        let extent = self.number(extent.clone())?;
        self.formula([indices, extent], |[index, extent]| {
            index.lt(0.0).select(index + extent, index)
        })
    }

    /// Picks the places of an axis that a list names, of which none may be negative.
    pub fn take(&mut self, x: Id, axis: usize, list: Id) -> Result<Id> {
        let shape = with_size(&self[x].shape, axis, &self[list].shape[0]);
        let places: Option<Vec<_>> =
            self.as_known(list).and_then(|numbers| numbers.iter().map(Number::size).collect());
        let Some(places) = places.filter(|places| !places.is_empty()) else {
            return self.layer(Gather::new(axis), Vec::new(), &[x, list], shape);
        };
        let extent = &self[x].shape[axis];
        if places.iter().any(|place| place.is_at_most(-1) || place.is_at_least(extent)) {
            return Err(Error::invalid(format!("an index lies outside axis {axis}")));
        }
        let fixed: Option<Vec<_>> = places.iter().map(Size::fixed).collect();
        if let (Some(numbers), Some(fixed), Some(_)) = (self.as_known(x), &fixed, foldable(&shape))
        {
            return self.known(numbers.select(Axis(axis), fixed));
        }
        // A slice keeps its place as a whole number, where an `f32` would round it.
        let is_long = |place: &Size| place.fixed().is_none_or(|place| place >= FIRST_LONG);
        if places.len() == 1 || places.len() <= MAX_FREE && places.iter().any(is_long) {
            let parts = places.iter().map(|place| self.slice_at(x, axis, place));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return self.concat(&parts, axis);
        }
        self.layer(Gather::new(axis), Vec::new(), &[x, list], shape)
    }

    /// Keeps `count` places of an axis, from `first` on and `step` apart.
    pub fn take_every(
        &mut self,
        x: Id,
        axis: usize,
        first: Size,
        step: i64,
        count: &Size,
    ) -> Result<Id> {
        let first = self.number(first)?;
        let step = self.number(Number::Whole(step))?;
        let list = self.progression(first, step, count)?;
        self.take(x, axis, list)
    }

    pub fn reversed(&mut self, x: Id, axis: usize) -> Result<Id> {
        let extent = self[x].shape[axis].clone();
        self.take_every(x, axis, &extent - 1, -1, &extent)
    }
}
