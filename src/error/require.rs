//! The ranges that settings must lie in. NaN lies in none of them.

use crate::error::{Error, Result};

fn require(name: &str, value: f32, within: bool, expected: &str) -> Result<()> {
    match within && value.is_finite() {
        true => Ok(()),
        false => Err(Error::setting(name, expected, value)),
    }
}

pub(crate) fn finite(name: &str, value: f32) -> Result<()> {
    require(name, value, true, "finite")
}

pub(crate) fn positive(name: &str, value: f32) -> Result<()> {
    require(name, value, value > 0.0, "finite and above 0")
}

pub(crate) fn non_negative(name: &str, value: f32) -> Result<()> {
    require(name, value, value >= 0.0, "finite and at least 0")
}

pub(crate) fn zero_to_one(name: &str, value: f32) -> Result<()> {
    require(name, value, (0.0..=1.0).contains(&value), "from 0 to 1")
}

pub(crate) fn below_one(name: &str, value: f32) -> Result<()> {
    let within = (0.0..1.0).contains(&value);
    require(name, value, within, "at least 0 and below 1")
}

pub(crate) fn at_least_one(name: &str, value: usize) -> Result<()> {
    match value {
        0 => Err(Error::setting(name, "at least 1", 0)),
        _ => Ok(()),
    }
}

/// Returns `value` as an index below `count`, if it is a whole number in that range.
#[inline]
pub(crate) fn index_below(value: f32, count: usize) -> Option<usize> {
    let index = value as u32;
    (index as f32 == value && (index as usize) < count).then_some(index as usize)
}
