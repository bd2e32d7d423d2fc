//! A whole network to and from one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use super::architecture;
use super::reader::TensorFile;
use super::schema::{self, BYTES_KEY, Model, NETWORK_KEY, SCALING_PREFIX, Tuning, WAY_BACK};
use super::writer::{Tensor, TensorFileWriter};
use crate::array::{ByteMeaning, PixelScaling, Scaling};
use crate::error::{Error, Result, require};
use crate::graph::{Graph, Wiring};
use crate::loss::Link;
use crate::network::Network;
use crate::param::Param;

/// A column takes up to 50 bytes of JSON, so the scaling of more would crowd the header.
const MAX_COLUMNS_IN_HEADER: usize = 500_000;

impl Network {
    /// Writes one safetensors file, whose tensors have PyTorch's names and shapes and whose metadata
    /// holds all else. The write is atomic and synced. A weight that is not finite is an error.
    ///
    /// ```
    /// use gemmnet::{Network, ndarray::array};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// let net = Network::mlp(&[2, 8, 1]).build()?;
    /// net.save(&path)?;
    /// let x = array![[0.5, -1.0]];
    /// assert_eq!(Network::load(&path)?.predict(&x)?, net.predict(&x)?);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        writer(self)?.save(path.as_ref())
    }

    /// Returns the bytes that [`save`](Self::save) writes. The same network gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        writer(self)?.to_bytes()
    }

    /// Reads a saved network, or the network in a checkpoint: the one that `fit` gave if the run has
    /// finished, and otherwise its latest. One that has a layer of your own needs
    /// [`layer::register`](crate::layer::register) first, or [`load_weights`](Self::load_weights).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        open(&TensorFile::open(path.as_ref())?.with_final_weights()?)
    }

    /// Reads a saved network from memory, such as the bytes that `include_bytes!` gives.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        open(&TensorFile::from_bytes(bytes)?.with_final_weights()?)
    }
}

pub(super) fn writer(network: &Network) -> Result<TensorFileWriter<'_>> {
    network.graph.check_params()?;
    let mut model = Model::of(network)?;
    // What could not be loaded must not replace a file that can.
    architecture::check_description(&model.nodes, &model.outputs)?;
    architecture::check_size(&network.graph)?;
    model.wiring_for(&network.graph)?;

    let mut writer = TensorFileWriter::new();
    let columns: usize = model.scalings().map(|(_, scaling)| scaling.mean.len()).sum();
    for (name, scaling) in model.scalings().filter(|_| columns > MAX_COLUMNS_IN_HEADER) {
        writer.insert(&format!("{name}/mean"), Tensor::Doubles(take(&mut scaling.mean)))?;
        writer
            .insert(&format!("{name}/deviation"), Tensor::Doubles(take(&mut scaling.deviation)))?;
        scaling.in_tensors = true;
    }
    writer.add_record(NETWORK_KEY, &model)?;
    if !model.bytes.is_empty() {
        writer.add_record(BYTES_KEY, &model.bytes)?;
    }
    network.params().try_for_each(|(name, param)| writer.add_param(name, param))?;
    Ok(writer)
}

fn open(file: &TensorFile<'_>) -> Result<Network> {
    let Some(model) = Model::read(file)? else {
        return Err(file.wrong(format_args!(
            "it holds tensors but no architecture and no scaling: build the network in code, then \
             call `load_weights`; or {WAY_BACK}"
        )));
    };
    file.check_whole()?;
    let build = || {
        let mut network = architecture::rebuild(&model, file)?;
        all_known("input", &model.axes, network.graph.wiring.inputs.iter().map(|i| &i.name))?;
        network.graph.wiring = model.wiring_for(&network.graph)?;
        model.check_tuning()?;
        model.tune(&mut network);
        network.attachments = model.attachments;
        Ok(network)
    };
    build().map_err(|error| file.blame(error))
}

impl Model {
    /// Reads the description of a file's network, if it has one.
    pub(super) fn read(file: &TensorFile<'_>) -> Result<Option<Self>> {
        let Some(mut model) = file.record::<Self>(NETWORK_KEY)? else { return Ok(None) };
        model.bytes = file.record(BYTES_KEY)?.unwrap_or_default();
        for (name, scaling) in model.scalings() {
            if take(&mut scaling.in_tensors) {
                scaling.mean = file.doubles(&format!("{name}/mean"))?;
                scaling.deviation = file.doubles(&format!("{name}/deviation"))?;
            }
        }
        Ok(Some(model))
    }

    /// Iterates over the scalings, each with what the names of its tensors would start with.
    fn scalings(&mut self) -> impl Iterator<Item = (String, &mut schema::Scaling)> {
        let kinds = [("input", &mut self.input_scaling), ("output", &mut self.output_scaling)];
        kinds.into_iter().flat_map(|(kind, scalings)| {
            scalings
                .iter_mut()
                .map(move |(name, own)| (format!("{SCALING_PREFIX}{kind}/{name}"), own))
        })
    }

    pub(super) fn of(network: &Network) -> Result<Self> {
        let (nodes, outputs) = architecture::describe(&network.graph)?;
        let scaling = |name: &String, scaling: &Option<Scaling>| {
            let Scaling { mean, deviation } = scaling.clone()?;
            Some((name.clone(), schema::Scaling { mean, deviation, in_tensors: false }))
        };
        let Wiring { inputs: ins, outputs: outs, .. } = &*network.graph.wiring;
        let tuning = network.params().map(|(name, param)| (name.to_owned(), Tuning::of(param)));
        let named = ins.iter().filter(|input| !input.axis_names.is_empty());
        Ok(Self {
            nodes,
            outputs,
            axes: named.map(|input| (input.name.clone(), input.axis_names.clone())).collect(),
            given_names: architecture::given_names(&network.graph),
            input_scaling: ins.iter().filter_map(|i| scaling(&i.name, &i.scaling)).collect(),
            output_scaling: outs.iter().filter_map(|o| scaling(&o.name, &o.scaling)).collect(),
            links: outs.iter().filter_map(|o| Some((o.name.clone(), o.link?.into()))).collect(),
            tuning: tuning.filter(|(_, tuning)| *tuning != Tuning::DEFAULT).collect(),
            attachments: network.attachments.clone(),
            bytes: ins
                .iter()
                .filter_map(|i| Some((i.name.clone(), i.bytes.as_ref()?.into())))
                .collect(),
        })
    }

