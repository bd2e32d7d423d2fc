//! Weights from a file into a network that was built in code.

pub(crate) mod shards;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use ndarray::{Array2, ArrayD};

use super::narrow::has_scales;
use super::published::open_tensors;
use super::reader::{TensorFile, check_params};
use super::schema::{Model, SCALING_PREFIX, TRAINING_PREFIX};
use crate::error::{Error, Result};
use crate::graph::Wiring;
use crate::network::Network;
use crate::param::{Param, Stored};
use shards::{INDEX, ShardIndex, WEIGHTS};

/// The named tensors of a safetensors file or of its shards, from PyTorch or from [`Network::save`].
/// Each is read when it is needed.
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
    /// What errors call the file or the index.
    origin: String,
    /// There is at least one file, and no two have a tensor of the same name.
    files: Vec<TensorFile<'static>>,
    /// Some parameter was dropped, so the outputs are no longer the saved ones.
    is_part: bool,
}

impl StateDict {
    /// Opens a safetensors file, the `.index.json` of some shards, or a folder that holds
    /// `model.safetensors` or `model.safetensors.index.json`. The values stay on disk.
    ///
    /// A shard that is missing or damaged is an error that names it, and so is one that the index
    /// places outside its own folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut path = path.as_ref().to_owned();
        if path.is_dir() {
            let is_sharded = !path.join(WEIGHTS).exists() && path.join(INDEX).exists();
            path.push(if is_sharded { INDEX } else { WEIGHTS });
        }
        if !path.to_string_lossy().ends_with(".index.json") {
            return Self::of(open_tensors(&path)?);
        }
        let folder = path.parent().expect("a file lies in a folder");
        let files = ShardIndex::read(&path)?.open_shards(folder)?;
        Ok(Self { origin: path.display().to_string(), files, is_part: false })
    }

    /// Reads the bytes of a safetensors file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::of(TensorFile::from_bytes(bytes)?.into_owned()?)
    }

    fn of(file: TensorFile<'static>) -> Result<Self> {
        Ok(Self {
            origin: file.file.clone(),
            files: vec![file.with_final_weights()?],
            is_part: false,
        })
    }

    /// Iterates over the name and shape of each tensor, in the order of the names.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        let tensors = self.files.iter().flat_map(|file| &file.tensors);
        let shapes = tensors.map(|(name, info)| (name.as_str(), &info.shape[..]));
        BTreeMap::from_iter(shapes).into_iter()
    }

    /// Returns the shape of a tensor, if there is one of this name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&file_with(&self.files, name).tensors.get(name)?.shape)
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
        if self.shape(name).is_none() {
            return Err(Error::unknown_name("tensor", name, self.shapes().map(|(name, _)| name)));
        }
        file_with(&self.files, name).array(name)
    }

    /// Takes `prefix` off each name that starts with it, such as `bert.` or `module.`.
    pub fn strip_prefix(self, prefix: &str) -> Result<Self> {
        self.map_names(|name| Some(name.strip_prefix(prefix).unwrap_or(name).to_owned()))
    }

    /// Renames each tensor, or drops it for `None`. Two that would share a name are an error.
    /// With a parameter dropped, a saved network's outputs lose their scaling and links.
    pub fn map_names(mut self, mut rename: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        let mut taken = HashSet::new();
        for file in &mut self.files {
            for (old, info) in std::mem::take(&mut file.tensors) {
                // A scaling belongs to the metadata, whatever the parameters are called.
                let is_scaling = old.starts_with(SCALING_PREFIX);
                let new = if is_scaling { Some(old.clone()) } else { rename(&old) };
                let Some(new) = new else {
                    self.is_part |= !old.starts_with(TRAINING_PREFIX);
                    continue;
                };
                if !taken.insert(new.clone()) {
                    let problem = format!("`{old}` and another tensor are both renamed to `{new}`");
                    return Err(file.wrong(problem));
                }
                file.tensors.insert(new, info);
            }
        }
        Ok(self)
    }

    /// Gives one tensor a name that no other has.
    pub(crate) fn rename(&mut self, old: &str, new: &str) {
        for file in &mut self.files {
            if let Some(info) = file.tensors.remove(old) {
                file.tensors.insert(new.to_owned(), info);
            }
        }
    }

    /// Takes the tensors of `other` too, in place of any that have the same names.
    pub(crate) fn overlaid(mut self, other: Self) -> Self {
        for file in &mut self.files {
            file.tensors.retain(|name, _| other.shape(name).is_none());
        }
        self.origin = format!("{} with {}", self.origin, other.origin);
        self.files.extend(other.files);
        self
    }

    /// Returns what errors call the file or the index.
    pub(crate) fn origin(&self) -> &str {
        &self.origin
    }

    /// Reads a finite tensor of the shape of `param`, as the matrix that `param` is in memory.
    pub(crate) fn matrix(&self, name: &str, param: &Param) -> Result<Array2<f32>> {
        file_with(&self.files, name).matrix(name, param)
    }

    /// Reads such a tensor in its own precision or as int8, if the parameter may be narrow.
    pub(crate) fn stored(&self, name: &str, param: &Param, as_int8: bool) -> Result<Stored> {
        file_with(&self.files, name).stored(name, param, as_int8)
    }

    /// Tells whether a tensor is a weight that was saved in int8.
    pub(crate) fn is_int8(&self, name: &str) -> bool {
        file_with(&self.files, name).tensors.get(name).is_some_and(has_scales)
    }
}

