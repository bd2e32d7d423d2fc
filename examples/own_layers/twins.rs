//! Pairs of networks that differ only in whether their layers are built in.

use gemmnet::layer::{Activation, Add, Constant, L2Normalize, Layer, Linear};
use gemmnet::{Init, Network, Result};

use super::dense::Dense;
use super::unit_rows::UnitRows;

/// A network of this example's layers, and one of the crate's with the same first weights.
pub struct Twins {
    pub own: Network,
    pub built_in: Network,
}

/// Builds two dense layers of this width, each with a ReLU.
pub fn dense(width: usize) -> Result<Twins> {
    fn network(width: usize, layer: impl Layer + Clone) -> Result<Network> {
        let first = Network::sequential(&[width]).layer(layer.clone()).layer(Activation::Relu);
        first.layer(layer).layer(Activation::Relu).build()
    }
    let own = network(width, Dense::new(width, width))?;
    Ok(Twins { own, built_in: network(width, Linear::new(width, width))? })
}

/// Builds four normalisations of rows of this width, after a learned shift that wants a gradient.
pub fn unit_rows(width: usize) -> Result<Twins> {
    fn network(width: usize, layer: impl Layer + Clone) -> Result<Network> {
        let mut graph = Network::graph();
        let x = graph.input("x", &[width]);
        let shift = graph.add(Constant::new(&[width], Init::Normal(1.0)), &[]);
        let mut y = graph.add(Add::new(), &[x, shift]);
        for _ in 0..4 {
            y = graph.add(layer.clone(), &[y]);
        }
        graph.output("y", y);
        graph.build()
    }
    Ok(Twins { own: network(width, UnitRows)?, built_in: network(width, L2Normalize::new())? })
}
