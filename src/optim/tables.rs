//! Stepping a table whose gradient is stored for some rows only.

use crate::blas::UPDATE_WORK;
use crate::error::Result;
use crate::kernels::first_non_finite;
use crate::memory::Buffer;
use crate::param::{ParamGradient, fetch_rows};
use crate::threads::Threads;

/// A parameter's values and up to two moments, or the same part of each.
pub(super) type Arrays<'a> = (&'a mut [f32], [Option<&'a mut [f32]>; 2]);

/// So many values of each array stay in the first-level cache together.
const BLOCK: usize = 2_048;

/// Calls `apply(gradient, arrays)` on all of a table, with zeros for the rows that have no gradient.
pub(super) fn step_all_rows(
    threads: Threads,
    gradient: &ParamGradient,
    arrays: Arrays<'_>,
    apply: impl Fn(&[f32], Arrays<'_>) + Sync,
) {
    let len = arrays.0.len();
    threads.for_work(len * UPDATE_WORK).for_spans(
        len,
        64 * BLOCK,
        arrays,
        |span, (value, mut moments)| {
            let mut block = [0.0; BLOCK];
            for (start, value) in (0..).step_by(BLOCK).zip(value.chunks_mut(BLOCK)) {
                let block = &mut block[..value.len()];
                gradient.expand(span.start + start, block);
                let moments = moments
                    .each_mut()
                    .map(|moment| Some(&mut moment.as_mut()?[start..][..block.len()]));
                apply(block, (value, moments));
            }
        },
    );
}

/// The gradient of a table, for the rows that were looked up.
pub(super) struct RowGradients<'a> {
    pub rows: &'a [u32],
    /// Each of the rows has `width` of these, in the same order.
    pub values: &'a [f32],
    pub width: usize,
}

/// Calls `apply(gradient, arrays)` on copies of only these rows, and writes them back. Returns whether
/// they are all finite afterwards.
pub(super) fn step_some_rows(
    gradient: RowGradients<'_>,
    arrays: Arrays<'_>,
    copies: &mut Buffer,
    apply: impl Fn(&[f32], Arrays<'_>),
) -> Result<bool> {
    let RowGradients { rows, values, width } = gradient;
    let (value, [first, second]) = arrays;
    let mut tables = [Some(value), first, second];
    let per_block = BLOCK.div_ceil(width);
    let copies = copies.resize(tables.len() * per_block * width, "some rows of a table")?;
    let mut are_finite = true;
    for (rows, gradient) in rows.chunks(per_block).zip(values.chunks(per_block * width)) {
        let rows = rows.iter().map(|&row| row as usize);
        tables.iter().flatten().for_each(|table| fetch_rows(table, width, rows.clone()));
        let mut spare = copies.chunks_exact_mut(gradient.len());
        let mut parts = tables.each_ref().map(|table| {
            let table = table.as_ref()?;
            let part = spare.next()?;
            for (row, copy) in rows.clone().zip(part.chunks_exact_mut(width)) {
                copy.copy_from_slice(&table[row * width..][..width]);
            }
            Some(part)
        });
        if let [Some(value), first, second] = &mut parts {
            apply(gradient, (value, [first.as_deref_mut(), second.as_deref_mut()]));
        }
        for (table, part) in tables.iter_mut().flatten().zip(parts.iter().flatten()) {
            are_finite &= first_non_finite(part).is_none();
            for (row, copy) in rows.clone().zip(part.chunks_exact(width)) {
                table[row * width..][..width].copy_from_slice(copy);
            }
        }
    }
    Ok(are_finite)
}
