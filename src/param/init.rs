//! How parameters start.

use ndarray::Array2;
use ndarray_linalg::QRInto;
use ndarray_rand::RandomExt;
use ndarray_rand::rand_distr::StandardNormal;
use rand::Rng;

use crate::blas::{Permit, check_library};
use crate::error::{Error, Result, require};
use crate::random::Key;

/// The distribution of a parameter's first values. The fans are PyTorch's: a weight is
/// (fan-out, fan-in), and any further axes multiply both. A built-in layer's bias has the fans of its
/// weight.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Normal with variance `2 / fan_in`, for ReLU: `kaiming_normal_`.
    He,
    /// Uniform within `±√(6 / (fan_in + fan_out))`, for tanh and sigmoid: `xavier_uniform_`.
    Xavier,
    /// Uniform within `±1 / √fan_in`, as `nn.Linear` starts.
    PyTorch,
    /// Orthonormal rows or columns, whichever are fewer, times this gain: `orthogonal_`.
    Orthogonal(f32),
    /// Normal with mean 0 and this standard deviation.
    Normal(f32),
    /// Uniform within plus and minus this bound.
    Uniform(f32),
    /// This value everywhere.
    Constant(f32),
}

impl Init {
    /// Returns the distribution for a bias, which has no fans of its own and takes its weight's.
    pub(crate) fn with_fans(self, fan_in: f32, fan_out: f32) -> Self {
        match self {
            Self::He => Self::Normal((2.0 / fan_in).sqrt()),
            Self::Xavier => Self::Uniform((6.0 / (fan_in + fan_out)).sqrt()),
            Self::PyTorch => Self::Uniform(fan_in.sqrt().recip()),
            other => other,
        }
    }

    /// `field` is the product of the extents after the second, which the columns include.
    pub(crate) fn fill(self, values: &mut Array2<f32>, field: usize, key: Key) -> Result<()> {
        let fan_out = (values.nrows() * field) as f32;
        let fan_in = values.ncols() as f32;
        let mut rng = key.generator();
        match self {
            Self::He | Self::Xavier | Self::PyTorch => {
                self.with_fans(fan_in, fan_out).fill(values, field, key)?
            }
            Self::Orthogonal(gain) => {
                require::finite("orthogonal gain", gain)?;
                let q = orthonormal(values.dim(), &mut rng)?;
                values.zip_mut_with(&q, |value, &q| *value = gain * q as f32);
            }
            Self::Normal(deviation) => {
                require::non_negative("initial standard deviation", deviation)?;
                values.mapv_inplace(|_| deviation * rng.sample::<f32, _>(StandardNormal));
            }
            Self::Uniform(bound) => {
                require::non_negative("initial bound", bound)?;
                values.mapv_inplace(|_| bound * (2.0 * rng.random::<f32>() - 1.0));
            }
            Self::Constant(value) => {
                require::finite("initial constant", value)?;
                values.fill(value);
            }
        }
        Ok(())
    }
}

fn orthonormal(dim: (usize, usize), rng: &mut impl Rng) -> Result<Array2<f64>> {
    let (rows, columns) = dim;
    check_library()?;
    let tall = (rows.max(columns), rows.min(columns));
    let gaussian = Array2::<f64>::random_using(tall, StandardNormal, rng);
    let (mut q, r) = Permit::hold(|| gaussian.qr_into()).map_err(Error::other)?;
    // QR fixes the signs by convention; undoing that makes Q uniformly distributed.
    q *= &r.diag().mapv(f64::signum);
    Ok(if rows < columns { q.reversed_axes() } else { q })
}
