//! From a network back to a folder, under the published names.

use std::borrow::Cow;
use std::path::Path;

use super::embedding::{self, ModuleWeights};
use super::family::{Head, Names, tensor_name, transposed};
use super::files::config::Config;
use super::files::folder::{self, ADAPTER_CONFIG, CONFIG, WEIGHTS};
use super::files::replacement::Replacement;
use super::files::side_files::SideFiles;
use super::link;
use super::loader::default_head;
use super::metadata;
use super::registry::family_of;
use super::vision::pixels;
use crate::blas::Precision;
use crate::error::{Error, Result};
use crate::io::TensorFileWriter;
use crate::layer::Param;
use crate::network::Network;

/// Writes a model as transformers, sentence-transformers and timm publish theirs, into a folder that it
/// creates if need be: its weights, labels and link, and its tokenizer, length, prompt and pooling.
/// Those libraries open it, and [`load`](super::load) gives the same network back. Only gemmnet opens
/// one whose weights are [int8](super::Loader::int8).
///
/// It replaces all files of any model in the folder in one atomic step, and writes through no link.
/// Other files stay, and so does a tokenizer that was saved into a folder which has no model yet.
///
/// The network must have come from [`load`](super::load) or a [`Loader`](super::Loader), though it
/// may have been trained, saved and loaded since. One that has adapters is written as
/// [`Network::save_adapter`] writes it, unless they are [merged](Network::merge_adapters) first.
///
/// The link is saved as `problem_type`: `multi_label_classification` after `BinaryCrossEntropy`, and
/// `regression` after `Mse`. What Python's files cannot express has a key of its own in
/// `config.json`, which Python passes over:
///
/// | key | holds |
/// |---|---|
/// | `classifier_pooling` | the pooling before a head for which transformers has no class; `classifier.weight` and `classifier.bias` lie beside the body |
/// | `gemmnet_embedding` | that the output is `embedding`, and whether a truncated vector or a picture's is scaled to length 1 |
/// | `gemmnet_link` | the exponential link of `Poisson`, or the link of an output other than `logits` |
/// | `gemmnet_masked_word` | that the head for masked words is loaded without being asked for |
/// | `gemmnet_metadata` | the texts of [`Network::set_metadata`] |
pub fn save(network: &Network, folder: impl AsRef<Path>) -> Result<()> {
    if network.has_adapters() {
        return network.save_adapter(folder);
    }
    let description = Description::of(network)?;
    let Description { names, has_prefix, .. } = description;
    let mut tensors = Vec::new();
    for named in network.graph.layers.iter().filter(|named| !description.is_in_module(&named.name))
    {
        for param in named.layer.params() {
            let tensor = tensor_name(&named.name, &*named.layer, param);
            let name = names.published(&tensor, has_prefix);
            tensors.push(PublishedTensor::new(
                name,
                Cow::Borrowed(param),
                names.is_transposed(&tensor),
            ));
        }
    }
    let writer = writer_of(&tensors)?;

    let replacement = Replacement::begin(folder.as_ref())?;
    writer.save(&replacement.new_file(WEIGHTS))?;
    description.write(network, &replacement, CONFIG)?;
    replacement.commit()
}

/// All that a model's folder holds beside the weights of its body and its head.
pub(super) struct Description {
    config: Config,
    files: SideFiles,
    modules: Vec<ModuleWeights>,
    pub names: Names,
    /// Whether the names of the body's tensors have the family's prefix.
    pub has_prefix: bool,
    /// Whether the head ends in an output for each class.
    pub has_classifier: bool,
    /// The head of the class that opens the model in Python.
    pub head_in_python: Head,
}

