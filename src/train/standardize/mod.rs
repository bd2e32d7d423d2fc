//! Fitting the mean and deviation of inputs and regression targets.

mod choice;
mod roles;
mod statistics;

use std::sync::Arc;

use choice::{input_columns, target_columns};
use statistics::ColumnStatistics;

use super::cluster::Ranks;
use super::loader::Batch;
use super::problem::Problem;
use super::settings::Settings;
use crate::error::Result;
use crate::graph::{Graph, MAX_CHUNK_ROWS};
use crate::memory::reserve;

/// The rows that are read at once hold about this many values at most.
const VALUES_PER_CHUNK: usize = 1 << 20;

/// Gives a scaling to each input and regression output that has none, from the rows of `problem`.
/// One that has a scaling keeps it, because the weights were trained with it.
pub(super) fn standardize(
    graph: &mut Graph,
    problem: &Problem<'_>,
    settings: &Settings,
    ranks: Ranks,
    notices: &mut Vec<String>,
) -> Result<()> {
    let mut columns = input_columns(graph, problem, settings, notices)?;
    columns.extend(target_columns(problem, settings)?);
    let mut statistics = Vec::new();
    for (columns, field) in columns.into_iter().zip(&problem.loader.fields) {
        let start = |columns| ColumnStatistics::new(columns, field.is_partial);
        statistics.push(columns.map(start).transpose()?);
    }
    if statistics.iter().all(Option::is_none) {
        return Ok(());
    }
    measure(problem, &mut statistics, ranks)?;

    let wiring = Arc::make_mut(&mut graph.wiring);
    let mut scalings = statistics.into_iter().map(|own| own.map(ColumnStatistics::scaling));
    for (input, scaling) in wiring.inputs.iter_mut().zip(&mut scalings) {
        input.scaling = input.scaling.take().or(scaling);
    }
    for (&output, scaling) in problem.loader.outputs.iter().zip(scalings) {
        let Some(scaling) = scaling else { continue };
        let columns: usize = wiring.scaled_extents(wiring.outputs[output].node).iter().product();
        wiring.outputs[output].scaling = Some(scaling.repeated(columns / scaling.mean.len()));
    }
    Ok(())
}

/// Adds the rows of all ranks to the statistics of each field that has some.
fn measure(
    problem: &Problem<'_>,
    moments: &mut [Option<ColumnStatistics>],
    ranks: Ranks,
) -> Result<()> {
    let Problem { loader, threads, .. } = problem;
    let own = loader.data.own_rows().part(ranks.share(loader.data.rows(), 1));
    let widest = loader.fields.iter().map(|field| field.example.elements()).fold(1, usize::max);
    let chunk = VALUES_PER_CHUNK.div_ceil(widest).min(MAX_CHUNK_ROWS);
    let mut batch = Batch::default();
    let mut example = Vec::new();
    for start in (0..own.len()).step_by(chunk) {
        let rows = own.part(start..own.len().min(start + chunk));
        loader.fit_shapes(&mut batch, &rows)?;
        loader.gather(&mut batch, &rows, None, *threads)?;
        for ((moments, field), gathered) in
            moments.iter_mut().zip(&loader.fields).zip(&batch.fields)
        {
            let Some(moments) = moments else { continue };
            for (place, row) in rows.iter().enumerate() {
                let values = gathered.rows(&(place..place + 1));
                let values =
                    if field.trimmed.is_some() { &values[..field.real_len(row)] } else { values };
                example.clear();
                reserve(&mut example, values.len(), "an example")?;
                example.extend(values.iter().map(|&value| f64::from(value)));
                field.read_exact(row, &mut example)?;
                let weight = loader.weights(&batch).map_or(1.0, |weights| weights[place].into());
                moments.add_row(&example, weight);
            }
        }
    }

    moments.iter_mut().flatten().try_for_each(|moments| moments.merge(ranks))
}
