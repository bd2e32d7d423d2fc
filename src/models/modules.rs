//! The steps after the body, as sentence-transformers lists them in `modules.json`.

use serde_json::{Value, json};

use super::dense::Dense;
use super::family::Pooling;
use super::files::config::{Config, MAX_DEPTH};
use super::files::folder::CONFIG;
use super::files::module_list::{self, LIBRARY, ListedModule};
use super::files::side_files::{EMBEDDER_CONFIG, MODULES, POOLING, SENTENCE_CONFIG, SideFiles};
use crate::error::{Error, Result};

/// Older files have a flag for each mode of pooling, and newer ones the name of the mode.
const FLAGS: [(&str, Pooling); 4] = [
    ("pooling_mode_cls_token", Pooling::FirstToken),
    ("pooling_mode_max_tokens", Pooling::Max),
    ("pooling_mode_lasttoken", Pooling::LastToken),
    MEAN_FLAG,
];
const MEAN_FLAG: (&str, Pooling) = ("pooling_mode_mean_tokens", Pooling::Mean);
const INCLUDE_PROMPT: &str = "include_prompt";
/// The body and the pooling come first in the list.
const FIRST_STEP: usize = 2;

pub(super) fn listed(files: &SideFiles) -> Result<Vec<ListedModule>> {
    let list = files.text(MODULES)?.unwrap_or("[]");
    let modules: Vec<_> = serde_json::from_str(list).map_err(|cause| wrong(files, cause))?;
    if modules.len() > MAX_DEPTH {
        return Err(wrong(files, format_args!("it lists more than {MAX_DEPTH} modules")));
    }
    Ok(modules)
}

/// Tells whether the tokens of a prompt are pooled with those of the text.
pub(super) fn includes_prompt(files: &SideFiles) -> Result<bool> {
    let modules = listed(files).unwrap_or_default();
    let pooling = modules.iter().find(|module| module.kind() == Some("Pooling"));
    let Some(name) = pooling.and_then(ListedModule::config_file) else { return Ok(true) };
    Ok(files.config(&name)?.get(INCLUDE_PROMPT)?.unwrap_or(true))
}

/// Removes all that describes the steps after the body, because others take their place.
pub(super) fn remove(files: &mut SideFiles) -> Result<()> {
    module_list::config_files(files.module_list()).iter().for_each(|name| files.remove(name));
    files.remove(MODULES);
    let of_task = ["transformer_task", "modality_config", "module_output_name"];
    files.edit(SENTENCE_CONFIG, |settings| settings.remove(&of_task))?;
    files.edit(EMBEDDER_CONFIG, |settings| settings.remove(&["model_type", "activation_fn"]))
}

/// The modules that gemmnet implements. A model without `modules.json` takes the mean.
pub(super) struct Modules {
    pub pooling: Pooling,
    /// These follow the pooling, and end with a `Dense` module if there are any.
    pub steps: Vec<Step>,
    /// A `Normalize` module comes last.
    pub normalizes: bool,
}

/// A module on the pooled vector.
pub(super) enum Step {
    Dense(Dense),
    Normalize,
}

impl Step {
    /// Returns the subfolder that the step at this place is written to, and its layers are named after.
    pub fn name(&self, place: usize) -> String {
        format!("{}_{}", FIRST_STEP + place, self.kind())
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Dense(_) => "Dense",
            Self::Normalize => "Normalize",
        }
    }
}

impl Modules {
    pub fn only(pooling: Pooling) -> Self {
        Self { pooling, steps: Vec::new(), normalizes: false }
    }

