//! The exponential average of the weights.

use gemmnet::train::Control;

use crate::common::{assert_refused, assert_same_bits, weights};
use crate::trainer::{data, network, trained, trainer};

#[test]
fn the_network_ends_as_the_average_of_an_unchanged_run() {
    let mut sum = weights(&network()).mapv(|_| 0.0);
    let mut total_share = 0.0;
    let plain = trainer().epochs(3).on_step(|_, network| {
        sum = 0.75 * &sum + weights(network).mapv(f64::from);
        total_share = 0.75 * total_share + 1.0;
        Ok(Control::Continue)
    });
    trained(plain, &data(20));

    let (held_out, mut network) = (data(30), network());
    let mut averaging = trainer().epochs(3).average_weights(0.75).validation(&held_out);
    let history = averaging.fit(&mut network, &data(20)).unwrap();
    let errors = weights(&network).mapv(f64::from) - sum / total_share;
    assert!(errors.iter().all(|error| error.abs() < 1e-6), "{errors}");
    let evaluation = averaging.evaluate(&network, &held_out).unwrap();
    assert_eq!(history.last().unwrap().validation, Some(evaluation));
}

#[test]
fn a_slow_average_of_a_short_run_does_not_stay_at_the_first_weights() {
    let data = data(320);
    let averaged = trained(trainer().epochs(4).average_weights(0.999), &data);
    let accuracy = trainer().evaluate(&averaged, &data).unwrap().accuracy.unwrap();
    assert!(accuracy > 0.93, "{accuracy}");
}

#[test]
fn the_average_resumes_from_any_step() {
    let averaging = || trainer().epochs(3).average_weights(0.9);
    let unbroken = trained(averaging(), &data(20));
    for stop_at in [1, 3, 5, 9] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.safetensors");
        let stopping = averaging().checkpoint(&path).on_step(|step, _| {
            Ok(if step.step == stop_at { Control::Stop } else { Control::Continue })
        });
        trained(stopping, &data(20));
        assert_same_bits("resumed", &trained(averaging().checkpoint(&path), &data(20)), &unbroken);
    }
}

#[test]
fn a_decay_of_one_would_learn_nothing_and_is_refused() {
    let fit = trainer().average_weights(1.0).fit(&mut network(), &data(20));
    assert_refused(fit, &["decay of the average"]);
}

#[test]
fn a_weight_that_thaws_enters_the_average_with_the_steps_that_it_stood_still() {
    const DECAY: f64 = 0.75;
    let mut sum = weights(&network()).mapv(|_| 0.0);
    let mut total_share = 0.0;
    let mut averaging = trainer().average_weights(DECAY as f32).on_step(|_, network| {
        sum = DECAY * &sum + weights(network).mapv(f64::from);
        total_share = DECAY * total_share + 1.0;
        Ok(Control::Continue)
    });
    let mut network = network();
    for is_frozen in [true, false] {
        network.params_mut().next().unwrap().1.set_frozen(is_frozen);
        averaging.fit(&mut network, &data(20)).unwrap();
    }
    drop(averaging);
    let errors = weights(&network).mapv(f64::from) - sum / total_share;
    assert!(errors.iter().all(|error| error.abs() < 1e-6), "{errors}");
}
