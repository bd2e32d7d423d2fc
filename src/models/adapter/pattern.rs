//! The regular expressions by which PEFT's settings choose modules.

use crate::error::Result;
use crate::models::files::config::Config;
use crate::network::ends_in;

/// Tells the names of some modules from all others.
pub(super) enum Pattern {
    /// It is this name.
    Whole(String),
    /// It is this name, or ends in a dot and this name.
    End(String),
    #[cfg(feature = "tokenizers")]
    Expression { expression: fancy_regex::Regex, key: &'static str },
}

impl Pattern {
    /// Reads an expression, found under `key`, that must match all of a name.
    pub fn whole(config: &Config, key: &'static str, text: &str) -> Result<Self> {
        match is_plain(text) {
            true => Ok(Self::Whole(text.to_owned())),
            false => Self::compile(config, key, &format!("^(?:{text})$")),
        }
    }

    /// Reads an expression, found under `key`, that must match all of a name or all after some dot.
    pub fn end(config: &Config, key: &'static str, text: &str) -> Result<Self> {
        match text.strip_prefix('^') {
            Some(name) if is_plain(name) => Ok(Self::Whole(name.to_owned())),
            _ if is_plain(text) => Ok(Self::End(text.to_owned())),
            _ => Self::compile(config, key, &format!(r"^(?:.*\.)?(?:{text})$")),
        }
    }

    pub fn matches(&self, name: &str) -> Result<bool> {
        match self {
            Self::Whole(whole) => Ok(name == whole),
            Self::End(end) => Ok(ends_in(name, end)),
            #[cfg(feature = "tokenizers")]
            Self::Expression { expression, key } => expression.is_match(name).map_err(|cause| {
                crate::Error::invalid(format!("the adapter's `{key}` fails on `{name}`: {cause}"))
            }),
        }
    }

    #[cfg(feature = "tokenizers")]
    fn compile(config: &Config, key: &'static str, text: &str) -> Result<Self> {
        match fancy_regex::Regex::new(text) {
            Ok(expression) => Ok(Self::Expression { expression, key }),
            Err(cause) => Err(config.wrong(format_args!("`{key}`: {cause}"))),
        }
    }

    #[cfg(not(feature = "tokenizers"))]
    fn compile(config: &Config, key: &'static str, _text: &str) -> Result<Self> {
        let problem = "holds a regular expression, which needs the feature `tokenizers`";
        Err(config.wrong(format_args!("`{key}` {problem}")))
    }
}

/// Tells whether a text is just a name, in which a dot stands for itself.
fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}
