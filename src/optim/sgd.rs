//! Stochastic gradient descent, with momentum or Nesterov's.

use super::elementwise::{built_in, decay_settings};
use super::{IdleRows, Optimizer, State, Update};
use crate::error::{Result, require};

/// `v = μ·v + g`, then `w −= rate·v`, as `torch.optim.SGD`.
#[derive(Clone, Debug)]
pub struct Sgd {
    state: State,
    momentum: f32,
    nesterov: bool,
}

impl Sgd {
    /// Makes the optimizer for plain descent, with no momentum.
    pub fn new(learning_rate: f32) -> Self {
        let state = State::new("Sgd", learning_rate, 0).with_idle_rows(IdleRows::Decayed);
        Self { state, momentum: 0.0, nesterov: false }
    }

    /// Sets the share μ of the velocity that each step keeps.
    pub fn momentum(mut self, momentum: f32) -> Self {
        self.state.moment_count = usize::from(momentum != 0.0);
        self.state.idle_rows = if momentum == 0.0 { IdleRows::Decayed } else { IdleRows::Stepped };
        Self { momentum, ..self }
    }

    /// Steps by `g + μ·v` instead of `v`. It needs a momentum.
    pub fn nesterov(self) -> Self {
        Self { nesterov: true, ..self }
    }

    decay_settings!();
}

impl Optimizer for Sgd {
    built_in!(state);

    fn update(&self, update: Update<'_, '_>) {
        let rate = update.learning_rate;
        let momentum = self.momentum;
        let nesterov = self.nesterov;
        if momentum == 0.0 {
            return update.apply(&self.state, move |w, g, []| (w - rate * g, []));
        }
        update.apply(&self.state, move |w, g, [velocity]| {
            let velocity = momentum * velocity + g;
            let direction = if nesterov { g + momentum * velocity } else { velocity };
            (w - rate * direction, [velocity])
        });
    }

    fn saved_settings(&self) -> String {
        format!("momentum {}, Nesterov {}", self.momentum, self.nesterov)
    }

    fn check(&self) -> Result<()> {
        if self.nesterov {
            require::positive("Nesterov momentum", self.momentum)?;
        }
        require::below_one("momentum", self.momentum)
    }
}
