//! How the learning rate changes over a run.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use crate::error::{Result, require};

/// A plateau lowers the rate only by more than this, which is `ReduceLROnPlateau`'s `eps`.
const LEAST_REDUCTION: f64 = 1e-8;
/// A factor that has decayed below this has as good as reached 0.
const NEGLIGIBLE_FACTOR: f32 = 1e-6;

/// A factor on the optimizer's learning rate, as a function of the time `t`.
///
/// `t` counts the steps taken, as Caffe's policies do, or the epochs finished after
/// [`per_epoch`](Self::per_epoch). It goes on counting when `fit` is called again. A call that would
/// take most of its steps after the factor has fallen to 0 is an error.
///
/// ```
/// use gemmnet::optim::Schedule;
///
/// let schedule = Schedule::cosine(100, 0.0).warm_up(4);
/// assert_eq!([0, 3, 54, 104].map(|t| schedule.factor(t)), [0.25, 1.0, 0.5, 0.0]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    policy: Policy,
    warm_up: usize,
    per_epoch: bool,
    pub(crate) plateau: Plateau,
}

#[derive(Clone, Debug, Default)]
enum Policy {
    #[default]
    Fixed,
    Step {
        size: usize,
        gamma: f32,
    },
    Exp {
        gamma: f32,
    },
    Inv {
        gamma: f32,
        power: f32,
    },
    MultiStep {
        milestones: Vec<usize>,
        gamma: f32,
    },
    Poly {
        length: usize,
        power: f32,
    },
    Sigmoid {
        middle: usize,
        gamma: f32,
    },
    Cosine {
        length: usize,
        floor: f32,
    },
    OneCycle {
        length: usize,
    },
    OnPlateau {
        factor: f32,
        patience: usize,
    },
    Custom(Closure),
}

#[derive(Clone)]
struct Closure(Arc<dyn Fn(u64) -> f32 + Send + Sync>);

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("closure")
    }
}

/// Reduce-on-plateau records here what it has seen. No other schedule has any state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plateau {
    pub best: Option<f64>,
    pub waited: usize,
    pub reductions: u32,
}

