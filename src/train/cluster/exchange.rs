//! Adding up the ranks' gradients.
//!
//! Small parameters are summed in one message, and every rank updates all of them. A large one is
//! split: each rank sums and updates only its own part, and then the ranks join the new weights. That
//! moves the bytes that an all-reduce would, and divides the optimizer's work by the number of ranks.
//! Of a table, the rows that any rank looked up are summed with the small parameters.

use std::ops::Range;

use super::ranks::{LONGEST_MESSAGE, Ranks, World, part_of};
use crate::error::Result;
use crate::graph::Graph;
use crate::kernels::{add_rows, first_non_finite, sum_of_squares};
use crate::memory::{Buffer, Sink};
use crate::optim::{Gradient, Optimizer, Sealed};
use crate::param::{Gradients, ParamGradient};
use crate::threads::Threads;
use crate::train::problem::StepMemory;

/// A part of fewer values is not worth a message of its own.
const SHORTEST_PART: usize = 1 << 14;

/// The ranks that share the training, and what they need to exchange their gradients.
#[derive(Default)]
pub(in crate::train) struct Cluster {
    pub ranks: Ranks,
    /// This rank's part of each parameter that is split. A process on its own has no entries.
    parts: Vec<Option<Range<usize>>>,
    /// Only this rank's parts of the optimizer's moments are up to date.
    moments_are_split: bool,
    /// The sum of the squares of each gradient, over all ranks' parts.
    squares: Vec<f64>,
    sent: Buffer,
    received: Buffer,
}

impl Cluster {
    /// Returns the stored gradient of a parameter, or the part of it that this rank has the sum of.
    pub fn gradient<'g>(&self, index: usize, gradient: &'g ParamGradient) -> Gradient<'g> {
        match self.parts.get(index) {
            Some(Some(part)) if gradient.writers > 0 => Gradient::Part(gradient, part.clone()),
            _ => Gradient::Stored(gradient),
        }
    }

    /// Returns the first parameter whose gradient is not finite.
    pub fn first_non_finite(&self, gradients: &Gradients) -> Option<usize> {
        let broken =
            |gradient: &ParamGradient| gradient.written().and_then(first_non_finite).is_some();
        match self.parts.is_empty() {
            true => gradients.params.iter().position(broken),
            false => self.squares.iter().position(|squares| !squares.is_finite()),
        }
    }

    pub fn norm(&self, gradients: &Gradients) -> f64 {
        if self.parts.is_empty() {
            return gradients.norm();
        }
        let learned =
            gradients.params.iter().zip(&self.squares).filter(|(gradient, _)| gradient.is_learned);
        learned.map(|(_, squares)| squares).sum::<f64>().sqrt()
    }

    fn sum_small(&mut self, world: &dyn World, gradients: &mut [ParamGradient]) {
        let small = gradients.iter_mut().zip(&self.parts).filter(|(_, part)| part.is_none());
        let small: Vec<_> = small.filter_map(|(gradient, _)| gradient.written_mut()).collect();
        let len = small.iter().map(|values| values.len()).sum();
        let sent = &mut self.sent.values_mut()[..len];
        let sums = &mut self.received.values_mut()[..len];
        let mut start = 0;
        for values in &small {
            sent[start..][..values.len()].copy_from_slice(values);
            start += values.len();
        }
        world.sum_values(sent, sums);
        for values in small.into_iter().rev() {
            start -= values.len();
            values.copy_from_slice(&sums[start..][..values.len()]);
        }
    }

    fn sum_own_parts(&mut self, world: &dyn World, gradients: &mut [ParamGradient]) {
        for (gradient, part) in gradients.iter_mut().zip(&self.parts) {
            let (Some(values), Some(part)) = (gradient.written_mut(), part) else { continue };
            let received = &mut self.received.values_mut()[..part.len()];
            for (to, from) in partners(world) {
                world.send_receive(
                    &values[part_of(values.len(), to, world.count())],
                    to,
                    received,
                    from,
                );
                add_rows(Threads::ONE, &mut values[part.clone()], received);
            }
        }
    }

    /// Gives every rank all ranks' parts of an array of parameter number `index`, if that is split.
    /// Unlike the `mpi` crate's all-gather, this works in place.
    fn join(&self, world: &dyn World, index: usize, values: Option<&mut [f32]>) {
        let Some(part) = &self.parts[index] else { return };
        let values = values.expect("the optimizer made it row-major");
        for (to, from) in partners(world) {
            let parts = [part.clone(), part_of(values.len(), from, world.count())];
            let [own, theirs] = values.get_disjoint_mut(parts).expect("parts do not overlap");
            world.send_receive(own, to, theirs, from);
        }
    }
}

/// Yields whom to send to and whom to receive from, in rounds that keep every link busy both ways.
fn partners(world: &dyn World) -> impl Iterator<Item = (usize, usize)> {
    let rank = world.rank();
    let count = world.count();
    (1..count).map(move |distance| ((rank + distance) % count, (rank + count - distance) % count))
}

