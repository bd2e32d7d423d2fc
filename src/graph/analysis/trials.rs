//! Checking a new graph on a few trial shapes, which also shows how each node depends on them.

use std::sync::Arc;

use super::axes::MAX_AXES;
use crate::array::{Shape, ShapePattern};
use crate::error::{Error, Result};
use crate::graph::facts::FreeAxis;
use crate::graph::{BatchUse, Graph};
use crate::layer::Operand;

/// Extents to try on the free axes. A network may need a least size, a greatest size or a multiple
/// of some number, so it passes if it takes any of these.
const TRIAL_EXTENTS: [usize; 14] = [64, 128, 32, 256, 512, 1024, 16, 8, 4, 2, 1, 224, 840, 1680];
/// These come first for an axis that is to differ from the others. None is half of another, so a stride
/// does not make two axes meet.
const UNRELATED_EXTENTS: [usize; 6] = [48, 40, 56, 44, 52, 36];

/// The shape of every node in batches of two and of three rows.
#[derive(Clone)]
struct Trial {
    /// The extent of each free axis.
    extents: Vec<usize>,
    two: Vec<Shape>,
    three: Vec<Shape>,
}

impl Trial {
    fn with_extent(&self, axes: &[usize], extent: usize) -> Vec<usize> {
        let mut extents = self.extents.clone();
        axes.iter().for_each(|&axis| extents[axis] = extent);
        extents
    }
}

impl Graph {
    /// Checks every shape, and gives each node its pattern and its use of the batch.
    pub(crate) fn run_trials(&mut self) -> Result<()> {
        let free_axes = self.wiring.find_free_axes()?;
        Arc::make_mut(&mut self.wiring).free_axes = free_axes;
        let uniform = self.first_trial()?;
        let trial_extents = uniform.extents.clone();
        let trials = self.passed_trials(uniform)?;
        let mut uses = vec![BatchUse::Unbatched; self.wiring.nodes.len()];
        for input in self.wiring.inputs.iter().filter(|input| input.batched) {
            uses[input.node] = BatchUse::RowsApart;
        }
        for (index, node) in self.wiring.nodes.iter().enumerate() {
            let Some(named) = self.layer_of(node) else { continue };
            let reads = |kind| node.inputs.iter().any(|&input| uses[input] == kind);
            let keeps_batch_axis = trials.iter().all(|Trial { two, three, .. }| {
                matches!((&*two[index], &*three[index]), ([2, a @ ..], [3, b @ ..]) if a == b)
            });
            let mut operands = Vec::new();
            node.gather_shapes(&trials[0].two, &mut operands);
            let keeps_rows_apart = keeps_batch_axis
                && named.layer.keeps_rows_apart()
                && !named.layer.mixes_rows(&operands);
            // A slice of a table as long as the batch's sequences is the same for any of its rows.
            let mut roles = node.inputs.iter().zip(named.layer.operands(&operands));
            let lends_shapes = node.inputs.len() <= roles.len()
                && roles.all(|(&input, role)| {
                    uses[input] == BatchUse::Unbatched || matches!(role, Operand::Shape(_))
                });
            let ignores_rows = lends_shapes
                && named.layer.keeps_rows_apart()
                && trials.iter().all(|trial| trial.two[index] == trial.three[index]);
            uses[index] = match (reads(BatchUse::RowsMixed), reads(BatchUse::RowsApart)) {
                (false, false) => BatchUse::Unbatched,
                (false, true) if ignores_rows => BatchUse::Unbatched,
                (false, true) if keeps_rows_apart => BatchUse::RowsApart,
                _ => BatchUse::RowsMixed,
            };
        }

        let wiring = Arc::make_mut(&mut self.wiring);
        wiring.trial_extents = trial_extents;
        for (index, node) in wiring.nodes.iter_mut().enumerate() {
            node.pattern = ShapePattern::exactly(trials[0].two[index]);
            node.batch_use = uses[index];
            for shapes in trials.iter().flat_map(|trial| [&trial.two, &trial.three]) {
                node.pattern.admit(&shapes[index]);
            }
        }
        Ok(())
    }

