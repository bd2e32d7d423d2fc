//! BatchNorm's loops over images that lie channels-last. Its vectors have a value for each channel.

use super::Columns;
use crate::error::Result;
use crate::kernels::{each, map_in_place};
use crate::layer::image::channels::PixelRuns;
use crate::layer::{Backward, Elementwise};
use crate::memory::{Buffer, Sink};
use crate::threads::Threads;

/// Overwrites `mean` and `variance` with those of each channel.
pub fn measure(
    threads: Threads,
    x: &[f32],
    mean: &mut [f32],
    variance: &mut [f32],
    work: &mut [Buffer; 3],
) -> Result<()> {
    let [sums, vectors, _] = work;
    let runs = PixelRuns::new(mean.len());
    let count = (x.len() / mean.len()) as f32;
    runs.add_up(threads, x, sums, mean)?;
    map_in_place(mean, move |sum| sum / count);
    let [mean] = runs.spread(vectors, [mean])?;
    runs.sum(threads, x.len(), sums, &mut [variance], &|span, sums| {
        let x = &x[span];
        each!(Sink::adding_to(&mut sums[..x.len()]), [x, mean] => (x - mean) * (x - mean));
    })?;
    map_in_place(variance, move |sum| sum / count);
    Ok(())
}

/// Writes the output, and that of any epilogue, from the mean, the gain and the bias.
pub fn normalize(
    threads: Threads,
    x: &[f32],
    vectors: [&[f32]; 3],
    outputs: (&mut [f32], Option<&mut [f32]>),
    epilogue: Option<&dyn Elementwise>,
    memory: &mut Buffer,
) -> Result<()> {
    let runs = PixelRuns::new(vectors[0].len());
    let vectors = runs.spread(memory, vectors)?;
    runs.for_each(threads, outputs, &|start, y, next| {
        super::normalize_run(&x[start..], vectors, y, epilogue, next);
    });
    Ok(())
}

/// Leaves the gradients of the weight and the bias in the saved scratch vectors, and writes that of
/// the input. `share` is the part that one value has in the statistics.
pub fn differentiate(pass: &mut Backward<'_>, share: f32) -> Result<()> {
    let threads = pass.threads();
    let x = pass.node.input(0).values;
    let dy = pass.output_gradient;
    let Columns { mean, scale, gain, scratch: [dw, db], .. } = Columns::of(pass.saved);
    let runs = PixelRuns::new(mean.len());
    let [sums, vectors, _] = &mut pass.scratch.work;
    let [means] = runs.spread(vectors, [mean])?;
    runs.sum(threads, dy.len(), sums, &mut [dw, db], &|span, sums| {
        let (dw, db) = sums.split_at_mut(runs.len);
        let x = &x[span.clone()];
        let dy = &dy[span];
        each!(Sink::adding_to(&mut dw[..x.len()]), [x, dy, means] => dy * (x - means));
        each!(Sink::adding_to(&mut db[..x.len()]), [dy] => dy);
    })?;
    dw.iter_mut().zip(&*scale).for_each(|(dw, scale)| *dw *= scale);
    let Some(Sink { values, accumulate }) = pass.sinks.input(0) else { return Ok(()) };
    let [mean, scale, gain, dw, db] = runs.spread(vectors, [mean, scale, gain, dw, db])?;
    runs.for_each(threads, (values, None), &|start, values, _| {
        let x = &x[start..];
        let dy = &dy[start..];
        super::input_gradient_run(
            Sink { values, accumulate },
            [x, dy, mean, scale, gain, dw, db],
            share,
        );
    });
    Ok(())
}
