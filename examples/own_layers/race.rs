//! Times the layers beside their built-in twins, on two threads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gemmnet::loss::Mse;
use gemmnet::ndarray::Array2;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Result, Trainer, Workspace};

use super::twins::{self, Twins};

const THREADS: usize = 2;
/// The twins take turns so many times, and the median of each counts.
const ROUNDS: usize = 31;
const TIME_PER_TURN: Duration = Duration::from_millis(10);
const STEPS_PER_FIT: usize = 8;

type Job = Box<dyn FnMut() -> Result<()>>;

pub fn run() -> Result<()> {
    println!("{:<44} {:>10} {:>13} {:>6}", "", "own, µs", "built in, µs", "ratio");
    race("Dense", twins::dense(64)?, 1, 64)?;
    race("Dense", twins::dense(512)?, 256, 512)?;
    race("UnitRows", twins::unit_rows(512)?, 256, 512)
}

fn race(kind: &str, twins: Twins, rows: usize, width: usize) -> Result<()> {
    let Twins { own, built_in } = twins;
    let name = format!("{kind}, {rows} × {width}");
    let predictions = [prediction(&own, rows, width)?, prediction(&built_in, rows, width)?];
    report(&format!("{name}, a prediction"), predictions)?;
    let trainings = [training(own, rows, width)?, training(built_in, rows, width)?];
    report(&format!("{name}, {STEPS_PER_FIT} training steps"), trainings)
}

fn waves(rows: usize, width: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, width), |(row, column)| ((row * width + column) as f32).sin())
}

fn prediction(network: &Network, rows: usize, width: usize) -> Result<Job> {
    let mut network = network.clone();
    network.optimize_for_serving()?;
    let mut workspace = Workspace::new().threads(THREADS);
    let x = waves(rows, width);
    Ok(Box::new(move || {
        black_box(network.predict_with(&mut workspace, &x)?);
        Ok(())
    }))
}

fn training(mut network: Network, rows: usize, width: usize) -> Result<Job> {
    let x = waves(STEPS_PER_FIT * rows, width);
    let data = Dataset::new(x.clone(), x)?;
    let mut trainer = Trainer::new(Mse::new(), Adam::new(1e-4)).batch_size(rows).threads(THREADS);
    Ok(Box::new(move || trainer.fit(&mut network, &data).map(drop)))
}

fn report(name: &str, mut jobs: [Job; 2]) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let start = Instant::now();
            let mut calls = 0;
            while calls == 0 || start.elapsed() < TIME_PER_TURN {
                job()?;
                calls += 1;
            }
            times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(calls));
        }
    }
    let [own, built_in] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("{name:<44} {own:>10.2} {built_in:>13.2} {:>6.2}", own / built_in);
    Ok(())
}
