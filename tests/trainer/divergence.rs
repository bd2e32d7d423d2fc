//! A run that blows up says when and what to do, and keeps its last completed step.

use gemmnet::layer::Activation;
use gemmnet::loss::{CrossEntropy, Mse, Poisson};
use gemmnet::optim::Sgd;
use gemmnet::train::Control;
use gemmnet::{Dataset, Error, Network, Trainer};

use crate::common::{FusedUpdate, assert_refused, assert_same_bits, random, weights};

#[test]
fn a_loss_that_overflows_names_its_step_and_a_cure() {
    let data = Dataset::new(10.0 * random((20, 4), 1), random((20, 3), 2).abs()).unwrap();
    for fused in [true, false] {
        for trainer in [
            Trainer::new(Mse::new(), Sgd::new(1.0).momentum(0.9)),
            Trainer::new(Poisson::new(), Sgd::new(1e3)),
            Trainer::new(CrossEntropy::new(), Sgd::new(1e12)),
        ] {
            // Plain ReLUs could all die instead.
            let builder = Network::mlp(&[4, 16, 16, 3]).activation(Activation::LeakyRelu(0.5));
            let mut network = builder.build().unwrap();
            let mut last = (0, network.clone());
            let trainer: Trainer<'_> = trainer.batch_size(8).epochs(100).fused_update(fused);
            let watching = trainer.on_step(|step, network| {
                last = (step.step, network.clone());
                Ok(Control::Continue)
            });
            let error = { watching }.fit(&mut network, &data).unwrap_err();

            let Error::Diverged { step, epoch, .. } = error else { panic!("{error}") };
            assert_eq!((step, epoch as u64), (last.0 + 1, last.0 / 3 + 1), "{error}");
            assert_refused::<()>(
                Err(error),
                &[&format!("step {step} "), "lower the learning rate"],
            );
            assert_same_bits("after the error", &network, &last.1);
            assert!(weights(&network).iter().all(|weight| weight.is_finite()));
        }
    }
}

#[test]
fn weights_that_overflow_in_the_last_step_are_not_returned_as_a_success() {
    let data = Dataset::new(1e6 * random((8, 4), 1), random((8, 1), 2)).unwrap();
    let mut network = Network::mlp(&[4, 1]).build().unwrap();
    let fit = Trainer::new(Mse::new(), Sgd::new(1e30)).fit(&mut network, &data);
    assert_refused(fit, &["step 1 ", "parameter `0.weight`"]);
}
