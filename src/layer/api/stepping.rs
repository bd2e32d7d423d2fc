//! How a layer treats the steps of (B, T, …), which decides whether its sequences can be packed
//! without their padding, and whether they can arrive a few steps at a time.

use crate::array::Shape;

/// Which steps of its inputs a layer's output depends on.
///
/// A packed input has the shape (N, 1, …), for the N real steps of all sequences. A layer that is
/// neither `Alone` nor `Mixed` must find its sequences through [`Operands`](crate::layer::Operands).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stepping {
    /// Each step of the output depends on that step of the inputs alone.
    Alone,
    /// A step also depends on those before it, which the layer keeps in its [`Caches`](crate::layer::Caches).
    Cached,
    /// A step depends on all steps of its sequence that the mask keeps.
    BothWays,
    /// A step depends on that step of the first input, and on all steps of the other inputs that
    /// the mask keeps. Those may be another sequence.
    Across,
    /// The output has no steps, and depends on all that the mask keeps.
    Pooled,
    /// The output is the first step.
    First,
    /// Nothing is promised.
    Mixed,
}

impl Stepping {
    /// Describes a layer that works within each channel of (B, C, …), whose channels are then steps.
    pub const WITHIN_CHANNELS: Self = Self::Alone;

    /// Describes a layer that gives the same values a new shape. Each step keeps its own values
    /// only if there are as many steps as before.
    pub fn of_reshaping(input: &Shape, output: Option<Shape>) -> Self {
        let keeps_steps = output.is_some_and(|output| output.get(1) == input.get(1));
        if keeps_steps { Self::Alone } else { Self::Mixed }
    }

    /// Describes a layer that works along one axis, and treats the places on all others alike.
    pub fn along(axis: usize) -> Self {
        if axis > 1 { Self::Alone } else { Self::Mixed }
    }

    /// Describes a layer that reduces one axis, over the places that any mask keeps.
    pub fn reducing(axis: usize) -> Self {
        if axis == 1 { Self::Pooled } else { Self::along(axis) }
    }

    /// Describes a layer that works along the last axis of its first input.
    pub fn along_last_axis(inputs: &[Shape]) -> Self {
        Self::along(inputs[0].len().saturating_sub(1))
    }
}

impl Shape {
    /// Returns the number of values in one step of (B, T, …).
    pub(crate) fn step_len(&self) -> usize {
        self[2..].iter().product()
    }
}
