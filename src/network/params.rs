//! A network's parameters, by name.

use std::sync::Arc;

use super::Network;
use crate::array::Scaling;
use crate::blas::{Narrow, Precision};
use crate::error::{Error, Result, require};
use crate::graph::place_of;
use crate::layer::Param;
use crate::param::{NumberedParams, Parameters, Role};

impl Network {
    /// Iterates over every parameter with its full name, such as `0.weight`. As in a PyTorch state
    /// dict, BatchNorm's running statistics are among them.
    pub fn params(&self) -> impl Iterator<Item = (&str, &Param)> {
        self.graph.wiring.param_names.iter().map(String::as_str).zip(self.graph.params())
    }

    /// Iterates over every parameter with its full name, to change them.
    pub fn params_mut(&mut self) -> impl Iterator<Item = (&str, &mut Param)> {
        let params = self.graph.layers.iter_mut().flat_map(|named| named.layer.params_mut());
        self.graph.wiring.param_names.iter().map(String::as_str).zip(params)
    }

    /// Returns the parameter with this full name.
    pub fn param(&self, name: &str) -> Result<&Param> {
        let (layer, own) = self.locate(self.param_index(name)?);
        Ok(&self.graph.layers[layer].layer.params()[own])
    }

    /// Borrows the parameter with this full name, to set it, freeze it or give it multipliers.
    pub fn param_mut(&mut self, name: &str) -> Result<&mut Param> {
        Ok(self.numbered_mut(self.param_index(name)?))
    }

    /// Freezes or thaws every parameter of a layer, running statistics included.
    pub fn set_frozen(&mut self, layer: &str, frozen: bool) -> Result<()> {
        let layers = &mut self.graph.layers;
        let index = place_of("layer", layer, layers.iter().map(|named| &named.name))?;
        layers[index].layer.params_mut().iter_mut().for_each(|param| param.set_frozen(frozen));
        Ok(())
    }

    /// Moves each parameter to `(1 − share) · own + share · source's`, as a target network follows
    /// the one that learns. A share of 1 copies.
    ///
    /// The source's scaling and links come with its weights: all of them in a copy, and otherwise
    /// those that this network lacks.
    pub fn blend_from(&mut self, source: &Self, share: f32) -> Result<()> {
        require::zero_to_one("share", share)?;
        let alike = |(own, other): (&Param, &Param)| own.shape() == other.shape();
        if self.full_names() != source.full_names()
            || !self.graph.params().zip(source.graph.params()).all(alike)
        {
            return Err(Error::invalid(
                "to be blended, networks need parameters of the same names and shapes",
            ));
        }
        if share > 0.0 {
            self.take_units_from(source, share == 1.0)?;
        }
        for (own, other) in self.graph.params_mut().zip(source.graph.params()) {
            if share == 1.0 || own.role == Role::StepCounter {
                own.value_mut().assign(&other.value());
            } else {
                own.value_mut()
                    .zip_mut_with(&other.value(), |own, other| *own += share * (other - *own));
            }
        }
        Ok(())
    }

    /// Stores each Linear's weight as (in, out), as Caffe's `transpose` option does. The forward product
    /// is then NN, which is faster, and predictions may change in their last bits. Shapes and files
    /// stay as they are, and training stores the weights as (out, in) again.
    ///
    /// Each convolution keeps its weight in the form that its method multiplies by, from the first
    /// prediction until the weight changes. It also computes a BatchNorm, a sum and an activation
    /// that follow it, as it does in every prediction.
    pub fn optimize_for_serving(&mut self) -> Result<()> {
        self.graph.layers.iter_mut().try_for_each(|named| named.layer.prepare_for_serving())
    }

