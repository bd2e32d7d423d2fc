//! A model's settings, as `config.json` gives them.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::folder::{self, CONFIG};
use crate::error::{Error, Result};
use crate::network::{Network, PUBLISHED_LAYERS};

/// The names of 21,000 classes take a tenth of this.
const MAX_BYTES: u64 = 8 << 20;
/// The largest size that a configuration may give. No published table is nearly as long.
pub const MAX_SIZE: usize = 1 << 24;
/// The most blocks in a row that a configuration may ask for.
pub const MAX_DEPTH: usize = 128;
/// A network keeps its configuration under this key, so that it can be written back.
pub(crate) const ATTACHMENT: &str = "config.json";

/// The settings in a model's `config.json`. One that is absent or `null` has its default, and each
/// error names the file and the key.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// What errors call it.
    file: String,
    settings: Map<String, Value>,
}

impl Config {
    #[cfg(feature = "hf-hub")]
    pub(crate) fn of_folder(folder: &Path) -> Result<Self> {
        Self::read(&folder::Folder::open(folder).file(CONFIG))
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let json = folder::read_text(path, MAX_BYTES)?;
        folder::refuse_pointer(path, json.as_bytes())?;
        Self::parse(path.display(), &json)
    }

    /// Returns the configuration that a loaded network carries.
    pub(crate) fn of_network(network: &Network) -> Result<Self> {
        if let Some(json) = network.attachments.get(ATTACHMENT) {
            return Self::parse(CONFIG, json);
        }
        let included: Vec<_> = network.subnetworks_with(ATTACHMENT).collect();
        if included.is_empty() {
            return Err(Error::invalid("this network did not come from `models::load`"));
        }
        Err(Error::invalid(format!(
            "this network is no published model, but includes `{}`: name one in \
             `Tokenizer::of_subnetwork` or `labels_of_subnetwork`, or take its weights back with \
             `load_weights_from`",
            included.join("`, `")
        )))
    }

    /// Returns the configuration of the published model that a network includes under this name.
    pub(crate) fn of_subnetwork(network: &Network, name: &str) -> Result<Self> {
        let json = network.attachment_of(name, ATTACHMENT).ok_or_else(|| {
            let known: Vec<_> = network.subnetworks_with(ATTACHMENT).map(str::to_owned).collect();
            Error::unknown_name("included model", name, &known)
        })?;
        Self::parse(CONFIG, json)
    }

    pub(crate) fn attach_to(&self, network: &mut Network) {
        network.attachments.insert(ATTACHMENT.to_owned(), self.to_json());
        network
            .attachments
            .insert(PUBLISHED_LAYERS.to_owned(), network.params().count().to_string());
    }

    /// Tells whether a network still has the layers that its configuration describes.
    pub(crate) fn still_describes(network: &Network) -> bool {
        // An adapter adds two parameters to a published layer.
        let published = network.params().count() - 2 * network.adapted_layers().count();
        network.attachments.get(PUBLISHED_LAYERS) == Some(&published.to_string())
    }

    pub(crate) fn parse(file: impl Display, json: &str) -> Result<Self> {
        let settings = serde_json::from_str(json)
            .map_err(|cause| Error::format(&file, format!("expected a JSON object: {cause}")))?;
        Ok(Self { file: file.to_string(), settings })
    }

    pub(crate) fn to_json(&self) -> String {
        format!("{:#}\n", Value::from(self.clone()))
    }

    /// Iterates over the keys of the settings.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    /// Tells whether there is a setting under this key.
    pub fn has(&self, key: &str) -> bool {
        self.value(key).is_some()
    }

