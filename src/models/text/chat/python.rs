//! Jinja as transformers sets it up in Python, for which templates are written.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::json::tojson;

/// Macros may call each other this deep, for which the stack of any thread has room.
const MAX_RECURSION: usize = 100;

/// A template has refused its messages with `raise_exception`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

pub(super) fn environment() -> Environment<'static> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    let mut environment = Environment::new();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", tojson);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", strftime_now);
    // Templates ask this of `tools`, and Python cannot iterate over `None`.
    environment
        .add_test("iterable", |x: &Value| x.kind() != ValueKind::None && x.try_iter().is_ok());
    environment
}

/// Gives a template plain line ends, as Jinja does, and makes transformers' own block `generation`
/// one that always runs.
pub(super) fn adapt(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let tags = source.split_inclusive("{%").map(|part| {
        let inside = part.split_once("%}").map_or("", |(inside, _)| inside);
        match inside.trim_matches(|c: char| c.is_whitespace() || c == '-' || c == '+') {
            "generation" => part.replacen("generation", "if true", 1),
            "endgeneration" => part.replacen("endgeneration", "endif", 1),
            _ => part.to_owned(),
        }
    });
    tags.collect()
}

/// Returns what a template gave to `raise_exception`, if that is why it failed.
pub(super) fn reason_for_refusal(error: &Error) -> Option<&str> {
    let refusal: &Refusal = std::error::Error::source(error)?.downcast_ref()?;
    Some(&refusal.0)
}

fn raise_exception(reason: String) -> Result<Value, Error> {
    Err(Error::from(ErrorKind::InvalidOperation).with_source(Refusal(reason)))
}

/// Formats the present time in UTC.
fn strftime_now(format: &str) -> Result<String, Error> {
    jiff::fmt::strtime::format(format, jiff::Timestamp::now())
        .map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))
}
