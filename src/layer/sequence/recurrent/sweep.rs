//! One direction through all steps, and where its values lie: in its trace,
//! and in the layer's inputs and output.

use std::ops::Range;

use super::Recurrent;
use super::cell::ROW;
use crate::threads::{Borders, Threads};

pub(super) struct Sweep<'a> {
    pub layer: &'a Recurrent,
    /// This is 0 for forward and 1 for reverse.
    pub direction: usize,
    pub examples: usize,
    /// The number of steps of the longest example. The others sit out the steps that they lack.
    pub steps: usize,
    pub borders: Borders<'a>,
    pub mask: Option<&'a [f32]>,
    pub threads: Threads,
}

/// What a forward sweep leaves for the backward one.
pub(super) struct Trace<'a> {
    pub gates: &'a mut [f32],
    /// The state of each example before each step, and after the last.
    pub states: &'a mut [f32],
    pub x: &'a mut [f32],
    /// The number of values in the states of one step.
    pub step_len: usize,
}

impl<'a> Trace<'a> {
    pub fn new(sweep: &Sweep<'_>, values: &'a mut [f32]) -> Self {
        let step_len = sweep.examples * sweep.state_width();
        let (gates, rest) = values.split_at_mut(sweep.rows() * sweep.gate_width());
        let (states, x) = rest.split_at_mut((sweep.steps + 1) * step_len);
        Self { gates, states, x, step_len }
    }

    pub fn first_state(&mut self) -> &mut [f32] {
        &mut self.states[..self.step_len]
    }

    pub fn last_state(&self) -> &[f32] {
        &self.states[self.states.len() - self.step_len..]
    }
}

impl Sweep<'_> {
    pub fn trace_len(&self) -> usize {
        let per_row = self.gate_width() + self.state_width() + self.layer.inputs;
        self.rows().saturating_mul(per_row).saturating_add(self.examples * self.state_width())
    }

    pub fn rows(&self) -> usize {
        self.steps * self.examples
    }

    pub fn gate_width(&self) -> usize {
        ROW * self.layer.hidden
    }

    pub fn state_width(&self) -> usize {
        self.layer.state_parts() * self.layer.hidden
    }

    /// Returns the step of the sequence that a row of the sweep reads.
    pub fn step_of(&self, row: usize) -> usize {
        if self.direction == 0 { row / self.examples } else { self.steps - 1 - row / self.examples }
    }

    /// Returns where a row of the sweep stands among the steps of the layer's input, unless its
    /// example is too short to have it.
    pub fn place_of(&self, row: usize) -> Option<usize> {
        self.borders.rows(row % self.examples).nth(self.step_of(row))
    }

    pub fn is_real(&self, row: usize) -> bool {
        self.place_of(row).is_some_and(|place| self.mask.is_none_or(|mask| mask[place] != 0.0))
    }

    /// Returns the values of this direction in a row that has those of all directions.
    pub fn own_half(&self, row: usize) -> Range<usize> {
        let start = (row * self.layer.directions() + self.direction) * self.layer.hidden;
        start..start + self.layer.hidden
    }

    pub fn in_output(&self, example: usize, step: usize) -> Range<usize> {
        let first_row = self.borders.rows(example).start + example * self.layer.appended_steps();
        self.own_half(first_row + step)
    }

    /// Iterates over the places in the output of each part of each example's last state, if it has any.
    pub fn appended_state(&self) -> impl Iterator<Item = Range<usize>> {
        let parts = self.layer.appended_steps();
        (0..self.examples * parts)
            .map(move |part| self.in_output(part / parts, self.steps + part % parts))
    }
}