    /// Returns the graph's wiring with this model's scaling and links, matched by name.
    pub(super) fn wiring_for(&self, graph: &Graph) -> Result<Arc<Wiring>> {
        let mut wiring = Wiring::clone(&graph.wiring);
        let width = |node| graph.wiring.scaled_extents(node).iter().product();
        all_known("input", &self.input_scaling, wiring.inputs.iter().map(|i| &i.name))?;
        all_known("input", &self.bytes, wiring.inputs.iter().map(|i| &i.name))?;
        all_known("output", &self.output_scaling, wiring.outputs.iter().map(|o| &o.name))?;
        for input in &mut wiring.inputs {
            let saved = self.input_scaling.get(&input.name);
            input.scaling =
                saved.map(|saved| saved.checked(&input, width(input.node))).transpose()?;
            input.bytes = self.bytes.get(&input.name).map(ByteMeaning::try_from).transpose()?;
            input.bytes.iter().try_for_each(|meaning| input.check_fit(meaning))?;
        }
        for output in &mut wiring.outputs {
            let saved = self.output_scaling.get(&output.name);
            output.scaling =
                saved.map(|saved| saved.checked(&output, width(output.node))).transpose()?;
            output.link = self.links.get(&output.name).map(|&link| link.into());
        }
        Ok(Arc::new(wiring))
    }

    pub(super) fn check_tuning(&self) -> Result<()> {
        self.tuning.values().try_for_each(|tuning| {
            require::non_negative("learning-rate multiplier", tuning.learning_rate_multiplier)?;
            require::non_negative("decay multiplier", tuning.decay_multiplier)
        })
    }

    pub(super) fn tuning_of(&self, param: &str) -> Tuning {
        self.tuning.get(param).copied().unwrap_or(Tuning::DEFAULT)
    }

    /// Sets the frozen flags and multipliers.
    pub(super) fn tune(&self, network: &mut Network) {
        for (name, param) in network.params_mut() {
            let tuning = self.tuning_of(name);
            param.frozen = tuning.frozen;
            param.learning_rate_multiplier = tuning.learning_rate_multiplier;
            param.decay_multiplier = tuning.decay_multiplier;
        }
    }
}

/// A scaling that found no place would leave the predictions in the wrong units.
fn all_known<'a, T>(
    kind: &'static str,
    saved: &BTreeMap<String, T>,
    names: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let known: BTreeSet<_> = names.collect();
    let stray = saved.keys().find(|name| !known.contains(name));
    stray.map_or(Ok(()), |name| Err(Error::unknown_name(kind, name, &known)))
}

impl schema::Scaling {
    fn checked(&self, port: impl Display, width: usize) -> Result<Scaling> {
        let subject = format!("the scaling of {port}");
        let Self { mean, deviation, .. } = self;
        if let Some(found) = [mean.len(), deviation.len()].into_iter().find(|&len| len != width) {
            return Err(Error::shape(subject, format!("{width} columns"), found));
        }
        let usable = |column: usize| {
            mean[column].is_finite() && deviation[column].is_finite() && deviation[column] > 0.0
        };
        if let Some(column) = (0..width).find(|&column| !usable(column)) {
            let found = format!("{} ± {} in column {column}", mean[column], deviation[column]);
            return Err(Error::setting(subject, "finite, with deviations above 0", found));
        }
        Ok(Scaling { mean: mean.clone(), deviation: deviation.clone() })
    }
}

impl Tuning {
    pub(super) fn of(
        &Param { frozen, learning_rate_multiplier, decay_multiplier, .. }: &Param,
    ) -> Self {
        Self { frozen, learning_rate_multiplier, decay_multiplier }
    }
}

impl From<&ByteMeaning> for schema::Bytes {
    fn from(meaning: &ByteMeaning) -> Self {
        match meaning {
            ByteMeaning::Numbers => Self::Numbers,
            ByteMeaning::Pixels(scaling) => Self::Pixels {
                mean: scaling.mean().to_vec(),
                deviation: scaling.deviation().to_vec(),
            },
        }
    }
}

impl TryFrom<&schema::Bytes> for ByteMeaning {
    type Error = Error;

    fn try_from(saved: &schema::Bytes) -> Result<Self> {
        match saved {
            schema::Bytes::Numbers => Ok(Self::Numbers),
            schema::Bytes::Pixels { mean, deviation } => {
                PixelScaling::new(mean, deviation).map(Self::Pixels)
            }
        }
    }
}

impl From<Link> for schema::Link {
    fn from(link: Link) -> Self {
        match link {
            Link::Identity => Self::Identity,
            Link::Softmax => Self::Softmax,
            Link::Sigmoid => Self::Sigmoid,
            Link::Exp => Self::Exp,
        }
    }
}

impl From<schema::Link> for Link {
    fn from(link: schema::Link) -> Self {
        match link {
            schema::Link::Identity => Self::Identity,
            schema::Link::Softmax => Self::Softmax,
            schema::Link::Sigmoid => Self::Sigmoid,
            schema::Link::Exp => Self::Exp,
        }
    }
}
