//! Ten losses from papers, each in at most four lines, against PyTorch.

use gemmnet::formula::Expr;
use gemmnet::loss::Formula;
use gemmnet::ndarray::{arr0, array};

use crate::{TOLERANCE, mean_loss, pytorch};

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
