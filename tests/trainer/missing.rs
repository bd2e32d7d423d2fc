//! Targets with missing values, against sums in f64 over the values that are known.

use gemmnet::layer::{Conv2d, Linear};
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array, Array1, Array2, Axis, Dimension, array};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Result, Trainer};

use crate::common::{assert_close, assert_refused, assert_same_bits, classified, random};

const ROWS: usize = 12;

/// Makes every `period`th value missing.
fn with_gaps<D: Dimension>(mut values: Array<f32, D>, period: usize) -> Array<f32, D> {
    values.iter_mut().step_by(period).for_each(|value| *value = f32::NAN);
    values
}

fn two_heads() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4]);
    for (name, width) in [("kind", 3), ("amounts", 2)] {
        let y = graph.add_named(&format!("{name}_head"), Linear::new(4, width), &[x]);
        graph.output(name, y);
    }
    graph.build().unwrap()
}

fn trainer() -> Trainer<'static> {
    let trainer = Trainer::new(Mse::new(), Sgd::new(0.5)).batch_size(ROWS);
    trainer.output_loss("kind", CrossEntropy::new(), 1.0)
}

fn data<'a>(x: &'a Array2<f32>, kinds: Array1<f32>, amounts: Array2<f32>) -> Result<Dataset<'a>> {
    let data = Dataset::builder().input("x", x).partial_target("kind", kinds);
    data.partial_target("amounts", amounts).build()
}

fn param(network: &Network, name: &str) -> Array2<f64> {
    network.params().find(|(own, _)| *own == name).unwrap().1.value().mapv(f64::from)
}

#[test]
fn each_output_learns_from_the_values_that_it_has() {
    let (x, labels) = classified((ROWS, 4), 3);
    let kinds = with_gaps(labels.mapv(|label| label as f32), 4);
    let amounts = with_gaps(random((ROWS, 2), 2), 3);
    let start = two_heads();
    let wide = x.mapv(f64::from);
    let head = |name: &str| {
        let weight = param(&start, &format!("{name}_head.weight"));
        let bias = param(&start, &format!("{name}_head.bias"));
        wide.dot(&weight.t()) + bias.flatten()
    };

    let errors =
        (head("amounts") - amounts.mapv(f64::from)).mapv(|e| if e.is_nan() { 0.0 } else { e });
    let known = amounts.iter().filter(|value| !value.is_nan()).count() as f64;
    let mut loss = errors.pow2().sum() / known;
    let amount_slopes = 2.0 * errors / known;

    let mut kind_slopes = head("kind").exp();
    let known = kinds.iter().filter(|value| !value.is_nan()).count() as f64;
    for (mut row, &kind) in kind_slopes.rows_mut().into_iter().zip(&kinds) {
        row /= row.sum();
        if kind.is_nan() {
            row.fill(0.0);
        } else {
            loss -= row[kind as usize].ln() / known;
            row[kind as usize] -= 1.0;
            row /= known;
        }
    }

    let source = Dataset::from_fn(ROWS, &[1, 2], |example| {
        let row = example.row();
        x.row(row).assign_to(example.input(0));
        example.target(0)[0] = kinds[row];
        amounts.row(row).assign_to(example.target(1));
        Ok(())
    });
    let source = source.unwrap().allow_missing(0).unwrap().allow_missing(1);
    for data in [data(&x, kinds.clone(), amounts.clone()).unwrap(), source.unwrap()] {
        for mut trainer in [trainer(), trainer().batch_size(5).accumulate(3)] {
            let measured = trainer.evaluate(&start, &data).unwrap().loss;
            let mut network = start.clone();
            let trained = trainer.fit(&mut network, &data).unwrap().last().unwrap().loss;
            assert_close("loss", &array![measured, trained], &array![loss, loss], 1e-6);
            for (name, slopes) in
                [("kind_head.weight", &kind_slopes), ("amounts_head.weight", &amount_slopes)]
            {
                let expected = param(&start, name) - 0.5 * slopes.t().dot(&wide);
                assert_close(name, &param(&network, name), &expected, 1e-6);
            }
        }
    }
}

#[test]
fn missing_values_of_channels_combine_with_the_weights_of_pixels() {
    let x = random((3, 1, 2, 4), 1);
    let targets = with_gaps(random((3, 3, 2, 4), 2), 5);
    let pixel_weights = random((3, 2, 4), 3).abs();
    let network = Network::sequential(&[1, 2, 4]).layer(Conv2d::new(1, 3, 1)).build().unwrap();
    let output = network.predict(&x).unwrap().into_shape_with_order(targets.dim()).unwrap();
    let mut sum = 0.0;
    let mut total_weight = 0.0;
    for (at, &target) in targets.indexed_iter().filter(|(_, target)| !target.is_nan()) {
        let weight = f64::from(pixel_weights[[at.0, at.2, at.3]]);
        sum += weight * f64::from(output[at] - target).powi(2);
        total_weight += weight;
    }
    let data = Dataset::builder().input("input", &x).partial_target("output", &targets).build();
    let data = data.unwrap().weighted(&pixel_weights).unwrap();
    let found = Trainer::new(Mse::new(), Sgd::new(0.1)).evaluate(&network, &data).unwrap().loss;
    assert_close("loss", &array![found], &array![sum / total_weight], 1e-6);
}

#[test]
fn a_pixel_without_a_label_is_as_one_without_weight() {
    let x = random((4, 1, 2, 3), 1);
    let labels = x.index_axis(Axis(1), 0).mapv(|value| f32::from(value > 0.0));
    let partial = with_gaps(labels.clone(), 5);
    let weighted = Dataset::new(&x, &labels).unwrap().weighted(partial.mapv(|own| !own.is_nan()));
    let masked = Dataset::builder().input("input", &x).partial_target("output", partial).build();
    let [found, expected] = [masked, weighted].map(|data| {
        let mut net = Network::sequential(&[1, 2, 3]).layer(Conv2d::new(1, 2, 1)).build().unwrap();
        Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).fit(&mut net, &data.unwrap()).unwrap();
        net
    });
    assert_same_bits("masked", &found, &expected);
}

#[test]
fn each_column_is_standardised_over_its_known_values() {
    let x = Array2::<f32>::zeros((4, 1));
    let nan = f32::NAN;
    let targets = array![[nan, 10.0], [1.0, nan], [3.0, nan], [nan, 30.0]];
    let data = Dataset::builder().input("input", &x).partial_target("output", targets).build();
    let mut network = Network::mlp(&[1, 2]).build().unwrap();
    let bias = param(&network, "0.bias");
    let mut trainer = Trainer::new(Mse::new(), Sgd::new(0.0)).standardize();
    trainer.fit(&mut network, &data.unwrap()).unwrap();
    let expected = &bias.flatten() * array![1.0, 10.0] + array![2.0, 20.0];
    assert_close("units", &network.predict(&x).unwrap().row(0), &expected, 1e-6);
}

#[test]
fn the_known_values_are_still_checked() {
    let x = random((2, 4), 1);
    let amounts = array![[0.0, f32::NAN], [f32::INFINITY, 0.0]];
    assert_refused(data(&x, array![0.0, 1.0], amounts), &["`amounts`", "row 1", "inf"]);
    let bad_label = data(&x, array![f32::NAN, 3.0], random((2, 2), 2)).unwrap();
    assert_refused(trainer().fit(&mut two_heads(), &bad_label), &["`kind`", "row 1", "found 3"]);
    assert_refused(Dataset::new(&x, array![f32::NAN, 0.0]), &["row 0", "NaN"]);
}
