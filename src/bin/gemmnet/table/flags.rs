//! The flags that say how a table is read. `tune` has them too.

use std::ops::RangeInclusive;

use clap::Args;
use gemmnet::table::{Format, Schema};

#[derive(Args, Default, PartialEq)]
pub struct Reading {
    /// The first row is data; columns are numbered from 1
    #[arg(long)]
    pub no_header: bool,
    /// The character between cells [default: found from the text]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// The decimal mark, . or , [default: found from the text]
    #[arg(long, value_name = "MARK")]
    decimal: Option<char>,
    /// The encoding of the text, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// Reads 01/02/2024 as the first of February [default: found from the text]
    #[arg(long)]
    day_first: bool,
    /// Reads 01/02/2024 as the second of January
    #[arg(long, conflicts_with = "day_first")]
    month_first: bool,
    /// Passes over a line, or over lines such as 1-3
    #[arg(long, value_name = "LINES", value_parser = parse_lines)]
    skip_lines: Vec<RangeInclusive<u64>>,
}

fn parse_lines(text: &str) -> Result<RangeInclusive<u64>, std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..=last.parse()?)
}

impl Reading {
    pub fn applied_to(&self, mut format: Format) -> Format {
        if self.no_header {
            format = format.no_header();
        }
        if self.day_first {
            format = format.day_first();
        }
        if self.month_first {
            format = format.month_first();
        }
        format = self.encoding.iter().fold(format, Format::encoding);
        format = self.delimiter.into_iter().fold(format, Format::delimiter);
        format = self.decimal.into_iter().fold(format, Format::decimal);
        self.skip_lines.iter().cloned().fold(format, Format::skip_lines)
    }
}

#[derive(Args, Default, PartialEq)]
pub struct Spelling {
    /// One more word or number that stands for a missing value
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// Makes a word such as NA an ordinary value
    #[arg(long, value_name = "TEXT")]
    not_missing: Vec<String>,
    /// Keeps apart categories such as `a` and `A`
    #[arg(long)]
    exact_spelling: bool,
}

impl Spelling {
    pub fn applied_to(&self, mut schema: Schema) -> Schema {
        schema = self.missing.iter().map(String::as_str).fold(schema, Schema::missing);
        schema = self.not_missing.iter().map(String::as_str).fold(schema, Schema::not_missing);
        if self.exact_spelling { schema.exact_spelling() } else { schema }
    }
}
