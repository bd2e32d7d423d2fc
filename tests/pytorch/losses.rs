//! The value and gradient of each loss, with and without a weight for each example.

use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Huber, Loss, Mae, Mse, Poisson};
use gemmnet::ndarray::arr0;

use crate::fixture::Case;
use crate::pytorch::OPERATION;

fn loss(name: &str) -> Box<dyn Loss> {
    let smoothed = CrossEntropy::new().label_smoothing(0.2);
    let classes = [0.5, 2.0, 1.25, 0.25];
    match name.trim_start_matches("cross-entropy labels ").trim_start_matches("cross-entropy soft ")
    {
        "plain" => Box::new(CrossEntropy::new()),
        "smoothed" => Box::new(smoothed),
        "class weights" => Box::new(CrossEntropy::new().class_weights(&classes)),
        "both" => Box::new(smoothed.class_weights(&classes)),
        "binary multi-label" | "binary soft" => Box::new(BinaryCrossEntropy::new()),
        "mse" => Box::new(Mse::new()),
        "mae" => Box::new(Mae::new()),
        "huber" => Box::new(Huber::new()),
        "huber with delta" => Box::new(Huber::new().delta(2.5)),
        "poisson" => Box::new(Poisson::new()),
        _ => panic!("no loss for `{name}`"),
    }
}

#[test]
fn every_loss_gives_pytorchs_value_and_gradient() {
    for case in Case::all(include_str!("fixtures/losses.json")) {
        let weights: Vec<_> = case.get("weights").iter().map(|&weight| weight as f32).collect();
        let (output, targets) = (case.matrix("output"), case.get("targets"));
        for (kind, weights) in [("plain", None), ("weighted", Some(&weights[..]))] {
            let (value, gradient) = loss(&case.name).mean(output.view(), targets, weights).unwrap();
            case.check(&format!("{kind} loss"), &arr0(value), OPERATION);
            case.check(&format!("{kind} gradient"), &gradient, OPERATION);
        }
    }
}
