//! Each schedule against PyTorch's or, where it has none, against Caffe's formula.

use gemmnet::ndarray::arr0;
use gemmnet::optim::Schedule;

use crate::common::assert_close;
use crate::fixture::Case;
use crate::pytorch::OPERATION;

/// Each factor alone sets the scale, so that the smallest count as much as the largest.
fn check(name: &str, schedule: &Schedule, time: u64, expected: f64) {
    let found = arr0(schedule.factor(time));
    assert_close(&format!("{name} at {time}"), &found, &arr0(expected), OPERATION);
}

#[test]
fn schedules_give_pytorchs_rates() {
    for case in Case::all(include_str!("fixtures/schedules.json")) {
        let mut schedule = match &*case.name {
            "step" => Schedule::step(6, 0.3),
            "exp" => Schedule::exp(0.9),
            "multistep" => Schedule::multistep(&[3, 11, 11, 12], 0.3),
            "poly" => Schedule::poly(15, 1.5),
            "cosine" => Schedule::cosine(19, 0.05),
            "one cycle" => Schedule::one_cycle(20),
            "warm-up" => Schedule::cosine(16, 0.0).warm_up(4),
            "closure" => Schedule::from_fn(|t| 1.0 / (t + 2) as f32),
            "plateau" => Schedule::reduce_on_plateau(0.5, 2),
            other => panic!("no schedule for `{other}`"),
        };
        let mut losses = case.group("losses").flat_map(|(_, losses)| losses);
        for (time, &expected) in (0..).zip(case.get("factors")) {
            check(&case.name, &schedule, time, expected);
            if let Some(&loss) = losses.next() {
                schedule.observe(loss);
            }
        }
    }
}

#[test]
fn caffes_other_policies_follow_their_formulas() {
    for time in [0, 1, 7, 100, 1_000] {
        let t = time as f64;
        check("fixed", &Schedule::fixed(), time, 1.0);
        check("inv", &Schedule::inv(0.01, 0.75), time, (1.0 + 0.01 * t).powf(-0.75));
        let falling = 1.0 / (1.0 + (0.02 * (t - 100.0)).exp());
        check("sigmoid", &Schedule::sigmoid(100, -0.02), time, falling);
    }
}

/// Returns the factor after each loss, with a patience of one epoch and a factor of 0.5.
fn plateau_factors<const N: usize>(losses: [f64; N]) -> [f32; N] {
    let mut schedule = Schedule::reduce_on_plateau(0.5, 1);
    losses.map(|loss| {
        schedule.observe(loss);
        schedule.factor(0)
    })
}

#[test]
fn a_loss_that_is_not_finite_is_a_bad_epoch_and_never_the_best() {
    for bad in [f64::NAN, f64::INFINITY] {
        assert_eq!(plateau_factors([bad, 4.0, 3.0, 2.0, 1.0]), [1.0; 5]);
        assert_eq!(plateau_factors([bad, bad, 4.0, bad, 3.0]), [1.0, 0.5, 0.5, 0.5, 0.5]);
    }
}

#[test]
fn a_long_plateau_stops_at_pytorchs_floor() {
    let mut schedule = Schedule::reduce_on_plateau(0.1, 0);
    (0..18).for_each(|_| schedule.observe(1.0));
    check("plateau", &schedule, 18, 1e-8);
}
