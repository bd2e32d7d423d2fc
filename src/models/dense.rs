//! sentence-transformers' `Dense` module: a Linear layer and an activation on the pooled vector.

use std::path::PathBuf;

use super::family::Assembly;
use super::files::config::{Config, MAX_SIZE};
use super::files::folder;
use crate::error::Result;
use crate::io::{StateDict, check_fit, misfit};
use crate::layer::{Activation, Layer, Linear};
use crate::network::NodeId;

/// The module's file has its tensors under this name, and so has the network within the module's.
pub(super) const LINEAR: &str = "linear";

/// These are classes of `torch.nn`, with their default settings.
const ACTIVATIONS: [(&str, Option<Activation>); 6] = [
    ("Identity", None),
    ("Tanh", Some(Activation::Tanh)),
    ("Sigmoid", Some(Activation::Sigmoid)),
    ("ReLU", Some(Activation::Relu)),
    ("GELU", Some(Activation::Gelu)),
    ("SiLU", Some(Activation::Silu)),
];

#[derive(Clone)]
pub(super) struct Dense {
    pub config: Config,
    /// The module's own folder, which holds its weights.
    folder: PathBuf,
    pub outputs: usize,
    has_bias: bool,
    activation: Option<Activation>,
}

impl Dense {
    pub fn new(config: Config, folder: PathBuf) -> Result<Self> {
        config.only("use_residual", false)?;
        config.only("module_input_name", "sentence_embedding")?;
        config.only("module_output_name", "sentence_embedding")?;
        let expected = format!("from 1 to {MAX_SIZE}");
        let is_size = |outputs: &usize| (1..=MAX_SIZE).contains(outputs);
        Ok(Self {
            folder,
            outputs: config.checked("out_features", 0, expected, is_size)?,
            has_bias: config.get("bias")?.unwrap_or(true),
            activation: torch_activation(&config, "activation_function", Activation::Tanh)?,
            config,
        })
    }

    /// Adds the module's layers under `name`, on vectors of this width.
    pub fn add(&self, model: &mut Assembly, name: &str, x: NodeId, width: usize) -> Result<NodeId> {
        let expected = format!("{width}, the length of the vectors before it");
        self.config.checked("in_features", 0, expected, |&inputs| inputs == width)?;
        let mut linear = Linear::new(width, self.outputs);
        if !self.has_bias {
            linear = linear.no_bias();
        }
        self.fill(&mut linear)?;
        let y = model.graph.add_named(&format!("{name}.{LINEAR}"), linear, &[x]);
        Ok(match self.activation {
            Some(activation) => {
                model.graph.add_named(&format!("{name}.activation"), activation, &[y])
            }
            None => y,
        })
    }

    fn fill(&self, linear: &mut Linear) -> Result<()> {
        folder::check_form(&self.folder, |file| self.folder.join(file).exists())?;
        let weights = StateDict::read(self.folder.join(folder::WEIGHTS))?;
        let names: Vec<_> =
            linear.params().iter().map(|param| format!("{LINEAR}.{}", param.name())).collect();
        let mut missing = Vec::new();
        let mut misshapen = Vec::new();
        for (name, param) in names.iter().zip(linear.params()) {
            match weights.shape(name) {
                Some(found) => misshapen.extend(misfit(name, param.shape(), found)),
                None => missing.push(name.clone()),
            }
        }
        let stored = weights.shapes().map(|(name, _)| name.to_owned());
        let extra = stored.filter(|name| !names.contains(name)).collect();
        check_fit(weights.origin(), missing, extra, misshapen)?;
        for (name, param) in names.iter().zip(linear.params_mut()) {
            param.adopt(weights.stored(name, param, false)?);
        }
        Ok(())
    }
}

/// Reads a setting that names a class of `torch.nn` by its full path. The identity is no activation.
pub(super) fn torch_activation(
    config: &Config,
    key: &str,
    default: Activation,
) -> Result<Option<Activation>> {
    let Some(path) = config.get::<String>(key)? else { return Ok(Some(default)) };
    let class = path.strip_prefix("torch.nn.").and_then(|rest| rest.rsplit('.').next());
    config.look_up(key, class.unwrap_or(&path), &ACTIVATIONS)
}
