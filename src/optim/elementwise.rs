//! What the built-in optimizers share: decay, flushing, and one vectorised loop over a parameter.

use ndarray::ArrayViewMut2;

use super::{State, Update};
use crate::kernels::math::{flush, sign};
use crate::kernels::simd;

/// This type is public in name only, so that no other crate's optimizer can claim to be elementwise.
pub struct Sealed;

impl Update<'_, '_> {
    /// Replaces each value and its `MOMENTS` moments by `rule(value, gradient, moments)`, where the
    /// gradient includes the decay. Tiny results become zero: subnormals would slow a long run.
    #[inline(always)]
    pub(super) fn apply<const MOMENTS: usize>(
        self,
        state: &State,
        rule: impl Fn(f32, f32, [f32; MOMENTS]) -> (f32, [f32; MOMENTS]) + Copy,
    ) {
        let [l1, l2] = [state.l1_decay, state.l2_decay].map(|decay| decay * self.decay_multiplier);
        let decay = (l1 != 0.0 || l2 != 0.0).then_some([l1, l2]);
        let Self { mut value, gradient, moments, .. } = self;
        let moments: &mut [_; MOMENTS] =
            (&mut moments[..MOMENTS]).try_into().expect("it was cut to length");
        // Whole rows lie together, and make one run. Any other tile has a run for each row.
        let is_whole = gradient.is_standard_layout()
            && value.is_standard_layout()
            && moments.iter().all(|moment| moment.is_standard_layout());
        for row in 0..if is_whole { 1 } else { gradient.nrows() } {
            let row = (!is_whole).then_some(row);
            let gradient = row.map_or(gradient.to_slice(), |row| gradient.row(row).to_slice());
            let value = run_of(&mut value, row);
            let moments = moments.each_mut().map(|moment| run_of(moment, row));
            simd!(run(value, gradient.expect(ROW_MAJOR), moments, decay, rule));
        }
    }
}

const ROW_MAJOR: &str = "the rows of a tile are contiguous";

/// Returns one row of a tile, or else all of it.
#[inline(always)]
fn run_of<'a>(tile: &'a mut ArrayViewMut2<'_, f32>, row: Option<usize>) -> &'a mut [f32] {
    match row {
        Some(row) => tile.row_mut(row).into_slice().expect(ROW_MAJOR),
        None => tile.as_slice_mut().expect(ROW_MAJOR),
    }
}

#[inline(always)]
fn run<const MOMENTS: usize>(
    value: &mut [f32],
    gradient: &[f32],
    mut moments: [&mut [f32]; MOMENTS],
    decay: Option<[f32; 2]>,
    rule: impl Fn(f32, f32, [f32; MOMENTS]) -> (f32, [f32; MOMENTS]),
) {
    // Slices of one length let the compiler drop its bounds checks.
    assert!(value.len() == gradient.len());
    assert!(moments.iter().all(|moment| moment.len() == gradient.len()));
    for (i, (w, &g)) in value.iter_mut().zip(gradient).enumerate() {
        let g = decay.map_or(g, |[l1, l2]| g + (l1 * sign(*w) + l2 * *w));
        let (moved, new) = rule(*w, g, std::array::from_fn(|moment| moments[moment][i]));
        *w = flush(moved);
        for (moment, new) in moments.iter_mut().zip(new) {
            moment[i] = flush(new);
        }
    }
}

/// The builder methods of an optimizer whose decay is added to its gradient.
macro_rules! decay_settings {
    () => {
        /// Sets the L2 decay, which adds `decay · w` to each gradient, as PyTorch's `weight_decay`.
        pub fn weight_decay(mut self, decay: f32) -> Self {
            self.state.l2_decay = decay;
            self
        }

        /// Sets the L1 decay, which adds `decay · sign w` to each gradient.
        pub fn l1_decay(mut self, decay: f32) -> Self {
            self.state.l1_decay = decay;
            self
        }

        /// Leaves the parameters of one axis, such as biases and the gains of normalisations, without
        /// decay.
        pub fn decay_matrices_only(mut self) -> Self {
            self.state.decays_vectors = false;
            self
        }
    };
}
pub(super) use decay_settings;

/// The methods that all built-in optimizers share, given the path of the field that holds the state.
macro_rules! built_in {
    ($($field:ident).+) => {
        fn state(&self) -> &State {
            &self.$($field).+
        }

        fn state_mut(&mut self) -> &mut State {
            &mut self.$($field).+
        }

        fn is_elementwise(&self, _: super::Sealed) -> bool {
            true
        }
    };
}
pub(super) use built_in;
