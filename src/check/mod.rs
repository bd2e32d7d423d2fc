//! Checks the gradients of your own layer or loss, or of a whole network, by finite differences.

mod differences;
mod probe;

use ndarray::Array2;

use crate::array::{AnyArray, to_f32};
use crate::error::{Error, Result, require};
use crate::layer::Layer;
use crate::loss::{Loss, OutputShape, mean_of};
use crate::memory::as_matrix;
use crate::network::Network;
use differences::{Claim, Differences, Worst};
use probe::Probe;

/// Compares backward passes with central differences of forward passes.
///
/// A wrong gradient is an [`Error::Value`] that names the array, the row and the column of the worst
/// element. Rounding, and kinks such as ReLU's, are allowed for. Small arrays with values near 1
/// make the sharpest check.
///
/// ```
/// use gemmnet::check::GradientCheck;
/// use gemmnet::layer::{LayerNorm, StopGradient};
/// use gemmnet::ndarray::array;
///
/// let x = array![[0.3, -1.2, 0.8], [1.5, 0.1, -0.4]];
/// GradientCheck::new().layer(LayerNorm::new(3), &[&x])?;
/// assert!(GradientCheck::new().layer(StopGradient::new(), &[&x]).is_err());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GradientCheck {
    differences: Differences,
    training: bool,
    skipped: Vec<String>,
}

impl Default for GradientCheck {
    fn default() -> Self {
        Self::new()
    }
}

impl GradientCheck {
    /// Makes a check of training passes, with the default of each setting.
    pub fn new() -> Self {
        let differences = Differences { distance: 0.01, tolerance: 1e-3, elements: 256 };
        Self { differences, training: true, skipped: Vec::new() }
    }

    /// Sets how far a value is moved each way, which is 0.01 by default. For a value above 1 it is a
    /// share of that value.
    pub fn step(mut self, distance: f32) -> Self {
        self.differences.distance = distance;
        self
    }

    /// Sets the relative error that is allowed, beyond the differences' own uncertainty. It is 0.001 by
    /// default.
    pub fn tolerance(mut self, tolerance: f32) -> Self {
        self.differences.tolerance = tolerance;
        self
    }

    /// Sets how many elements of each array are tried, which is 256 by default. A larger array is
    /// sampled.
    pub fn elements(mut self, elements: usize) -> Self {
        self.differences.elements = elements;
        self
    }

    /// Sets whether the passes are training passes, as they are by default. Each draws the same
    /// random numbers.
    pub fn training(self, training: bool) -> Self {
        Self { training, ..self }
    }

    /// Leaves out an input or a parameter that has no gradient, such as an embedding's indices. A
    /// lone layer's are called `input0`, `input1`… and `layer.weight`, `layer.bias`…
    pub fn skip(mut self, name: &str) -> Self {
        self.skipped.push(name.to_owned());
        self
    }

    /// Checks the gradients of a layer's inputs and parameters, and that it adds to them and does
    /// not overwrite them. Parameters without values are drawn.
    pub fn layer(&self, layer: impl Layer + Clone, inputs: &[&dyn AnyArray]) -> Result<()> {
        let names: Vec<_> = (0..inputs.len()).map(|index| format!("input{index}")).collect();
        let mut named: Vec<_> = names.iter().map(String::as_str).zip(inputs.to_vec()).collect();
        let placeholder = Array2::<f32>::zeros((1, 1));
        if inputs.is_empty() {
            named.push(("unused", &placeholder));
        }
        let network = |applications| {
            let mut graph = Network::graph();
            let nodes = named.iter().map(|(name, x)| graph.fixed_input(name, &x.extents()));
            let operands = &nodes.collect::<Vec<_>>()[..inputs.len()];
            let first = graph.add_named("layer", layer.clone(), operands);
            graph.output("output", first);
            if applications == 2 {
                let second = graph.reuse(first, operands);
                graph.output("again", second);
            }
            graph.build()
        };
        self.network(&network(1)?, &named)?;
        self.network(&network(2)?, &named).map_err(|error| {
            error.within("when the layer is applied twice (`backward` must add, not overwrite)")
        })
    }

    /// Checks the gradient of a loss at this output, with an optional weight for each row. The loss
    /// sees the output's true shape, with the classes on its last axis.
    pub fn loss(
        &self,
        loss: &impl Loss,
        output: &impl AnyArray,
        targets: &(impl AnyArray + ?Sized),
        weights: Option<&[f32]>,
    ) -> Result<()> {
        self.check_settings()?;
        let (shape, values) = to_f32(output)?;
        let mut output = as_matrix(&values, shape.examples()).to_owned();
        let mean = |output: &Array2<f32>| {
            let values = output.as_slice().expect("it is row-major");
            mean_of(loss, values, OutputShape::new(shape, None), &targets, weights)
        };
        let (_, gradient) = mean(&output)?;
        let claim = Claim { name: "output".to_owned(), values: output.clone(), gradient };
        let mut worst = Worst::default();
        self.differences.compare(&claim, &mut worst, |place, value| {
            output[place] = value;
            Ok(vec![mean(&output)?.0])
        })?;
        worst.verdict()
    }

    /// Checks the gradients of a network's inputs and trainable parameters, through all its outputs.
    pub fn network(&self, network: &Network, inputs: &[(&str, &dyn AnyArray)]) -> Result<()> {
        self.check_settings()?;
        let mut probe = Probe::new(network, inputs, self.training)?;
        let claims = probe.claims()?;
        let names = || claims.iter().map(|(_, claim)| &claim.name);
        if let Some(name) = self.skipped.iter().find(|&name| names().all(|known| known != name)) {
            return Err(Error::unknown_name("input or trainable parameter", name, names()));
        }
        let mut worst = Worst::default();
        for (array, claim) in claims.iter().filter(|(_, claim)| !self.skipped.contains(&claim.name))
        {
            self.differences.compare(claim, &mut worst, |place, value| {
                probe.terms_with(*array, place, value)
            })?;
        }
        worst.verdict()
    }

    fn check_settings(&self) -> Result<()> {
        require::positive("step", self.differences.distance)?;
        require::non_negative("tolerance", self.differences.tolerance)?;
        require::at_least_one("elements", self.differences.elements)
    }
}
