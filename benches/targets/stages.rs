//! The peak heap of training where most layers are frozen, and where the logits are many.

use gemmnet::layer::{Activation, Add, BatchNorm, Conv2d, Embedding, Linear, MaxPool2d, Mean};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::{Adam, Sgd};
use gemmnet::{Dataset, Network, Result, Trainer};

use crate::common::random;
use crate::measure::Target;
use crate::memory::peak;

fn normalized(graph: &mut GraphBuilder, conv: Conv2d, channels: usize, x: NodeId) -> NodeId {
    let x = graph.add(conv.no_bias(), &[x]);
    graph.add(BatchNorm::new(channels), &[x])
}

fn residual_block(graph: &mut GraphBuilder, inputs: usize, outputs: usize, x: NodeId) -> NodeId {
    let stride = outputs / inputs;
    let shortcut = match stride {
        1 => x,
        _ => normalized(graph, Conv2d::new(inputs, outputs, 1).stride(stride), outputs, x),
    };
    let y =
        normalized(graph, Conv2d::new(inputs, outputs, 3).stride(stride).padding(1), outputs, x);
    let y = graph.add(Activation::Relu, &[y]);
    let y = normalized(graph, Conv2d::new(outputs, outputs, 3).padding(1), outputs, y);
    let sum = graph.add(Add::new(), &[y, shortcut]);
    graph.add(Activation::Relu, &[sum])
}

fn resnet18() -> Result<Network> {
    let mut graph = Network::graph();
    let x = graph.input("pixels", &[3, 224, 224]);
    let x = normalized(&mut graph, Conv2d::new(3, 64, 7).stride(2).padding(3), 64, x);
    let x = graph.add(Activation::Relu, &[x]);
    let mut x = graph.add(MaxPool2d::new(3).stride(2).padding(1), &[x]);
    for widths in [64, 64, 64, 128, 128, 256, 256, 512, 512].windows(2) {
        x = residual_block(&mut graph, widths[0], widths[1], x);
    }
    let x = graph.add(Mean::new(3), &[x]);
    let x = graph.add(Mean::new(2), &[x]);
    let logits = graph.add_named("fc", Linear::new(512, 10), &[x]);
    graph.output("logits", logits);
    graph.build()
}

/// Returns the peak of a step that trains only the parameters of which `trains` accepts the name.
fn megabytes_of_tuning(trains: impl Fn(&str) -> bool) -> Result<f64> {
    const BATCH: usize = 32;
    let (used, _) = peak(|| {
        let mut net = resnet18()?;
        net.params_mut().for_each(|(name, param)| param.set_frozen(!trains(name)));
        let data = Dataset::new(random((BATCH, 3, 224, 224)), Array1::<usize>::zeros(BATCH))?;
        Trainer::new(CrossEntropy::new(), Adam::new(1e-3)).batch_size(BATCH).fit(&mut net, &data)
    })?;
    Ok(used / 1e6)
}

pub fn frozen_resnet() -> Result<()> {
    let is_head = |name: &str| name.starts_with("fc.");
    let used = megabytes_of_tuning(is_head)?;
    Target::AtMost(300.0).report("MB with the weights and a batch of 32 pictures", used);
    let used = megabytes_of_tuning(|name| is_head(name) || name.contains("running_"))?;
    println!("  {used:.0} MB if BatchNorm goes on learning its statistics");
    Ok(())
}

pub fn logits() -> Result<()> {
    const VOCABULARY: usize = 50_000;
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[1_024]);
    let embedded = graph.add(Embedding::new(VOCABULARY, 16), &[tokens]);
    let logits = graph.tied_head("head", embedded, embedded);
    graph.output("logits", logits);
    let net = graph.build()?;
    let used = |texts: usize| -> Result<f64> {
        let tokens = Array2::<usize>::ones((texts, 1_024));
        let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.01)).batch_size(texts);
        Ok(peak(|| trainer.fit(&mut net.clone(), &Dataset::new(&tokens, &tokens)?))?.0)
    };
    let few = used(1)?;
    let many = used(8)?;
    let what = format!("8,192 tokens over 1,024: {:.0} MB over {:.0}", many / 1e6, few / 1e6);
    Target::AtMost(1.05).report(&what, many / few);
    Ok(())
}
