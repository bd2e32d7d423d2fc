//! The filter `tojson` of transformers, which is Python's `json.dumps`.
//!
//! Jinja's own escapes `<` and `'` for HTML, which no model has seen in its prompts.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

const MAX_DEPTH: usize = 64;
const MAX_INDENT: usize = 64;

struct Writer<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    is_ascii: bool,
    sorts_keys: bool,
    indent: Option<usize>,
    after_item: String,
    after_key: String,
    json: String,
}

pub(super) fn tojson(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let indent: Option<usize> = options.get("indent")?;
    if indent > Some(MAX_INDENT) {
        return Err(invalid(format!("`indent` may be at most {MAX_INDENT}")));
    }
    let mut writer = Writer {
        state,
        is_ascii: flag("ensure_ascii")?,
        sorts_keys: flag("sort_keys")?,
        indent,
        after_item: if indent.is_some() { "," } else { ", " }.to_owned(),
        after_key: ": ".to_owned(),
        json: String::new(),
    };
    if let Some(separators) = options.get::<Option<Value>>("separators")? {
        writer.after_item = separators.get_item_by_index(0)?.to_string();
        writer.after_key = separators.get_item_by_index(1)?.to_string();
    }
    options.assert_all_used()?;
    writer.write(value, 0)?;
    Ok(writer.json)
}

impl Writer<'_, '_, '_> {
    fn write(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(invalid(format!("JSON may be nested at most {MAX_DEPTH} deep")));
        }
        match value.kind() {
            ValueKind::None => self.push("null"),
            ValueKind::Bool => self.push(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number => self.push(&value.to_string()),
            ValueKind::String => self.write_string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => {
                self.push("[")?;
                self.write_items(value.try_iter()?, depth, |writer, item| {
                    writer.write(&item, depth + 1)
                })?;
                self.push("]")
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sorts_keys {
                    keys.sort();
                }
                self.push("{")?;
                self.write_items(keys.into_iter(), depth, |writer, key| {
                    writer.write_string(&key.to_string())?;
                    writer.push(&writer.after_key.clone())?;
                    writer.write(&value.get_item(&key)?, depth + 1)
                })?;
                self.push("}")
            }
            other => Err(invalid(format!("a value that is {other} has no JSON"))),
        }
    }

    /// Writes what lies between two brackets.
    fn write_items(
        &mut self,
        items: impl Iterator<Item = Value>,
        depth: usize,
        write_item: impl Fn(&mut Self, Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut is_empty = true;
        for item in items {
            if !is_empty {
                self.push(&self.after_item.clone())?;
            }
            is_empty = false;
            self.start_line(depth + 1)?;
            write_item(self, item)?;
        }
        if is_empty { Ok(()) } else { self.start_line(depth) }
    }

    fn start_line(&mut self, depth: usize) -> Result<(), Error> {
        let Some(indent) = self.indent else { return Ok(()) };
        self.push(&format!("\n{}", " ".repeat(indent * depth)))
    }

    fn write_string(&mut self, text: &str) -> Result<(), Error> {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.is_ascii {
            return self.push(&quoted);
        }
        let escaped = quoted.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        self.push(&escaped.collect::<String>())
    }

    /// Pays for each piece, since a small value that holds itself many times has a huge text.
    fn push(&mut self, piece: &str) -> Result<(), Error> {
        self.state.consume_fuel(1 + piece.len() as u64 / 64)?;
        self.json.push_str(piece);
        Ok(())
    }
}

fn invalid(problem: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem)
}
