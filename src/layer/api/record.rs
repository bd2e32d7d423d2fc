//! How a model file describes a layer.
//!
//! **The records of the crate's layers are frozen.** Every later release must open what they wrote,
//! so no name, type or meaning may change. A new field needs a default, and is left out when it has
//! that value.

use std::fmt;

use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::array::Shape;
use crate::error::{Error, Result};

/// A layer as a model file describes it: the JSON `{name: settings}`, or the name alone.
#[derive(Clone)]
pub struct Record {
    name: String,
    /// The text keeps the order of the fields and the digits of each `f32`.
    settings: Box<RawValue>,
}

impl Record {
    pub(crate) fn named(name: &str, settings: &impl Serialize) -> Result<Self> {
        let settings = serde_json::value::to_raw_value(settings).map_err(Error::other)?;
        Ok(Self { name: name.to_owned(), settings })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.settings.get()).map_err(|cause| {
            let name = &self.name;
            Error::invalid(format!(
                "its record `{name}` is damaged, or from a newer gemmnet: {cause}"
            ))
        })
    }

    /// Tells whether a checkpoint with this record belongs to a layer that has the record `own`. A
    /// layer may have begun to save its settings since the checkpoint was written.
    pub(crate) fn is_earlier_form_of(&self, own: &Self) -> bool {
        let both = TextRecord::of(self).zip(TextRecord::of(own));
        both.is_some_and(|(saved, own)| saved.kind == own.kind && saved.settings.is_empty())
    }

    fn has_settings(&self) -> bool {
        self.settings.get() != RawValue::NULL.get()
    }
}

/// A tool that edits a file may reorder the fields, and write numbers otherwise.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        let values = || self.read::<Value>().ok().zip(other.read::<Value>().ok());
        self.name == other.name
            && (self.settings.get() == other.settings.get()
                || values().is_some_and(|(own, other)| own == other))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if self.has_settings() { write!(f, " {}", self.settings) } else { Ok(()) }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.has_settings() {
            return serializer.serialize_str(&self.name);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(&self.name, &self.settings)?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RecordVisitor)
    }
}

struct RecordVisitor;

impl<'de> Visitor<'de> for RecordVisitor {
    type Value = Record;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a layer's name, or an object with that name as its one key")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Record, E> {
        Ok(Record { name: name.to_owned(), settings: RawValue::NULL.to_owned() })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
        let Some((name, settings)) = map.next_entry()? else {
            return Err(de::Error::invalid_length(0, &self));
        };
        match map.next_key::<de::IgnoredAny>()? {
            None => Ok(Record { name, settings }),
            Some(_) => Err(de::Error::invalid_length(2, &self)),
        }
    }
}

/// The record of a layer that has no `LayerRecord`: its kind and its `saved_settings`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextRecord {
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: String,
}

impl TextRecord {
    pub const NAME: &'static str = "custom";

    pub fn of(record: &Record) -> Option<Self> {
        if record.name == Self::NAME { record.read().ok() } else { None }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Extents as a model file holds them, with `null` for [`Shape::ANY`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Extents(Vec<Option<usize>>);

impl Extents {
    pub fn new(extents: impl IntoIterator<Item = usize>) -> Self {
        Self(extents.into_iter().map(|extent| (extent != Shape::ANY).then_some(extent)).collect())
    }

    pub fn to_vec(&self) -> Vec<usize> {
        self.0.iter().map(|extent| extent.unwrap_or(Shape::ANY)).collect()
    }
}
