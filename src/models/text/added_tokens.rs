//! The tokens that a model's settings add to its vocabulary, which are never split.

use std::collections::BTreeMap;

use serde::Deserialize;
use tokenizers::AddedToken;

use crate::error::Result;
use crate::models::files::config::Config;
use crate::models::files::side_files::{ADDED_TOKENS, SideFiles};

/// Newer settings list all added tokens under this key, and older ones have two more files for them.
pub(super) const BY_ID: &str = "added_tokens_decoder";
/// transformers adds the tokens of these roles in this order.
pub(super) const ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
const LISTS: [&str; 2] = ["extra_special_tokens", "additional_special_tokens"];

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token, or an object with its `content`")]
enum Token {
    Text(String),
    Described {
        content: String,
        #[serde(default)]
        single_word: bool,
        #[serde(default)]
        lstrip: bool,
        #[serde(default)]
        rstrip: bool,
        #[serde(default)]
        special: bool,
        normalized: Option<bool>,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of tokens")]
enum List {
    Unnamed(Vec<Token>),
    Named(BTreeMap<String, Token>),
}

impl Token {
    fn into_added(self, is_special: bool) -> AddedToken {
        match self {
            Self::Text(content) => AddedToken::from(content, is_special),
            Self::Described { content, single_word, lstrip, rstrip, special, normalized } => {
                let special = special || is_special;
                let normalized = normalized.unwrap_or(!special);
                AddedToken { content, single_word, lstrip, rstrip, normalized, special }
            }
        }
    }
}

/// Returns the text of the token that has a role such as `cls_token`.
pub(super) fn of_role(settings: &Config, role: &str) -> Result<Option<String>> {
    Ok(settings.get::<Token>(role)?.map(|token| token.into_added(true).content))
}

/// Returns the tokens that a tokenizer has yet to be given, in the order of their ids.
pub(super) fn missing(
    tokenizer: &tokenizers::Tokenizer,
    settings: &Config,
    files: &SideFiles,
) -> Result<Vec<AddedToken>> {
    let special = special(settings)?;
    let is_known = |token: &AddedToken| {
        tokenizer.get_added_vocabulary().get_vocab().contains_key(&token.content)
    };
    let mut by_id = BTreeMap::new();
    if let Some(listed) = settings.get::<BTreeMap<String, Token>>(BY_ID)? {
        for (id, token) in listed {
            let no_id = |_| settings.wrong(format_args!("`{BY_ID}` has {id:?} in place of an id"));
            by_id.insert(id.parse::<u32>().map_err(no_id)?, token.into_added(false));
        }
    } else {
        let ids = files.config(ADDED_TOKENS)?;
        for content in ids.keys() {
            let is_special = special.iter().any(|token| token.content == content);
            let token = AddedToken::from(content, is_special);
            by_id.extend(ids.get(content)?.filter(|_| !is_known(&token)).map(|id| (id, token)));
        }
    }
    let mut tokens = Vec::from_iter(by_id.into_values());
    for token in special.into_iter().filter(|token| !is_known(token)) {
        match tokens.iter_mut().find(|listed| listed.content == token.content) {
            Some(listed) => listed.special = true,
            None => tokens.push(token),
        }
    }
    Ok(tokens)
}

fn special(settings: &Config) -> Result<Vec<AddedToken>> {
    let mut tokens = Vec::new();
    for role in ROLES {
        tokens.extend(settings.get::<Token>(role)?);
    }
    for key in LISTS {
        match settings.get(key)? {
            Some(List::Unnamed(list)) => tokens.extend(list),
            Some(List::Named(list)) => tokens.extend(list.into_values()),
            None => {}
        }
    }
    Ok(tokens.into_iter().map(|token| token.into_added(true)).collect())
}
