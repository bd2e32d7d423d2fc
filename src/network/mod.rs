//! A network: its builders, predictions, passes and reports.

mod low_rank;
mod mlp;
mod params;
mod pass;
mod predict;
mod profile;
mod sequential;
mod summary;
mod text_table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use mlp::{MlpBuilder, Normalization};
pub use pass::Pass;
pub(crate) use predict::CHUNK_ROWS;
pub(crate) use profile::gflops;
pub use profile::{NodeTime, Profile};
pub use sequential::SequentialBuilder;
pub use summary::Summary;

use crate::array::AnyArray;
use crate::error::{Error, Result};
use crate::graph::{Graph, Input};
pub use crate::graph::{GraphBuilder, NodeId};
use crate::loss::Link;

/// Layers, their parameters and the graph that joins them.
///
/// It holds no activations and no locks, so any number of threads can predict with one network.
///
/// ```
/// use gemmnet::{Network, ndarray::Array2};
///
/// let net = Network::mlp(&[784, 256, 128, 10]).seed(7).build()?;
/// let logits = net.predict(&Array2::<f32>::zeros((32, 784)))?;
/// assert_eq!(logits.dim(), (32, 10));
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Network {
    pub(crate) graph: Graph,
    /// What other modules keep in the model's file, such as how a table is encoded.
    pub(crate) attachments: BTreeMap<String, String>,
}

impl Network {
    /// Linear layers of these widths, from the input's to the output's, with ReLU between them.
    pub fn mlp(widths: &[usize]) -> MlpBuilder {
        MlpBuilder::new(widths)
    }

    /// A chain of any layers, for examples of this shape.
    pub fn sequential(example: &[usize]) -> SequentialBuilder {
        SequentialBuilder::new(example)
    }

    /// Any graph of layers.
    pub fn graph() -> GraphBuilder {
        GraphBuilder::new()
    }

    /// The names of its inputs, in order.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.graph.wiring.inputs.iter().map(|input| input.name.as_str())
    }

    /// The names of its outputs, in order.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.graph.wiring.outputs.iter().map(|output| output.name.as_str())
    }

    /// What an output means, if the loss that trained it or [`set_link`](Self::set_link) said so.
    pub fn link(&self, output: &str) -> Result<Option<Link>> {
        let wiring = &self.graph.wiring;
        Ok(wiring.outputs[wiring.output(output)?].link)
    }

    /// Says what an output means, for weights that a custom loop or another library trained.
    pub fn set_link(&mut self, output: &str, link: Link) -> Result<()> {
        let index = self.graph.wiring.output(output)?;
        Arc::make_mut(&mut self.graph.wiring).outputs[index].link = Some(link);
        Ok(())
    }

    /// The name of the only input.
    fn sole_input(&self, instead: &str) -> Result<&str> {
        match &self.graph.wiring.inputs[..] {
            [input] => Ok(&input.name),
            all => Err(Error::invalid(format!(
                "this network has {} inputs: use `{instead}`",
                all.len()
            ))),
        }
    }

    /// Each input with its array and that array's rows, once every input has exactly one that fits.
    fn bind<'a>(
        &'a self,
        arrays: &'a [(&str, &dyn AnyArray)],
    ) -> Result<impl Iterator<Item = (&'a Input, &'a dyn AnyArray, usize)> + Clone> {
        let wiring = &self.graph.wiring;
        for (name, array) in arrays {
            wiring.inputs[wiring.input(name)?].rows_of(array.extents())?;
        }
        let named =
            move |input: &'a Input| arrays.iter().filter(move |(name, _)| *name == input.name);
        if let Some(input) = wiring.inputs.iter().find(|input| named(input).count() != 1) {
            return Err(Error::shape(input, "one array", named(input).count()));
        }
        Ok(wiring.inputs.iter().flat_map(move |input| {
            let rows = |array: &dyn AnyArray| array.extents().first().copied().unwrap_or(1);
            named(input).map(move |&(_, array)| (input, array, rows(array)))
        }))
    }
}

impl GraphBuilder {
    /// Checks every name, setting and shape, and draws the weights.
    pub fn build(self) -> Result<Network> {
        Ok(Network { graph: self.finish()?, attachments: BTreeMap::new() })
    }
}
