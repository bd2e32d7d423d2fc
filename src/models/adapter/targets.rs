//! Which modules PEFT gives an adapter.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::error::Result;
use crate::models::files::config::Config;

pub(super) const TARGETS: &str = "target_modules";
pub(super) const WHOLE_MODULES: &str = "modules_to_save";

pub(super) struct Targets {
    /// There is no list where PEFT is left to choose, and then the tensors show what it chose.
    chosen: Option<Vec<Pattern>>,
    excluded: Vec<Pattern>,
    /// The modules that are saved whole, and so take no adapter.
    whole: Vec<String>,
    /// The numbers of the blocks that take adapters, or none if all do.
    blocks: Vec<usize>,
    /// What the list of blocks may be called, or nothing for any name.
    block_lists: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected one value or a list")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl Targets {
    pub fn read(config: &Config) -> Result<Self> {
        let is_all =
            |name: Option<String>| name.is_some_and(|n| n.eq_ignore_ascii_case("all-linear"));
        let chosen = match config.get(TARGETS).is_ok_and(is_all) {
            true => None,
            false => patterns(config, TARGETS)?,
        };
        let block_lists = list::<String>(config, "layers_pattern")?;
        let block_lists =
            block_lists.iter().map(|text| Pattern::end(config, "layers_pattern", text));
        Ok(Self {
            chosen,
            excluded: patterns(config, "exclude_modules")?.unwrap_or_default(),
            whole: list(config, WHOLE_MODULES)?,
            blocks: list(config, "layers_to_transform")?,
            block_lists: block_lists.collect::<Result<_>>()?,
        })
    }

    /// Tells whether the module of this full name takes an adapter, if the settings decide that.
    pub fn includes(&self, module: &str) -> Result<Option<bool>> {
        let dotted = format!(".{module}.");
        let is_whole = self.whole.iter().any(|whole| dotted.contains(&format!(".{whole}.")));
        if is_whole || any_matches(&self.excluded, module)? {
            return Ok(Some(false));
        }
        let Some(chosen) = &self.chosen else { return Ok(None) };
        // A module that is listed by its full name is taken whatever block it is in.
        let is_listed = chosen.iter().any(|own| matches!(own, Pattern::End(end) if end == module));
        Ok(Some(is_listed || any_matches(chosen, module)? && self.takes_block_of(module)?))
    }

    fn takes_block_of(&self, module: &str) -> Result<bool> {
        if self.blocks.is_empty() {
            return Ok(true);
        }
        // PEFT takes the last number that has two parts of the name before it and one after it.
        let parts: Vec<_> = module.split('.').collect();
        for place in (2..parts.len() - 1).rev() {
            if let Ok(block) = parts[place].parse()
                && (self.block_lists.is_empty()
                    || any_matches(&self.block_lists, &parts[1..place].join("."))?)
            {
                return Ok(self.blocks.contains(&block));
            }
        }
        Ok(false)
    }
}

/// Reads a regular expression for whole names, or a list of the ends of names.
fn patterns(config: &Config, key: &'static str) -> Result<Option<Vec<Pattern>>> {
    Ok(match config.get::<OneOrMany<String>>(key)? {
        Some(OneOrMany::One(text)) => Some(vec![Pattern::whole(config, key, &text)?]),
        Some(OneOrMany::Many(ends)) => Some(ends.into_iter().map(Pattern::End).collect()),
        None => None,
    })
}

fn list<T: for<'de> Deserialize<'de>>(config: &Config, key: &str) -> Result<Vec<T>> {
    Ok(match config.get(key)? {
        Some(OneOrMany::One(value)) => vec![value],
        Some(OneOrMany::Many(values)) => values,
        None => Vec::new(),
    })
}

fn any_matches(patterns: &[Pattern], name: &str) -> Result<bool> {
    patterns.iter().try_fold(false, |found, pattern| Ok(found || pattern.matches(name)?))
}
