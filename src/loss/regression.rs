//! Losses on the difference between output and target.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Link, Loss, Targets};
use crate::error::{Result, require};
use crate::kernels::math::sign;

/// `(z − y)²`, as `nn.MSELoss`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mse;

/// `|z − y|`, as `nn.L1Loss`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mae;

/// `(z − y)² / 2` within δ of the target and a straight line beyond, as `nn.HuberLoss`.
#[derive(Clone, Debug)]
pub struct Huber {
    delta: f32,
}

impl Mse {
    /// Makes the loss, which takes the mean over all outputs.
    pub fn new() -> Self {
        Self
    }
}

impl Mae {
    /// Makes the loss, which takes the mean over all outputs.
    pub fn new() -> Self {
        Self
    }
}

impl Huber {
    /// Makes the loss, which takes the mean over all outputs, with δ = 1.
    pub fn new() -> Self {
        Self { delta: 1.0 }
    }

    /// Sets where the square turns into a line. Standardised targets measure that in standard
    /// deviations.
    pub fn delta(self, delta: f32) -> Self {
        Self { delta }
    }
}

impl Default for Huber {
    fn default() -> Self {
        Self::new()
    }
}

impl Loss for Mse {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        targets.sum_each(output, gradient, |z, y| ((z - y) * (z - y), 2.0 * (z - y)))
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Identity)
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn saved_settings(&self) -> String {
        "Mse".to_owned()
    }
}

impl Loss for Mae {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        targets.sum_each(output, gradient, |z, y| ((z - y).abs(), sign(z - y)))
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Identity)
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn saved_settings(&self) -> String {
        "Mae".to_owned()
    }
}

impl Loss for Huber {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        let delta = self.delta;
        targets.sum_each(output, gradient, move |z, y| {
            let slope = if (z - y).abs() > delta { delta.copysign(z - y) } else { z - y };
            (slope * (z - y - 0.5 * slope), slope)
        })
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        require::positive("delta", self.delta)?;
        targets.check_one_for_each_output()
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Identity)
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn saved_settings(&self) -> String {
        format!("Huber with delta {}", self.delta)
    }
}
