//! The steps after the body, as sentence-transformers lists them in `modules.json`.

use std::path::{Component, Path};

use serde::Deserialize;
use serde_json::{Value, json};

use super::family::Pooling;
use super::files::config::Config;
use super::files::folder::CONFIG;
use super::files::side_files::{EMBEDDER_CONFIG, MODULES, POOLING, SENTENCE_CONFIG, SideFiles};
use crate::error::{Error, Result};

const LIBRARY: &str = "sentence_transformers.";
/// Older files have a flag for each mode of pooling, and newer ones the name of the mode.
const FIRST_TOKEN_FLAG: &str = "pooling_mode_cls_token";
const MEAN_FLAG: &str = "pooling_mode_mean_tokens";
const INCLUDE_PROMPT: &str = "include_prompt";

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Module {
    fn all(files: &SideFiles) -> Result<Vec<Self>> {
        serde_json::from_str(files.text(MODULES)?.unwrap_or("[]"))
            .map_err(|cause| Error::format(files.path(MODULES).display(), cause))
    }

    /// Returns the name of the class, unless the model brings its own code for it.
    fn kind(&self) -> Option<&str> {
        self.class.strip_prefix(LIBRARY)?.rsplit('.').next()
    }
}

/// Returns the name of the file with the settings of the pooling, if that lies in a subfolder.
pub(super) fn pooling_file(files: &SideFiles) -> Option<String> {
    let modules = Module::all(files).ok()?;
    let pooling = modules.iter().find(|module| module.kind() == Some("Pooling"))?;
    match Vec::from_iter(Path::new(&pooling.path).components())[..] {
        [Component::Normal(subfolder)] => Some(format!("{}/{CONFIG}", subfolder.display())),
        _ => None,
    }
}

/// Tells whether the tokens of a prompt are pooled with those of the text.
pub(super) fn includes_prompt(files: &SideFiles) -> Result<bool> {
    let Some(name) = pooling_file(files) else { return Ok(true) };
    Ok(files.config(&name)?.get(INCLUDE_PROMPT)?.unwrap_or(true))
}

/// Removes all that describes the steps after the body, because others take their place.
pub(super) fn remove(files: &mut SideFiles) -> Result<()> {
    if let Some(name) = pooling_file(files) {
        files.remove(&name);
    }
    files.remove(MODULES);
    let of_task = ["transformer_task", "modality_config", "module_output_name"];
    files.edit(SENTENCE_CONFIG, |settings| settings.remove(&of_task))?;
    files.edit(EMBEDDER_CONFIG, |settings| settings.remove(&["model_type", "activation_fn"]))
}

/// The steps that gemmnet implements. A model without `modules.json` takes the mean.
pub(super) struct Modules {
    pub pooling: Pooling,
    pub normalizes: bool,
}

impl Modules {
    pub fn read(files: &SideFiles) -> Result<Self> {
        let mut modules = Self { pooling: Pooling::Mean, normalizes: false };
        for module in Module::all(files)? {
            match module.kind() {
                Some("Transformer") => {}
                Some("Pooling") => modules.pooling = read_pooling(files)?,
                Some("Normalize") => modules.normalizes = true,
                _ => {
                    let problem =
                        format!("gemmnet does not implement the module {:?}", module.class);
                    return Err(Error::format(files.path(MODULES).display(), problem));
                }
            }
        }
        Ok(modules)
    }

    /// Replaces the files' steps by these, in the older form, which every version reads.
    pub fn write(&self, width: usize, files: &mut SideFiles) -> Result<()> {
        let includes_prompt = includes_prompt(files)?;
        remove(files)?;
        let steps = [("Transformer", ""), ("Pooling", "1_Pooling"), ("Normalize", "2_Normalize")];
        let count = if self.normalizes { 3 } else { 2 };
        let modules = steps[..count].iter().enumerate().map(|(index, (kind, path))| {
            let class = format!("{LIBRARY}models.{kind}");
            json!({"idx": index, "name": index.to_string(), "path": path, "type": class})
        });
        files.insert(MODULES, format!("{:#}\n", Value::from_iter(modules)));
        files.edit(POOLING, |settings| {
            settings.set("word_embedding_dimension", width);
            settings.set(FIRST_TOKEN_FLAG, self.pooling == Pooling::FirstToken);
            settings.set(MEAN_FLAG, self.pooling == Pooling::Mean);
            settings.set(INCLUDE_PROMPT, includes_prompt);
        })
    }
}

fn read_pooling(files: &SideFiles) -> Result<Pooling> {
    let Some(name) = pooling_file(files).filter(|name| files.has(name)) else {
        let problem = format!("its Pooling has no settings in a subfolder, such as {POOLING}");
        return Err(Error::format(files.path(MODULES).display(), problem));
    };
    check_states_are_pooled(&files.config(SENTENCE_CONFIG)?)?;
    let config = files.config(&name)?;
    if let Some(pooling) = config.choice("pooling_mode", &Pooling::NAMES)? {
        return Ok(pooling);
    }
    let takes_first = config.get(FIRST_TOKEN_FLAG)?.unwrap_or(false);
    for key in config.keys().filter(|key| key.starts_with("pooling_mode_")) {
        config.only(key, key == if takes_first { FIRST_TOKEN_FLAG } else { MEAN_FLAG })?;
    }
    Ok(if takes_first { Pooling::FirstToken } else { Pooling::Mean })
}

/// Refuses settings under which the pooling would get anything but the configured body's last states.
fn check_states_are_pooled(settings: &Config) -> Result<()> {
    settings.only("transformer_task", "feature-extraction")?;
    settings.only("config_args", json!({}))?;
    settings.only("config_kwargs", json!({}))?;
    let text = settings.section("modality_config")?.section("text")?;
    text.only("method_output_name", "last_hidden_state")
}
