//! Which inputs and targets get a scaling.

use super::roles::{Role, roles_of_nodes};
use crate::error::{Error, Result};
use crate::graph::{Graph, place_of};
use crate::loss::Link;
use crate::train::problem::Problem;
use crate::train::settings::Settings;

/// Returns, for each input that is to be scaled, the number of columns of its scaling.
pub(super) fn input_columns(
    graph: &Graph,
    problem: &Problem<'_>,
    settings: &Settings,
    notices: &mut Vec<String>,
) -> Result<Vec<Option<usize>>> {
    let wiring = &graph.wiring;
    let targets = 0..problem.loader.outputs.len();
    let of_logits =
        targets.filter(|&at| link_of(problem, at).is_some_and(|link| link != Link::Identity));
    let roles = roles_of_nodes(graph, of_logits.map(|target| problem.output(target).node));
    let named = settings.standardized_inputs.as_ref();
    named.into_iter().flatten().try_for_each(|name| wiring.input(name).map(drop))?;

    let mut columns = Vec::new();
    for (input, field) in wiring.inputs.iter().zip(&problem.loader.fields) {
        let is_ragged_mask = field.lengths().is_some_and(|lengths| lengths.is_mask);
        let is_exact =
            is_ragged_mask || input.default.is_some() || roles[input.node] == Role::Exact;
        let is_chosen = match named.map(|names| names.contains(&input.name)) {
            Some(true) if !input.batched => {
                return Err(Error::invalid(format!("{input} has no rows to standardise over")));
            }
            Some(true) if is_exact => {
                return Err(Error::invalid(format!(
                    "{input} holds indices or a mask, and cannot be standardised"
                )));
            }
            Some(is_named) => is_named,
            None if is_exact || !input.batched => false,
            None if roles[input.node] == Role::Mask && input.scaling.is_none() => {
                notices.push(format!(
                    "{input} is taken for a mask and is not standardised; `standardize_inputs` overrules that"
                ));
                false
            }
            None => true,
        };
        let width = wiring.scaled_extents(input.node).iter().product();
        columns.push((is_chosen && input.scaling.is_none()).then_some(width));
    }
    Ok(columns)
}

/// Returns, for each of the data set's targets that is to be scaled, the number of columns to measure.
pub(super) fn target_columns(
    problem: &Problem<'_>,
    settings: &Settings,
) -> Result<Vec<Option<usize>>> {
    let named = settings.standardized_targets.as_ref();
    let targets = 0..problem.loader.data.targets.len();
    for name in named.into_iter().flatten() {
        let known = targets.clone().map(|target| &problem.output(target).name);
        place_of("output with a target", name, known)?;
    }
    let columns_of = |target: usize| {
        let output = problem.output(target);
        if output.scaling.is_some() || problem.loader.is_own_place(target) {
            return Ok(None);
        }
        match (named.map(|names| names.contains(&output.name)), link_of(problem, target)) {
            (Some(true), None) | (Some(true) | None, Some(Link::Identity)) => {
                measured_columns(problem, target).map(Some)
            }
            (Some(false), _) | (None, Some(_)) => Ok(None),
            (Some(true), Some(link)) => Err(Error::invalid(format!(
                "{output} has the link {link:?}, so its targets cannot be standardised"
            ))),
            (None, None) => Err(Error::invalid(format!(
                "`standardize` cannot tell whether the targets of {output} are amounts: implement \
                 `Loss::link` for its loss, with `Link::Identity` for regression, or name the outputs \
                 to scale in `standardize_targets`"
            ))),
        }
    };
    targets.map(columns_of).collect()
}

/// Returns what an output means to its losses or, if they do not say, to the network.
fn link_of(problem: &Problem<'_>, target: usize) -> Option<Link> {
    problem.loader.links[target].or(problem.output(target).link)
}

/// Several outputs for one target, such as its quantiles, all take the scaling of that one column.
fn measured_columns(problem: &Problem<'_>, target: usize) -> Result<usize> {
    let loader = &problem.loader;
    let output = problem.output(target);
    let shape = problem.output_shapes[target];
    let example = loader.fields[loader.target_field(target)].example;
    if example.elements() == shape.shape.examples().1 {
        Ok(loader.wiring.scaled_extents(output.node).iter().product())
    } else if example.elements() == shape.rows_per_example() {
        Ok(1)
    } else {
        let expected = "a target for each value, or one for all classes, to standardise them";
        Err(Error::shape(format_args!("{output}: targets"), expected, example))
    }
}
