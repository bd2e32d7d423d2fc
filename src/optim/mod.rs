//! The optimizers, learning-rate schedules, and the trait for adding an optimizer of your own.
//!
//! Formulas and defaults are PyTorch's. The built-in optimizers take each tile of a weight's gradient
//! straight from its product, so the trainer never stores that gradient whole.

mod adadelta;
mod adagrad;
mod adam;
mod elementwise;
mod rmsprop;
mod schedule;
mod sgd;
mod state;
mod step;
mod tables;

pub use adadelta::AdaDelta;
pub use adagrad::AdaGrad;
pub use adam::{Adam, AdamW};
pub(crate) use elementwise::Sealed;
pub use rmsprop::RmsProp;
pub(crate) use schedule::Plateau;
pub use schedule::Schedule;
pub use sgd::Sgd;
pub(crate) use state::{IdleRows, NonFinite, ParamState};
pub use state::{State, Update};
pub(crate) use step::{Gradient, check_settings, prepare, update};

use crate::error::Result;
use crate::param::Gradients;
pub use crate::param::Parameters;
use crate::threads::Threads;

/// A rule that moves a parameter along its gradient.
///
/// What it remembers lives in its [`State`], which checkpoints save for it.
///
/// ```
/// use gemmnet::optim::{Optimizer, State, Update};
///
/// struct SignSgd(State);
///
/// impl Optimizer for SignSgd {
///     fn state(&self) -> &State {
///         &self.0
///     }
///
///     fn state_mut(&mut self) -> &mut State {
///         &mut self.0
///     }
///
///     fn update(&self, mut update: Update<'_, '_>) {
///         let rate = update.learning_rate;
///         update.value.zip_mut_with(&update.gradient, |w, g| *w -= rate * g.signum());
///     }
/// }
///
/// let optimizer = SignSgd(State::new("SignSgd", 1e-3, 0));
/// assert_eq!(optimizer.learning_rate(), 1e-3);
/// ```
pub trait Optimizer: Send + Sync {
    /// Returns the learning rate and the moments of the optimizer.
    fn state(&self) -> &State;

    /// Borrows the learning rate and the moments of the optimizer, to change them.
    fn state_mut(&mut self) -> &mut State;

    /// Updates one whole parameter and its moments.
    fn update(&self, update: Update<'_, '_>);

    /// Checks the settings of the optimizer, before any parameter changes.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Returns a text that differs whenever the settings beside the [`State`] do, such as a momentum.
    /// A finished checkpoint and the ranks of a cluster compare it.
    fn saved_settings(&self) -> String {
        String::new()
    }

    /// Tells whether the rule treats each value alone and has at most two moments, so that it can work
    /// tile by tile. The state cannot say so, because a user's optimizer may borrow a built-in's.
    #[doc(hidden)]
    fn is_elementwise(&self, _: Sealed) -> bool {
        false
    }

    /// Returns the learning rate of the optimizer.
    fn learning_rate(&self) -> f32 {
        self.state().learning_rate
    }

    /// Sets the learning rate of the steps to come.
    fn set_learning_rate(&mut self, learning_rate: f32) {
        self.state_mut().learning_rate = learning_rate;
    }

    /// Takes a step of a custom loop: updates every parameter that has a gradient, and BatchNorm's
    /// running statistics. A gradient that is not finite is an error, and then nothing changes.
    fn step(&mut self, network: &mut dyn Parameters, gradients: &Gradients) -> Result<()> {
        step::step(self, network, gradients, gradients.threads.unwrap_or(Threads::ONE))
    }
}

/// A box holds an optimizer that is chosen at run time.
impl Optimizer for Box<dyn Optimizer + '_> {
    fn state(&self) -> &State {
        (**self).state()
    }

    fn state_mut(&mut self) -> &mut State {
        (**self).state_mut()
    }

    fn update(&self, update: Update<'_, '_>) {
        (**self).update(update);
    }

    fn check(&self) -> Result<()> {
        (**self).check()
    }

    fn saved_settings(&self) -> String {
        (**self).saved_settings()
    }

    fn is_elementwise(&self, sealed: Sealed) -> bool {
        (**self).is_elementwise(sealed)
    }

    fn learning_rate(&self) -> f32 {
        (**self).learning_rate()
    }

    fn set_learning_rate(&mut self, learning_rate: f32) {
        (**self).set_learning_rate(learning_rate);
    }

    fn step(&mut self, network: &mut dyn Parameters, gradients: &Gradients) -> Result<()> {
        (**self).step(network, gradients)
    }
}
