//! AdaDelta.

use super::elementwise::{built_in, decay_settings};
use super::{Optimizer, State, Update};
use crate::error::{Result, require};
use crate::kernels::math::square;

/// `w −= rate · Δ` with `Δ = g · √((u + ε) / (v + ε))`, where `u` and `v` are running means of `Δ²`
/// and `g²`, as `torch.optim.Adadelta`.
#[derive(Clone, Debug)]
pub struct AdaDelta {
    state: State,
    rho: f32,
    epsilon: f32,
}

impl AdaDelta {
    /// Makes the optimizer with ρ = 0.9 and ε = 10⁻⁶. The usual learning rate is 1.
    pub fn new(learning_rate: f32) -> Self {
        Self { state: State::new("AdaDelta", learning_rate, 2).squaring(), rho: 0.9, epsilon: 1e-6 }
    }

    /// Sets the share of both means that each step keeps.
    pub fn rho(self, rho: f32) -> Self {
        Self { rho, ..self }
    }

    /// Sets the ε that keeps the divisor from zero, and sizes the first steps.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    decay_settings!();
}

impl Optimizer for AdaDelta {
    built_in!(state);

    fn update(&self, update: Update<'_, '_>) {
        let rate = update.learning_rate;
        let rho = self.rho;
        let epsilon = self.epsilon;
        update.apply(&self.state, move |w, g, [power, moves]| {
            let power = rho * power + (1.0 - rho) * square(g);
            let delta = g * ((moves + epsilon) / (power + epsilon)).sqrt();
            (w - rate * delta, [power, rho * moves + (1.0 - rho) * square(delta)])
        });
    }

    fn saved_settings(&self) -> String {
        format!("rho {}, epsilon {}", self.rho, self.epsilon)
    }

    fn check(&self) -> Result<()> {
        require::below_one("rho", self.rho)?;
        require::positive("epsilon", self.epsilon)
    }
}