impl Schedule {
    fn of(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Returns a text that differs whenever the settings do. A function is known by a few of its
    /// values, within a run of so many steps and epochs.
    pub(crate) fn saved_settings(&self, steps: u64, epochs: u64) -> String {
        let end = self.time(steps, epochs);
        let unit = if self.per_epoch { "epochs" } else { "steps" };
        let policy = match &self.policy {
            Policy::Custom(Closure(factor)) => {
                let times = [0, 1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000].into_iter();
                let factors: Vec<_> = times.filter(|&t| t < end).map(&**factor).collect();
                format!("a function that gives {factors:?}")
            }
            policy => format!("{policy:?}"),
        };
        format!("{policy} after a warm-up of {} {unit}", self.warm_up)
    }

    /// Keeps the factor at 1.
    pub fn fixed() -> Self {
        Self::default()
    }

    /// Gives the factor `gamma^⌊t / size⌋`, as PyTorch's `StepLR` does.
    pub fn step(size: usize, gamma: f32) -> Self {
        Self::of(Policy::Step { size, gamma })
    }

    /// Gives the factor `gamma^t`, as PyTorch's `ExponentialLR` does.
    pub fn exp(gamma: f32) -> Self {
        Self::of(Policy::Exp { gamma })
    }

    /// Gives the factor `(1 + gamma·t)^−power`, as Caffe's `inv` policy does.
    pub fn inv(gamma: f32, power: f32) -> Self {
        Self::of(Policy::Inv { gamma, power })
    }

    /// Multiplies the factor by `gamma` at each milestone, as PyTorch's `MultiStepLR` does.
    pub fn multistep(milestones: &[usize], gamma: f32) -> Self {
        Self::of(Policy::MultiStep { milestones: milestones.to_vec(), gamma })
    }

    /// Gives the factor `(1 − t / length)^power` and then 0, as PyTorch's `PolynomialLR` does.
    pub fn poly(length: usize, power: f32) -> Self {
        Self::of(Policy::Poly { length, power })
    }

    /// Gives the factor `1 / (1 + exp(−gamma·(t − middle)))`, which falls for a negative `gamma`.
    pub fn sigmoid(middle: usize, gamma: f32) -> Self {
        Self::of(Policy::Sigmoid { middle, gamma })
    }

    /// Lowers the factor from 1 to `floor` along half a cosine, as PyTorch's `CosineAnnealingLR`
    /// does. It then stays there.
    pub fn cosine(length: usize, floor: f32) -> Self {
        Self::of(Policy::Cosine { length, floor })
    }

    /// Raises the factor from 1/25 to 1 over the first 30% and lowers it to 1/250,000, along
    /// cosines, as PyTorch's `OneCycleLR` does with `cycle_momentum=False`. The optimizer's
    /// learning rate is the peak.
    pub fn one_cycle(length: usize) -> Self {
        Self::of(Policy::OneCycle { length })
    }

    /// Multiplies the rate by `factor` whenever the loss has not improved by 0.01% for more than
    /// `patience` epochs, as PyTorch's `ReduceLROnPlateau` does.
    ///
    /// The trainer watches its metric, or the validation loss, or else the training loss.
    /// NaN is no improvement.
    /// A reduction that would lower the rate by 10⁻⁸ or less is skipped; [`factor`](Self::factor)
    /// knows no rate, and applies that rule to a rate of 1.
    pub fn reduce_on_plateau(factor: f32, patience: usize) -> Self {
        Self::of(Policy::OnPlateau { factor, patience })
    }

    /// Takes the factor from any function of `t`, as PyTorch's `LambdaLR` does.
    pub fn from_fn(factor: impl Fn(u64) -> f32 + Send + Sync + 'static) -> Self {
        Self::of(Policy::Custom(Closure(Arc::new(factor))))
    }

    /// Adds a warm-up, in which the factor climbs in a line from `1 / length` to 1. The schedule
    /// then starts at its own `t = 0`.
    pub fn warm_up(self, length: usize) -> Self {
        Self { warm_up: length, ..self }
    }

    /// Counts `t` and every length in epochs instead of steps.
    pub fn per_epoch(self) -> Self {
        Self { per_epoch: true, ..self }
    }

    /// Returns the factor at time `t`, for custom loops.
    pub fn factor(&self, t: u64) -> f32 {
        self.factor_on(1.0, t)
    }

    /// Returns the factor on `base_rate` at time `t`. Only a plateau's floor depends on that rate.
    fn factor_on(&self, base_rate: f32, t: u64) -> f32 {
        let Some(t) = t.checked_sub(self.warm_up as u64) else {
            return (t + 1) as f32 / self.warm_up as f32;
        };
        let time = t as f64;
        let raised = |base: f32, exponent: f64| f64::from(base).powf(exponent);
        let factor = match self.policy {
            Policy::Fixed => 1.0,
            Policy::Step { size, gamma } => raised(gamma, (time / size as f64).floor()),
            Policy::Exp { gamma } => raised(gamma, time),
            Policy::Inv { gamma, power } => (1.0 + f64::from(gamma) * time).powf(f64::from(-power)),
            Policy::MultiStep { ref milestones, gamma } => {
                raised(gamma, milestones.iter().filter(|&&at| at as u64 <= t).count() as f64)
            }
            Policy::Poly { length, power } => {
                (1.0 - time / length as f64).max(0.0).powf(power.into())
            }
            Policy::Sigmoid { middle, gamma } => {
                1.0 / (1.0 + (-f64::from(gamma) * (time - middle as f64)).exp())
            }
            Policy::Cosine { length, floor } => {
                along_cosine(1.0, floor.into(), time / length as f64)
            }
            Policy::OneCycle { length } => match (0.3 * length as f64 - 1.0, length as f64 - 1.0) {
                (peak, _) if time < peak => along_cosine(1.0 / 25.0, 1.0, time / peak),
                (peak, end) => along_cosine(1.0, 1.0 / 250_000.0, (time - peak) / (end - peak)),
            },
            Policy::OnPlateau { factor, .. } => {
                let most = most_reductions(base_rate.into(), factor.into());
                raised(factor, most.min(self.plateau.reductions.into()))
            }
            Policy::Custom(Closure(ref factor)) => factor(t).into(),
        };
        factor as f32
    }

    /// Tells [`reduce_on_plateau`](Self::reduce_on_plateau) an epoch's loss, in a custom loop.
    pub fn observe(&mut self, loss: f64) {
        let Policy::OnPlateau { patience, .. } = self.policy else { return };
        let plateau = &mut self.plateau;
        plateau.waited += 1;
        let best = plateau.best.filter(|best| best.is_finite());
        if loss.is_finite() && best.is_none_or(|best| loss < best - 1e-4 * best.abs()) {
            plateau.best = Some(loss);
            plateau.waited = 0;
        } else if plateau.waited > patience {
            plateau.reductions += 1;
            plateau.waited = 0;
        }
    }

    /// Returns the learning rate after this many steps and epochs, given the optimizer's own.
    pub(crate) fn rate_after(&self, base_rate: f32, steps: u64, epochs: usize) -> f32 {
        base_rate * self.factor_on(base_rate, self.time(steps, epochs as u64))
    }

    /// Returns `t` after this many steps and epochs.
    pub(crate) fn time(&self, steps: u64, epochs: u64) -> u64 {
        if self.per_epoch { epochs } else { steps }
    }

    /// Tells whether the schedule has run out at time `t`, so that a step no longer learns.
    pub(crate) fn has_run_out(&self, t: u64) -> bool {
        let Some(after_warm_up) = t.checked_sub(self.warm_up as u64) else { return false };
        match self.policy {
            Policy::Fixed | Policy::OnPlateau { .. } => false,
            Policy::OneCycle { length } => after_warm_up >= length as u64,
            Policy::Cosine { length, floor } => {
                after_warm_up >= length as u64 && floor < NEGLIGIBLE_FACTOR
            }
            // A function may give whole learning rates, which are small, as its factors.
            Policy::Poly { .. } | Policy::Custom(_) => self.factor(t) == 0.0,
            Policy::Step { .. }
            | Policy::Exp { .. }
            | Policy::Inv { .. }
            | Policy::MultiStep { .. }
            | Policy::Sigmoid { .. } => self.factor(t) < NEGLIGIBLE_FACTOR,
        }
    }

    pub(crate) fn is_per_epoch(&self) -> bool {
        self.per_epoch
    }

    pub(crate) fn watches_plateaus(&self) -> bool {
        matches!(self.policy, Policy::OnPlateau { .. })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let length = |length| require::at_least_one("length", length);
        let checked = match self.policy {
            Policy::Fixed | Policy::Custom(_) => Ok(()),
            Policy::Step { size, gamma } => length(size).and(require::positive("gamma", gamma)),
            Policy::Exp { gamma } | Policy::MultiStep { gamma, .. } => {
                require::positive("gamma", gamma)
            }
            Policy::Inv { gamma, power } => {
                require::non_negative("gamma", gamma).and(require::finite("power", power))
            }
            Policy::Poly { length: n, power } => {
                length(n).and(require::non_negative("power", power))
            }
            Policy::Sigmoid { gamma, .. } => require::finite("gamma", gamma),
            Policy::Cosine { length: n, floor } => {
                length(n).and(require::zero_to_one("floor", floor))
            }
            Policy::OneCycle { length: n } => length(n),
            Policy::OnPlateau { factor, .. } => require::below_one("factor", factor),
        };
        checked.map_err(|error| error.within("schedule"))
    }
}

/// Counts the reductions by `factor` that each lower `rate` by more than [`LEAST_REDUCTION`].
fn most_reductions(rate: f64, factor: f64) -> f64 {
    let first = rate * (1.0 - factor);
    if first > LEAST_REDUCTION {
        (LEAST_REDUCTION / first).log(factor).ceil().max(1.0)
    } else {
        0.0
    }
}

fn along_cosine(from: f64, to: f64, progress: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * progress.min(1.0)).cos()) / 2.0
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::Schedule;

    #[test]
    fn a_plateau_stops_at_the_rate_where_pytorchs_rule_does() {
        for base_rate in [30.0, 1.0, 0.1, 1e-3, 3e-8, 1e-9] {
            for factor in [0.0, 0.1, 0.5, 0.9] {
                let mut schedule = Schedule::reduce_on_plateau(factor, 0);
                let mut expected = f64::from(base_rate);
                for epoch in 0..300 {
                    schedule.observe(1.0);
                    let found = schedule.rate_after(base_rate, 0, epoch);
                    assert_relative_eq!(found, expected as f32, epsilon = 0.0, max_relative = 1e-6);
                    let lower = expected * f64::from(factor);
                    expected = if expected - lower > 1e-8 { lower } else { expected };
                }
            }
        }
    }
}
