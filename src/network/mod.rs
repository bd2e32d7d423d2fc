//! A network: its builders, predictions, passes and reports.

mod advance;
mod blocks;
mod cache;
mod chunking;
mod chunks;
mod classes;
mod decoder;
mod estimate;
mod feeds;
mod generate;
mod lora;
mod low_rank;
mod mlp;
mod params;
mod pass;
mod predict;
mod profile;
mod results;
mod rewrite;
mod sampler;
mod sequence;
mod sequential;
mod subnetwork;
mod summary;
mod text_table;
pub(crate) mod workspace;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use blocks::{MultiHeadAttention, Recurrence, TransformerLayer};
pub use estimate::Estimate;
pub use generate::{Generation, Stop};
pub use lora::Lora;
pub(crate) use lora::{NewAdapter, ends_in, not_adaptable};
pub use mlp::{MlpBuilder, Normalization};
pub use pass::Pass;
pub(crate) use profile::gflops;
pub use profile::{NodeTime, Profile};
pub use results::Predictions;
pub(crate) use rewrite::PUBLISHED_LAYERS;
pub use sampler::Sampler;
pub use sequence::Sequence;
pub use sequential::SequentialBuilder;
pub(crate) use subnetwork::METADATA;
pub use subnetwork::Subnetwork;
pub use summary::{Summary, SummaryNode};
pub(crate) use workspace::Workspace;

use crate::array::{ByteMeaning, PixelScaling};
use crate::error::{Error, Result};
use crate::graph::Graph;
pub use crate::graph::{GraphBuilder, NodeId, Rewriter};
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
    pub(crate) origin: Origin,
}

/// The folder that a published model's weights came from, which an adapter names as its base. A model's
/// own file does not hold it, so that its bytes are the same on every machine.
#[derive(Clone, Default)]
pub(crate) struct Origin(pub Option<PathBuf>);

/// The folder is left out, so that a loaded network prints as the one that was saved.
impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Origin")
    }
}

impl Network {
    /// Starts Linear layers of these widths, from the input's to the output's, with ReLU between
    /// them.
    pub fn mlp(widths: &[usize]) -> MlpBuilder {
        MlpBuilder::new(widths)
    }

    /// Starts a chain of any layers, for examples of this shape. An extent of
    /// [`Shape::ANY`](crate::Shape::ANY) may differ from batch to batch.
    pub fn sequential(example: &[usize]) -> SequentialBuilder {
        SequentialBuilder::new(example)
    }

    /// Starts a graph of layers, with named inputs and outputs.
    pub fn graph() -> GraphBuilder {
        GraphBuilder::new()
    }

    /// Iterates over the names of the inputs, in the order in which they were added.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.graph.wiring.inputs.iter().map(|input| input.name.as_str())
    }

    /// Iterates over the names of the outputs, in the order in which they were added.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.graph.wiring.outputs.iter().map(|output| output.name.as_str())
    }

    /// Returns what an output means, if the loss that trained it or [`set_link`](Self::set_link)
    /// said so.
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

    /// Says that bytes given to an input are pixels, to be read as `(byte / 255 − mean) / deviation`,
    /// for weights that a custom loop or another library trained. A [`Trainer`](crate::Trainer) does
    /// this for an input that it feeds with [`Pixels`](crate::data::Pixels).
    ///
    /// Give one mean and one deviation, or one of each for every channel. Arrays that are not `u8`
    /// count as scaled already, and a value far beyond a scaled pixel's range is an error.
    pub fn set_pixel_scaling(
        &mut self,
        input: &str,
        mean: &[f32],
        deviation: &[f32],
    ) -> Result<()> {
        let index = self.graph.wiring.input(input)?;
        let meaning = ByteMeaning::Pixels(PixelScaling::new(mean, deviation)?);
        self.graph.wiring.inputs[index].check_fit(&meaning)?;
        Arc::make_mut(&mut self.graph.wiring).inputs[index].bytes = Some(meaning);
        Ok(())
    }

    /// Returns the name of the only input that cannot be left out.
    fn sole_input(&self, instead: &str) -> Result<&str> {
        let wiring = &self.graph.wiring;
        match &wiring.inputs[..wiring.required_inputs()] {
            [input] => Ok(&input.name),
            all => Err(Error::invalid(format!(
                "this network has {} inputs: use `{instead}`",
                all.len()
            ))),
        }
    }
}

impl GraphBuilder {
    /// Checks every name, setting and shape, and draws the weights.
    pub fn build(mut self) -> Result<Network> {
        let attachments = std::mem::take(&mut self.attachments);
        Ok(Network { graph: self.finish()?, attachments, origin: Origin::default() })
    }
}
