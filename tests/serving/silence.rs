//! Neither the library nor OpenBLAS, which complains of bad arguments, writes to the host's streams.

use gemmnet::loss::CrossEntropy;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Init, Network, Trainer};

use crate::common::classified;
use crate::in_own_process;

#[test]
fn training_and_predicting_print_nothing() {
    in_own_process(|| {
        // Widths of one and a last batch of one row leave leading dimensions open.
        let (x, labels) = classified((33, 1), 1);
        let builder = Network::mlp(&[1, 16, 1, 2]).init(Init::Orthogonal(1.0));
        let (mut network, data) = (builder.build().unwrap(), Dataset::new(&x, labels).unwrap());
        let mut trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.1)).validation(&data);
        trainer.fit(&mut network, &data).unwrap();
        network.predict(&x).unwrap();
    });
}
