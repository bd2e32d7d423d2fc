//! Appending steps to sequences, whose earlier steps are not computed again.

use std::borrow::BorrowMut;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::chunks::Chunk;
use super::decoder::{Decoder, steps_in_row};
use super::feeds::{Feeds, Port};
use super::sequence::{KeptNode, Source};
use super::{Network, Sequence, Workspace};
use crate::array::{AnyArray, Shape};
use crate::blas::check_library;
use crate::error::{Error, Result};
use crate::graph::{ALL_STEPS, Keep, Request, Supply};
use crate::layer::{Mode, check_positions};
use crate::memory::{collect, lengthen};

/// The new steps in the feeds, followed by the nodes that each sequence keeps.
struct StepsAndSources<'a> {
    feeds: &'a Feeds,
    sources: &'a [Arc<Source>],
}

impl StepsAndSources<'_> {
    /// Returns the shape of an array. A kept node counts as padded to the longest sequence's.
    fn shape(&self, array: usize) -> Result<Shape> {
        let Some(kept) = array.checked_sub(self.feeds.nodes.len()) else {
            return Ok(self.feeds.feeds[array].shape);
        };
        let mut shape = self.sources[0].kept[kept].shape;
        for (place, source) in self.sources.iter().enumerate() {
            let own = source.kept[kept].shape;
            if own.get(2..) != shape.get(2..) {
                let expected = format!("steps like those of {shape}, which the others have");
                return Err(Error::shape(format_args!("sequence {place}"), expected, own));
            }
            if own.get(1) > shape.get(1) {
                shape = own;
            }
        }
        shape.with_extent(0, self.sources.len())
    }
}

impl Supply for StepsAndSources<'_> {
    fn values(&self, array: usize) -> &[f32] {
        if array < self.feeds.nodes.len() { self.feeds.values(array) } else { &[] }
    }

    fn kept(&self, array: usize, sequence: usize) -> Option<&[f32]> {
        let kept = array.checked_sub(self.feeds.nodes.len())?;
        Some(&self.sources[sequence].kept[kept].values)
    }
}

impl Network {
    /// Starts a sequence from the inputs that stay the same for all of its steps, each as a batch of
    /// one. Whatever depends on them alone, such as an encoder and the keys and values of
    /// cross-attention, is computed now and never again.
    ///
    /// One required input must be left out. It takes the steps, in [`advance`](Self::advance) or
    /// [`generate_in`](Self::generate_in).
    pub fn start(
        &self,
        workspace: &mut Workspace,
        inputs: &[(&str, &dyn AnyArray)],
    ) -> Result<Sequence> {
        let wiring = &self.graph.wiring;
        workspace.feeds.bind(wiring, inputs, |name| wiring.input(name).map(Port::Input))?;
        for (feed, &(name, _)) in workspace.feeds.feeds.iter().zip(inputs) {
            let input = &wiring.inputs[wiring.input(name)?];
            if input.batched && feed.rows() != 1 {
                return Err(Error::shape(input, "a batch of one example", feed.shape));
            }
        }
        let mut fixed_inputs = workspace.feeds.nodes.clone();
        fixed_inputs.sort_unstable();
        self.choose_route(&mut workspace.decoder, &fixed_inputs)?;
        workspace.results.want_nodes(wiring, &workspace.decoder.route.kept);
        self.evaluate(workspace, inputs)?;

        let mut kept = Vec::new();
        for result in &workspace.results.results[..workspace.results.nodes.len()] {
            let values = collect(result.values.iter().copied(), "the start of a sequence")?;
            kept.push(KeptNode { shape: result.shape, values });
        }
        let mut sequence = Sequence::new();
        sequence.attach(&self.graph)?;
        sequence.source = Some(Arc::new(Source { inputs: fixed_inputs, kept }));
        Ok(sequence)
    }

