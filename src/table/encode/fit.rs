//! Fits a codebook in two scans. The whole file tells what each column holds, so that no held-out
//! row is refused after training. The training rows alone give its scale or its categories.

use super::binding::Codebook;
use super::categories::ManyCategories;
use super::fitter::Fitter;
use super::variable::Variable;
use crate::error::Result;
use crate::table::infer::columns::Columns;
use crate::table::read::Table;
use crate::table::read::names::Names;
use crate::table::report::{Entry, Findings, Kind};
use crate::table::schema::Schema;
use crate::table::text::{name_key, natural_order, quoted};

/// All columns together may become this many inputs.
const MAX_INPUTS: usize = 200_000;

/// Returns the codebook and the report on it.
pub fn fit_codebook(
    schema: &Schema,
    table: &Table,
    many: ManyCategories,
) -> Result<(Codebook, Findings)> {
    let columns = Columns::new(schema, table)?;
    let target_at = columns.target;
    let mut fitter = Fitter::new(columns, many)?;
    let mut variables: Vec<_> = (0..table.columns().len()).map(|at| fitter.variables(at)).collect();
    let findings = fitter.findings()?;
    let target = variables[target_at].pop().expect("a target without a problem has a variable");
    let mut features = variables.concat();
    // Then the order of a file's columns cannot change the model.
    features.sort_by_cached_key(|feature| {
        (natural_order(&name_key(&feature.name)), feature.name.clone())
    });
    check(table, &features, &findings)?;
    let has_header = table.has_header();
    let file_columns = if has_header { table.columns().len() } else { table.used_columns() };
    let missing = schema.missing.clone();
    let codebook =
        Codebook { features: features.into(), target, missing, file_columns, has_header };
    Ok((codebook, findings))
}

/// Checks that the features can be found again by name, and that they make a network.
fn check(table: &Table, features: &[Variable], findings: &Findings) -> Result<()> {
    let names = features.iter().map(|feature| feature.name.as_str());
    Names::new(table.columns()).each(names).map_err(|problem| table.error(problem))?;
    match features.iter().map(Variable::width).sum() {
        0 => {
            let left_out = findings.columns.iter().filter(|entry| entry.kind == Kind::LeftOut);
            let reason = |entry: &Entry| format!("; {}: {}", quoted(&entry.name), entry.detail);
            let reasons: String = left_out.take(10).map(reason).collect();
            Err(table.error(format!(
                "no column is left to predict from{reasons}; the options `numeric` and `categorical` keep a column"
            )))
        }
        1..=MAX_INPUTS => Ok(()),
        inputs => {
            Err(table.error(format!("the columns make {inputs} inputs; the limit is {MAX_INPUTS}")))
        }
    }
}