    /// Adds a setting, or replaces it.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.insert(key.to_owned(), value.into());
    }

    /// Adds a setting, unless there is one under this key.
    pub fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Sets the name that stands for this meaning, which must be among the choices.
    pub(crate) fn set_choice<T: PartialEq>(
        &mut self,
        key: &str,
        meaning: T,
        choices: &[(&str, T)],
    ) {
        let choice = choices.iter().find(|(_, known)| *known == meaning);
        self.set(key, choice.expect("it has a name").0);
    }

    /// Makes these keys what they are in other settings, be that absent.
    pub(crate) fn copy_from(&mut self, other: &Self, keys: &[&str]) {
        self.remove(keys);
        let copies = other.settings.iter().filter(|(key, _)| keys.contains(&key.as_str()));
        self.settings.extend(copies.map(|(key, value)| (key.clone(), value.clone())));
    }

    /// Takes all of some other settings, in place of its own under the same keys.
    #[cfg(feature = "tokenizers")]
    pub(crate) fn overlay(&mut self, other: Self) {
        self.settings.extend(other.settings);
    }

    /// Takes the settings of a JSON object, under the keys that it does not have itself.
    #[cfg(feature = "tokenizers")]
    pub(crate) fn fill_in(&mut self, defaults: Value) {
        for (key, value) in defaults.as_object().into_iter().flatten() {
            self.settings.entry(key).or_insert_with(|| value.clone());
        }
    }

    /// Removes the settings under these keys.
    pub fn remove(&mut self, keys: &[&str]) {
        self.settings.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// Returns a setting, if there is one. One of another type is an error.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let read = self.value(key).map(T::deserialize).transpose();
        read.map_err(|cause| self.wrong(format_args!("`{key}`: {cause}")))
    }

    /// Returns the object under this key, or an empty one.
    pub fn section(&self, key: &str) -> Result<Self> {
        let settings = self.get(key)?.unwrap_or_default();
        Ok(Self { file: format!("{}, in `{key}`", self.file), settings })
    }

    /// Returns a width or the length of a table, which is at most [`MAX_SIZE`].
    pub fn size(&self, key: &str, default: usize) -> Result<usize> {
        self.count(key, default, MAX_SIZE)
    }

    /// Returns a number of blocks in a row, which is at most [`MAX_DEPTH`].
    pub fn depth(&self, key: &str, default: usize) -> Result<usize> {
        self.count(key, default, MAX_DEPTH)
    }

    /// Returns a whole number from 1 to `most`.
    pub fn count(&self, key: &str, default: usize, most: usize) -> Result<usize> {
        self.checked(key, default, format_args!("from 1 to {most}"), |n| (1..=most).contains(n))
    }

    /// Returns the probability of a dropout.
    pub fn probability(&self, key: &str, default: f32) -> Result<f32> {
        self.checked(key, default, "at least 0 and below 1", |p| (0.0..1.0).contains(p))
    }

    /// Returns a finite number above 0.
    pub fn positive(&self, key: &str, default: f32) -> Result<f32> {
        self.checked(key, default, "above 0", |x| x.is_finite() && *x > 0.0)
    }

    /// Returns a setting that passes a test, which `expected` puts into words.
    pub fn checked<T: DeserializeOwned>(
        &self,
        key: &str,
        default: T,
        expected: impl Display,
        passes: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let value = self.get(key)?.unwrap_or(default);
        if passes(&value) {
            return Ok(value);
        }
        let found = self.value(key).map_or("nothing".to_owned(), Value::to_string);
        Err(self.wrong(format_args!("`{key}` must be {expected}, found {found}")))
    }

    /// Returns what the name under this key stands for, if there is one.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get::<String>(key)?.map(|name| self.look_up(key, &name, choices)).transpose()
    }

    /// Returns what a name that was found under this key stands for.
    pub fn look_up<T: Copy>(&self, key: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let choice = choices.iter().find(|(known, _)| *known == name);
        choice.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let known: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
            self.not_implemented(key, format_args!("{name:?}"), &known.join(", "))
        })
    }

    /// Refuses a setting, unless it is absent or has the only value that is implemented.
    pub fn only(&self, key: &str, implemented: impl Into<Value>) -> Result<()> {
        let implemented = implemented.into();
        match self.value(key).filter(|&found| *found != implemented) {
            Some(found) => Err(self.not_implemented(key, found, &implemented.to_string())),
            None => Ok(()),
        }
    }

    /// Makes an error that names the file.
    pub fn wrong(&self, problem: impl Display) -> Error {
        Error::format(&self.file, problem)
    }

    /// Makes the error for a setting whose value is none of those that are `known`.
    pub fn not_implemented(&self, key: &str, found: impl Display, known: &str) -> Error {
        self.wrong(format_args!("`{key}` is {found}, and gemmnet implements only {known}"))
    }

    fn value(&self, key: &str) -> Option<&Value> {
        self.settings.get(key).filter(|value| !value.is_null())
    }
}

impl From<Config> for Value {
    fn from(config: Config) -> Self {
        Self::Object(config.settings)
    }
}
