//! From an adapter's folder to a network that has its adapters.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::settings::Settings;
use super::{BASE_LAYER, PREFIX, Tie, base, names_of, thaw_classifier, ties};
use crate::error::{Error, Result};
use crate::io::{StateDict, check_fit, misfit};
use crate::layer::{Factors, Linear, Param};
use crate::models::family::{Config, Family, Head, HeadConfig, Names, read_param, tensor_name};
use crate::models::files::folder::{
    ADAPTER_CONFIG, ADAPTER_PICKLE, ADAPTER_WEIGHTS, Folder, pickled,
};
use crate::network::{Network, NewAdapter, not_adaptable};

/// The last layer of a head that has classes is called one of these.
const CLASSIFIERS: [&str; 5] =
    ["classifier", "classifier.1", "classifier.out_proj", "qa_outputs", "fc"];
/// Where it saves all biases, PEFT also writes those of a whole module under these, and never reads them.
const WRAPPERS: [&str; 2] = ["modules_to_save", "original_module"];

/// An adapter's folder whose settings have been checked.
pub(in crate::models) struct Adapter {
    folder: Folder,
    settings: Settings,
}

/// The tensors of an adapter's file, under the names that a network's parameters have.
struct Tensors {
    names: Names,
    /// Whether the model that was tuned had its family's prefix before its body.
    has_prefix: bool,
    all: StateDict,
}

impl Network {
    /// Adds the adapters that PEFT or [`save_adapter`](Self::save_adapter) wrote to a folder, and takes the
    /// layers that it holds whole. These stay trainable, and all else is frozen. The network must have
    /// no adapters yet, and after an error it is unchanged.
    ///
    /// [`models::load`](crate::models::load) opens such a folder over its published base in one step, with
    /// its own head and tokenizer.
    pub fn load_adapter(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        if self.has_adapters() {
            let problem = "the network has adapters already: merge or remove them first";
            return Err(Error::invalid(problem));
        }
        let adapter = Adapter::open(Folder::open(folder.as_ref()))?;
        let tensors = adapter.tensors(names_of(self)?)?;
        let adapters = adapter.adapters_for(self, &tensors, false)?;
        let mut values = Vec::new();
        for (name, tensor) in tensors.whole_params(self) {
            let param = self.param(&name)?;
            values.push((name, read_param(&tensors.all, &tensors.names, &tensor, param, false)?));
        }
        self.attach_adapters(adapters)?;
        for (name, value) in values {
            let param = self.param_mut(&name)?;
            param.adopt(value);
            param.set_frozen(false);
        }
        Ok(())
    }
}

