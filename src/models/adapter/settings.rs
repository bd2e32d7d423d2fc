//! An adapter's `adapter_config.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::pattern::Pattern;
use super::targets::{TARGETS, Targets, WHOLE_MODULES};
use crate::error::{Error, Result};
use crate::layer::AdapterSettings;
use crate::models::family::{Head, MAX_SIZE};
use crate::models::files::config::Config;
use crate::models::files::folder;
use crate::network::Network;

/// A list of every module of the largest models takes a tenth of this.
const MAX_BYTES: u64 = 1 << 20;
/// Each expression is tried on every layer, so their number bounds the time of a load.
const MAX_PATTERNS: usize = 4096;

const RANKS: &str = "rank_pattern";
const ALPHAS: &str = "alpha_pattern";
pub(super) const TASK: &str = "task_type";
const ENCODER_DECODER: &str = "SEQ_2_SEQ_LM";

/// These settings are read, here or beside this file.
const IMPLEMENTED: [&str; 16] = [
    "peft_type",
    "base_model_name_or_path",
    "revision",
    TASK,
    "r",
    "lora_alpha",
    "lora_dropout",
    "use_rslora",
    RANKS,
    ALPHAS,
    TARGETS,
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    WHOLE_MODULES,
    "init_lora_weights",
];
/// These change no result. The tensors show which biases were trained, the family knows which weights
/// are transposed, and the last four belong to features whose own switches are refused.
const WITHOUT_EFFECT: [&str; 9] = [
    "bias",
    "fan_in_fan_out",
    "inference_mode",
    "auto_mapping",
    "peft_version",
    "eva_config",
    "corda_config",
    "megatron_core",
    "qalora_group_size",
];
/// The other ways to start an adapter change the base's weights too.
const STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];
const TASKS: [(&str, Option<Head>); 6] = [
    ("CAUSAL_LM", Some(Head::NextToken)),
    ("FEATURE_EXTRACTION", Some(Head::Features)),
    ("QUESTION_ANS", Some(Head::QuestionAnswering)),
    (ENCODER_DECODER, None),
    ("SEQ_CLS", Some(Head::Classification)),
    ("TOKEN_CLS", Some(Head::TokenClassification)),
];

pub(super) struct Settings {
    pub config: Config,
    pub targets: Targets,
    /// The head of the model that was tuned, if the file says.
    pub head: Option<Head>,
    common: AdapterSettings,
    ranks: Vec<Exception<usize>>,
    alphas: Vec<Exception<f32>>,
}

/// The value that some modules have in place of the common one.
struct Exception<T> {
    modules: Pattern,
    value: T,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let json = folder::read_text(path, MAX_BYTES)?;
        let config = Config::parse(path.display(), &json)?;
        refuse_others(&config)?;
        let common = AdapterSettings {
            rank: config.size("r", 8)?,
            alpha: config.positive("lora_alpha", 8.0)?,
            is_rank_stabilized: config.get("use_rslora")?.unwrap_or(false),
            dropout: config.probability("lora_dropout", 0.0)?,
        };
        Ok(Self {
            targets: Targets::read(&config)?,
            head: config.choice(TASK, &TASKS)?.flatten(),
            ranks: exceptions(&config, &json, RANKS, |ranks, key| {
                ranks.count(key, common.rank, MAX_SIZE)
            })?,
            alphas: exceptions(&config, &json, ALPHAS, |alphas, key| {
                alphas.positive(key, common.alpha)
            })?,
            common,
            config,
        })
    }

    /// Returns the settings of the adapter on the module of this full name.
    pub fn of_module(&self, module: &str) -> Result<AdapterSettings> {
        Ok(AdapterSettings {
            rank: first_match(&self.ranks, module)?.unwrap_or(self.common.rank),
            alpha: first_match(&self.alphas, module)?.unwrap_or(self.common.alpha),
            ..self.common
        })
    }
}

/// Refuses each setting that is not implemented, even one of a later PEFT, unless it is switched off.
fn refuse_others(config: &Config) -> Result<()> {
    config.only("peft_type", "LORA")?;
    let start = config.get::<Value>("init_lora_weights")?.unwrap_or(json!(true));
    if !start.is_boolean() && !STARTS.iter().any(|known| start == *known) {
        let known = format!("true, false, {}", STARTS.join(", "));
        return Err(config.not_implemented("init_lora_weights", start, &known));
    }
    let is_other = |key: &&str| !IMPLEMENTED.contains(key) && !WITHOUT_EFFECT.contains(key);
    for key in config.keys().filter(is_other) {
        let value = config.get::<Value>(key)?.unwrap_or(json!(false));
        if ![json!(false), json!([]), json!({})].contains(&value) {
            return Err(config.not_implemented(key, value, "LoRA without it"));
        }
    }
    Ok(())
}

