//! From a network with adapters to a folder that PEFT opens.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::targets::WHOLE_MODULES;
use super::{BASE_LAYER, PREFIX, Tie, base, settings, ties};
use crate::blas::Precision;
use crate::error::{Error, Result};
use crate::graph::NamedLayer;
use crate::io::StateDict;
use crate::layer::{AdapterSettings, LoraLinear, Param};
use crate::models::family::{Names, read_param, tensor_name};
use crate::models::files::config::{self, Config};
use crate::models::files::folder::{
    self, ADAPTED_CONFIG, ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, Folder,
};
use crate::models::files::replacement::Replacement;
use crate::models::prefix::is_under;
use crate::models::save::{Description, PublishedTensor, writer_of};
use crate::network::Network;

impl Network {
    /// Writes the adapters to a folder, as PEFT does, in one atomic step. The folder may hold an older
    /// adapter, but no whole model.
    ///
    /// The folder of a published model names its base, and holds its head, its tokenizer and every layer
    /// that differs from the base's, so [`models::load`](crate::models::load) gives the same network back.
    /// Where the base is not known, as after [`Network::load`], the layers that are not frozen count as
    /// changed.
    ///
    /// ```
    /// use gemmnet::{Network, network::Lora};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// let mut base = Network::mlp(&[64, 32, 10]).build()?;
    /// let mut tuned = base.clone();
    /// tuned.add_adapters(&Lora::new(4))?;
    /// tuned.save_adapter(&folder)?;
    /// base.load_adapter(&folder)?;
    /// assert!(base.adapted_layers().eq(["0"]));
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn save_adapter(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        self.graph.check_params()?;
        let is_published = self.attachments.contains_key(config::ATTACHMENT);
        let description = is_published.then(|| Description::of(self)).transpose()?;
        let mut contents = Contents::new(self, description.as_ref())?;
        for named in &self.graph.layers {
            if !description.as_ref().is_some_and(|own| own.is_in_module(&named.name)) {
                contents.add(named)?;
            }
        }
        let config = contents.config(self)?;
        let writer = writer_of(&contents.tensors)?;

        let replacement = Replacement::begin(folder)?;
        if replacement.old.file(CONFIG).exists() {
            let problem =
                "it holds a whole model, which an adapter would replace: use another folder";
            return Err(Error::format(folder.display(), problem));
        }
        writer.save(&replacement.new_file(ADAPTER_WEIGHTS))?;
        folder::write_text(&replacement.new_file(ADAPTER_CONFIG), &config.to_json())?;
        if let Some(description) = description {
            description.write(self, &replacement, ADAPTED_CONFIG)?;
        }
        replacement.commit()
    }
}

/// What goes into an adapter's two files.
struct Contents<'a> {
    names: Names,
    has_prefix: bool,
    task: Option<&'static str>,
    /// Whether the head has classes. PEFT then trains and saves it whole.
    has_classifier: bool,
    ties: Vec<Tie>,
    base: Option<StateDict>,

    /// The key is a module's full name.
    adapters: BTreeMap<String, AdapterSettings>,
    modules_without_adapter: Vec<String>,
    whole_modules: BTreeSet<String>,
    tensors: Vec<PublishedTensor<'a>>,
}

impl<'a> Contents<'a> {
    fn new(network: &Network, description: Option<&Description>) -> Result<Self> {
        let names = description.map_or(Names::DEFAULT, |own| own.names);
        let base = network.origin.0.as_deref().filter(|folder| folder.join(CONFIG).exists());
        let base =
            base.map(|folder| names.for_params(StateDict::read(Folder::open(folder).path())?));
        Ok(Self {
            names,
            has_prefix: description.is_some_and(|own| own.has_prefix),
            task: description.and_then(|own| settings::task_of(network, own.head_in_python)),
            has_classifier: description.is_some_and(|own| own.has_classifier),
            ties: ties(&network.graph),
            base: base.transpose()?,
            adapters: BTreeMap::new(),
            modules_without_adapter: Vec::new(),
            whole_modules: BTreeSet::new(),
            tensors: Vec::new(),
        })
    }

