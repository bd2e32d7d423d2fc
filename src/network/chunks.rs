//! Evaluating the wanted nodes a chunk of rows at a time.

use super::chunking::Chunking;
use super::feeds::NamedArrays;
use super::results::Results;
use super::{Network, Workspace};
use crate::blas::{Permit, check_library};
use crate::error::{Error, Result};
use crate::graph::{ALL_STEPS, Keep, Request, Values};
use crate::kernels::first_non_finite;
use crate::layer::Mode;

/// A sweep of fewer multiplications would use no second thread.
const MAX_WORK_UNDER_ONE_PERMIT: u64 = 50_000;

/// The values of the wanted nodes for some consecutive rows.
pub(super) struct Chunk<'a> {
    pub values: Values<'a>,
    pub first_row: usize,
    /// The number of rows of all chunks together, unless this is the only one.
    pub all_rows: Option<usize>,
}

impl Network {
    /// Fills the workspace's results from the arrays that its feeds are bound to.
    #[inline]
    pub(super) fn evaluate(
        &self,
        workspace: &mut Workspace,
        arrays: NamedArrays<'_>,
    ) -> Result<()> {
        self.for_chunks(workspace, arrays, |results, chunk| {
            self.append_checked(results, &chunk, chunk.all_rows)
        })
    }

    /// Appends a chunk to results that will hold `all_rows`, and checks that it did not overflow.
    #[inline]
    pub(super) fn append_checked(
        &self,
        results: &mut Results,
        chunk: &Chunk<'_>,
        all_rows: Option<usize>,
    ) -> Result<()> {
        results.append(&self.graph.wiring, chunk.values, all_rows)?;
        for (result, &node) in results.results.iter().zip(&results.nodes) {
            let values = result.last_chunk();
            let is_fault = |value: &f32| {
                value.is_nan() || value.is_infinite() && !chunk.values.allows_infinity()
            };
            if let Some(at) =
                first_non_finite(values).and_then(|_| values.iter().position(is_fault))
            {
                let width = result.shape.examples().1;
                return Err(self.overflow(
                    node,
                    (chunk.first_row + at / width, at % width),
                    values[at],
                ));
            }
        }
        Ok(())
    }

    #[cold]
    fn overflow(&self, node: usize, place: (usize, usize), value: f32) -> Error {
        let wiring = &self.graph.wiring;
        let output = wiring.outputs.iter().find(|output| output.node == node);
        let subject = output.map_or_else(|| wiring.nodes[node].to_string(), ToString::to_string);
        let cause = match self.params().find(|(_, param)| !param.is_finite()) {
            Some((name, _)) => format!("`{name}` is not finite"),
            None => "the input is so large that f32 overflows, or a layer of your own gave this"
                .to_owned(),
        };
        Error::value(subject, place, format_args!("a number ({cause})"), value)
    }

    /// Shows `visit` each chunk. Where rows affect each other, the whole batch is one chunk.
    pub(super) fn for_chunks(
        &self,
        workspace: &mut Workspace,
        arrays: NamedArrays<'_>,
        mut visit: impl FnMut(&mut Results, Chunk<'_>) -> Result<()>,
    ) -> Result<()> {
        let graph = &self.graph;
        let wiring = &*self.graph.wiring;
        check_library()?;
        let mode = Mode::evaluation(workspace.thread_limit()?);
        let Workspace { executor, chooser, feeds, results, .. } = workspace;
        let supplied = &feeds.nodes[..];
        let wanted = &results.nodes[..];
        let plan = executor
            .plan(graph, Request { keep: Keep::Wanted, training: false, supplied, wanted })?;

        let chunking = Chunking::new(graph, arrays, plan, feeds, results)?;
        let all_rows = chunking.all_rows;

        let mut first_row = 0;
        loop {
            let plan = executor.current_plan();
            let span = chunking.fit_chunk(plan, feeds, results, first_row)?;
            for (place, (feed, &node)) in feeds.feeds.iter_mut().zip(&feeds.nodes).enumerate() {
                if plan.needs(node) {
                    let rows = span.clone().filter(|_| chunking.has_rows(node));
                    let rows = rows.unwrap_or(0..feed.rows());
                    match arrays.get(place) {
                        Some((_, array)) => feed.lend(wiring, *array, rows, mode.threads)?,
                        None => feed.fill(wiring, arrays, rows)?,
                    }
                }
            }
            let supply = feeds.supply(arrays);
            let work = executor.current_plan().work();
            let is_brief =
                work < MAX_WORK_UNDER_ONE_PERMIT && executor.current_plan().only_computes();
            let real_steps = |node: usize, row: usize| {
                let place = feeds.nodes.iter().position(|&supplied| supplied == node);
                let Some(place) = place else { return 0 };
                let lengths = feeds.feeds[place].lengths(arrays);
                lengths.map_or(ALL_STEPS, |lengths| lengths.of(first_row + row))
            };
            let mut forward =
                |mode: &Mode| executor.forward_packed(graph, &supply, mode, &real_steps);
            // Asking for a permit for each product would be a noticeable part of so little work.
            let outcome = if is_brief {
                Permit::hold(|| forward(&mode))
            } else {
                chooser.run(mode.threads, work, |threads| forward(&Mode { threads, ..mode }))
            };
            outcome.map_err(|error| error.map_row(|row| first_row + row))?;
            visit(
                results,
                Chunk { values: executor.values(&graph.layers, &supply), first_row, all_rows },
            )?;
            match span {
                Some(span) if Some(span.end) != all_rows => first_row = span.end,
                _ => return Ok(()),
            }
        }
    }
}
