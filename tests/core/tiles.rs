//! A network large enough to be cut into tiles, against the formulas in f64.

use gemmnet::layer::{Activation, Linear};
use gemmnet::loss::Mse;
use gemmnet::ndarray::Axis;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_close, product_by_loops, random};

#[test]
fn each_tile_gets_its_own_biases_activations_and_update() {
    let chain = Network::sequential(&[1_100]).layer(Linear::new(1_100, 301));
    let start = chain.layer(Activation::Tanh).layer(Linear::new(301, 150)).build().unwrap();
    let names = ["0.weight", "0.bias", "2.weight", "2.bias"];
    let values = |network: &Network, name| network.param(name).unwrap().value().mapv(f64::from);
    let [w0, b0, w2, b2] = names.map(|name| values(&start, name));
    let mut served = start.clone();
    served.optimize_for_serving().unwrap();

    for rows in [1, 37, 131] {
        let [x, y] = [1_100, 150].map(|width| random((rows, width), 1).mapv(f64::from));
        let a = (product_by_loops(x.view(), w0.t()) + &b0).tanh();
        let z = product_by_loops(a.view(), w2.t()) + &b2;
        for network in [&start, &served] {
            assert_close(&format!("{rows} rows"), &network.predict(&x).unwrap(), &z, 1e-5);
        }

        let dz2 = (&z - &y) * (2.0 / z.len() as f64);
        let dz0 = product_by_loops(dz2.view(), w2.view()) * (1.0 - a.pow2());
        let gradients = [(dz0, &x), (dz2, &a)].map(|(dz, a)| {
            [product_by_loops(dz.t(), a.view()), dz.sum_axis(Axis(0)).insert_axis(Axis(0))]
        });
        // So long a step is not lost in the rounding of the weights.
        let (mut end, rate) = (start.clone(), 100.0);
        let mut trainer = Trainer::new(Mse::new(), Sgd::new(rate)).batch_size(rows);
        trainer.fit(&mut end, &Dataset::new(&x, &y).unwrap()).unwrap();
        for (name, expected) in names.into_iter().zip(gradients.as_flattened()) {
            let found = (values(&start, name) - values(&end, name)) / f64::from(rate);
            assert_close(&format!("{name}, {rows} rows"), &found, expected, 1e-5);
        }
    }
}
