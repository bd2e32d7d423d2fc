//! The cases of `make interop` with attention, recurrent layers and masks.

use gemmnet::ndarray::Array2;

use crate::interop::Case;
use crate::networks::{Arrays, values};

#[path = "../sequences/networks.rs"]
mod networks;

pub fn all() -> [Case; 5] {
    networks::all().map(|(name, net)| (name, net, inputs as _))
}

/// The lengths differ from batch to batch. The masks have holes, and a few rows of `mask` hide all.
fn inputs(rows: usize) -> Arrays {
    let (steps, memory) = (3 + rows % 5, 2 + rows % 7);
    let amounts = |steps, width, seed| {
        values(rows, steps * width, seed).into_shape_with_order(vec![rows, steps, width]).unwrap()
    };
    let whole = |steps, value: fn(usize, usize) -> usize| {
        Array2::from_shape_fn((rows, steps), |(row, step)| value(row, step) as f32).into_dyn()
    };
    let arrays = [
        ("x", amounts(steps, 12, 1)),
        ("memory", amounts(memory, 12, 2)),
        ("mask", whole(steps, |row, step| (row + 5) >> step & 1)),
        ("memory_mask", whole(memory, |row, step| usize::from(step <= row % 4))),
        ("tokens", whole(steps, |row, step| (3 * row + step) % 7)),
        ("state", amounts(2, 6, 3)),
    ];
    arrays.map(|(name, array)| (name.to_owned(), array)).into()
}
