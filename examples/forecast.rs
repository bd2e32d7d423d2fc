//! Forecasts the next hours of a noisy daily cycle as three quantiles, with the pinball loss.
//!
//! ```sh
//! cargo run --release --example forecast
//! ```

use std::f32::consts::TAU;

use gemmnet::data::Windows;
use gemmnet::formula::Expr;
use gemmnet::layer::{Activation, Linear, Reshape};
use gemmnet::loss::{Formula, Link};
use gemmnet::ndarray::{Array1, ArrayView1, Axis};
use gemmnet::optim::{Adam, Schedule};
use gemmnet::{Dataset, Network, Result, Trainer};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const PAST: usize = 48;
const HORIZON: usize = 6;
const LEVELS: [f32; 3] = [0.1, 0.5, 0.9];
const EPOCHS: usize = 10;

/// Returns an hourly demand, which is noisiest at its daily peak.
fn demand(hours: usize) -> Array1<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    Array1::from_shape_fn(hours, |hour| {
        let cycle = ((hour % 24) as f32 / 24.0 * TAU).sin();
        500.0 + 100.0 * cycle + (40.0 + 30.0 * cycle) * rng.random_range(-1.0..1.0)
    })
}

fn examples(series: ArrayView1<'_, f32>) -> Result<Dataset<'_>> {
    let (past, future) = Windows::new(series, PAST)?.followed_by(series, HORIZON)?;
    Dataset::new(past, future)
}

/// How the forecasts do on the later part of the series.
struct Scores {
    /// The pinball loss, in standard deviations.
    loss: f64,
    /// For each level, the share of the values that lie below its forecast.
    shares_below: [f32; LEVELS.len()],
}

fn run() -> Result<Scores> {
    let series = demand(10_000);
    // Windows overlap, so the series is split and not its windows.
    let (earlier, later) = series.view().split_at(Axis(0), 8_000);

    let mut net = Network::sequential(&[PAST])
        .layer(Linear::new(PAST, 32))
        .layer(Activation::Relu)
        .layer(Linear::new(32, HORIZON * LEVELS.len()))
        .layer(Reshape::new(&[HORIZON, LEVELS.len()]))
        .build()?;
    let pinball = Formula::new(|forecast, actual| {
        let level = Expr::constant(&LEVELS);
        (level * (actual - forecast)).max((1.0 - level) * (forecast - actual))
    });
    let mut trainer = Trainer::new(pinball.with_link(Link::Identity), Adam::new(3e-3))
        .schedule(Schedule::cosine(EPOCHS, 0.0).per_epoch())
        .epochs(EPOCHS)
        .standardize();
    trainer.fit(&mut net, &examples(earlier)?)?;

    let (past, _) = Windows::new(later, PAST)?.followed_by(later, HORIZON)?;
    let forecasts = net.predict(&past)?;
    let mut below = [0.0; LEVELS.len()];
    for (row, forecast) in forecasts.outer_iter().enumerate() {
        for (at, &quantile) in forecast.iter().enumerate() {
            let actual = later[row + PAST + at / LEVELS.len()];
            below[at % LEVELS.len()] += f32::from(actual < quantile);
        }
    }
    Ok(Scores {
        loss: trainer.evaluate(&net, &examples(later)?)?.loss,
        shares_below: below.map(|count| count / (forecasts.nrows() * HORIZON) as f32),
    })
}

fn main() -> Result<()> {
    let Scores { loss, shares_below } = run()?;
    println!("pinball loss on the later values: {loss:.4}");
    for (level, share) in LEVELS.into_iter().zip(shares_below) {
        println!("{:.1}% of them lie below the quantile {level}", 100.0 * share);
    }
    Ok(())
}

#[test]
fn the_quantiles_are_sharp_and_calibrated() {
    let Scores { loss, shares_below } = run().unwrap();
    // The true quantiles of this noise have a loss of 0.076.
    assert!(loss < 0.085, "{loss}");
    for (level, share) in LEVELS.into_iter().zip(shares_below) {
        assert!((share - level).abs() < 0.04, "{share} lie below {level}");
    }
}
