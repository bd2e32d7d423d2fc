//! What a family's Python classes and tensors are called.

use super::Head;
use crate::error::Result;
use crate::io::StateDict;
use crate::models::prefix::is_under;

/// The names in a family's files. Start from [`Names::DEFAULT`].
///
/// A parameter has its tensor's name without the [`prefix`](Self::prefix), and so have the names in
/// these lists. A module stands for all tensors under it.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// Each Python class that `architectures` may name, with its head. The first is assumed where
    /// it names none, and a head is saved as the first class that has it.
    pub classes: &'static [(&'static str, Head)],
    /// What the body's tensors start with in a model that has a head, such as `bert.`.
    pub prefix: &'static str,
    /// The modules of all heads. They have no prefix, and are set aside when a head is replaced.
    pub heads: &'static [&'static str],
    /// The modules that a file may hold though no layer takes them, such as a head of pre-training.
    pub spare: &'static [&'static str],
    /// The ends of the names of stored buffers, which no layer takes either.
    pub buffers: &'static [&'static str],
    /// The ends of the names of the weights that are stored as (in, out).
    pub transposed: &'static [&'static str],
    /// Parts of names in older files, each with what it is called now.
    pub renamed: &'static [(&'static str, &'static str)],
    /// The key of `config.json` that gives the pooling of a classifier for which Python has no class.
    pub pooling_key: &'static str,
}

impl Names {
    /// A family with no head, whose tensors are just its parameters.
    pub const DEFAULT: Self = Self {
        classes: &[],
        prefix: "",
        heads: &[],
        spare: &[],
        buffers: &[],
        transposed: &[],
        renamed: &[("LayerNorm.gamma", "LayerNorm.weight"), ("LayerNorm.beta", "LayerNorm.bias")],
        pooling_key: "classifier_pooling",
    };

    /// Returns the Python class that has this head.
    pub(crate) fn class_of(&self, head: Head) -> Option<&'static str> {
        self.classes.iter().find(|(_, own)| *own == head).map(|(class, _)| *class)
    }

    /// Gives a file's tensors the names of parameters: without the prefix, and as they are called now.
    pub(crate) fn for_params(&self, weights: StateDict) -> Result<StateDict> {
        let rename = |name: String, (old, new): &(&str, &str)| name.replace(old, new);
        let present_name = |name: &str| Some(self.renamed.iter().fold(name.to_owned(), rename));
        weights.strip_prefix(self.prefix)?.map_names(present_name)
    }

    /// Returns what Python calls a layer or a tensor, in a model whose body has the prefix or not.
    pub(crate) fn published(&self, name: &str, has_prefix: bool) -> String {
        let prefix = if has_prefix && !self.is_of_head(name) { self.prefix } else { "" };
        format!("{prefix}{name}")
    }

    pub(crate) fn is_of_head(&self, name: &str) -> bool {
        self.heads.iter().any(|module| is_under(name, module))
    }

    pub(crate) fn is_spare(&self, name: &str) -> bool {
        self.spare.iter().any(|module| is_under(name, module))
            || self.buffers.iter().any(|end| name.ends_with(end))
    }

    pub(crate) fn is_transposed(&self, name: &str) -> bool {
        self.transposed.iter().any(|end| name.ends_with(end))
    }
}
