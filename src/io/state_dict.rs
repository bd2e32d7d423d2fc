//! Weights from a file into a network that was built in code.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use ndarray::{Array2, ArrayD};

use super::reader::TensorFile;
use super::schema::{Model, SCALING_PREFIX, TRAINING_PREFIX};
use crate::error::Result;
use crate::graph::Wiring;
use crate::network::Network;

/// The named tensors of a safetensors file, from PyTorch or from [`Network::save`].
///
/// ```
/// use gemmnet::{Network, io::StateDict, layer::Linear};
///
/// let saved = Network::sequential(&[4]).layer_named("model.fc", Linear::new(4, 2)).build()?;
/// let weights = StateDict::from_bytes(&saved.to_bytes()?)?
///     .map_names(|name| Some(name.replace("model.fc", "0")))?;
///
/// let mut net = Network::mlp(&[4, 2]).build()?;
/// net.load_state_dict(&weights)?;
/// assert_eq!(net.param("0.bias")?.value(), saved.param("model.fc.bias")?.value());
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub struct StateDict {
    file: TensorFile<'static>,
    /// Some parameter was dropped, so the outputs are no longer the saved ones.
    is_part: bool,
}

impl StateDict {
    /// Reads a safetensors file into memory.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(TensorFile::open(path.as_ref())?.into_owned()?)
    }

    /// Reads the bytes of a safetensors file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::of(TensorFile::from_bytes(bytes)?.into_owned()?)
    }

    fn of(file: TensorFile<'static>) -> Result<Self> {
        Ok(Self { file: file.with_final_weights()?, is_part: false })
    }

    /// Iterates over the name and shape of each tensor, in the order of the names.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.file.tensors.iter().map(|(name, info)| (name.as_str(), &info.shape[..]))
    }

    /// Returns a copy of one tensor as `f32`, from floats, integers or booleans. With
    /// [`Param::set`](crate::layer::Param::set), this ports weights that need more than a new name.
    ///
    /// ```
    /// use gemmnet::{Network, io::StateDict};
    ///
    /// let weights = StateDict::from_bytes(&Network::mlp(&[4, 2]).build()?.to_bytes()?)?;
    /// let mut decoder = Network::mlp(&[2, 4]).build()?;
    /// decoder.param_mut("0.weight")?.set(&weights.tensor("0.weight")?.t())?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn tensor(&self, name: &str) -> Result<ArrayD<f32>> {
        self.file.array(name)
    }

    /// Renames each tensor, or drops it for `None`. Two that would share a name are an error.
    /// With a parameter dropped, a saved network's outputs lose their scaling and links.
    pub fn map_names(mut self, mut rename: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        for (old, info) in std::mem::take(&mut self.file.tensors) {
            // A scaling belongs to the metadata, whatever the parameters are called.
            let new =
                if old.starts_with(SCALING_PREFIX) { Some(old.clone()) } else { rename(&old) };
            let Some(new) = new else {
                self.is_part |= !old.starts_with(TRAINING_PREFIX);
                continue;
            };
            if self.file.tensors.insert(new.clone(), info).is_some() {
                let problem = format!("`{old}` and another tensor are both renamed to `{new}`");
                return Err(self.file.wrong(problem));
            }
        }
        Ok(self)
    }
}

impl fmt::Debug for StateDict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.shapes()).finish()
    }
}

impl Network {
    /// Takes every parameter from a safetensors file of f32, f64, f16 or bf16 tensors, as PyTorch's
    /// `load_state_dict(strict=True)` does. From a file that [`save`](Self::save) wrote it also takes
    /// the scaling and links. Frozen flags and multipliers stay as they are. A file from PyTorch has no
    /// scaling, so this network's own is kept: to take back weights that were tuned there, start
    /// from [`load`](Self::load).
    ///
    /// [`Error::Tensors`](crate::Error::Tensors) lists what is missing, extra or misshapen. After any
    /// error the network is unchanged.
    pub fn load_weights(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load_state_dict(&StateDict::of(TensorFile::open(path.as_ref())?)?)
    }

    /// Takes every parameter from tensors that came from memory or were renamed, as
    /// [`load_weights`](Self::load_weights) does from a file.
    pub fn load_state_dict(&mut self, weights: &StateDict) -> Result<()> {
        let mut model = Model::read(&weights.file)?;
        if let (Some(model), true) = (&mut model, weights.is_part) {
            model.output_scaling.clear();
            model.links.clear();
            model.attachments.clear();
        }
        Weights::read(&weights.file, model.as_ref(), self)?.apply(self);
        Ok(())
    }
}

/// What a file gives a network, checked so that applying it cannot fail.
pub(super) struct Weights {
    values: Vec<Array2<f32>>,
    wiring: Arc<Wiring>,
    attachments: BTreeMap<String, String>,
}

impl Weights {
    pub fn read(file: &TensorFile<'_>, model: Option<&Model>, network: &Network) -> Result<Self> {
        file.check_params(network.params())?;
        let wiring = match model {
            Some(model) => model.wiring_for(&network.graph).map_err(|e| file.blame(e))?,
            None => Arc::clone(&network.graph.wiring),
        };
        let values = network.params().map(|(name, param)| file.matrix(name, param));
        let attachments = model.map(|model| model.attachments.clone()).unwrap_or_default();
        Ok(Self { values: values.collect::<Result<_>>()?, wiring, attachments })
    }

    pub fn apply(self, network: &mut Network) {
        for (param, value) in network.graph.params_mut().zip(self.values) {
            param.value_mut().assign(&value);
        }
        network.graph.wiring = self.wiring;
        network.attachments.extend(self.attachments);
    }
}
