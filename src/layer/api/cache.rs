//! What layers remember of sequences that arrive a few steps at a time.

use crate::error::Result;
use crate::memory::{lengthen, reserve};

/// Some values for each step, such as the keys of one head.
#[derive(Clone, Debug, Default)]
struct List {
    values: Vec<f32>,
    step_len: usize,
}

impl List {
    fn reserve(&mut self, steps: usize) -> Result<()> {
        reserve(&mut self.values, steps.saturating_mul(self.step_len), "the cache")
    }
}

/// What all nodes remember of one sequence.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cache {
    /// The number of steps before those of the pass that is running.
    pub steps: usize,
    /// A sequence that is only ever cleared needs no state but that after its last step.
    pub drops_old_states: bool,
    reserved_steps: usize,
    /// The lists of each node.
    lists: Vec<Vec<List>>,
}

impl Cache {
    /// Forgets all but the first `steps` steps, and keeps the memory.
    pub fn truncate(&mut self, steps: usize) {
        self.steps = self.steps.min(steps);
        for list in self.lists.iter_mut().flatten() {
            list.values.truncate(self.steps * list.step_len);
        }
    }

    /// Makes room for so many steps in all, in the present lists and in those that are yet to come.
    pub fn reserve(&mut self, steps: usize) -> Result<()> {
        self.lists.iter_mut().flatten().try_for_each(|list| list.reserve(steps))?;
        self.reserved_steps = self.reserved_steps.max(steps);
        Ok(())
    }

    /// Returns the room to make for so many steps. Beyond the reserved ones it doubles.
    fn room_for(&self, steps: usize) -> usize {
        if steps <= self.reserved_steps { self.reserved_steps } else { steps.next_power_of_two() }
    }
}

/// What a layer remembers of the earlier steps of each sequence, in generation.
///
/// It keeps either lists or a state, and adds to them for every step, so that a sequence can be
/// truncated to any length.
pub struct Caches<'a> {
    caches: &'a mut [Cache],
    node: usize,
}

impl<'a> Caches<'a> {
    pub(crate) fn new(caches: &'a mut [Cache], node: usize) -> Self {
        caches.iter_mut().for_each(|cache| lengthen(&mut cache.lists, node + 1));
        Self { caches, node }
    }

    /// Returns the position of a sequence's first step in this pass.
    pub fn first_position(&self, sequence: usize) -> usize {
        self.caches[sequence].steps
    }

    /// Returns how long a sequence can grow, once it has so many steps, before its lists must.
    pub(crate) fn room_for(&self, sequence: usize, steps: usize) -> usize {
        self.caches[sequence].room_for(steps)
    }

    /// Returns the values of all steps in one of a sequence's lists.
    pub fn list(&self, sequence: usize, list: usize) -> &[f32] {
        self.caches[sequence].lists[self.node].get(list).map_or(&[], |list| &list.values)
    }

    /// Appends the values of one step to one of a sequence's lists. Each step of a list has equally
    /// many, and at least one.
    pub fn append(&mut self, sequence: usize, list: usize, step: &[f32]) -> Result<()> {
        let room = self.room_for(sequence, self.list(sequence, list).len() / step.len() + 1);
        let lists = &mut self.caches[sequence].lists[self.node];
        lengthen(lists, list + 1);
        let list = &mut lists[list];
        list.step_len = step.len();
        list.reserve(room)?;
        list.values.extend_from_slice(step);
        Ok(())
    }

    /// Notes the state after one more step, for a layer that keeps nothing else.
    pub fn push_state(&mut self, sequence: usize, state: &[f32]) -> Result<()> {
        let cache = &mut self.caches[sequence];
        if cache.drops_old_states {
            cache.lists[self.node].iter_mut().for_each(|list| list.values.clear());
        }
        self.append(sequence, 0, state)
    }

    /// Returns the state that was pushed last, unless the sequence is new.
    pub fn last_state(&self, sequence: usize) -> Option<&[f32]> {
        let list = self.caches[sequence].lists[self.node].first()?;
        list.values.rchunks_exact(list.step_len.max(1)).next()
    }
}
