//! Indices as the `f32` values of a node.
//!
//! An `f32` holds each whole number below 2²⁴. A longer index travels as a code instead: the floats
//! from −2²⁴ downwards stand for the indices from 2²⁴ upwards, one after another. Layers that only move
//! values keep a code intact. A plain value of 2²⁴ or more may have been rounded, so it is no index.

use std::cell::RefCell;
use std::fmt::Display;

use super::{AnyArray, RowSelection};
use crate::error::{Error, Result};
use crate::kernels::simd;
use crate::memory::reserve;

/// This is the first index that travels as a code.
pub(crate) const FIRST_LONG: usize = 1 << f32::MANTISSA_DIGITS;
/// Each index below this has a finite code.
pub(crate) const LIMIT: usize = 1 << 29;
const FIRST_CODE: f32 = -(FIRST_LONG as f32);

thread_local! {
    /// One row of indices before it is rounded. It is kept so that a warm pass allocates nothing.
    static EXACT_ROW: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// Returns the index that a value stands for, which [`check`] must have accepted.
#[inline]
pub(crate) fn decode(value: f32) -> usize {
    if value <= FIRST_CODE {
        return FIRST_LONG + (value.to_bits() - FIRST_CODE.to_bits()) as usize;
    }
    // The narrower conversion is the faster one.
    value as u32 as usize
}

fn encode(index: usize) -> f32 {
    f32::from_bits(FIRST_CODE.to_bits() + (index - FIRST_LONG) as u32)
}

/// Checks that `values`, in rows of this many columns, stand for indices below `count`.
pub(crate) fn check(values: &[f32], columns: usize, count: usize) -> Result<()> {
    check_unless(values, columns, count, |_| false)
}

/// Checks as [`check`] does, but accepts the values that have another meaning for the caller.
pub(crate) fn check_unless(
    values: &[f32],
    columns: usize,
    count: usize,
    is_excused: impl Fn(f32) -> bool,
) -> Result<()> {
    let plain_count = count.min(FIRST_LONG);
    let is_plain =
        |value: f32| (0.0..plain_count as f32).contains(&value) & (value.trunc() == value);
    // Without an early exit the loop vectorises.
    if simd!(values.iter().fold(true, |all, &value| all & is_plain(value))) {
        return Ok(());
    }
    let is_index = |value: f32| is_plain(value) || value <= FIRST_CODE && decode(value) < count;
    let Some(at) = values.iter().position(|&value| !is_index(value) && !is_excused(value)) else {
        return Ok(());
    };
    let mut found = values[at];
    let mut expected = format!("a whole number below {count}");
    if count > FIRST_LONG && found <= FIRST_CODE {
        found = decode(found) as f32;
    } else if count > FIRST_LONG && found >= FIRST_LONG as f32 {
        expected = format!(
            "one below {FIRST_LONG}, since a larger one stays exact only from an array for an input \
             that nothing but lookups read"
        );
    }
    Err(Error::value("embedding index", (at / columns, at % columns), expected, found))
}

/// Fills `to` with these rows of an array of indices, with a code for each long one.
pub(crate) fn read(
    subject: impl Display,
    array: &dyn AnyArray,
    rows: RowSelection<'_>,
    to: &mut [f32],
) -> Result<()> {
    array.read(rows.clone(), None, to)?;
    let width = to.len().checked_div(rows.len()).unwrap_or(0).max(1);
    let is_long = |value: &f32| value.abs() >= FIRST_LONG as f32;
    EXACT_ROW.with_borrow_mut(|exact| {
        for (row, values) in rows.iter().zip(to.chunks_exact_mut(width)) {
            if !values.iter().any(is_long) {
                continue;
            }
            exact.clear();
            reserve(exact, width, &subject)?;
            exact.resize(width, 0.0);
            array.read_exact(row, exact)?;
            for (column, value) in values.iter_mut().enumerate().filter(|(_, value)| is_long(value))
            {
                let index = exact[column];
                if index.fract() != 0.0 || !(FIRST_LONG..LIMIT).contains(&(index as usize)) {
                    let expected = format!("a whole number from 0 to below {LIMIT}");
                    return Err(Error::value(&subject, (row, column), expected, *value));
                }
                *value = encode(index as usize);
            }
        }
        Ok(())
    })
}