/// Returns the file that holds a tensor, or else the first, which then reports that it has none such.
fn file_with<'f, 'a>(files: &'f [TensorFile<'a>], name: &str) -> &'f TensorFile<'a> {
    files.iter().find(|file| file.tensors.contains_key(name)).unwrap_or(&files[0])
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
    /// The path may also lead to shards, as for [`StateDict::read`]. [`Error::Tensors`] lists what is
    /// missing, extra or misshapen. After any error the network is unchanged.
    pub fn load_weights(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let weights = StateDict::read(path)?;
        let files = weights.files.into_iter().map(|file| file.numbered_like(self));
        self.load_state_dict(&StateDict { files: files.collect::<Result<_>>()?, ..weights })
    }

    /// Takes every parameter from tensors that came from memory or were renamed, as
    /// [`load_weights`](Self::load_weights) does from a file.
    pub fn load_state_dict(&mut self, weights: &StateDict) -> Result<()> {
        let mut model = Model::read(&weights.files[0])?;
        if let (Some(model), true) = (&mut model, weights.is_part) {
            model.output_scaling.clear();
            model.links.clear();
            model.attachments.clear();
        }
        Weights::read(&weights.origin, &weights.files, model.as_ref(), self)?.apply(self);
        Ok(())
    }
}

/// What a file gives a network, checked so that applying it cannot fail.
pub(super) struct Weights {
    /// A frozen parameter that a checkpoint leaves out has none.
    values: Vec<Option<Stored>>,
    wiring: Arc<Wiring>,
    attachments: BTreeMap<String, String>,
}

impl Weights {
    pub fn read(
        origin: &str,
        files: &[TensorFile<'_>],
        model: Option<&Model>,
        network: &Network,
    ) -> Result<Self> {
        let left_out = files[0].left_to(network)?;
        let is_saved = |name: &str| !left_out.contains_key(name);
        check_params(origin, files, network.params().filter(|(name, _)| is_saved(name)))?;
        let wiring = match model {
            Some(model) => {
                model.wiring_for(&network.graph).map_err(|error| files[0].blame(error))?
            }
            None => Arc::clone(&network.graph.wiring),
        };
        let values = network.params().map(|(name, param)| {
            is_saved(name).then(|| file_with(files, name).stored(name, param, false)).transpose()
        });
        let attachments = model.map(|model| model.attachments.clone()).unwrap_or_default();
        Ok(Self { values: values.collect::<Result<_>>()?, wiring, attachments })
    }

    pub fn apply(self, network: &mut Network) {
        for (param, value) in network.graph.params_mut().zip(self.values) {
            match value {
                // A served weight keeps its layout.
                Some(Stored::Array(value)) => param.value_mut().assign(&value),
                Some(narrow) => param.adopt(narrow),
                None => {}
            }
        }
        network.graph.wiring = self.wiring;
        network.attachments.extend(self.attachments);
    }
}
