//! A loop of the user's own saves its optimizer.

use std::ops::Range;

use gemmnet::loss::{Loss, Mse};
use gemmnet::optim::{AdaDelta, AdaGrad, Adam, AdamW, Optimizer, RmsProp, Sgd};
use gemmnet::{Gradients, Network, Result, Workspace};

use crate::networks::*;

pub fn take_steps(
    net: &mut Network,
    optimizer: &mut dyn Optimizer,
    steps: Range<u64>,
) -> Result<()> {
    let (mut workspace, mut gradients) = (Workspace::new().seed(3), Gradients::new());
    workspace.set_step(steps.start);
    for step in steps {
        let pass = net.forward(&mut workspace, &values(8, 6, step as usize % 100))?;
        let output = pass.output("output")?;
        let (_, diff) = Mse::new().mean(output, &values(8, 3, 50), None)?;
        pass.backward(net, &[("output", &diff)], &mut gradients)?;
        optimizer.step(net, &gradients)?;
        optimizer.set_learning_rate(0.9 * optimizer.learning_rate());
    }
    Ok(())
}

#[test]
fn five_steps_a_save_a_load_and_five_more_are_ten_steps() {
    let optimizers: [fn() -> Box<dyn Optimizer>; 7] = [
        || Box::new(AdamW::new(0.01)),
        || Box::new(Adam::new(0.01)),
        || Box::new(Sgd::new(0.01)),
        || Box::new(Sgd::new(0.01).momentum(0.9)),
        || Box::new(RmsProp::new(0.01)),
        || Box::new(AdaGrad::new(0.01)),
        || Box::new(AdaDelta::new(1.0)),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    for optimizer in optimizers {
        let mut unbroken = classifier(1);
        take_steps(&mut unbroken, &mut *optimizer(), 0..10).unwrap();

        let (mut net, mut first) = (classifier(1), optimizer());
        take_steps(&mut net, &mut *first, 0..5).unwrap();
        net.save_checkpoint(&path, &*first, 5).unwrap();
        assert_eq!(bits(&Network::load(&path).unwrap()), bits(&net));

        let (mut net, mut second) = (classifier(2), optimizer());
        let done = net.load_checkpoint(&path, &mut *second).unwrap();
        take_steps(&mut net, &mut *second, done..10).unwrap();
        assert_eq!(bits(&net), bits(&unbroken));
    }
}

#[test]
fn an_optimizer_of_another_kind_or_network_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let (mut net, mut adam) = (classifier(1), Adam::new(0.01));
    take_steps(&mut net, &mut adam, 0..2).unwrap();
    net.save_checkpoint(&path, &adam, 2).unwrap();

    let (mut other, mut sgd) = (classifier(2), Sgd::new(0.5));
    assert_refused(other.load_checkpoint(&path, &mut sgd), &["Adam", "Sgd"]);
    assert_eq!((bits(&other), sgd.learning_rate()), (bits(&classifier(2)), 0.5));
    assert_refused(with_own_layer(1).save_checkpoint(&path, &adam, 2), &["different network"]);

    net.save(&path).unwrap();
    assert_refused(net.load_checkpoint(&path, &mut adam), &["not a checkpoint"]);
}