impl Description {
    pub fn of(network: &Network) -> Result<Self> {
        let mut config = Config::of_network(network)?;
        let mut files = SideFiles::of_network(network)?;
        let family = family_of(&config)?;
        check_expressible(network)?;
        link::describe(network, &mut config)?;
        pixels::describe(network, &mut config, &mut files)?;
        metadata::describe(network, &mut config);
        if network.output_names().eq([embedding::OUTPUT]) {
            embedding::describe(network, &mut config, &mut files)?;
        }
        for key in ["dtype", "torch_dtype"] {
            if config.has(key) {
                config.set(key, "float32");
            }
        }

        let head = family.read_head(&config)?;
        let head_in_python = match head.pooling {
            Some(_) => Head::Features,
            None => default_head(head.kind, &config),
        };
        Ok(Self {
            modules: embedding::module_weights(network, &files)?,
            names: family.names(),
            has_prefix: head_in_python != Head::Features,
            has_classifier: head.kind.has_classes(),
            head_in_python,
            config,
            files,
        })
    }

    /// Tells whether a layer is in one of sentence-transformers' modules, which have their own files.
    pub fn is_in_module(&self, layer: &str) -> bool {
        self.modules.iter().any(|module| layer.starts_with(&module.prefix))
    }

    /// Writes the configuration under this name, the side files and the modules.
    pub fn write(mut self, network: &Network, to: &Replacement, config_file: &str) -> Result<()> {
        if ![CONFIG, WEIGHTS, ADAPTER_CONFIG].iter().any(|name| to.old.file(name).exists()) {
            let waiting = SideFiles::read(&to.old)?;
            if waiting.has_tokenizer() {
                self.files.adopt_tokenizer(&waiting)?;
            }
        }
        folder::write_text(&to.new_file(config_file), &self.config.to_json())?;
        to.write_side_files(&self.files)?;
        for module in &self.modules {
            save_module(network, &module.prefix, &to.new_file(&module.file))?;
        }
        Ok(())
    }
}

/// A parameter as a file of Python's holds it.
pub(super) struct PublishedTensor<'a> {
    name: String,
    param: Cow<'a, Param>,
    /// This has the shape in the file, if that is the parameter's in reverse.
    transposed: Option<Param>,
}

impl<'a> PublishedTensor<'a> {
    pub fn new(name: String, param: Cow<'a, Param>, is_transposed: bool) -> Self {
        Self { name, transposed: is_transposed.then(|| transposed(&param)), param }
    }
}

pub(super) fn writer_of<'a>(tensors: &'a [PublishedTensor<'_>]) -> Result<TensorFileWriter<'a>> {
    let mut writer = TensorFileWriter::for_pytorch();
    for PublishedTensor { name, param, transposed } in tensors {
        match transposed {
            Some(like) if param.precision() != Precision::Int8 => {
                writer.add(name, like, param.value().reversed_axes())?;
            }
            _ => writer.add_param(name, param)?,
        }
    }
    Ok(writer)
}

/// Writes the layers whose names start with `prefix`, without it. A module has no place for an adapter.
fn save_module(network: &Network, prefix: &str, path: &Path) -> Result<()> {
    let mut tensors = Vec::new();
    for named in &network.graph.layers {
        let Some(layer) = named.name.strip_prefix(prefix) else { continue };
        for param in named.merged_params()? {
            let name = format!("{layer}.{}", param.name());
            tensors.push(PublishedTensor::new(name, Cow::Owned(param), false));
        }
    }
    writer_of(&tensors)?.save(path)
}

/// Refuses a network that would predict otherwise after being written, or could not be read back.
fn check_expressible(network: &Network) -> Result<()> {
    network.graph.check_params()?;
    if !Config::still_describes(network) {
        return Err(Error::invalid(
            "the network's layers are no longer the published ones: use `Network::save`",
        ));
    }
    let wiring = &network.graph.wiring;
    let inputs = wiring.inputs.iter().map(|input| &input.scaling);
    if inputs.chain(wiring.outputs.iter().map(|output| &output.scaling)).any(Option::is_some) {
        return Err(Error::invalid(
            "a published model has no place for the scaling of `standardize`: use `Network::save`",
        ));
    }
    Ok(())
}