    fn add(&mut self, named: &'a NamedLayer) -> Result<()> {
        let module = self.names.published(&named.name, self.has_prefix);
        let head = self.names.heads.iter().find(|head| is_under(&named.name, head));
        if let Some(head) = head.filter(|_| self.has_classifier) {
            self.whole_modules.insert((*head).to_owned());
            for param in named.merged_params()? {
                self.push(&tensor_of(named, &param), Cow::Owned(param));
            }
            return Ok(());
        }
        let Some(adapted) = named.as_a::<LoraLinear>() else {
            self.modules_without_adapter.push(module);
            return self.add_if_changed(named);
        };
        for factor in adapted.factors() {
            self.push(&tensor_of(named, factor), Cow::Borrowed(factor));
        }
        for param in adapted.own_params() {
            if self.has_changed(named, param)? {
                let name = format!("{PREFIX}{module}.{BASE_LAYER}.{}", param.name());
                let is_transposed = self.names.is_transposed(&tensor_of(named, param));
                self.tensors.push(PublishedTensor::new(name, Cow::Borrowed(param), is_transposed));
            }
        }
        self.adapters.insert(module, adapted.settings);
        Ok(())
    }

    /// Adds all of a layer without an adapter, if any of it is not the base's.
    fn add_if_changed(&mut self, named: &'a NamedLayer) -> Result<()> {
        let params = named.layer.params();
        let changes = params.iter().map(|param| self.has_changed(named, param));
        if !changes.collect::<Result<Vec<_>>>()?.contains(&true) {
            return Ok(());
        }
        let mut is_module = true;
        for param in params {
            let tensor = tensor_of(named, param);
            // PEFT would untie a table that it saves as a module, and a lone parameter is none.
            let head = self.ties.iter().find(|tie| tie.table == tensor).map(|tie| tie.head.clone());
            is_module &= head.is_none() && tensor != named.name;
            for tensor in head.into_iter().chain([tensor]) {
                self.push(&tensor, Cow::Borrowed(param));
            }
        }
        if is_module {
            self.whole_modules.insert(self.names.published(&named.name, self.has_prefix));
        }
        Ok(())
    }

    fn has_changed(&self, named: &NamedLayer, param: &Param) -> Result<bool> {
        let Some(base) = &self.base else { return Ok(!param.is_frozen()) };
        // Rounding the base to int8 is no change that an adapter should carry.
        let as_int8 = param.precision() == Precision::Int8;
        match read_param(base, &self.names, &tensor_of(named, param), param, as_int8) {
            Ok(published) => param.stored().with_array(|own| own != published.array()),
            // The base lacks the tensor, or has it in another shape.
            Err(Error::Format { .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn push(&mut self, tensor: &str, param: Cow<'a, Param>) {
        let name = format!("{PREFIX}{}", self.names.published(tensor, self.has_prefix));
        self.tensors.push(PublishedTensor::new(name, param, self.names.is_transposed(tensor)));
    }

    fn config(&self, network: &Network) -> Result<Config> {
        let mut config = settings::describe(&self.adapters, &self.modules_without_adapter)?;
        config.set(settings::TASK, self.task);
        let is_transposed = |module: &String| self.names.is_transposed(&format!("{module}.weight"));
        config.set("fan_in_fan_out", self.adapters.keys().any(is_transposed));
        if !self.whole_modules.is_empty() {
            config.set(WHOLE_MODULES, Vec::from_iter(self.whole_modules.iter().cloned()));
        }
        if let Some(folder) = &network.origin.0 {
            base::describe(folder, &mut config);
        }
        Ok(config)
    }
}

fn tensor_of(named: &NamedLayer, param: &Param) -> String {
    tensor_name(&named.name, &*named.layer, param)
}
