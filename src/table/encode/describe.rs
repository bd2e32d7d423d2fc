//! Describes a column's codings for the report.

use super::variable::Coding;
use crate::table::report::{Kind, in_unit};
use crate::table::text::{listed, rounded};

/// Returns a column's kind and its line in the report.
pub fn describe(codings: &[Coding]) -> (Kind, String) {
    let kind = match codings[0] {
        Coding::Numeric(_) => Kind::Numeric,
        Coding::Categorical(_) | Coding::Embedded(_) => Kind::Categorical,
        Coding::Trend(..) | Coding::Cycle(..) => Kind::Date,
    };
    let details: Vec<_> = codings.iter().map(detail).collect();
    (kind, details.join("; "))
}

fn detail(coding: &Coding) -> String {
    match coding {
        Coding::Numeric(scale) => {
            let mean = rounded(scale.mean);
            let deviation = rounded(scale.deviation);
            match scale.unit.as_str() {
                "" => format!("mean {mean}, deviation {deviation}"),
                unit => format!("mean {mean}, deviation {deviation}, {}", in_unit(unit)),
            }
        }
        Coding::Categorical(vocabulary) => listed(vocabulary.names(), 4),
        Coding::Embedded(vocabulary) => {
            format!("an embedding of {}", listed(vocabulary.names(), 3))
        }
        Coding::Trend(..) => "a trend".to_owned(),
        Coding::Cycle(_, cycle) => format!("the place in the {}", cycle.name()),
    }
}