    pub fn read(files: &SideFiles) -> Result<Self> {
        let mut pooling = None;
        let mut steps = Vec::new();
        for module in listed(files)? {
            match (module.kind(), pooling) {
                (Some("Transformer"), None) => {}
                (Some("Pooling"), None) => pooling = Some(read_pooling(files, &module)?),
                (Some("Normalize"), _) => steps.push(Step::Normalize),
                (Some("Dense"), Some(_)) => {
                    let folder = files.path(module.subfolder().unwrap_or_default());
                    steps.push(Step::Dense(Dense::new(settings_of(files, &module)?, folder)?));
                }
                _ => {
                    let problem = format!(
                        "gemmnet does not implement the module {:?} there, but only Transformer, \
                         Pooling, and then Dense and Normalize",
                        module.class
                    );
                    return Err(wrong(files, problem));
                }
            }
        }
        let mut normalizes = false;
        while steps.pop_if(|step| matches!(step, Step::Normalize)).is_some() {
            normalizes = true;
        }
        Ok(Self { pooling: pooling.unwrap_or(Pooling::Mean), steps, normalizes })
    }

    /// Replaces the files' modules by these, in the older form, which every version reads.
    pub fn write(&self, width: usize, files: &mut SideFiles) -> Result<()> {
        let includes_prompt = includes_prompt(files)?;
        remove(files)?;
        let mut entries = vec![entry(0, "Transformer", ""), entry(1, "Pooling", "1_Pooling")];
        let last = self.normalizes.then_some(&Step::Normalize);
        for (place, step) in self.steps.iter().chain(last).enumerate() {
            let subfolder = step.name(place);
            entries.push(entry(entries.len(), step.kind(), &subfolder));
            if let Step::Dense(dense) = step {
                files.insert(&format!("{subfolder}/{CONFIG}"), dense.config.to_json());
            }
        }
        files.insert(MODULES, format!("{:#}\n", Value::from(entries)));
        files.edit(POOLING, |settings| {
            settings.set("word_embedding_dimension", width);
            FLAGS.iter().for_each(|&(flag, pooling)| settings.set(flag, pooling == self.pooling));
            settings.set(INCLUDE_PROMPT, includes_prompt);
        })
    }
}

fn entry(index: usize, kind: &str, subfolder: &str) -> Value {
    let class = format!("{LIBRARY}models.{kind}");
    json!({"idx": index, "name": index.to_string(), "path": subfolder, "type": class})
}

fn settings_of(files: &SideFiles, module: &ListedModule) -> Result<Config> {
    match module.config_file().filter(|name| files.has(name)) {
        Some(name) => files.config(&name),
        None => {
            let kind = module.kind().unwrap_or_default();
            let problem = format!("its {kind} has no settings in a subfolder, such as {POOLING}");
            Err(wrong(files, problem))
        }
    }
}

fn read_pooling(files: &SideFiles, module: &ListedModule) -> Result<Pooling> {
    let config = settings_of(files, module)?;
    check_states_are_pooled(&files.config(SENTENCE_CONFIG)?)?;
    if let Some(pooling) = config.choice("pooling_mode", &Pooling::NAMES)? {
        return Ok(pooling);
    }
    let is_set = |flag: &str| matches!(config.get(flag), Ok(Some(true)));
    let (flag, pooling) = FLAGS.into_iter().find(|(flag, _)| is_set(flag)).unwrap_or(MEAN_FLAG);
    for key in config.keys().filter(|key| key.starts_with("pooling_mode_")) {
        config.only(key, key == flag)?;
    }
    Ok(pooling)
}

fn wrong(files: &SideFiles, problem: impl std::fmt::Display) -> Error {
    Error::format(files.path(MODULES).display(), problem)
}

/// Refuses settings under which the pooling would get anything but the body's last states for the text.
fn check_states_are_pooled(settings: &Config) -> Result<()> {
    settings.only("transformer_task", "feature-extraction")?;
    settings.only("config_args", json!({}))?;
    settings.only("config_kwargs", json!({}))?;
    let modalities = settings.section("modality_config")?;
    // With this entry, each text would first go through the chat template.
    modalities.only("message", Value::Null)?;
    modalities.section("text")?.only("method_output_name", "last_hidden_state")
}
