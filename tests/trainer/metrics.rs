//! Early stopping and plateaus on a figure of the user's.

use std::sync::Mutex;

use gemmnet::optim::Schedule;
use gemmnet::train::Control;

use crate::common::{assert_refused, weights};
use crate::trainer::{data, network, trainer};

const FIGURES: [f64; 8] = [0.5, 0.7, 0.9, 0.8, 0.9, 0.6, 0.4, 1.0];

#[test]
fn early_stopping_follows_the_metric_in_its_direction() {
    for (is_maximum, best, last) in [(true, 3, 5), (false, 1, 3)] {
        let (mut figures, seen, mut network) = (FIGURES.iter(), Mutex::new(Vec::new()), network());
        let stopping = trainer().epochs(8).validation(&data(10)).early_stopping(2);
        let measure = |_: &_, network: &_| {
            seen.lock().unwrap().push(weights(network));
            Ok(*figures.next().unwrap())
        };
        let mut stopping =
            if is_maximum { stopping.maximize(measure) } else { stopping.minimize(measure) };
        let history = stopping.fit(&mut network, &data(20)).unwrap();
        let recorded = Vec::from_iter(history.epochs().iter().filter_map(|epoch| epoch.metric));
        assert_eq!(recorded, FIGURES[..last]);
        assert_eq!(history.best_epoch().unwrap().epoch, best);
        assert_eq!(weights(&network), seen.lock().unwrap()[best - 1]);
    }
}

#[test]
fn a_plateau_follows_the_metric() {
    let mut figures = FIGURES.iter();
    let history = trainer()
        .epochs(6)
        .validation(&data(10))
        .schedule(Schedule::reduce_on_plateau(0.5, 0))
        .maximize(|_, _| Ok(*figures.next().unwrap()))
        .fit(&mut network(), &data(20))
        .unwrap();
    let rates = Vec::from_iter(history.epochs().iter().map(|epoch| epoch.learning_rate));
    assert_eq!(rates, [0.02, 0.02, 0.02, 0.02, 0.01, 0.005]);
}

#[test]
fn a_run_resumes_with_its_metric_and_notices_another() {
    let folder = tempfile::tempdir().unwrap();
    let run = |file: &str, stop_at: usize, sign: f64| {
        let history = trainer()
            .epochs(6)
            .validation(&data(30))
            .early_stopping(6)
            .maximize(|validation, _| Ok(sign * validation.accuracy.unwrap()))
            .checkpoint(folder.path().join(file))
            .on_epoch(|epoch, _| {
                Ok(if epoch.epoch == stop_at { Control::Stop } else { Control::Continue })
            })
            .fit(&mut network(), &data(20))
            .unwrap();
        let figures = Vec::from_iter(history.epochs().iter().map(|epoch| epoch.metric.unwrap()));
        (figures, history.best_epoch().map(|epoch| epoch.epoch), history.notices().len())
    };
    run("same", 3, 1.0);
    assert_eq!(run("same", 0, 1.0), run("unbroken", 0, 1.0));
    run("other", 3, 1.0);
    assert_eq!(run("other", 0, -1.0).2, 1);
}

#[test]
fn a_metric_needs_validation_rows_and_a_finite_figure() {
    let fit = trainer().minimize(|_, _| Ok(0.0)).fit(&mut network(), &data(20));
    assert_refused(fit, &["metric", "validation"]);
    let mut broken = trainer().validation(&data(10)).minimize(|_, _| Ok(f64::NAN));
    assert_refused(broken.fit(&mut network(), &data(20)), &["metric", "finite", "NaN"]);
}
