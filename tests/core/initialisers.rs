//! The distributions that parameters start from.

use gemmnet::layer::{Constant, Layer, Linear};
use gemmnet::ndarray::{Array2, array};
use gemmnet::{Init, Network};

use crate::common::{assert_close, assert_same_bits, product_by_loops};

fn weight(inputs: usize, outputs: usize, init: Init) -> Array2<f64> {
    let linear = Linear::new(inputs, outputs).init(init, Init::Constant(0.0)).seeded(5).unwrap();
    linear.params()[0].value().mapv(f64::from)
}

fn largest(values: &Array2<f64>) -> f64 {
    values.abs().into_iter().fold(0.0, f64::max)
}

#[test]
fn random_initialisers_have_their_mean_deviation_and_bound() {
    let uniform = |bound: f64| (bound / 3_f64.sqrt(), Some(bound));
    for (init, (deviation, bound)) in [
        (Init::He, ((2.0_f64 / 400.0).sqrt(), None)),
        (Init::Normal(0.3), (0.3, None)),
        (Init::Xavier, uniform((6.0_f64 / 500.0).sqrt())),
        (Init::PyTorch, uniform(0.05)),
        (Init::Uniform(0.25), uniform(0.25)),
    ] {
        let weight = weight(400, 100, init);
        let moments = array![weight.mean().unwrap(), weight.std(0.0)];
        assert_close(&format!("{init:?}"), &moments, &array![0.0, deviation], 0.02);
        let reach = bound.map_or(3.5 * deviation..6.0 * deviation, |at| 0.999 * at..1.000_001 * at);
        assert!(reach.contains(&largest(&weight)), "{init:?}");
    }
    assert_eq!(weight(3, 2, Init::Constant(0.5)), Array2::from_elem((2, 3), 0.5));
}

#[test]
fn a_bias_starts_within_pytorchs_bound_from_the_fan_in() {
    let linear = Linear::new(16, 2_000).seeded(1).unwrap();
    assert!((0.24..=0.25).contains(&largest(&linear.params()[1].value().mapv(f64::from))));
}

#[test]
fn orthogonal_weights_are_orthogonal_with_their_gain() {
    for (inputs, outputs) in [(30, 7), (7, 30), (12, 12), (1, 5), (5, 1), (1, 1)] {
        let weight = weight(inputs, outputs, Init::Orthogonal(2.0));
        let wide = if outputs <= inputs { weight.view() } else { weight.t() };
        let side = wide.nrows();
        let gram = product_by_loops(wide, wide.t());
        assert_close(
            &format!("{outputs} × {inputs}"),
            &gram,
            &(4.0 * Array2::<f64>::eye(side)),
            1e-6,
        );
    }
}

#[test]
fn a_seed_fixes_the_weights_and_each_layer_draws_its_own() {
    for init in [Init::He, Init::Xavier, Init::PyTorch, Init::Orthogonal(1.0)] {
        let build = |seed| Network::mlp(&[6, 6, 6]).init(init).seed(seed).build().unwrap();
        let weight = |seed, name| build(seed).param(name).unwrap().value().to_owned();
        assert_same_bits("one seed", &build(7), &build(7));
        assert_ne!(weight(7, "0.weight"), weight(8, "0.weight"));
        assert_ne!(weight(7, "0.weight"), weight(7, "2.weight"));
    }
}

#[test]
fn axes_after_the_second_multiply_both_fans() {
    for (init, bound) in
        [(Init::PyTorch, (1.0_f64 / 180.0).sqrt()), (Init::Xavier, (6.0_f64 / 450.0).sqrt())]
    {
        let kernel = Constant::new(&[30, 20, 3, 3], init).seeded(5).unwrap();
        let values = kernel.params()[0].value().mapv(f64::from);
        assert_eq!(values.dim(), (30, 180));
        assert!((0.99 * bound..=bound).contains(&largest(&values)), "{init:?}");
    }
}
