//! A network as one number: the sum of its outputs' values, each times a fixed random weight.

use ndarray::{Array2, ArrayD};

use super::differences::Claim;
use crate::array::{AnyArray, Shape, to_f32};
use crate::error::Result;
use crate::memory::{as_array, as_matrix};
use crate::network::{Network, Pass, Workspace};
use crate::param::{Gradients, Init, NumberedParams};
use crate::random::Key;

/// An array whose elements can be moved.
#[derive(Clone, Copy)]
pub(super) enum Variable {
    Input(usize),
    Param(usize),
}

type Input<'a> = (&'a str, Shape, Array2<f32>);

pub(super) struct Probe<'a> {
    network: Network,
    workspace: Workspace,
    /// With each example flattened to a row.
    inputs: Vec<Input<'a>>,
    /// For each output.
    weights: Vec<Array2<f32>>,
}

impl<'a> Probe<'a> {
    pub fn new(
        network: &Network,
        arrays: &[(&'a str, &dyn AnyArray)],
        training: bool,
    ) -> Result<Self> {
        let mut inputs = Vec::new();
        for &(name, array) in arrays {
            let (shape, values) = to_f32(array)?;
            inputs.push((name, shape, as_matrix(&values, shape.examples()).to_owned()));
        }
        let mut workspace = Workspace::new().training(training).input_gradients(true);
        let pass = forward(network, &mut workspace, &inputs)?;
        let mut weights = Vec::new();
        for (name, index) in network.output_names().zip(0..) {
            let mut drawn = Array2::zeros(pass.output(name)?.dim());
            Init::Normal(1.0).fill(&mut drawn, 1, Key::default().child(index))?;
            weights.push(drawn);
        }
        Ok(Self { network: network.clone(), workspace, inputs, weights })
    }

    /// What one backward pass gives. A gradient that it never writes is claimed to be zero.
    pub fn claims(&mut self) -> Result<Vec<(Variable, Claim)>> {
        let Self { network, workspace, inputs, weights } = self;
        let weights = weights.iter().map(|weights| weights as &dyn AnyArray);
        let seeds: Vec<_> = network.output_names().zip(weights).collect();
        let mut gradients = Gradients::new();
        let pass =
            forward(network, workspace, inputs)?.backward(network, &seeds, &mut gradients)?;

        let claim = |name: &str, values: Array2<f32>, written: Option<ArrayD<f32>>| {
            let mut gradient = Array2::zeros(values.dim());
            gradient.iter_mut().zip(written.iter().flatten()).for_each(|(to, from)| *to = *from);
            Claim { name: name.to_owned(), values, gradient }
        };
        let mut claims = Vec::new();
        for (index, (name, _, values)) in inputs.iter().enumerate() {
            let written = pass.gradient(name).ok().map(|diff| diff.to_owned());
            claims.push((Variable::Input(index), claim(name, values.clone(), written)));
        }
        for (index, (name, param)) in network.params().enumerate() {
            if param.is_trainable() {
                let written = gradients.get(name).ok().map(|diff| diff.to_owned().into_dyn());
                claims
                    .push((Variable::Param(index), claim(name, param.value().to_owned(), written)));
            }
        }
        Ok(claims)
    }

    /// Sets one element, and gives the terms of the sum.
    pub fn terms_with(
        &mut self,
        variable: Variable,
        place: (usize, usize),
        value: f32,
    ) -> Result<Vec<f64>> {
        match variable {
            Variable::Input(index) => self.inputs[index].2[place] = value,
            Variable::Param(index) => self.network.numbered_mut(index).value_mut()[place] = value,
        }
        let pass = forward(&self.network, &mut self.workspace, &self.inputs)?;
        let mut terms = Vec::new();
        for (name, weights) in self.network.output_names().zip(&self.weights) {
            let pairs = pass.output(name)?.into_iter().zip(weights);
            terms.extend(pairs.map(|(&value, &weight)| f64::from(value) * f64::from(weight)));
        }
        Ok(terms)
    }
}

/// Always as step 0, so that every pass draws the same masks.
fn forward<'w>(
    network: &Network,
    workspace: &'w mut Workspace,
    inputs: &[Input<'_>],
) -> Result<Pass<'w>> {
    let shaped = inputs
        .iter()
        .map(|(_, shape, rows)| as_array(rows.as_slice().expect("the copy is row-major"), shape));
    let shaped: Vec<_> = shaped.collect();
    let named = inputs.iter().zip(&shaped).map(|(input, array)| (input.0, array as &dyn AnyArray));
    workspace.set_step(0);
    network.forward_named(workspace, &named.collect::<Vec<_>>())
}
