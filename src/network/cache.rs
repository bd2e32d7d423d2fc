//! Predicting a sequence's next step from its newest ones, with the earlier ones in a cache.

use ndarray::ArrayView2;

use super::chunks::Chunk;
use super::{Network, Workspace};
use crate::array::AnyArray;
use crate::blas::check_library;
use crate::error::{Error, Result};
use crate::graph::{GraphId, Keep, Request, Route, Supply};
use crate::layer::Mode;
use crate::memory::Buffer;
use crate::param::Revision;

/// What the steps in a workspace's cache came from.
#[derive(Clone, Debug, Default)]
pub(super) struct CachedRun {
    pub steps: usize,
    rows: usize,
    route: Option<(GraphId, Route)>,
    revisions: Vec<Revision>,
    /// The values of the route's trunk at the last step.
    last: Buffer,
}

impl Supply for Buffer {
    fn values(&self, _array: usize) -> &[f32] {
        self.values()
    }
}

impl Workspace {
    /// Returns how many steps [`Network::predict_next`] has seen since the cache was last cleared.
    pub fn cached_steps(&self) -> usize {
        self.run.steps
    }

    /// Forgets the steps that [`Network::predict_next`] has seen, so that a new sequence can start.
    pub fn clear_cache(&mut self) {
        self.run.steps = 0;
        self.executor.clear_caches();
    }
}

/// Refuses ragged rows, because the last step of a shorter one would be padding.
fn check_equal_lengths(x: &dyn AnyArray) -> Result<()> {
    let Some(lengths) = x.lengths() else { return Ok(()) };
    let steps = x.extents()[1];
    match (0..x.extents()[0]).find(|&row| lengths.of(row) != steps) {
        Some(row) => {
            let expected = format!("{steps} steps, as the longest row has");
            Err(Error::shape(format_args!("input, row {row}"), expected, lengths.of(row)))
        }
        None => Ok(()),
    }
}

impl Network {
    /// Appends the steps of `x`, which is (B, T, …), to the sequences in the workspace's cache, and returns
    /// the output at the last step: a language model's (B, V) logits for the next token.
    ///
    /// Attention keeps its keys and values, and a recurrent layer its state, so earlier steps are not
    /// computed again. The layers at the end that treat steps alone, such as the head, see only the last.
    ///
    /// The network needs one output, and one input whose first extent is [`Shape::ANY`](crate::Shape::ANY). A layer that can
    /// see later steps is an error. So are rows of different lengths, more steps than it has positions,
    /// and a cache that holds steps of other weights or of another number of rows. After an error the
    /// cache is empty.
    pub fn predict_next<'w>(
        &self,
        workspace: &'w mut Workspace,
        x: &(impl AnyArray + ?Sized),
    ) -> Result<ArrayView2<'w, f32>> {
        match self.append_steps(workspace, &x) {
            Ok(()) => Ok(workspace.results.results[0].matrix()),
            Err(error) => {
                workspace.clear_cache();
                Err(error)
            }
        }
    }

    /// Returns the route to the only output, which the workspace remembers.
    pub(super) fn route(&self, workspace: &mut Workspace) -> Result<Route> {
        let wiring = &self.graph.wiring;
        if let Some((_, route)) = workspace.run.route.filter(|&(graph, _)| graph == wiring.id) {
            return Ok(route);
        }
        let (output, input) = (self.sole_output()?, &wiring.inputs[0]);
        if !(input.batched && input.example.is_free(0)) {
            let expected =
                "examples whose first extent is `Shape::ANY`, to take any number of steps";
            return Err(Error::shape(input, expected, input.example));
        }
        let route = self.graph.route_to(output.node)?;
        workspace.run.route = Some((wiring.id, route));
        workspace.run.revisions.clear();
        Ok(route)
    }

    fn append_steps(&self, workspace: &mut Workspace, x: &dyn AnyArray) -> Result<()> {
        let (graph, wiring, arrays) = (&self.graph, &*self.graph.wiring, &[("", x)]);
        check_library()?;
        let (Route { trunk, .. }, threads) = (self.route(workspace)?, workspace.thread_limit()?);
        self.bind_sole_input(workspace, x)?;
        check_equal_lengths(x)?;
        let Workspace { executor, feeds, results, run, .. } = workspace;
        let (rows, steps) = (feeds.feeds[0].shape[0], feeds.feeds[0].shape[1]);
        self.check_run(run, rows)?;
        feeds.copy_all(wiring, arrays)?;

        let request = Request {
            keep: Keep::Wanted,
            training: false,
            supplied: &feeds.nodes,
            wanted: &[trunk],
        };
        executor.plan(graph, request)?.fit_shapes(graph, |array| Ok(feeds.feeds[array].shape))?;
        executor.forward(graph, feeds, &Mode { uses_cache: true, ..Mode::evaluation(threads) })?;
        run.steps += steps;

        let all = executor.values(&graph.layers, feeds).of(trunk);
        let shape = all.shape.with_extent(1, 1)?;
        let (len, last) = (shape.examples().1, run.last.resize(shape.elements(), "the last step")?);
        for row in 0..rows {
            last[row * len..][..len]
                .copy_from_slice(&all.values[((row + 1) * steps - 1) * len..][..len]);
        }
        let request = Request { supplied: &[trunk], wanted: &results.nodes, ..request };
        executor.plan(graph, request)?.fit_shapes(graph, |_| Ok(shape))?;
        executor.forward(graph, &run.last, &Mode::evaluation(threads))?;
        let values = executor.values(&graph.layers, &run.last);
        self.append_checked(
            results,
            &Chunk { values, first_row: 0, all_rows: None, allows_infinity: false },
            None,
        )
    }

    /// Checks that so many rows of this network go on from the steps in the cache, if there are any.
    fn check_run(&self, run: &mut CachedRun, rows: usize) -> Result<()> {
        let revisions = || self.graph.params().map(|param| param.revision);
        if run.steps == 0 {
            run.rows = rows;
            run.revisions.clear();
            run.revisions.extend(revisions());
        }
        if rows != run.rows {
            return Err(Error::shape(
                "input",
                format!("{} rows, as the cache has", run.rows),
                rows,
            ));
        }
        match revisions().eq(run.revisions.iter().copied()) {
            true => Ok(()),
            false => Err(Error::invalid(
                "the cache holds steps of other weights: call `clear_cache` first",
            )),
        }
    }
}
