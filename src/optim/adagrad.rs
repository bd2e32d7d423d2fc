//! AdaGrad.

use super::elementwise::{built_in, decay_settings};
use super::{IdleRows, Optimizer, State, Update};
use crate::error::{Result, require};
use crate::kernels::math::square;

/// `w −= rate · g / (√Σg² + ε)`, as `torch.optim.Adagrad`.
#[derive(Clone, Debug)]
pub struct AdaGrad {
    state: State,
    epsilon: f32,
}

impl AdaGrad {
    /// Makes the optimizer with ε = 10⁻¹⁰.
    pub fn new(learning_rate: f32) -> Self {
        Self {
            state: State::new("AdaGrad", learning_rate, 1)
                .squaring()
                .with_idle_rows(IdleRows::Decayed),
            epsilon: 1e-10,
        }
    }

    /// Sets the ε that keeps the divisor from zero.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    decay_settings!();
}

impl Optimizer for AdaGrad {
    built_in!(state);

    fn update(&self, update: Update<'_, '_>) {
        let rate = update.learning_rate;
        let epsilon = self.epsilon;
        update.apply(&self.state, move |w, g, [squares]| {
            let squares = squares + square(g);
            (w - rate * g / (squares.sqrt() + epsilon), [squares])
        });
    }

    fn saved_settings(&self) -> String {
        format!("epsilon {}", self.epsilon)
    }

    fn check(&self) -> Result<()> {
        require::positive("epsilon", self.epsilon)
    }
}
