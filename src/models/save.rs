//! From a network back to a folder, under the published names.

use std::path::Path;

use super::embedding;
use super::family::{Head, tensor_name, transposed};
use super::files::config::Config;
use super::files::folder::{self, CONFIG, WEIGHTS};
use super::files::replacement::Replacement;
use super::files::side_files::SideFiles;
use super::link;
use super::loader::default_head;
use super::metadata;
use super::registry::family_of;
use super::vision::pixels;
use crate::error::{Error, Result};
use crate::io::TensorFileWriter;
use crate::network::Network;

/// Writes a model as transformers, sentence-transformers and timm publish theirs, into a folder that it
/// creates if need be: its weights, labels and link, and its tokenizer, length, prompt and pooling.
/// Those libraries open it, and [`load`](super::load) gives the same network back.
///
/// It replaces all files of any model in the folder in one atomic step, and writes through no link.
/// Other files stay, and so does a tokenizer that was saved into a folder which has no model yet.
///
/// The network must have come from [`load`](super::load) or a [`Loader`](super::Loader), though it
/// may have been trained, saved and loaded since.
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

    let names = family.names();
    let head = family.read_head(&config)?;
    let has_prefix = default_head(head.kind, &config) != Head::Features && head.pooling.is_none();
    let modules = embedding::module_weights(network, &files)?;
    let mut tensors = Vec::new();
    for named in &network.graph.layers {
        if modules.iter().any(|module| named.name.starts_with(&module.prefix)) {
            continue;
        }
        for param in named.layer.params() {
            let name = tensor_name(&named.name, &*named.layer, param);
            let transposed = names.is_transposed(&name).then(|| transposed(param));
            let prefix = if has_prefix && !names.is_of_head(&name) { names.prefix } else { "" };
            tensors.push((format!("{prefix}{name}"), param, transposed));
        }
    }
    let mut writer = TensorFileWriter::for_pytorch();
    for (name, param, transposed) in &tensors {
        match transposed {
            Some(like) => writer.add(name, like, param.value().reversed_axes())?,
            None => writer.add(name, param, param.value())?,
        }
    }

    let replacement = Replacement::begin(folder.as_ref())?;
    if ![CONFIG, WEIGHTS].iter().any(|name| replacement.old.file(name).exists()) {
        let waiting = SideFiles::read(&replacement.old)?;
        if waiting.has_tokenizer() {
            files.adopt_tokenizer(&waiting)?;
        }
    }
    writer.save(&replacement.new_file(WEIGHTS))?;
    folder::write_text(&replacement.new_file(CONFIG), &config.to_json())?;
    replacement.write_side_files(&files)?;
    for module in &modules {
        save_module(network, &module.prefix, &replacement.new_file(&module.file))?;
    }
    replacement.commit()
}

/// Writes the parameters whose names start with `prefix`, without it.
fn save_module(network: &Network, prefix: &str, path: &Path) -> Result<()> {
    let mut writer = TensorFileWriter::for_pytorch();
    for (name, param) in network.params() {
        if let Some(name) = name.strip_prefix(prefix) {
            writer.add(name, param, param.value())?;
        }
    }
    writer.save(path)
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
