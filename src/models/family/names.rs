//! What a family's Python classes and tensors are called.

use super::Head;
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

    /// Returns what an older file's tensor is called now.
    pub(crate) fn present_name(&self, name: &str) -> String {
        self.renamed.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new))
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