impl Adapter {
    pub fn open(folder: Folder) -> Result<Self> {
        let settings = Settings::read(&folder.file(ADAPTER_CONFIG))?;
        if !folder.file(ADAPTER_WEIGHTS).exists() && folder.file(ADAPTER_PICKLE).exists() {
            return Err(pickled(&folder.path(), ADAPTER_WEIGHTS, ADAPTER_PICKLE));
        }
        Ok(Self { folder, settings })
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Returns the folder of the model that the settings name, which it downloads if need be.
    pub fn find_base(&self) -> Result<PathBuf> {
        base::find(&self.settings.config, &self.folder.path())
    }

    /// Returns the tensors that take the place of the base's, or that it lacks.
    pub fn whole_tensors(&self, names: Names) -> Result<StateDict> {
        let tensors = self.tensors(names)?.all;
        tensors.map_names(|name| (!is_factor(name)).then(|| name.to_owned()))
    }

    /// Makes a base's configuration describe the head that the adapter was tuned with.
    pub fn describe_head(&self, family: &dyn Family, config: &mut Config) -> Result<()> {
        let published = family.read_head(config)?;
        let wanted = self.settings.head.filter(|head| head.has_classes());
        let tensors = self.tensors(family.names())?.all;
        let classes = CLASSIFIERS.iter().find_map(|layer| {
            tensors.shape(&format!("{layer}.weight")).and_then(|shape| shape.first().copied())
        });
        let Some(classes) = classes else {
            return match wanted.filter(|&kind| kind != published.kind) {
                Some(kind) => Err(self.settings.config.wrong(format_args!(
                    "`task_type` asks for {kind}, and neither the base nor the adapter has the \
                     one that gemmnet implements"
                ))),
                None => Ok(()),
            };
        };
        let own = Some(published.kind).filter(|kind| kind.has_classes());
        let kind = wanted.or(own).unwrap_or(Head::Classification);
        if (kind, classes) == (published.kind, published.classes) {
            return Ok(());
        }
        family.write_head(config, &HeadConfig::new(kind, classes))
    }

    /// Adds the adapters to a network that was built with the [`whole_tensors`](Self::whole_tensors).
    /// If it has another head than the one that was tuned, that one's tensors go unused.
    pub fn add_to(&self, network: &mut Network, has_other_head: bool) -> Result<()> {
        let tensors = self.tensors(names_of(network)?)?;
        network.attach_adapters(self.adapters_for(network, &tensors, has_other_head)?)?;
        for (name, _) in tensors.whole_params(network) {
            network.param_mut(&name)?.set_frozen(false);
        }
        thaw_classifier(network)
    }

    fn tensors(&self, names: Names) -> Result<Tensors> {
        let all = StateDict::read(self.folder.file(ADAPTER_WEIGHTS))?.strip_prefix(PREFIX)?;
        let all = all.map_names(|name| {
            let is_copy = name.split('.').any(|part| WRAPPERS.contains(&part));
            (!is_copy).then(|| name.replace(&format!(".{BASE_LAYER}."), "."))
        })?;
        let has_prefix = all.shapes().any(|(name, _)| name.starts_with(names.prefix));
        Ok(Tensors { names, has_prefix, all: names.for_params(all)? })
    }

    /// Reads the adapter of each layer that has one, and checks that every tensor finds its place.
    fn adapters_for(
        &self,
        network: &Network,
        tensors: &Tensors,
        has_other_head: bool,
    ) -> Result<BTreeMap<usize, NewAdapter>> {
        let Tensors { names, has_prefix, all } = tensors;
        let mut fit = Fit::of(all);
        let mut adapters = BTreeMap::new();
        let adapted: BTreeSet<_> = all.shapes().filter_map(|(name, _)| module_of(name)).collect();
        for (place, named) in network.graph.layers.iter().enumerate() {
            let is_in_file = adapted.contains(named.name.as_str());
            let Some(linear) = named.as_a::<Linear>() else {
                if is_in_file {
                    return Err(Error::format(all.origin(), not_adaptable(named)));
                }
                continue;
            };
            // The model that was tuned may have had another head, or no pooler.
            let is_optional = names.is_of_head(&named.name) || names.is_spare(&named.name);
            let module = names.published(&named.name, *has_prefix);
            let is_chosen = self.settings.targets.includes(&module)?.unwrap_or(is_in_file);
            if !is_chosen || is_optional && !is_in_file {
                continue;
            }
            let settings = self.settings.of_module(&module)?;
            let Factors { mut down, mut up } = settings.factors(linear);
            for factor in [&mut down, &mut up] {
                fit.fill(factor, &format!("{}.{}", named.name, factor.name()))?;
            }
            adapters.insert(place, NewAdapter { settings, factors: Factors { down, up } });
        }
        for (_, tensor) in tensors.whole_params(network) {
            fit.unclaimed.remove(tensor.as_str());
        }
        for tie in ties(&network.graph) {
            tensors.check_tied(&tie)?;
            fit.unclaimed.remove(tie.head.as_str());
        }
        let is_set_aside =
            |name: &str| names.is_spare(name) || has_other_head && names.is_of_head(name);
        let has_layer = |module: &str| network.graph.layers.iter().any(|own| own.name == module);
        fit.unclaimed.retain(|name| {
            let is_of_absent_layer = !module_of(name).is_some_and(has_layer);
            !(is_set_aside(name) && is_of_absent_layer)
        });
        fit.check()?;
        if adapters.is_empty() {
            return Err(Error::format(all.origin(), "it has no adapter for any layer"));
        }
        Ok(adapters)
    }
}

impl Tensors {
    /// Lists each parameter that the file holds whole, with the name of its tensor.
    fn whole_params(&self, network: &Network) -> Vec<(String, String)> {
        let tensors = network.graph.layers.iter().flat_map(|named| {
            let params = named.layer.params().iter();
            params.map(|param| tensor_name(&named.name, &*named.layer, param))
        });
        let names = network.params().map(|(name, _)| name.to_owned()).zip(tensors);
        names.filter(|(_, tensor)| !is_factor(tensor) && self.all.shape(tensor).is_some()).collect()
    }

    /// Refuses a file in which PEFT has trained a tied table apart from its head.
    fn check_tied(&self, tie: &Tie) -> Result<()> {
        let read = |name| self.all.shape(name).map(|_| self.all.tensor(name)).transpose();
        if read(&tie.table)? == read(&tie.head)? {
            return Ok(());
        }
        let Tie { table, head } = tie;
        let problem = format!(
            "`modules_to_save` has untied `{table}` from `{head}`: `models::load` opens such an \
             adapter if it holds the head"
        );
        Err(Error::format(self.all.origin(), problem))
    }
}

/// How a file's tensors and the adapters' factors have matched so far.
struct Fit<'a> {
    tensors: &'a StateDict,
    unclaimed: BTreeSet<&'a str>,
    missing: Vec<String>,
    misshapen: Vec<String>,
}

impl<'a> Fit<'a> {
    fn of(tensors: &'a StateDict) -> Self {
        let unclaimed = tensors.shapes().map(|(name, _)| name).collect();
        Self { tensors, unclaimed, missing: Vec::new(), misshapen: Vec::new() }
    }

    fn fill(&mut self, factor: &mut Param, tensor: &str) -> Result<()> {
        self.unclaimed.remove(tensor);
        match self.tensors.shape(tensor).map(|found| misfit(tensor, factor.shape(), found)) {
            None => self.missing.push(tensor.to_owned()),
            Some(Some(misfit)) => self.misshapen.push(misfit),
            Some(None) => factor.adopt(self.tensors.matrix(tensor, factor)?),
        }
        Ok(())
    }

    fn check(self) -> Result<()> {
        let extra = self.unclaimed.into_iter().map(str::to_owned).collect();
        check_fit(self.tensors.origin(), self.missing, extra, self.misshapen)
    }
}

/// Returns the module on which a tensor is part of an adapter, if it is that.
fn module_of(tensor: &str) -> Option<&str> {
    tensor.rsplit_once(".lora_").map(|(module, _)| module)
}

fn is_factor(tensor: &str) -> bool {
    module_of(tensor).is_some()
}
