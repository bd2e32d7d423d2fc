//! candle and burn as contenders in the race.

mod with_burn;
mod with_candle;

#[path = "../../../benches/race/lane.rs"]
#[allow(dead_code, reason = "rayon reads its thread count from the environment")]
mod lane;
#[path = "../../../benches/common/workload.rs"]
#[allow(dead_code, reason = "the peers need only some of the fields")]
mod workload;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use lane::{Contender, Entry, Outcome, serve};
use workload::{Job, Rule};

/// A library's network and optimizer.
trait Learner: Sized {
    fn new(widths: &[usize], rule: Rule, lr: f32) -> Outcome<Self>;

    /// One update, from a row-major batch.
    fn step(&mut self, x: Vec<f32>, labels: Vec<u32>) -> Outcome<()>;

    fn logits(&self, x: Vec<f32>, rows: usize) -> Outcome<Vec<f32>>;
}

/// Shuffles and gathers with plain copies, and hands each batch over without another.
struct Training<L> {
    learner: L,
    x: Vec<f32>,
    labels: Vec<f32>,
    held_out: Vec<f32>,
    width: usize,
    batch: usize,
    rng: Xoshiro256PlusPlus,
}

impl<L: Learner> Training<L> {
    fn new(entry: &Entry) -> Outcome<Self> {
        let workload = &entry.workload;
        let Job::Train { optimizer, lr } = workload.job else {
            return Err("candle and burn race only in training".into());
        };
        Ok(Self {
            learner: L::new(&workload.widths, optimizer, lr)?,
            x: entry.read("x")?,
            labels: entry.read("labels")?,
            held_out: entry.read("held_out")?,
            width: workload.widths[0],
            batch: workload.batch,
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
        })
    }
}

impl<L: Learner> Contender for Training<L> {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        let mut order: Vec<usize> = (0..batches * self.batch).collect();
        order.shuffle(&mut self.rng);
        for rows in order.chunks(self.batch) {
            let mut x = Vec::with_capacity(rows.len() * self.width);
            for row in rows {
                x.extend_from_slice(&self.x[row * self.width..][..self.width]);
            }
            let labels = rows.iter().map(|&row| self.labels[row] as u32).collect();
            self.learner.step(x, labels)?;
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome<Vec<f32>> {
        let rows = self.held_out.len() / self.width;
        self.learner.logits(self.held_out.clone(), rows)
    }
}

/// The version of a crate that this binary was built with.
fn locked_version(package: &str) -> Outcome<&'static str> {
    let heading = format!("name = \"{package}\"\nversion = \"");
    let (_, rest) =
        include_str!("../Cargo.lock").split_once(&heading).ok_or("not in Cargo.lock")?;
    Ok(rest.split('"').next().unwrap_or_default())
}

fn main() -> Outcome<()> {
    let entry = Entry::from_environment()?.ok_or("run this through `make race`")?;
    match entry.contender.as_str() {
        "burn" => serve(locked_version("burn")?, Training::<with_burn::Burn>::new(&entry)?),
        "candle" => {
            serve(locked_version("candle-core")?, Training::<with_candle::Candle>::new(&entry)?)
        }
        other => Err(format!("no contender is called {other}").into()),
    }
}