    /// Rounds the weight of each Linear and the table of each embedding to 8 bits, with a scale for each
    /// row. That takes a quarter of the memory of `f32`, and changes the predictions a little. A weight
    /// with fewer than 64 columns stays as it is.
    ///
    /// The network can still be saved, adapted with LoRA or trained. Training widens the weights that
    /// are not frozen. [`Loader::int8`](crate::models::Loader::int8) never holds the wide weights at all.
    ///
    /// ```
    /// use gemmnet::{Network, blas::Precision};
    ///
    /// let mut net = Network::mlp(&[784, 256, 10]).build()?;
    /// net.quantize_to_int8()?;
    /// assert_eq!(net.param("0.weight")?.precision(), Precision::Int8);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn quantize_to_int8(&mut self) -> Result<()> {
        if let Some((name, _)) = self.params().find(|(_, param)| !param.is_finite()) {
            return Err(Error::invalid(format!("cannot quantise `{name}`, which is not finite")));
        }
        for param in self.graph.params_mut() {
            if param.can_be_narrow() && param.precision() != Precision::Int8 {
                let quantized = param.stored().with_array(Narrow::quantized)??;
                param.adopt(quantized);
            }
        }
        Ok(())
    }

    fn take_units_from(&mut self, source: &Self, replaces: bool) -> Result<()> {
        fn take<T: Clone + PartialEq>(
            own: &Option<T>,
            other: &Option<T>,
            replaces: bool,
        ) -> Option<Option<T>> {
            (own != other && (replaces || own.is_none())).then(|| other.clone())
        }
        let own = Arc::clone(&self.graph.wiring);
        let other = &source.graph.wiring;
        let fits = |node: Option<usize>, scaling: &Option<Scaling>| {
            let width = node.map(|node| own.scaled_extents(node).iter().product());
            scaling.as_ref().is_none_or(|scaling| width == Some(scaling.mean.len()))
        };
        let inputs_fit = other
            .inputs
            .iter()
            .enumerate()
            .all(|(at, input)| fits(own.inputs.get(at).map(|own| own.node), &input.scaling));
        let outputs_fit = other
            .outputs
            .iter()
            .enumerate()
            .all(|(at, output)| fits(own.outputs.get(at).map(|own| own.node), &output.scaling));
        if !(inputs_fit && outputs_fit) {
            return Err(Error::invalid(
                "to be blended, networks need inputs and outputs that the source's scaling fits",
            ));
        }
        for (own, other) in own.inputs.iter().zip(&other.inputs) {
            other.bytes.iter().try_for_each(|meaning| own.check_fit(meaning))?;
        }
        // The wiring is copied only if it changes, so that a pending pass stays valid.
        for (at, (own, other)) in own.inputs.iter().zip(&other.inputs).enumerate() {
            if let Some(scaling) = take(&own.scaling, &other.scaling, replaces) {
                Arc::make_mut(&mut self.graph.wiring).inputs[at].scaling = scaling;
            }
            if let Some(bytes) = take(&own.bytes, &other.bytes, replaces) {
                Arc::make_mut(&mut self.graph.wiring).inputs[at].bytes = bytes;
            }
        }
        for (at, (own, other)) in own.outputs.iter().zip(&other.outputs).enumerate() {
            if let Some(scaling) = take(&own.scaling, &other.scaling, replaces) {
                Arc::make_mut(&mut self.graph.wiring).outputs[at].scaling = scaling;
            }
            // A link that the source never learned of is no reason to forget one.
            if let Some(link @ Some(_)) = take(&own.link, &other.link, replaces) {
                Arc::make_mut(&mut self.graph.wiring).outputs[at].link = link;
            }
        }
        Ok(())
    }

    fn param_index(&self, name: &str) -> Result<usize> {
        place_of("parameter", name, self.full_names().iter())
    }

    /// Returns the layer of parameter number `index`, and its place there.
    fn locate(&self, index: usize) -> (usize, usize) {
        let params_of = &self.graph.wiring.params_of;
        let layer = params_of.partition_point(|own| own.end <= index);
        (layer, index - params_of[layer].start)
    }
}

impl Parameters for Network {}

impl NumberedParams for Network {
    fn full_names(&self) -> &[String] {
        &self.graph.wiring.param_names
    }

    fn numbered_mut(&mut self, index: usize) -> &mut Param {
        let (layer, own) = self.locate(index);
        &mut self.graph.layers[layer].layer.params_mut()[own]
    }
}
