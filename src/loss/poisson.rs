//! The likelihood of counts.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Link, Loss, Targets};
use crate::error::Result;
use crate::kernels::math::exp;

/// `exp z − y·z` for a count `y` and the logarithm `z` of its rate, as `nn.PoissonNLLLoss`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Poisson;

impl Poisson {
    /// Makes the loss, which takes the mean over all outputs.
    pub fn new() -> Self {
        Self
    }
}

impl Loss for Poisson {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        targets.sum_each(output, gradient, |z, y| {
            let rate = exp(z);
            (rate - y * z, rate - y)
        })
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        targets.check_one_for_each_output()?;
        targets.check_each(|count| count >= 0.0, "a count of at least 0")
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Exp)
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn saved_settings(&self) -> String {
        "Poisson".to_owned()
    }
}
