//! The weight in the forms that the methods take, and its gradient back from them.
//!
//! A parameter is (out, in, taps), as in PyTorch. The direct methods take (taps, in, out), and
//! Winograd's takes (n², in, out).

use super::method::Geometry;
use super::winograd::{once, spaced};
use crate::error::Result;
use crate::kernels::ELEMENT_WORK;
use crate::kernels::winograd::{MAX_POINTS, Scheme, Transform};
use crate::memory::{Buffer, Sink};
use crate::threads::Threads;

/// Reordering moves this many output channels together, which fill a cache line.
const BLOCK: usize = 16;
/// A transform takes this many values of each matrix at once, so that they stay in cache.
const CHUNK: usize = 128;

/// Fills `form` with the weight as the method of this scheme takes it.
pub fn prepare(
    threads: Threads,
    geometry: &Geometry,
    scheme: Option<&Scheme>,
    weight: &[f32],
    form: &mut Buffer,
    scratch: &mut Buffer,
) -> Result<()> {
    let subject = "the reordered weight";
    let Some(scheme) = scheme else {
        put_outputs_last(threads, geometry, weight, form.resize(weight.len(), subject)?);
        return Ok(());
    };
    let direct = scratch.resize(weight.len(), subject)?;
    put_outputs_last(threads, geometry, weight, direct);
    let len = weight.len() / scheme.taps.pow(2) * scheme.points().pow(2);
    transform_both_axes(&scheme.filter[0], direct, form.resize(len, subject)?);
    Ok(())
}

/// Turns the gradient of the form that [`prepare`] makes, which starts `form`, into the parameter's.
pub fn store_gradient(
    threads: Threads,
    geometry: &Geometry,
    scheme: Option<&Scheme>,
    form: &[f32],
    gradient: Sink<'_>,
    scratch: &mut Buffer,
) -> Result<()> {
    let direct = match scheme {
        None => form,
        Some(scheme) => {
            let direct = scratch.resize(gradient.values.len(), "the weight's gradient")?;
            transform_both_axes(&scheme.filter[1], form, direct);
            direct
        }
    };
    let outputs = geometry.output.channels;
    let patch_len = geometry.patch_len();
    let taps = geometry.window.tap_count();
    let inputs = geometry.input.channels / geometry.groups;
    threads.for_rows(outputs, 2 * patch_len * ELEMENT_WORK, gradient, |span, gradient| {
        let Sink { values, accumulate } = gradient;
        for (first, block) in span.step_by(BLOCK).zip(values.chunks_mut(BLOCK * patch_len)) {
            for input in 0..inputs {
                for tap in 0..taps {
                    let from = &direct[(tap * inputs + input) * outputs + first..];
                    for (filter, value) in block.chunks_exact_mut(patch_len).zip(from) {
                        let to = &mut filter[input * taps + tap];
                        *to = if accumulate { *to + value } else { *value };
                    }
                }
            }
        }
    });
    Ok(())
}

/// Reorders (out, in, taps) into (taps, in, out).
fn put_outputs_last(threads: Threads, geometry: &Geometry, weight: &[f32], to: &mut [f32]) {
    let outputs = geometry.output.channels;
    let patch_len = geometry.patch_len();
    let taps = geometry.window.tap_count();
    let inputs = geometry.input.channels / geometry.groups;
    threads.for_rows(patch_len, 2 * outputs * ELEMENT_WORK, to, |rows, to| {
        for (block, filters) in weight.chunks(BLOCK * patch_len).enumerate() {
            let mut tap = rows.start / inputs;
            let mut input = rows.start % inputs;
            for row in to.chunks_exact_mut(outputs) {
                for (to, filter) in
                    row[block * BLOCK..].iter_mut().zip(filters.chunks_exact(patch_len))
                {
                    *to = filter[input * taps + tap];
                }
                (tap, input) = if input + 1 == inputs { (tap + 1, 0) } else { (tap, input + 1) };
            }
        }
    });
}

/// Applies a transform down and across a square grid of matrices.
fn transform_both_axes(transform: &Transform, from: &[f32], to: &mut [f32]) {
    let Transform { inputs, outputs, apply } = *transform;
    let matrix_len = to.len() / outputs.pow(2);
    let len = CHUNK.min(matrix_len);
    let mut halfway = [0.0; MAX_POINTS * MAX_POINTS * CHUNK];
    for start in (0..matrix_len).step_by(len).map(|start| start.min(matrix_len - len)) {
        for column in 0..inputs {
            let from = spaced(&from[column * matrix_len + start..], inputs * matrix_len);
            apply(once(len, from, &mut halfway[column * len..], inputs * len, outputs));
        }
        for row in 0..outputs {
            let from = spaced(&halfway[row * inputs * len..], len);
            apply(once(
                len,
                from,
                &mut to[row * outputs * matrix_len + start..],
                matrix_len,
                outputs,
            ));
        }
    }
}
