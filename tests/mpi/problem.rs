//! What the tests train, and how they compare the results.

use std::hash::{DefaultHasher, Hash, Hasher};

use gemmnet::layer::Activation;
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::network::MlpBuilder;
use gemmnet::optim::{Adam, Optimizer};
use gemmnet::train::History;
use gemmnet::{Dataset, Network, Result, Trainer};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

pub const FEATURES: usize = 12;
pub const BATCH: usize = 16;
/// Five steps an epoch. The last has one row, which leaves every rank but the first without any.
pub const ROWS: usize = 4 * BATCH + 1;

pub fn features(rows: usize, seed: u64) -> Array2<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, FEATURES), || rng.random_range(-1.0..1.0))
}

pub fn classes(rows: usize, seed: u64) -> Result<Dataset<'static>> {
    let x = features(rows, seed);
    let class = |row: usize| usize::from(x[[row, 0]] > 0.0) + usize::from(x[[row, 1]] > 0.3);
    let labels = Array1::from_shape_fn(rows, class);
    Dataset::new(x, labels)
}

/// The middle weight is large enough for three ranks to split, and divides by neither 2 nor 3.
pub fn mlp() -> MlpBuilder {
    Network::mlp(&[FEATURES, 233, 227, 3]).activation(Activation::Tanh).dropout(0.2).seed(1)
}

pub fn adam() -> Adam {
    Adam::new(1e-3)
}

/// Fifty steps on [`ROWS`] rows.
pub fn trainer<'a>(optimizer: impl Optimizer + 'a) -> Trainer<'a> {
    Trainer::new(CrossEntropy::new(), optimizer).batch_size(BATCH).epochs(10).seed(3).threads(1)
}

/// Of the bits of all parameters.
pub fn fingerprint(net: &Network) -> String {
    let mut hasher = DefaultHasher::new();
    for (_, param) in net.params() {
        param.value().iter().for_each(|value| value.to_bits().hash(&mut hasher));
    }
    format!("{:016x}", hasher.finish())
}

pub fn assert_close(found: &(Network, History), expected: &(Network, History)) {
    let close = |what: &str, found: f64, expected: f64| {
        assert!((found - expected).abs() <= 1e-4, "{what}: {found}, not {expected}");
    };
    for ((name, found), (_, expected)) in found.0.params().zip(expected.0.params()) {
        for (&found, &expected) in found.value().iter().zip(expected.value()) {
            close(name, found.into(), expected.into());
        }
    }
    assert_eq!(found.1.epochs().len(), expected.1.epochs().len());
    for (found, expected) in found.1.epochs().iter().zip(expected.1.epochs()) {
        assert_eq!((found.steps, found.rows), (expected.steps, expected.rows));
        assert_eq!(found.multiplications, expected.multiplications);
        close("loss", found.loss, expected.loss);
        assert_eq!(found.validation.is_some(), expected.validation.is_some());
        if let Some((found, expected)) = found.validation.zip(expected.validation) {
            close("validation loss", found.loss, expected.loss);
            close("accuracy", found.accuracy.unwrap_or(0.0), expected.accuracy.unwrap_or(0.0));
        }
    }
}

pub fn fitted(
    mut trainer: Trainer<'_>,
    mut net: Network,
    data: &Dataset<'_>,
) -> Result<(Network, History)> {
    let history = trainer.fit(&mut net, data)?;
    Ok((net, history))
}
