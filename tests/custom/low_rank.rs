use approx::assert_abs_diff_eq;
use gemmnet::layer::{Activation, Add, Linear};
use gemmnet::loss::{Link, Mse};
use gemmnet::ndarray::{Array1, Array2, Ix2};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Error, Network, Result, Trainer};

use crate::random;

const SINGULAR_VALUES: [f64; 5] = [7.0, 4.0, 2.5, 1.0, 0.25];

/// Five orthonormal columns of a cosine transform, starting from this frequency.
fn cosines(rows: usize, first: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, 5), |(row, column)| {
        let turns = (row as f64 + 0.5) * (first + column) as f64 / rows as f64;
        (2.0 / rows as f64).sqrt() * (std::f64::consts::PI * turns).cos()
    })
}

fn names(net: &Network) -> Vec<&str> {
    net.params().map(|(name, _)| name).collect()
}

#[test]
fn the_error_is_that_of_eckart_and_young() -> Result<()> {
    let norm = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
    for (outputs, inputs, serving) in [(7, 11, false), (11, 8, false), (7, 11, true)] {
        let scaled = cosines(outputs, 1) * Array1::from(SINGULAR_VALUES.to_vec());
        let weight = scaled.dot(&cosines(inputs, 2).t());
        for rank in 1..=5 {
            let mut net = Network::mlp(&[inputs, outputs]).build()?;
            net.param_mut("0.weight")?.set(&weight)?;
            if serving {
                net.optimize_for_serving()?;
            }
            let reported = net.factorize("0", rank)?;
            let product = net.predict(&Array2::<f32>::eye(inputs))?.mapv(f64::from);
            let (distance, least) = ((product - weight.t()).pow2().sum(), &SINGULAR_VALUES[rank..]);
            assert_abs_diff_eq!(distance.sqrt(), norm(least), epsilon = 1e-5);
            assert_abs_diff_eq!(reported, norm(least) / norm(&SINGULAR_VALUES), epsilon = 1e-6);
        }
    }
    Ok(())
}

#[test]
fn full_rank_keeps_a_trained_network_with_its_units_and_names() -> Result<()> {
    let (x, y) = (random(&[40, 5], 1) * 30.0 + 100.0, random(&[40, 2], 2) * 5.0 - 20.0);
    let (data, mut net) = (Dataset::new(&x, &y)?, Network::mlp(&[5, 9, 6, 2]).build()?);
    let trainer = || Trainer::new(Mse::new(), Adam::new(0.01)).standardize().epochs(5);
    trainer().fit(&mut net, &data)?;
    net.param_mut("2.weight")?.set_frozen(true);
    let before = net.predict(&x)?;

    assert_eq!(net.factorize("2", 6)?, 0.0);
    let expected =
        ["0.weight", "0.bias", "2.0.weight", "2.1.weight", "2.1.bias", "4.weight", "4.bias"];
    assert_eq!(names(&net), expected);
    assert_abs_diff_eq!(net.predict(&x)?, before, epsilon = 1e-4);
    assert_eq!(net.link("output")?, Some(Link::Identity));
    let frozen: Vec<_> = net.params().map(|(_, param)| param.is_frozen()).collect();
    assert_eq!(frozen, [false, false, true, true, false, false, false]);

    let loss = trainer().evaluate(&net, &data)?.loss;
    trainer().fit(&mut net, &data)?;
    assert!(trainer().evaluate(&net, &data)?.loss < loss);
    Ok(())
}

#[test]
fn a_shared_layer_stays_shared() -> Result<()> {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4]);
    let once = graph.add_named("fc", Linear::new(4, 4).no_bias(), &[x]);
    let bent = graph.add(Activation::Tanh, &[once]);
    let shift = graph.fixed_input("shift", &[4]);
    let shifted = graph.add(Add::new(), &[bent, shift]);
    let twice = graph.reuse(once, &[shifted]);
    graph.output("twice", twice);
    graph.output("once", once);
    let mut net = graph.build()?;
    let (x, shift) = (random(&[3, 4], 3), random(&[4], 4));
    let before = net.predict_named(&[("x", &x), ("shift", &shift)])?;

    net.factorize("fc", 4)?;
    assert_eq!(names(&net), ["fc.0.weight", "fc.1.weight"]);
    for (name, after) in net.predict_named(&[("x", &x), ("shift", &shift)])? {
        assert_abs_diff_eq!(after, before[&name], epsilon = 1e-5);
    }
    Ok(())
}

#[test]
fn a_refusal_leaves_the_network_as_it_was() -> Result<()> {
    let chain = Network::sequential(&[5]).layer(Linear::new(5, 3)).layer(Activation::Relu);
    let mut net = chain.layer_named("0.1", Linear::new(3, 2)).build()?;
    let x = random(&[2, 5], 5).into_dimensionality::<Ix2>().unwrap();
    let before = net.predict(&x)?;
    assert!(matches!(net.factorize("0", 0), Err(Error::Setting { .. })));
    assert!(matches!(net.factorize("0", 4), Err(Error::Setting { .. })));
    assert!(matches!(net.factorize("1", 1), Err(Error::Invalid { .. })));
    assert!(matches!(net.factorize("fc", 1), Err(Error::UnknownName { .. })));
    assert!(net.factorize("0", 2).unwrap_err().to_string().contains("`0.1`"));
    assert_eq!(net.predict(&x)?, before);

    net.param_mut("0.1.weight")?.value_mut()[[1, 2]] = f32::NAN;
    assert!(matches!(net.factorize("0.1", 1), Err(Error::Value { row: 1, column: 2, .. })));
    Ok(())
}
