//! Ten losses from papers, each in at most four lines, against PyTorch.

use gemmnet::formula::Expr;
use gemmnet::layer::MatMul;
use gemmnet::loss::Formula;
use gemmnet::ndarray::{arr0, array};

use crate::formulas::{Outcome, TOLERANCE, check_graph, mean_loss, pytorch};

#[track_caller]
fn check_loss(name: &str, formula: impl FnOnce(Expr, Expr) -> Expr) {
    let case = pytorch(name);
    let channels = case.get("y").ndim() == 4;
    let (mean, gradient) =
        mean_loss(&Formula::new(formula), channels, case.get("y"), case.get("t"), None).unwrap();
    case.check("result", &arr0(mean), TOLERANCE);
    case.check("gradient y", &gradient, TOLERANCE);
}

#[test]
fn focal() {
    check_loss("focal", |y, t| {
        let wrong = t.select(-y, y);
        t.select(0.25, 0.75) * wrong.sigmoid().powf(2.0) * wrong.softplus()
    });
}

#[test]
fn dice() {
    check_loss("dice", |y, t| {
        let area = |mask: Expr| mask.sum(2).sum(3);
        1.0 - (2.0 * area(y.sigmoid() * t) + 1.0) / (area(y.sigmoid() + t) + 1.0)
    });
}

#[test]
fn pinball() {
    check_loss("pinball", |y, t| {
        let level = Expr::constant(&array![0.1, 0.5, 0.9]);
        (level * (t - y)).max((level - 1.0) * (t - y))
    });
}

#[test]
fn poisson() {
    check_loss("poisson", |y, t| y.exp() - t * y);
}

#[test]
fn distillation() {
    check_loss("distillation", |student, teacher| {
        let [s, t] = [student / 2.0, teacher / 2.0].map(|z| z - z.logsumexp(-1));
        4.0 * (t.exp() * (t - s)).sum(-1)
    });
}

#[test]
fn tweedie() {
    check_loss("tweedie", |y, t| {
        let power: f32 = 1.5;
        ((2.0 - power) * y).exp() / (2.0 - power) - t * ((1.0 - power) * y).exp() / (1.0 - power)
    });
}

#[test]
fn gaussian_likelihood() {
    check_graph("gaussian", Outcome::Mean, |graph, inputs| {
        graph.formula(inputs, |[mean, log_var, t]| {
            0.5 * (log_var + (t - mean).powf(2.0) / log_var.exp())
        })
    });
}

#[test]
fn triplet() {
    check_graph("triplet", Outcome::Mean, |graph, inputs| {
        let distance = |a: Expr, b: Expr| (a - b + 1e-6).powf(2.0).sum(1).sqrt();
        graph.formula(inputs, |[a, near, far]| (distance(a, near) - distance(a, far) + 1.0).relu())
    });
}

#[test]
fn info_nce() {
    check_graph("info_nce", Outcome::Mean, |graph, pair| {
        let [q, k] = pair.map(|x| graph.formula([x], |[x]| x / (x * x).sum(1).sqrt()));
        let s = graph.add(MatMul::new().transpose_right(), &[q, k]);
        graph.formula([s, q, k], |[s, q, k]| (s / 0.1).logsumexp(1) - (q * k).sum(1) / 0.1)
    });
}

#[test]
fn clipped_objective_of_ppo() {
    check_graph("ppo", Outcome::Mean, |graph, inputs| {
        graph.formula(inputs, |[new, old, advantage]| {
            let ratio = (new - old).exp();
            -(ratio * advantage).min(ratio.clamp(0.8, 1.2) * advantage)
        })
    });
}
