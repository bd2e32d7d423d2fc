//! Checking the data that is in memory before the first step, so that nothing fails in mid-epoch.

use super::{Problem, no_weight};
use crate::array::indices;
use crate::data::for_chunks;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::kernels::each;
use crate::loss::{Link, Targets};
use crate::memory::Buffer;
use crate::threads::Threads;
use crate::train::objective::Term;

impl Problem<'_> {
    /// Checks every target and every embedding index.
    pub(super) fn check_data(&self, graph: &Graph) -> Result<()> {
        for term in &self.terms {
            let output = self.output(term.target);
            self.check_axes(term.target).map_err(|error| error.within(output))?;
            if output.scaling.is_none() {
                self.check_targets(term).map_err(|error| error.within(output))?;
            }
        }
        let index_counts = graph.index_counts();
        for (field, input) in self.loader.wiring.inputs.iter().enumerate() {
            if let Some(count) = index_counts[input.node] {
                self.check_indices(field, count).map_err(|error| error.within(input))?;
            }
        }
        Ok(())
    }

    /// Checks that an input which is in memory holds indices below `count`.
    fn check_indices(&self, input: usize, count: usize) -> Result<()> {
        let field = &self.loader.fields[input];
        if let Some(fixed) = &field.fixed {
            return indices::check(fixed.values.values(), fixed.shape.examples().1, count);
        }
        let Some(array) = field.array.filter(|array| array.is_in_memory()) else { return Ok(()) };
        let mut exact = Buffer::default();
        for_chunks(array, self.loader.data.own_rows(), |rows, rounded| {
            let mut values = rounded;
            if self.loader.wiring.inputs[input].holds_long_indices() {
                field.read(rows.clone(), None, exact.resize(values.len(), "the indices")?)?;
                values = exact.values();
            }
            let checked = indices::check(values, values.len() / rows.len(), count);
            checked.map_err(|error| error.map_row(|row| rows.get(row)))
        })
    }

    /// Finds out now, and not after the first epoch, that no row in memory has a weight.
    pub fn check_some_weight(&self) -> Result<()> {
        let data = self.loader.data;
        let Some(weights) = data.weights.as_deref().filter(|_| data.source.is_none()) else {
            return Ok(());
        };
        let mut has_weight = false;
        for_chunks(weights, data.own_rows(), |_, weights| {
            has_weight |= weights.iter().any(|&weight| weight != 0.0);
            Ok(())
        })?;
        if has_weight { Ok(()) } else { Err(no_weight()) }
    }

    /// Refuses targets that would fill their output in the wrong order.
    fn check_axes(&self, target: usize) -> Result<()> {
        let field = &self.loader.fields[self.loader.target_field(target)];
        let output = self.output_shapes[target];
        if field.lengths().is_some_and(|lengths| !output.lies_as_rows(lengths.step_len)) {
            return Err(Error::invalid(
                "`Ragged` targets have their positions before their values, and the output of a \
                 convolution after them: end the network with a `Permute`",
            ));
        }
        output.check_axis_order(&field.example)
    }

    fn check_targets(&self, term: &Term<'_>) -> Result<()> {
        let place = self.loader.target_field(term.target);
        let field = &self.loader.fields[place];
        let output = self.output_shapes[term.target];
        let loss = &*term.objective.loss;
        let may_be_flattened = loss.link() == Some(Link::Softmax)
            && output.rows_per_example() == 1
            && field.example.len() > 1;
        let mut copy = Buffer::default();
        self.visit(place, |rows, values| {
            let mut shape = output.shape;
            if !shape.is_empty() {
                shape = shape.with_extent(0, rows)?;
            }
            // Each chunk of such targets comes padded to its own longest.
            if let Some(lengths) = field.lengths().filter(|_| shape.len() > 1) {
                let position_axis = if output.class_axis == 1 && shape.len() > 2 { 2 } else { 1 };
                shape = shape.with_extent(position_axis, values.len() / rows / lengths.step_len)?;
            }
            let seen = self.seen_output(term, shape, rows)?;
            let targets = Targets::new(seen, values, None, &mut copy, Threads::ONE)?;
            loss.check(&targets)?;
            if may_be_flattened { targets.check_not_flattened() } else { Ok(()) }
        })
    }

    /// Shows `check` the number of rows and the values of each chunk of a field that is in memory.
    /// A missing value is shown as 0, as it is to the loss.
    fn visit(
        &self,
        field: usize,
        mut check: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let field = &self.loader.fields[field];
        let Some(array) = field.array.filter(|array| array.is_in_memory()) else { return Ok(()) };
        let mut filled_in = Buffer::default();
        for_chunks(array, self.loader.data.own_rows(), |rows, given| {
            let mut values = given;
            if field.is_partial {
                let known = filled_in.resize(values.len(), "a copy of the targets")?;
                each!(known, [values] => if values.is_nan() { 0.0 } else { values });
                values = filled_in.values();
            }
            check(rows.len(), values).map_err(|error| error.map_row(|row| rows.get(row)))
        })
    }
}
