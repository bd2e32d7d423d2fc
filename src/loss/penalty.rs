//! An output that is itself a part of the loss.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Loss, Targets};
use crate::error::Result;

/// The mean of an output's values, for [`Trainer::penalty`](crate::Trainer::penalty).
pub(crate) struct Penalty;

impl Loss for Penalty {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        mut gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        let mut total = 0.0;
        for (row, (values, mut slopes)) in
            output.rows().into_iter().zip(gradient.rows_mut()).enumerate()
        {
            let weight = targets.weight(row);
            slopes.fill(weight);
            if weight != 0.0 {
                total += f64::from(weight) * values.fold(0.0, |sum, &value| sum + f64::from(value));
            }
        }
        total
    }

    fn check(&self, _targets: &Targets<'_>) -> Result<()> {
        Ok(())
    }

    fn needs_targets(&self) -> bool {
        false
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn saved_settings(&self) -> String {
        "penalty".to_owned()
    }
}
