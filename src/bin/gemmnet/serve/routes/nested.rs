//! Arrays as JSON holds them: lists within lists.

use std::fmt;

use gemmnet::ndarray::{ArrayD, ArrayViewD};
use serde::de::{self, DeserializeSeed, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// No network takes an array of more axes.
const MAX_AXES: usize = 6;
const UNEVEN: &str = "expected lists of one length at each level, found uneven lists";

/// An array that is read straight into one buffer, so its memory does not depend on its lists.
pub struct Parsed(pub ArrayD<f64>);

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut values = Vec::new();
        let mut extents = Vec::new();
        Level { depth: 0, values: &mut values, extents: &mut extents }.deserialize(deserializer)?;
        let shape: Vec<_> = extents.into_iter().flatten().collect();
        ArrayD::from_shape_vec(shape, values).map(Self).map_err(de::Error::custom)
    }
}

/// A number or a list, within so many lists.
struct Level<'a> {
    depth: usize,
    values: &'a mut Vec<f64>,
    /// An axis has its extent once its first list has ended.
    extents: &'a mut Vec<Option<usize>>,
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("numbers, in lists within lists")
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if self.depth != self.extents.len() {
            return Err(E::custom(UNEVEN));
        }
        self.values.push(value);
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { depth, values, extents } = self;
        if depth == MAX_AXES {
            return Err(de::Error::custom(format_args!("an array has at most {MAX_AXES} axes")));
        }
        if depth == extents.len() {
            if !values.is_empty() {
                return Err(de::Error::custom(UNEVEN));
            }
            extents.push(None);
        }
        let mut count = 0;
        while items.next_element_seed(Level { depth: depth + 1, values, extents })?.is_some() {
            count += 1;
        }
        match *extents[depth].get_or_insert(count) == count {
            true => Ok(()),
            false => Err(de::Error::custom(UNEVEN)),
        }
    }
}

/// An array that is written as lists within lists.
pub struct Nested<'a>(pub ArrayViewD<'a, f32>);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.ndim() {
            0 => self.0[&[][..]].serialize(serializer),
            1 => serializer.collect_seq(&self.0),
            _ => serializer.collect_seq(self.0.outer_iter().map(Nested)),
        }
    }
}