/// Reads the object under `key` in the order of the file, since the first pattern that matches counts.
fn exceptions<T>(
    config: &Config,
    json: &str,
    key: &'static str,
    read_value: impl Fn(&Config, &str) -> Result<T>,
) -> Result<Vec<Exception<T>>> {
    fn members(json: &str) -> BTreeMap<String, &RawValue> {
        serde_json::from_str(json).unwrap_or_default()
    }
    let section = config.section(key)?;
    let object = members(json).get(key).map_or("{}", |object| object.get());
    let mut members = Vec::from_iter(members(object));
    if members.len() > MAX_PATTERNS {
        return Err(config.wrong(format_args!("`{key}` has over {MAX_PATTERNS} entries")));
    }
    // Each value is a slice of the file's text.
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    let exception = |text: &str| {
        let modules = Pattern::end(config, key, text)?;
        Ok(Exception { modules, value: read_value(&section, text)? })
    };
    members.iter().map(|(text, _)| exception(text)).collect()
}

fn first_match<T: Copy>(exceptions: &[Exception<T>], module: &str) -> Result<Option<T>> {
    for exception in exceptions {
        if exception.modules.matches(module)? {
            return Ok(Some(exception.value));
        }
    }
    Ok(None)
}

/// Returns the settings with which PEFT gives these modules these adapters. `others` are the full names
/// of all other modules.
pub(super) fn describe(
    adapters: &BTreeMap<String, AdapterSettings>,
    others: &[String],
) -> Result<Config> {
    let Some(common) = adapters.values().next() else {
        return Err(Error::invalid("the network has no adapters: call `add_adapters` first"));
    };
    // PEFT takes a name for every module whose name ends in it.
    let ends_like_one = |name: &str| {
        name.match_indices('.').any(|(dot, _)| adapters.contains_key(&name[dot + 1..]))
    };
    let anchor = if adapters.keys().any(|name| ends_like_one(name)) { "^" } else { "" };
    let excluded: Vec<_> = others.iter().filter(|name| ends_like_one(name)).cloned().collect();

    let mut ranks = Map::new();
    let mut alphas = Map::new();
    for (module, own) in adapters {
        if own.dropout != common.dropout {
            let problem = "PEFT has one dropout for all adapters: use `Network::save`, or merge";
            return Err(Error::invalid(problem));
        }
        // A file has one switch for all, so an adapter of the other kind gets the alpha of its scale.
        let root = (own.rank as f32).sqrt();
        let alpha = match (own.is_rank_stabilized, common.is_rank_stabilized) {
            (true, false) => own.alpha * root,
            (false, true) => own.alpha / root,
            _ => own.alpha,
        };
        if own.rank != common.rank {
            ranks.insert(format!("{anchor}{module}"), own.rank.into());
        }
        if alpha != common.alpha {
            alphas.insert(format!("{anchor}{module}"), number(alpha));
        }
    }

    let mut config = Config::parse(folder::ADAPTER_CONFIG, "{}")?;
    config.set("peft_type", "LORA");
    config.set("inference_mode", true);
    config.set("r", common.rank);
    config.set("lora_alpha", number(common.alpha));
    config.set("lora_dropout", number(common.dropout));
    config.set("use_rslora", common.is_rank_stabilized);
    config.set(RANKS, ranks);
    config.set(ALPHAS, alphas);
    config.set(TARGETS, Vec::from_iter(adapters.keys().cloned()));
    if !excluded.is_empty() {
        config.set("exclude_modules", excluded);
    }
    Ok(config)
}

/// Returns the task of a network that has this head in Python. PEFT has tasks only for texts.
pub(super) fn task_of(network: &Network, head: Head) -> Option<&'static str> {
    let has_input = |wanted| network.input_names().any(|name| name == wanted);
    let own = TASKS.iter().find(|(_, own)| *own == Some(head)).map(|(name, _)| *name);
    let task = if has_input("decoder_input_ids") { Some(ENCODER_DECODER) } else { own };
    task.filter(|_| has_input("input_ids"))
}

/// Writes the shortest number that reads back as this one, so that 0.1 is not 0.10000000149.
fn number(value: f32) -> Value {
    value.to_string().parse().expect("a finite number is JSON")
}
