//! Adam, with decay in the gradient or apart from it.

use std::cell::Cell;

use super::elementwise::{built_in, decay_settings};
use super::{IdleRows, Optimizer, State, Update};
use crate::error::{Result, require};
use crate::kernels::math::square;

/// `w −= rate · m̂ / (√v̂ + ε)`, with unbiased running means of `g` and `g²`, as `torch.optim.Adam`.
#[derive(Clone, Debug)]
pub struct Adam {
    state: State,
    betas: [f32; 2],
    epsilon: f32,
}

/// [`Adam`] that first shrinks each weight by `rate · decay`, as `torch.optim.AdamW`.
#[derive(Clone, Debug)]
pub struct AdamW {
    adam: Adam,
    decay: f32,
}

impl Adam {
    /// Makes the optimizer with betas 0.9 and 0.999, and ε = 10⁻⁸.
    pub fn new(learning_rate: f32) -> Self {
        let state = State::new("Adam", learning_rate, 2).squaring();
        Self { state, betas: [0.9, 0.999], epsilon: 1e-8 }
    }

    /// Sets the shares of the means of `g` and of `g²` that each step keeps.
    pub fn betas(self, first: f32, second: f32) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Sets the ε that keeps the divisor from zero.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Steps only the rows of an [`Embedding`](crate::layer::Embedding) that were looked up, as
    /// `torch.optim.SparseAdam`. The other rows keep their values and moments, and do not decay. A tied
    /// table, like every other parameter, is stepped whole.
    pub fn lazy(self) -> Self {
        Self { state: self.state.with_idle_rows(IdleRows::Skipped), ..self }
    }

    decay_settings!();

    fn shrink_and_update(&self, kept: f32, update: Update<'_, '_>) {
        let [beta1, beta2] = self.betas;
        let [bias1, bias2] = bias_corrections(self.betas, update.step);
        // Folding both corrections into the rate and ε leaves one division for each weight.
        let rate = (f64::from(update.learning_rate) * bias2.sqrt() / bias1) as f32;
        // SparseAdam adds its ε before the correction.
        let correction = if update.is_sparse { 1.0 } else { bias2.sqrt() };
        let epsilon = (f64::from(self.epsilon) * correction) as f32;
        update.apply(&self.state, move |w, g, [mean, power]| {
            let mean = beta1 * mean + (1.0 - beta1) * g;
            let power = beta2 * power + (1.0 - beta2) * square(g);
            (kept * w - rate * mean / (power.sqrt() + epsilon), [mean, power])
        });
    }
}

/// The corrections of both moments after some steps.
#[derive(Clone, Copy)]
struct Corrections {
    betas: [f32; 2],
    steps: u64,
    values: [f64; 2],
}

/// Every tile of a step asks for the same two powers, which would be a tenth of a small step.
fn bias_corrections(betas: [f32; 2], steps: u64) -> [f64; 2] {
    thread_local!(static LAST: Cell<Option<Corrections>> = const { Cell::new(None) });
    if let Some(last) = LAST.get().filter(|last| last.betas == betas && last.steps == steps) {
        return last.values;
    }
    let values = betas.map(|beta| bias_correction(beta.into(), steps));
    LAST.set(Some(Corrections { betas, steps, values }));
    values
}

/// Returns `1 − beta^steps`.
fn bias_correction(beta: f64, steps: u64) -> f64 {
    let steps = i32::try_from(steps).unwrap_or(i32::MAX);
    // A power below e⁻⁴⁰ rounds away, and computing it would be a noticeable part of a small step.
    if f64::from(steps) * (1.0 - beta) > 40.0 { 1.0 } else { 1.0 - beta.powi(steps) }
}

impl Optimizer for Adam {
    built_in!(state);

    fn update(&self, update: Update<'_, '_>) {
        self.shrink_and_update(1.0, update);
    }

    fn saved_settings(&self) -> String {
        format!("betas {:?}, epsilon {}", self.betas, self.epsilon)
    }

    fn check(&self) -> Result<()> {
        require::below_one("beta1", self.betas[0])?;
        require::below_one("beta2", self.betas[1])?;
        require::positive("epsilon", self.epsilon)
    }
}

impl AdamW {
    /// Makes the optimizer with [`Adam`]'s defaults and a decay of 0.01.
    pub fn new(learning_rate: f32) -> Self {
        let mut adam = Adam::new(learning_rate);
        adam.state.name = "AdamW";
        Self { adam, decay: 0.01 }
    }

    /// Sets the shares of the means of `g` and of `g²` that each step keeps.
    pub fn betas(self, first: f32, second: f32) -> Self {
        Self { adam: self.adam.betas(first, second), ..self }
    }

    /// Sets the ε that keeps the divisor from zero.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { adam: self.adam.epsilon(epsilon), ..self }
    }

    /// Sets the decay, which never enters the gradient or the moments.
    pub fn weight_decay(self, decay: f32) -> Self {
        Self { decay, ..self }
    }

    /// Leaves the parameters of one axis, such as biases and the gains of normalisations, without decay.
    pub fn decay_matrices_only(self) -> Self {
        Self { adam: self.adam.decay_matrices_only(), ..self }
    }

    /// Steps only the rows of an [`Embedding`](crate::layer::Embedding) that were looked up, as
    /// [`Adam::lazy`] does.
    pub fn lazy(self) -> Self {
        Self { adam: self.adam.lazy(), ..self }
    }

    /// Sets the L1 decay, which adds `decay · sign w` to each gradient.
    pub fn l1_decay(self, decay: f32) -> Self {
        Self { adam: self.adam.l1_decay(decay), ..self }
    }
}

impl Optimizer for AdamW {
    built_in!(adam.state);

    fn update(&self, update: Update<'_, '_>) {
        let kept = 1.0 - update.learning_rate * self.decay * update.decay_multiplier;
        self.adam.shrink_and_update(kept, update);
    }

    fn saved_settings(&self) -> String {
        format!("{}, weight decay {}", self.adam.saved_settings(), self.decay)
    }

    fn check(&self) -> Result<()> {
        require::non_negative("weight decay", self.decay)?;
        self.adam.check()
    }
}
