//! What layers remember of a sequence that arrives a few steps at a time.

use super::Layer;
use crate::array::Shape;
use crate::error::Result;
use crate::memory::{lengthen, reserve};

/// How a layer treats the steps of (B, T, …), which decides whether it can take them bit by bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stepping {
    /// Each step of the output depends on that step of the inputs alone.
    Alone,
    /// A step also depends on those before it, which the layer keeps in its [`Cache`].
    Cached,
    /// A step may depend on later ones, or the layer keeps nothing of earlier ones.
    Mixed,
}

impl Stepping {
    /// Describes a layer that works within each channel of (B, C, …), whose channels are then steps.
    pub const WITHIN_CHANNELS: Self = Self::Alone;

    /// Describes a layer that gives the same values a new shape. Each step keeps its own values
    /// only if there are as many steps as before.
    pub fn of_reshaping(layer: &impl Layer, inputs: &[Shape]) -> Self {
        let keeps_steps = layer.output_shape(inputs).is_ok_and(|y| y.get(1) == inputs[0].get(1));
        if keeps_steps { Self::Alone } else { Self::Mixed }
    }

    /// Describes a layer that works along one axis, and treats the places on all others alike.
    pub fn along(axis: usize) -> Self {
        if axis > 1 { Self::Alone } else { Self::Mixed }
    }

    /// Describes a layer that works along the last axis of its first input.
    pub fn along_last_axis(inputs: &[Shape]) -> Self {
        Self::along(inputs[0].len().saturating_sub(1))
    }
}

/// What one node remembers of the steps that it has seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cache {
    steps: usize,
    /// These lists only grow, such as the keys of one head of one example.
    lists: Vec<Vec<f32>>,
}

impl Cache {
    /// Forgets every step, and keeps the memory.
    pub fn clear(&mut self) {
        self.steps = 0;
        self.lists.iter_mut().for_each(Vec::clear);
    }

    /// Counts so many more steps, and returns the number of those before them.
    pub fn advance(&mut self, steps: usize) -> usize {
        self.steps += steps;
        self.steps - steps
    }

    pub fn lists(&mut self, count: usize) -> &mut [Vec<f32>] {
        lengthen(&mut self.lists, count);
        &mut self.lists[..count]
    }
}

/// Appends values to a list of a cache, whose room doubles whenever it runs out.
pub(super) fn append(list: &mut Vec<f32>, values: &[f32]) -> Result<()> {
    reserve(list, (list.len() + values.len()).next_power_of_two(), "the cache")?;
    list.extend_from_slice(values);
    Ok(())
}
