//! The places where derived gradients usually go wrong.

use gemmnet::formula::Expr;
use gemmnet::layer::{Formula, Layer};
use gemmnet::ndarray::{ArrayD, Axis, array};
use gemmnet::{Gradients, Network, Workspace};

use crate::common::{assert_close, random};
use crate::formulas::{Outcome, check_graph};

/// Returns the values of a formula of one row, and the gradient of their sum.
fn of_row(formula: impl FnOnce([Expr; 1]) -> Expr, row: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let layer = Formula::new(formula);
    let x = ArrayD::from_shape_vec(vec![1, row.len()], row.to_vec()).unwrap();
    let y = layer.apply(&[&x]).unwrap();
    let gradients = layer.gradients(&[&x], &ArrayD::<f32>::ones(y.shape())).unwrap();
    (y.into_iter().collect(), gradients.inputs[0].iter().copied().collect())
}

#[test]
fn the_branch_that_is_not_taken_adds_nothing() {
    let root = of_row(|[x]| x.gt(0.0).select(x.sqrt(), 0.0 * x), &[-4.0, 0.0, 4.0]);
    assert_eq!(root, (vec![0.0, 0.0, 2.0], vec![0.0, 0.0, 0.25]));
    let reduced =
        of_row(|[x]| x.sum(1).gt(0.0).select(x.ln().sum(1).exp(), x.mean(1)), &[-3.0, 1.0]);
    assert_eq!(reduced, (vec![-1.0], vec![0.5, 0.5]));
    assert_eq!(of_row(|[x]| x.max(0.0).sqrt(), &[-1.0, 4.0]).1, [0.0, 0.25]);
}

#[test]
fn kinks_have_the_gradients_of_pytorch() {
    fn check<const N: usize>(name: &str, formula: impl FnOnce([Expr; N]) -> Expr) {
        check_graph(name, Outcome::Values, |graph, inputs| graph.formula(inputs, formula));
    }
    check("abs", |[a]| a.abs());
    check("relu", |[a]| a.relu());
    check("clamp", |[a]| a.clamp(-1.0, 1.0));
    check("clamp between arrays", |[a, b]| a.clamp(b, b + 1.0));
    check("max", |[a, b]| a.max(b));
    check("min", |[a, b]| a.min(b));
    check("amax", |[a]| a.amax(1));
    for exponent in 0..5 {
        check(&format!("power {exponent}"), |[a]| a.powf(exponent as f32));
    }
    check("power of arrays", |[a, b]| a.powf(b));
}

#[test]
fn the_gradients_of_a_node_that_is_used_twice_add() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[2]);
    let y = graph.formula([x, x], |[a, b]| a * a + 3.0 * b.sum(1));
    let y = graph.formula([y, x], |[y, x]| y + x);
    graph.output("y", y);
    let network = graph.build().unwrap();
    let mut workspace = Workspace::new().input_gradients(true);
    let pass = network.forward(&mut workspace, &array![[1.0, 2.0]]).unwrap();
    let pass =
        pass.backward(&network, &[("y", &array![[1.0, 1.0]])], &mut Gradients::new()).unwrap();
    assert_eq!(pass.gradient("x").unwrap(), array![[9.0, 11.0]].into_dyn());
}

#[test]
fn many_inputs_get_their_gradients_when_some_are_equal_or_unused() {
    let layer = Formula::new(|[a, _, c, d, e, f]| (a + c + d) * e.sum(1) * f);
    let inputs = [1, 2, 3, 4, 5, 6].map(|seed| random((3, 700), seed));
    let [a, _, c, d, e, f] = &inputs;
    let dy = random((3, 700), 7);
    let found = layer.gradients(&inputs.each_ref().map(|input| input as _), &dy).unwrap().inputs;
    let totals = e.sum_axis(Axis(1)).insert_axis(Axis(1));
    for summand in [0, 2, 3] {
        assert_close("a summand", &found[summand], &(&dy * f * &totals), 1e-5);
    }
    assert!(found[1].iter().all(|&value| value == 0.0));
    let of_totals = ((a + c + d) * f * &dy).sum_axis(Axis(1)).insert_axis(Axis(1));
    assert_close("e", &found[4], &of_totals.broadcast(e.dim()).unwrap(), 1e-5);
    assert_close("f", &found[5], &((a + c + d) * &totals * &dy), 1e-5);
}

#[test]
fn a_gradient_sums_over_the_axes_that_are_broadcast() {
    let x = random((4, 4, 3), 1);
    let dy = random((4, 4, 3), 2);
    let products = &x * &dy;
    let layer = Formula::new(|[x, gain]| x * gain);
    // As in NumPy the axes line up from the last, so (B, 1) meets the steps and (B, 1, 1) the batch.
    let of_steps = layer.gradients(&[&x, &random((4, 1), 3)], &dy).unwrap();
    let expected = products.sum_axis(Axis(2)).sum_axis(Axis(0)).insert_axis(Axis(1));
    assert_close("(B, 1)", &of_steps.inputs[1], &expected, 1e-6);
    let of_rows = layer.gradients(&[&x, &random((4, 1, 1), 3)], &dy).unwrap();
    let expected = products.sum_axis(Axis(2)).sum_axis(Axis(1)).into_shape_with_order((4, 1, 1));
    assert_close("(B, 1, 1)", &of_rows.inputs[1], &expected.unwrap(), 1e-6);
}

#[test]
fn logsumexp_neither_overflows_nor_makes_nan() {
    const LOW: f32 = f32::NEG_INFINITY;
    let logsumexp = |row: &[f32]| of_row(|[x]| x.logsumexp(-1), row);
    assert_eq!(logsumexp(&[1e30, 1e30, -1e30]), (vec![1e30], vec![0.5, 0.5, 0.0]));
    assert_eq!(logsumexp(&[1e3, 1e3]), (vec![1e3 + std::f32::consts::LN_2], vec![0.5, 0.5]));
    assert_eq!(logsumexp(&[LOW, 2.0]), (vec![2.0], vec![0.0, 1.0]));
    assert_eq!(logsumexp(&[LOW, LOW]), (vec![LOW], vec![0.0, 0.0]));
    assert_eq!(logsumexp(&[f32::INFINITY, 1.0]).0, [f32::INFINITY]);
}

#[test]
fn nan_comes_through() {
    let formulas: [fn([Expr; 1]) -> Expr; 6] = [
        |[x]| x.max(0.0),
        |[x]| Expr::from(0.0).min(x),
        |[x]| x.clamp(0.0, 1.0),
        |[x]| x.relu(),
        |[x]| x.amax(1),
        |[x]| x.logsumexp(1),
    ];
    for formula in formulas {
        assert!(of_row(formula, &[f32::NAN, 1.0]).0[0].is_nan());
    }
}

#[test]
fn sums_and_angles_keep_their_digits_when_they_are_large() {
    assert_eq!(of_row(|[x]| x.mean(1), &vec![0.125; 1 << 20]).0, [0.125]);
    let column = ArrayD::from_elem(vec![300_000, 2], 0.1_f32);
    let total = Formula::new(|[x]| x.sum(0)).apply(&[&column]).unwrap();
    assert_eq!(total, array![[30_000.0, 30_000.0]].into_dyn());
    assert_eq!(of_row(|[x]| x.sin(), &[1e20]).0, [f64::from(1e20_f32).sin() as f32]);
}
