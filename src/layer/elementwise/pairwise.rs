//! The loops of layers that combine two inputs value by value, broadcast as in NumPy.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each, sum_by};
use crate::layer::shape::broadcast::RunValues::{Each, Repeated};
use crate::layer::shape::broadcast::{Piece, Runs};
use crate::layer::{Blob, Forward, Operands, Parallel, Sinks, exactly};
use crate::memory::Sink;

pub(super) fn broadcast_shape(inputs: &[Shape]) -> Result<Shape> {
    let [a, b] = exactly(inputs)?;
    let wrong = || Error::shape("operands", "shapes that broadcast", format!("{a} and {b}"));
    Shape::broadcast(&a, &b).ok_or_else(wrong)
}

/// A function of two values.
pub(super) trait Formula: Fn(f32, f32) -> f32 + Copy + Sync {}

impl<F: Fn(f32, f32) -> f32 + Copy + Sync> Formula for F {}

pub(super) fn combine_inputs(pass: &mut Forward<'_>, formula: impl Formula) {
    let layout = pass.node.output_layout();
    let a = pass.node.input(0);
    let b = pass.node.input(1);
    let [shape, a_shape, b_shape] = &[pass.shape, a.shape, b.shape].map(|own| layout.stored(own));
    let operands = [Blob { shape: a_shape, ..a }, Blob { shape: b_shape, ..b }];
    combine(pass.parallel(), (&mut *pass.output).into(), shape, operands, formula);
}

/// Writes `formula(a, b)` for each value of a result of this shape.
fn combine(
    parallel: Parallel<'_>,
    to: Sink<'_>,
    shape: &Shape,
    operands: [Blob<'_>; 2],
    formula: impl Formula,
) {
    let [a, b] = operands;
    let runs = Runs::new(shape, [a.shape, b.shape]);
    parallel.for_rows(to.values.len(), ELEMENT_WORK, to, |span, to| {
        for Piece { run, start, in_span } in runs.pieces(span) {
            let to = Sink { values: &mut to.values[in_span], accumulate: to.accumulate };
            match (runs.read(0, a.values, run, start), runs.read(1, b.values, run, start)) {
                (Each(a), Each(b)) => each!(to, [a, b] => formula(a, b)),
                (Each(a), Repeated(b)) => each!(to, [a] => formula(a, b)),
                (Repeated(a), Each(b)) => each!(to, [b] => formula(a, b)),
                (Repeated(a), Repeated(b)) => each!(to, [] => formula(a, b)),
            }
        }
    });
}

/// Gives input number `own` the gradient `formula(dy, other)`, summed over the axes that it was
/// broadcast along. The operands are `dy`, which is shaped as the output, and `other`.
pub(super) fn distribute(
    node: &Operands<'_>,
    sinks: &mut Sinks<'_>,
    own: usize,
    operands: [Blob<'_>; 2],
    formula: impl Formula,
) {
    let parallel = node.parallel();
    let layout = node.output_layout();
    let [dy, other] = operands;
    let [shape, own_shape, other_shape] =
        &[dy, node.input(own), other].map(|blob| layout.stored(blob.shape));
    let operands = [Blob { shape, ..dy }, Blob { shape: other_shape, ..other }];
    match sinks.input(own) {
        Some(dx) if dx.values.len() == dy.values.len() => {
            combine(parallel, dx, shape, operands, formula)
        }
        Some(dx) => collect(parallel, dx.into_sum(), own_shape, operands, formula),
        None => {}
    }
}

/// Adds `formula(dy, other)` to each value of a broadcast operand's gradient, for all its readers.
fn collect(
    parallel: Parallel<'_>,
    dx: &mut [f32],
    shape: &Shape,
    operands: [Blob<'_>; 2],
    formula: impl Formula,
) {
    let [dy, other] = operands;
    let runs = Runs::new(dy.shape, [shape, other.shape]);
    let spread = runs.spreads[0];
    let len = runs.len;
    let operands = |run: usize, start: usize| {
        (&dy.values[run * len..][start..len], runs.read(1, other.values, run, start))
    };
    if runs.repeats[0] {
        let sum_of_run = |run| match operands(run, 0) {
            (dy, Each(other)) => sum_by([dy, &other[..len]], move |[dy, other]| formula(dy, other)),
            (dy, Repeated(other)) => sum_by([dy], move |[dy]| formula(dy, other)),
        };
        return parallel.for_rows(
            dx.len(),
            spread.readers() * len * ELEMENT_WORK,
            dx,
            |span, dx| {
                for (own, dx) in span.zip(dx) {
                    let sums = (0..spread.readers()).map(|nth| sum_of_run(spread.reader(own, nth)));
                    *dx += sums.map(f64::from).sum::<f64>() as f32;
                }
            },
        );
    }
    parallel.sum_columns(spread.readers(), dx, |readers, span, dx| {
        for Piece { run, start, in_span } in runs.pieces(span) {
            for nth in readers.clone() {
                let dx = Sink::adding_to(&mut dx[in_span.clone()]);
                match operands(spread.reader(run, nth), start) {
                    (dy, Each(other)) => each!(dx, [dy, other] => formula(dy, other)),
                    (dy, Repeated(other)) => each!(dx, [dy] => formula(dy, other)),
                }
            }
        }
    });
}