impl Cluster {
    /// Chooses the parameters to split, before the first step. A user's optimizer is shown whole
    /// parameters, so none is split for it.
    pub fn plan_exchange(&mut self, graph: &Graph, optimizer: &dyn Optimizer) {
        self.parts.clear();
        let Some(world) = self.ranks.several() else { return };
        let worth_splitting = SHORTEST_PART * world.count()..=LONGEST_MESSAGE;
        self.parts.extend(graph.params().zip(&graph.wiring.is_table).map(|(param, is_table)| {
            let len = param.len();
            let splits = optimizer.is_elementwise(Sealed) && param.is_trainable() && !is_table;
            (splits && worth_splitting.contains(&len))
                .then(|| part_of(len, world.rank(), world.count()))
        }));
    }

    /// Sums the losses and the gradients over the ranks, after the backward passes.
    pub fn sum_step(&mut self, memory: &mut StepMemory) -> Result<()> {
        let Some(world) = self.ranks.several() else { return Ok(()) };
        let gradients = &mut memory.gradients.params;
        gradients.iter_mut().try_for_each(|gradient| self.align_rows(gradient))?;
        self.reserve(gradients)?;
        // Running statistics are means over the passes of all ranks, which `writers` counts.
        let mut writers: Vec<_> = gradients.iter().map(|own| f64::from(own.writers)).collect();
        let mut multiplications = memory.multiplications as f64;
        let losses = memory.losses.iter_mut().map(|loss| &mut loss.sum);
        let losses = losses.chain(&mut memory.plain_sums);
        self.ranks.sum(losses.chain(&mut writers).chain([&mut multiplications]))?;
        memory.multiplications = multiplications as u64;
        for (gradient, writers) in gradients.iter_mut().zip(writers) {
            if gradient.writers == 0 && writers > 0.0 {
                gradient.sink().map(Sink::into_sum);
            }
            gradient.writers = writers as u32;
        }

        self.sum_small(world, gradients);
        self.sum_own_parts(world, gradients);

        let own_squares = |gradient: &ParamGradient| {
            let values = gradient.written().unwrap_or_default();
            sum_of_squares(&values[part_of(values.len(), world.rank(), world.count())])
        };
        let own: Vec<_> = gradients.iter().map(own_squares).collect();
        self.squares.resize(own.len(), 0.0);
        world.sum_numbers(&own, &mut self.squares);
        Ok(())
    }

    /// Gives a table's gradient a place for every row that any rank looked up, so that all ranks store
    /// the same rows.
    fn align_rows(&self, gradient: &mut ParamGradient) -> Result<()> {
        let Some(own) = gradient.stored_rows() else { return Ok(()) };
        let counts = self.ranks.concatenate(&[own.len() as f64])?;
        let longest = counts.into_iter().fold(0.0, f64::max) as usize;
        if longest == 0 {
            return Ok(());
        }
        let padded = own.iter().map(|&row| f64::from(row)).chain(std::iter::repeat(-1.0));
        let all = self.ranks.concatenate(&padded.take(longest).collect::<Vec<_>>())?;
        gradient.merge(all.into_iter().map(|row| (row >= 0.0).then_some(row as usize)), None)
    }

    /// Makes room for the messages before the roll call, after which nothing may fail.
    fn reserve(&mut self, gradients: &[ParamGradient]) -> Result<()> {
        let mut small = 0;
        let mut longest_part = 0;
        for (gradient, part) in gradients.iter().zip(&self.parts) {
            match part {
                Some(part) => longest_part = longest_part.max(part.len()),
                None => small += gradient.stored_len(),
            }
        }
        self.sent.resize(small, "the gradients to send")?;
        self.received.resize(small.max(longest_part), "the gradients to receive").map(drop)
    }

    /// Gives every rank the new weights, after the update.
    pub fn join_weights(&mut self, graph: &mut Graph) {
        let Some(world) = self.ranks.several() else { return };
        self.moments_are_split = true;
        // A narrow weight has not changed, and borrowing its values would widen it.
        let params = graph.params_mut().enumerate();
        for (index, param) in params.filter(|(_, param)| param.stored().narrow().is_none()) {
            self.join(world, index, param.value_mut().into_slice());
        }
    }

    /// Gives every rank all of the optimizer's moments, before anything reads them whole.
    pub fn join_moments(&mut self, optimizer: &mut dyn Optimizer) -> Result<()> {
        let Some(world) = self.ranks.several().filter(|_| self.moments_are_split) else {
            return Ok(());
        };
        world.roll_call(None)?;
        for (index, state) in optimizer.state_mut().param_states.iter_mut().enumerate() {
            for moment in &mut state.moments {
                self.join(world, index, moment.as_slice_mut());
            }
        }
        self.moments_are_split = false;
        Ok(())
    }
}
