//! Finite differences in f32, and how far they can be trusted.

use ndarray::Array2;

use crate::data::shuffle;
use crate::error::{Error, Result};
use crate::random::Key;

/// Kinks within the distance mislead, so a mismatch is tried again at these shares of it, until
/// two differences agree with each other and the bend shrinks as a smooth function's does.
const REFINEMENTS: [f32; 4] = [0.25, 0.0625, 0.015_625, 0.003_906_25];
/// The rounding error of a term, as a share of the largest.
const ROUNDING: f64 = 4.0 * f32::EPSILON as f64;

/// An array, and what a backward pass says that its gradient is.
pub(super) struct Claim {
    pub name: String,
    pub values: Array2<f32>,
    pub gradient: Array2<f32>,
}

/// The mismatch that exceeds its allowance by the largest factor.
#[derive(Default)]
pub(super) struct Worst(Option<(f64, Error)>);

impl Worst {
    pub fn verdict(self) -> Result<()> {
        self.0.map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// The terms of the objective while one element has this value.
struct Point {
    value: f32,
    terms: Vec<f64>,
}

struct Slope {
    central: f64,
    /// How far the slope of each side is from it. Beside a kink, the derivative is one of those.
    bend: f64,
    rounding: f64,
}

impl Slope {
    fn through(below: &Point, at: &Point, above: &Point) -> Self {
        let run = |from: &Point, to: &Point| f64::from(to.value) - f64::from(from.value);
        let slope = |from: &Point, to: &Point| {
            to.terms.iter().zip(&from.terms).map(|(to, from)| to - from).sum::<f64>()
                / run(from, to)
        };
        let bend = (slope(at, above) - slope(below, at)).abs() / 2.0;
        let moved =
            below.terms.iter().zip(&above.terms).filter(|(below, above)| below != above).count();
        let largest = at.terms.iter().fold(0.0, |largest, term| term.abs().max(largest));
        let rounding = ROUNDING * largest * (moved.max(1) as f64).sqrt() / run(below, above);
        Self { central: slope(below, above), bend, rounding }
    }

    fn allowance(&self, tolerance: f32) -> f64 {
        f64::from(tolerance) * self.central.abs() + self.rounding + f64::MIN_POSITIVE
    }

    fn agrees_with(&self, other: f64, tolerance: f32) -> bool {
        (other - self.central).abs() <= self.allowance(tolerance)
    }
}

/// The settings of the finite differences.
#[derive(Clone, Copy, Debug)]
pub(super) struct Differences {
    /// A value is moved this far each way.
    pub distance: f32,
    pub tolerance: f32,
    pub elements: usize,
}

impl Differences {
    /// `terms_with(place, value)` sets one element, and gives the terms whose sum is the objective.
    pub fn compare(
        &self,
        claim: &Claim,
        worst: &mut Worst,
        mut terms_with: impl FnMut((usize, usize), f32) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let mut elements: Vec<_> = (0..claim.values.len()).collect();
        shuffle(&mut elements, Key::default());
        for element in elements.into_iter().take(self.elements) {
            let place = (element / claim.values.ncols(), element % claim.values.ncols());
            let value = claim.values[place];
            let claimed = f64::from(claim.gradient[place]);
            let mut point = |value| terms_with(place, value).map(|terms| Point { value, terms });
            let mut measure = |distance: f32| {
                let shift = distance * value.abs().max(1.0);
                let below = point(value - shift)?;
                let above = point(value + shift)?;
                // The value itself comes last, which puts it back.
                let at = point(value)?;
                Ok::<_, Error>(Slope::through(&below, &at, &above))
            };
            let mut slope = measure(self.distance)?;
            for share in REFINEMENTS {
                if slope.agrees_with(claimed, self.tolerance) {
                    break;
                }
                let coarse = std::mem::replace(&mut slope, measure(self.distance * share)?);
                if slope.agrees_with(coarse.central, self.tolerance)
                    && slope.bend <= coarse.bend / 2.0 + slope.rounding
                {
                    break;
                }
            }
            let excess =
                (claimed - slope.central).abs() / (slope.allowance(self.tolerance) + slope.bend);
            let excess = if excess.is_nan() { f64::INFINITY } else { excess };
            if excess > worst.0.as_ref().map_or(1.0, |&(worst, _)| worst) {
                let subject = format!("gradient of `{}`", claim.name);
                let expected = format!("{:.4e} by finite differences", slope.central);
                worst.0 = Some((excess, Error::value(subject, place, expected, claimed)));
            }
        }
        Ok(())
    }
}
