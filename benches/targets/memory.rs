//! The most that the heap holds. OpenBLAS's own buffers are not counted.

use gemmnet::ndarray::s;
use gemmnet::{Dataset, Result};
use peak_alloc::PeakAlloc;

use crate::common::workload::{Job, Rule, Workload};
use crate::common::{Model, network_workloads, trainer};
use crate::measure::Target;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most bytes that `work` adds to the heap at any time.
fn peak<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let result = work()?;
    Ok(((HEAP.peak_usage() - before) as f64, result))
}

fn bytes(floats: usize) -> f64 {
    (floats * size_of::<f32>()) as f64
}

fn training(model: &Model, optimizer: Rule) -> Result<()> {
    let Workload { name, widths, batch, .. } = &model.workload;
    let (used, _) = peak(|| {
        let data = Dataset::new(&model.x, &model.labels)?;
        trainer(&model.workload, 2).fit(&mut model.net.clone(), &data)
    })?;
    let data = bytes(model.x.len()) + (model.labels.len() * size_of::<usize>()) as f64;
    let moments = if optimizer == Rule::Adam { 2 } else { 1 };
    let parameters = model.net.summary(*batch)?.parameters() as usize;
    // The input; values and gradients of Z and A in each hidden layer, and of the logits.
    let hidden: usize = widths[1..widths.len() - 1].iter().sum();
    let blobs = batch * (widths[0] + 4 * hidden + 2 * widths[widths.len() - 1]);
    let needed = bytes((1 + moments) * parameters + blobs);
    let what = format!("{name}: {:.2} MB beside the data, {:.2} needed", used / 1e6, needed / 1e6);
    Target::AtMost(1.1).report(&what, (data + used) / (data + needed));
    Ok(())
}

fn prediction(model: &Model) -> Result<()> {
    let beside_output = |rows| -> Result<f64> {
        let (used, output) = peak(|| model.net.predict(&model.x.slice(s![..rows, ..])))?;
        Ok(used - bytes(output.len()))
    };
    let tenth = model.x.nrows() / 10;
    // The first call also starts the threads.
    beside_output(tenth)?;
    let ratio = beside_output(10 * tenth)? / beside_output(tenth)?;
    let what = format!("predict, beside the output: {} rows over {tenth}", 10 * tenth);
    Target::AtMost(1.0).report(&what, ratio);
    Ok(())
}

pub fn peaks() -> Result<()> {
    for workload in network_workloads() {
        let model = Model::new(workload)?;
        match model.workload.job {
            Job::Train { optimizer, .. } => training(&model, optimizer)?,
            _ => prediction(&model)?,
        }
    }
    Ok(())
}