    /// Appends row `i` of `x` to sequence `i`, and returns the output at each one's last step: a
    /// language model's (B, V) logits for the next tokens.
    ///
    /// `x` is (B, T, …), or [`Ragged`](crate::data::Ragged) for rows of different lengths. The
    /// sequences may stand at any positions, and they share each product with a weight. The layers at
    /// the end that treat steps alone, such as the head, see only the last steps.
    ///
    /// The network needs one output, and an input whose first extent is [`Shape::ANY`]. Any other
    /// required input goes to [`start`](Self::start). A layer that can see later steps is an error.
    /// So are an empty row, more steps than the network has positions, and a sequence that came from
    /// other weights. After an error every sequence is as it was before.
    pub fn advance<'w>(
        &self,
        workspace: &'w mut Workspace,
        sequences: &mut [impl BorrowMut<Sequence>],
        x: &(impl AnyArray + ?Sized),
    ) -> Result<ArrayView2<'w, f32>> {
        let Some(first) = sequences.first_mut().map(BorrowMut::borrow_mut) else {
            return Err(Error::shape("sequences", "at least one", "none"));
        };
        first.attach(&self.graph).map_err(|error| error.within("sequence 0"))?;
        self.bind_steps(workspace, first.fixed_inputs(), &x)?;
        self.append_steps(workspace, sequences, &x)?;
        Ok(workspace.results.results[0].matrix())
    }

    /// Gives the decoder the route for sequences that were started with these input nodes.
    pub(super) fn choose_route(&self, decoder: &mut Decoder, fixed_inputs: &[usize]) -> Result<()> {
        let wiring = &self.graph.wiring;
        if decoder.graph == Some(wiring.id) && decoder.fixed_inputs == fixed_inputs {
            return Ok(());
        }
        let output = self.sole_output()?;
        let is_left = |&input: &usize| !fixed_inputs.contains(&wiring.inputs[input].node);
        let left: Vec<_> = (0..wiring.required_inputs()).filter(is_left).collect();
        let [place] = left[..] else {
            return Err(Error::invalid(format!(
                "{} inputs are left to take the steps of a sequence: give all but one to `start`",
                left.len()
            )));
        };
        let input = &wiring.inputs[place];
        if !(input.batched && input.example.is_free(0)) {
            let expected =
                "examples whose first extent is `Shape::ANY`, to take any number of steps";
            return Err(Error::shape(input, expected, input.example));
        }
        decoder.route = self.graph.route_to(output.node, fixed_inputs)?;
        decoder.graph = Some(wiring.id);
        decoder.fixed_inputs = fixed_inputs.to_vec();
        decoder.input = place;
        Ok(())
    }

    /// Chooses the route, and binds `x` to the input that takes the steps.
    pub(super) fn bind_steps(
        &self,
        workspace: &mut Workspace,
        fixed_inputs: &[usize],
        x: &dyn AnyArray,
    ) -> Result<()> {
        let Workspace { decoder, feeds, results, .. } = workspace;
        self.choose_route(decoder, fixed_inputs)?;
        results.want_outputs(&self.graph.wiring);
        feeds.bind(&self.graph.wiring, &[("", x)], |_| Ok(Port::Input(decoder.input)))
    }

    /// Appends the rows of `x`, which has been bound, to all of the sequences or to none.
    pub(super) fn append_steps(
        &self,
        workspace: &mut Workspace,
        sequences: &mut [impl BorrowMut<Sequence>],
        x: &dyn AnyArray,
    ) -> Result<()> {
        let decoder = &mut workspace.decoder;
        let rows = workspace.feeds.feeds[0].rows();
        if rows != sequences.len() {
            let expected = format!("a row for each of the {} sequences", sequences.len());
            return Err(Error::shape("input", expected, rows));
        }
        for (row, sequence) in sequences.iter_mut().enumerate() {
            let checked = self.check_sequence(decoder, sequence.borrow_mut(), steps_in_row(x, row));
            checked.map_err(|error| error.within(format_args!("sequence {row}")))?;
        }

        lengthen(&mut decoder.caches, rows);
        decoder.sources.clear();
        for (sequence, cache) in sequences.iter_mut().zip(&mut decoder.caches) {
            let sequence: &mut Sequence = sequence.borrow_mut();
            *cache = std::mem::take(&mut sequence.cache);
            decoder.sources.extend(sequence.source.clone());
        }
        let outcome = self.compute_last_steps(workspace, x);
        workspace.decoder.sources.clear();
        for (row, sequence) in sequences.iter_mut().enumerate() {
            let cache = &mut sequence.borrow_mut().cache;
            *cache = std::mem::take(&mut workspace.decoder.caches[row]);
            match outcome {
                Ok(()) => cache.steps += steps_in_row(x, row),
                Err(_) => cache.truncate(cache.steps),
            }
        }
        outcome
    }

    /// Checks that a sequence can take so many new steps along the decoder's route.
    fn check_sequence(&self, decoder: &Decoder, sequence: &mut Sequence, new: usize) -> Result<()> {
        sequence.attach(&self.graph)?;
        if sequence.fixed_inputs() != decoder.fixed_inputs {
            return Err(Error::invalid("it was started with other inputs than sequence 0"));
        }
        if new == 0 {
            return Err(Error::shape("new steps", "at least one", "none"));
        }
        check_positions(sequence.steps().saturating_add(new), decoder.route.max_steps)
    }

    /// Runs the new steps through the trunk, and each sequence's last step from there to the results.
    fn compute_last_steps(&self, workspace: &mut Workspace, x: &dyn AnyArray) -> Result<()> {
        check_library()?;
        let graph = &self.graph;
        let mode = Mode::evaluation(workspace.thread_limit()?);
        let Workspace { executor, feeds, results, decoder, .. } = workspace;
        let Decoder { route, caches, sources, supplied, last, .. } = decoder;
        let ends = &route.trunk_ends;
        let rows = feeds.feeds[0].rows();
        feeds.copy_all(&graph.wiring, &[("", x)])?;

        supplied.clear();
        supplied.extend(feeds.nodes.iter().chain(&route.kept));
        let supply = StepsAndSources { feeds, sources };
        let request = Request { keep: Keep::Wanted, training: false, supplied, wanted: ends };
        executor.plan(graph, request)?.fit_shapes(graph, |array| supply.shape(array))?;
        let real_steps =
            |node, row| if route.kept.contains(&node) { ALL_STEPS } else { steps_in_row(x, row) };
        executor.forward_cached(graph, &supply, &mode, &real_steps, &mut caches[..rows])?;

        lengthen(last, ends.len());
        for (last, &end) in last.iter_mut().zip(ends) {
            let all_steps = executor.values(&graph.layers, &supply).stored(end).values;
            last.take(x, executor.shape(end), all_steps)?;
        }

        let request = Request { supplied: ends, wanted: &results.nodes, ..request };
        executor.plan(graph, request)?.fit_shapes(graph, |array| Ok(last[array].shape))?;
        executor.forward(graph, last, &mode)?;
        let values = executor.values(&graph.layers, last);
        let chunk = Chunk { values, first_row: 0, all_rows: None };
        self.append_checked(results, &chunk, None)
    }
}
