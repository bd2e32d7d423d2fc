//! Layers outside the crate that look rows up, or keep running statistics.

use gemmnet::layer::{
    Backward, Buffer, Embedding, Forward, Layer, Linear, Operand, Param, Properties, Sinks,
    Statistics,
};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array2, array};
use gemmnet::optim::{Adam, Sgd};
use gemmnet::{Dataset, Init, Network, Result, Shape, Trainer};

use crate::common::{assert_refused, random, weights};

const ENTRIES: usize = 50;
const WIDTH: usize = 3;

#[derive(Clone)]
struct Lookup([Param; 1]);

impl Layer for Lookup {
    fn kind(&self) -> &'static str {
        "Lookup"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Shape::new(&[inputs[0][0], WIDTH])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.node.check_indices(0, ENTRIES)?;
        self.0[0].copy_rows(pass.node.indices(0), pass.output);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        pass.sinks.add_to_rows(0, pass.node.indices(0).map(Some), pass.output_gradient)
    }

    fn params(&self) -> &[Param] {
        &self.0
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.0
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[Operand::Index("indices")]
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().table(ENTRIES)
    }
}

#[test]
fn a_table_is_updated_lazily_as_an_embedding_is() {
    let data = Dataset::new(array![3_usize, 7, 3, 49, 0, 7], random((6, WIDTH), 1)).unwrap();
    let lookup = Lookup([Param::new("weight", &[ENTRIES, WIDTH], Init::Normal(1.0))]);
    let start = || Network::sequential(&[]);
    let builders = [start().layer(lookup), start().layer(Embedding::new(ENTRIES, WIDTH))];
    let [own, built_in] = builders.map(|builder| {
        let mut network = builder.build().unwrap();
        let trainer = Trainer::new(Mse::new(), Adam::new(0.1).lazy());
        trainer.batch_size(2).epochs(3).fit(&mut network, &data).unwrap();
        network
    });
    assert_eq!(weights(&own), weights(&built_in));
    assert_refused(own.predict(&array![ENTRIES]), &["Lookup", "below 50"]);
}

/// Passes its input on, and keeps a running mean of all its values.
#[derive(Clone)]
struct Monitor([Param; 1]);

impl Statistics for Monitor {
    fn observe(&self, _output: &Shape, saved: &mut Buffer, sinks: &mut Sinks<'_>) {
        if let Some(mean) = sinks.param(0) {
            mean.into_sum()[0] += saved.values()[0];
        }
    }
}

impl Layer for Monitor {
    fn kind(&self) -> &'static str {
        "Monitor"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.input(0);
        pass.saved.resize(1, "the mean")?[0] = x.sum() / x.len() as f32;
        pass.output().assign(&x);
        Ok(())
    }

    fn backward(&self, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("nothing before the layer wants a gradient")
    }

    fn params(&self) -> &[Param] {
        &self.0
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.0
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().statistics(self)
    }
}

#[test]
fn a_running_average_moves_though_no_gradient_reaches_its_layer() {
    let monitor = Monitor([Param::new("mean", &[1], Init::Constant(0.0)).running_average(0.5)]);
    let builder = Network::sequential(&[2]).layer(monitor).layer(Linear::new(2, 1));
    let mut network = builder.build().unwrap();
    let data = Dataset::new(Array2::from_elem((4, 2), 8.0), random((4, 1), 1)).unwrap();
    Trainer::new(Mse::new(), Sgd::new(1e-3)).batch_size(2).fit(&mut network, &data).unwrap();
    assert_eq!(network.param("0.mean").unwrap().value()[[0, 0]], 6.0);
}