    /// Returns the trials that passed. In the first, as many free axes as can have extents of their
    /// own, so that equal extents in it are equal for a reason.
    fn passed_trials(&self, uniform: Trial) -> Result<Vec<Trial>> {
        let axes = &self.wiring.free_axes;
        let mut trials = Vec::new();
        let mut groups = Vec::new();

        // Axes without a name vary alone if they can, and otherwise together.
        let mut tied = Vec::new();
        for axis in (0..axes.len()).filter(|&axis| axes[axis].name.is_none()) {
            match (axes.len() <= MAX_AXES).then(|| self.vary(&uniform, &[axis])).flatten() {
                Some(trial) => {
                    trials.push(trial);
                    groups.push(vec![axis]);
                }
                None => tied.push(axis),
            }
        }
        for (axis, FreeAxis { name, .. }) in axes.iter().enumerate() {
            let Some(name) = name else { continue };
            let candidates = [vec![axis], [&[axis], &tied[..]].concat()];
            let varied = |group: Vec<usize>| Some((self.vary(&uniform, &group)?, group));
            let Some((trial, group)) = candidates.into_iter().find_map(varied) else {
                return Err(self.fixed_axis_error(&uniform, axis, name));
            };
            trials.push(trial);
            groups.push(group);
        }
        if !tied.is_empty() {
            trials.extend(self.vary(&uniform, &tied));
            trials.extend(self.uniform_trials().nth(1));
            groups.push(tied);
        }

        let mut sample = uniform.clone();
        for group in groups.iter().skip(1) {
            sample = self.vary(&sample, group).unwrap_or(sample);
        }
        Ok([sample, uniform].into_iter().chain(trials).collect())
    }

    fn trial(&self, extents: Vec<usize>) -> Result<Trial> {
        let two = self.shapes_for(2, &extents)?;
        let three = self.shapes_for(3, &extents)?;
        Ok(Trial { extents, two, three })
    }

    fn uniform_trial(&self, extent: usize) -> Result<Trial> {
        self.trial(vec![extent; self.wiring.free_axes.len()])
    }

    /// Iterates over the trials that pass with one extent on all free axes.
    fn uniform_trials(&self) -> impl Iterator<Item = Trial> {
        TRIAL_EXTENTS.into_iter().flat_map(|extent| self.uniform_trial(extent))
    }

    fn first_trial(&self) -> Result<Trial> {
        if !self.wiring.has_free_axes() {
            return self.trial(Vec::new());
        }
        let first = TRIAL_EXTENTS[0];
        let place = format_args!("with {first} on the free axes");
        let passed = self.uniform_trials().next();
        passed.map_or_else(|| self.uniform_trial(first), Ok).map_err(|error| error.within(place))
    }

    /// Returns a trial that passes with a new extent on these axes, and that of `from` on the others.
    fn vary(&self, from: &Trial, axes: &[usize]) -> Option<Trial> {
        new_extents(from).find_map(|extent| self.trial(from.with_extent(axes, extent)).ok())
    }

    /// Says which layer keeps a named axis from varying.
    fn fixed_axis_error(&self, uniform: &Trial, axis: usize, name: &str) -> Error {
        let problem = format!("axis `{name}` cannot vary apart from the axes of other names");
        let mut trials =
            new_extents(uniform).map(|new| self.trial(uniform.with_extent(&[axis], new)));
        match trials.find_map(Result::err) {
            Some(cause) => cause.within(problem),
            None => Error::invalid(problem),
        }
    }
}

/// Iterates over extents that no axis has in a trial. An extent of 1 would fit anything, by broadcasting.
fn new_extents(trial: &Trial) -> impl Iterator<Item = usize> {
    let all = UNRELATED_EXTENTS.into_iter().chain(TRIAL_EXTENTS);
    all.filter(|extent| *extent > 1 && !trial.extents.contains(extent))
}

#[cfg(test)]
mod tests {
    use crate::layer::Attention;
    use crate::{Network, Shape};

    /// Returns the lengths in the samples of a target, a source, and the mask of each.
    fn sample_lengths(names: &[&str]) -> Vec<usize> {
        let mut graph = Network::graph();
        let [target, source] = ["target", "source"].map(|name| graph.input(name, &[Shape::ANY, 4]));
        let masks = ["target_mask", "source_mask"].map(|name| graph.input(name, &[Shape::ANY]));
        for (input, name) in [target, source, masks[0], masks[1]].into_iter().zip(names) {
            graph.name_axes(input, &[name]);
        }
        let x = graph.add(Attention::new(1).causal(), &[target, target, target, masks[0]]);
        let y = graph.add(Attention::new(1), &[x, source, source, masks[1]]);
        graph.output("y", y);
        let wiring = graph.build().unwrap().graph.wiring;
        wiring.inputs.iter().map(|input| wiring.nodes[input.node].pattern.sample[1]).collect()
    }

    #[test]
    fn lengths_that_vary_apart_differ_in_the_samples() {
        for names in [&["t", "s", "t", "s"][..], &[]] {
            let lengths = sample_lengths(names);
            assert_eq!(lengths[..2], lengths[2..]);
            assert_eq!(lengths[0] != lengths[1], !names.is_empty());
        }
    }
}
