//! A schedule that ends long before its run does.

use gemmnet::loss::Mse;
use gemmnet::optim::{Schedule, Sgd};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_refused, assert_same_bits, random};

fn net() -> Network {
    Network::mlp(&[2, 1]).build().unwrap()
}

fn data() -> Dataset<'static> {
    Dataset::new(random((20, 2), 1), random(20, 2)).unwrap()
}

/// Makes a trainer for ten epochs of ten steps.
fn trainer<'a>(schedule: Schedule) -> Trainer<'a> {
    Trainer::new(Mse::new(), Sgd::new(0.1)).batch_size(2).epochs(10).schedule(schedule)
}

#[test]
fn a_run_that_would_mostly_stand_still_is_refused() {
    let meant_for_epochs = [
        Schedule::cosine(10, 0.0),
        Schedule::cosine(8, 0.0).warm_up(2),
        Schedule::poly(10, 1.0),
        Schedule::one_cycle(10),
        Schedule::step(3, 0.1),
        Schedule::from_fn(|t| (1.0 - t as f32 / 10.0).max(0.0)),
    ];
    for schedule in meant_for_epochs {
        let mut refused = net();
        let fit = trainer(schedule.clone()).fit(&mut refused, &data());
        assert_refused(fit, &["100 steps", "`per_epoch`"]);
        assert_same_bits("refused", &refused, &net());
        trainer(schedule.per_epoch()).fit(&mut net(), &data()).unwrap();
    }
    for enough in [Schedule::cosine(50, 0.0), Schedule::cosine(10, 0.1)] {
        trainer(enough).fit(&mut net(), &data()).unwrap();
    }
}

#[test]
fn a_further_call_after_the_end_of_the_schedule_is_refused() {
    let mut trainer = trainer(Schedule::cosine(10, 0.0).per_epoch());
    let mut net = net();
    trainer.fit(&mut net, &data()).unwrap();
    assert_refused(trainer.fit(&mut net, &data()), &["learning rate", "lengthen"]);
}

#[test]
fn a_callback_may_end_the_run_with_its_schedule() {
    let ending_at = |last: u64| {
        let trainer = trainer(Schedule::cosine(15, 0.0)).epochs(usize::MAX);
        let mut trainer = trainer.on_step(move |step, _| {
            Ok(if step.step == last { Control::Finish } else { Control::Continue })
        });
        trainer.fit(&mut net(), &data())
    };
    ending_at(15).unwrap();
    assert_refused(ending_at(100), &["`per_epoch`"]);
}
