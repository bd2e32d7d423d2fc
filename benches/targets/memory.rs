//! The most that the heap holds. OpenBLAS's own buffers are not counted.

use gemmnet::layer::{Linear, MatMul, Mean, Softmax};
use gemmnet::loss::Mse;
use gemmnet::ndarray::s;
use gemmnet::network::TransformerLayer;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Error, Network, Result, Trainer};
use peak_alloc::PeakAlloc;

use crate::common::workload::{Job, Rule, Workload};
use crate::common::{Model, network_workloads, random, trainer};
use crate::measure::Target;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most bytes that `work` adds to the heap at any time.
pub fn peak<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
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

pub fn validation() -> Result<()> {
    let mut graph = Network::graph();
    let x = graph.input("x", &[1_024, 32]);
    let [q, k, v] = [(); 3].map(|()| graph.add(Linear::new(32, 32), &[x]));
    let scores = graph.add(MatMul::new().transpose_right(), &[q, k]);
    let shares = graph.add(Softmax::new(), &[scores]);
    let attended = graph.add(MatMul::new(), &[shares, v]);
    let mean = graph.add(Mean::new(1), &[attended]);
    graph.output("y", mean);
    let net = graph.build()?;
    let data = |rows| Dataset::new(random((rows, 1_024, 32)), random((rows, 32)));
    let (training, held_out) = (data(4)?, data(256)?);
    let trainer = || Trainer::new(Mse::new(), Sgd::new(0.01)).batch_size(2);
    let (without, _) = peak(|| trainer().fit(&mut net.clone(), &training))?;
    let (with, _) = peak(|| trainer().validation(&held_out).fit(&mut net.clone(), &training))?;
    let what =
        format!("attention over 1,024 tokens: {:.1} MB over {:.1}", with / 1e6, without / 1e6);
    Target::AtMost(2.0).report(&what, with / without);
    Ok(())
}

pub fn long_sequences() -> Result<()> {
    let used = |tokens: usize| {
        let mut graph = Network::graph();
        let x = graph.input("x", &[tokens, 128]);
        let y = graph.transformer_layer("layer", TransformerLayer::new(128, 4, 512).causal(), &[x]);
        graph.output("y", y);
        let (mut net, x) = (graph.build()?, random((1, tokens, 128)));
        let step = || {
            Trainer::new(Mse::new(), Sgd::new(0.01))
                .threads(1)
                .fit(&mut net, &Dataset::new(&x, &x)?)
        };
        // A new thread has no scratch memory left from an earlier run.
        let (used, _) = std::thread::scope(|scope| scope.spawn(|| peak(step)).join().unwrap())?;
        Ok::<_, Error>(used)
    };
    let (short, long) = (used(2_048)?, used(4_096)?);
    let what = format!("4,096 tokens over 2,048: {:.1} MB over {:.1}", long / 1e6, short / 1e6);
    Target::AtMost(2.2).report(&what, long / short);
    Ok(())
}

pub fn depth() -> Result<()> {
    let x = random((1_000, 512));
    let used = |layers: usize| {
        let net = Network::mlp(&vec![512; layers + 1]).build()?;
        Ok::<_, Error>(peak(|| net.predict(&x))?.0)
    };
    let (shallow, deep) = (used(6)?, used(60)?);
    let what = format!("60 layers over 6: {:.2} MB over {:.2}", deep / 1e6, shallow / 1e6);
    // The plan itself takes some bytes for each layer.
    Target::AtMost(1.01).report(&what, deep / shallow);
    Ok(())
}

pub fn classes() -> Result<()> {
    let (net, x) = (Network::mlp(&[16, 10_000]).build()?, random((50_000, 16)));
    let (used, _) = peak(|| net.predict_classes(&x))?;
    Target::AtMost(100.0).report("MB for 50,000 rows of 10,000 classes", used / 1e6);
    Ok(())
}

pub fn loading() -> Result<()> {
    let file = tempfile::NamedTempFile::new().map_err(Error::other)?;
    Network::mlp(&[5_000, 5_000]).build()?.save(file.path())?;
    let size = std::fs::metadata(file.path()).map_err(Error::other)?.len() as f64;
    let (used, _) = peak(|| Network::load(file.path()))?;
    Target::AtMost(1.25).report(&format!("one tensor of {:.0} MB", size / 1e6), used / size);
    Ok(())
}
