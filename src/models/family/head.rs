//! What joins a model's body to its head.

use std::path::Path;

use super::assembly::Assembly;
use super::transformers;
use crate::error::Result;
use crate::layer::{Mean, Slice};
use crate::models::files::config::Config;
use crate::models::files::folder::{CONFIG, Folder};
use crate::models::files::side_files::SideFiles;
use crate::models::modules::Modules;
use crate::network::NodeId;

pub(crate) const POOLING_LAYER: &str = "pooling";

/// What the body of a model gives: a vector for each token, or one for a whole picture.
#[derive(Clone, Copy)]
pub(crate) struct Body {
    pub states: NodeId,
    /// The length of each vector.
    pub width: usize,
    /// Which tokens are real. A picture has no tokens.
    pub mask: Option<NodeId>,
    /// The embedding whose table a head is tied to.
    pub table: Option<NodeId>,
}

/// The classes of a new head.
#[derive(Clone, Debug)]
pub(crate) struct Classes {
    pub count: usize,
    /// There are no labels where the classes have no names.
    pub labels: Vec<String>,
}

/// How one vector is made of a text's tokens or a picture's places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The vector is the mean over a text's real tokens, or over all places of a picture.
    Mean,
    /// The vector is that of the first token, which in BERT is `[CLS]`.
    FirstToken,
}

impl Pooling {
    /// Returns the pooling that a model was trained or saved with, or `Mean` if its folder names none.
    /// Another kind of pooling is an error, and so is a further layer after it.
    pub fn published(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = Folder::open(folder.as_ref());
        let path = folder.file(CONFIG);
        let config =
            if path.exists() { Config::read(&path)? } else { Config::parse(CONFIG, "{}")? };
        Self::of(&config, &SideFiles::read(&folder)?)
    }

    /// Returns the pooling of a model's classifier, or else that of its embedding.
    pub(crate) fn of(config: &Config, files: &SideFiles) -> Result<Self> {
        match transformers::classifier_pooling(config)? {
            Some(pooling) => Ok(pooling),
            None => Ok(Modules::read(files)?.pooling),
        }
    }

    /// These are the names that configurations use.
    pub(crate) const NAMES: [(&str, Self); 2] = [("mean", Self::Mean), ("cls", Self::FirstToken)];

    pub(crate) fn add(self, model: &mut Assembly, body: &Body) -> NodeId {
        match (self, body.mask) {
            (_, None) => body.states,
            (Self::Mean, Some(mask)) => {
                model.add(POOLING_LAYER, Mean::new(1), &[body.states, mask])
            }
            (Self::FirstToken, _) => model.add(POOLING_LAYER, Slice::at(1, 0), &[body.states]),
        }
    }
}
