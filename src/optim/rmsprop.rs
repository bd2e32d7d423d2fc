//! RMSProp.

use super::elementwise::{built_in, decay_settings};
use super::{Optimizer, State, Update};
use crate::error::{Result, require};
use crate::kernels::math::square;

/// `w −= rate · g / (√v + ε)`, with a running mean `v` of `g²`, as `torch.optim.RMSprop`.
#[derive(Clone, Debug)]
pub struct RmsProp {
    state: State,
    alpha: f32,
    epsilon: f32,
}

impl RmsProp {
    /// Makes the optimizer with α = 0.99 and ε = 10⁻⁸.
    pub fn new(learning_rate: f32) -> Self {
        Self {
            state: State::new("RmsProp", learning_rate, 1).squaring(),
            alpha: 0.99,
            epsilon: 1e-8,
        }
    }

    /// Sets the share of the mean of `g²` that each step keeps.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the ε that keeps the divisor from zero.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    decay_settings!();
}

impl Optimizer for RmsProp {
    built_in!(state);

    fn update(&self, update: Update<'_, '_>) {
        let rate = update.learning_rate;
        let alpha = self.alpha;
        let epsilon = self.epsilon;
        update.apply(&self.state, move |w, g, [power]| {
            let power = alpha * power + (1.0 - alpha) * square(g);
            (w - rate * g / (power.sqrt() + epsilon), [power])
        });
    }

    fn saved_settings(&self) -> String {
        format!("alpha {}, epsilon {}", self.alpha, self.epsilon)
    }

    fn check(&self) -> Result<()> {
        require::below_one("alpha", self.alpha)?;
        require::positive("epsilon", self.epsilon)
    }
}
