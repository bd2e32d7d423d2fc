//! The parameters in a JSON object, of which none may go unread.
//!
//! A value stays a slice of the request until its type is known. As a tree of `Value`s, a request could
//! take a hundred times its size.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::refusal::{Outcome, Refusal};

/// No value that leaves an answer as it is takes more than this.
const MAX_NEUTRAL_BYTES: usize = 256;

pub struct Fields<'a> {
    /// What leads to this object, such as `messages[0].`, or nothing for the whole request.
    prefix: String,
    unread: BTreeMap<String, &'a RawValue>,
}

impl<'a> Fields<'a> {
    pub fn of_body(body: &'a [u8]) -> Outcome<Self> {
        let unread = serde_json::from_slice(body).map_err(|error| match error.is_data() {
            true => Refusal::invalid("the body must be a JSON object"),
            false => Refusal::not_json(&error),
        })?;
        Ok(Self { prefix: String::new(), unread })
    }

    /// Opens an object within a request.
    pub fn of(value: &'a RawValue, name: impl Display) -> Outcome<Self> {
        Ok(Self { unread: parse(value, &name)?, prefix: format!("{name}.") })
    }

    /// Returns a parameter, unless it is absent or `null`.
    pub fn optional<T: Deserialize<'a>>(&mut self, name: &str) -> Outcome<Option<T>> {
        let value = self.unread.remove(name).filter(|value| !is_null(value));
        value.map(|value| parse(value, self.full_name(name))).transpose()
    }

    pub fn required<T: Deserialize<'a>>(&mut self, name: &str) -> Outcome<T> {
        self.optional(name)?.ok_or_else(|| self.refuse(name, "this parameter is required"))
    }

    /// Refuses a parameter unless it has one of the values, in JSON, at which it does nothing.
    pub fn allow_only(&mut self, name: &str, neutral: &[&str]) -> Outcome<()> {
        let Some(value) = self.optional::<&RawValue>(name)? else { return Ok(()) };
        if neutral.iter().any(|neutral| is_same(value.get(), neutral)) {
            return Ok(());
        }
        Err(only_implemented(&neutral.join(" or ")).about(self.full_name(name)))
    }

    /// Passes over parameters that cannot change an answer.
    pub fn skip(&mut self, names: &[&str]) {
        self.unread.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Refuses any parameter that nothing has read, since it may be meant to change the answer.
    pub fn finish(self) -> Outcome<()> {
        match self.unread.iter().find(|(_, value)| !is_null(value)) {
            Some((name, _)) => Err(not_implemented(self.full_name(name))),
            None => Ok(()),
        }
    }

    pub fn refuse(&self, name: &str, problem: impl Display) -> Refusal {
        Refusal::invalid(problem).about(self.full_name(name))
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

pub fn only_implemented(values: &str) -> Refusal {
    Refusal::invalid(format_args!("gemmnet implements only {values}")).code("unsupported_value")
}

pub fn not_implemented(name: impl Display) -> Refusal {
    let refusal = Refusal::invalid("gemmnet does not implement this parameter here");
    refusal.about(name).code("unsupported_parameter")
}

/// Reads a part of a request, which a refusal calls by this name.
pub fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue, name: impl Display) -> Outcome<T> {
    serde_json::from_str(value.get()).map_err(|error| {
        // The line and the column count from the start of the part, and would mislead.
        let message = error.to_string();
        let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
        Refusal::invalid(problem).about(name)
    })
}

/// Returns the items of a list, or the value itself if it is no list. There may be `most` of them.
pub fn one_or_many<'a>(value: &'a RawValue, name: &str, most: usize) -> Outcome<Vec<&'a RawValue>> {
    let items: Vec<_> =
        if value.get().starts_with('[') { parse(value, name)? } else { vec![value] };
    if items.len() > most {
        let problem = format_args!("expected at most {most} items, found {}", items.len());
        return Err(Refusal::invalid(problem).about(name).code("too_many_inputs"));
    }
    Ok(items)
}

fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// Tells whether two pieces of JSON mean the same, as `0` and `0.0` do.
fn is_same(given: &str, neutral: &str) -> bool {
    let read = |json: &str| match json.parse::<f64>() {
        Ok(number) => Some(Value::from(number)),
        Err(_) => serde_json::from_str(json).ok(),
    };
    given.len() <= MAX_NEUTRAL_BYTES && read(given) == read(neutral)
}
