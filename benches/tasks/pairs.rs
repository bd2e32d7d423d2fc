//! One epoch of tuning with the batch's pairs of other labels as negatives. `pairs.py` takes the same
//! steps in PyTorch, and the two take turns, so that any other load on the machine falls on both.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use gemmnet::Result;
use gemmnet::tasks::Tuning;
use gemmnet::train::Control;
use serde_json::json;

use crate::peer::Peer;
use crate::rows::{self, Row};

const STEPS_PER_TURN: usize = 5;

type Pair<'a> = (&'a str, &'a str);

#[derive(Args)]
pub struct Pairs {
    /// A CSV file with a header, and a text and its label in each row
    train: PathBuf,
    #[arg(long, default_value = "64")]
    batch_size: NonZero<usize>,
    #[arg(long, default_value_t = 5e-5)]
    learning_rate: f32,
    /// Takes only so many steps
    #[arg(long)]
    steps: Option<usize>,
    /// Also runs `pairs.py` with this Python, which needs PyTorch and transformers
    #[arg(long)]
    python: Option<PathBuf>,
    /// The texts that PyTorch pads together, of those in a step
    #[arg(long, default_value_t = 16)]
    group_size: usize,
    /// Writes the tuned models into the subfolders `gemmnet` and `pytorch` of this one
    #[arg(long)]
    save: Option<PathBuf>,
}

impl Pairs {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        let rows = rows::read(&self.train)?;
        let mut pairs = pairs_of(&rows);
        let batch_size = self.batch_size.get();
        pairs.truncate(self.steps.map_or(usize::MAX, |steps| steps * batch_size));
        let labels: Vec<_> = rows[..pairs.len()].iter().map(|row| &*row.label).collect();
        let start_pytorch = |python| self.start_pytorch(python, model, threads, &pairs, &labels);
        let mut pytorch = self.python.as_deref().map(start_pytorch).transpose()?;

        let start = Instant::now();
        let mut waited = Duration::ZERO;
        let tuning = Tuning::new(model).epochs(1).batch_size(batch_size).threads(threads);
        let tuning = tuning.learning_rate(self.learning_rate).trainer(|trainer| {
            trainer.shuffle(false).on_step(|step, _| {
                let pause = Instant::now();
                if let Some(pytorch) = &mut pytorch {
                    pytorch.keep_up_with(step.step as usize)?;
                }
                waited += pause.elapsed();
                Ok(Control::Continue)
            })
        });
        let tuned = tuning.embedder_with_labels(&pairs, &labels)?;
        let seconds = (start.elapsed() - waited).as_secs_f64();

        println!("gemmnet: {} pairs in {seconds:.1} s", pairs.len());
        if let Some(PyTorch { seconds: theirs, .. }) = &pytorch {
            println!("PyTorch: {theirs:.1} s, of which gemmnet takes {:.2}", seconds / theirs);
        }
        let Some(folder) = &self.save else { return Ok(()) };
        tuned.save(folder.join("gemmnet"))?;
        pytorch.map_or(Ok(()), |pytorch| pytorch.save(&folder.join("pytorch")))
    }

    fn start_pytorch(
        &self,
        python: &Path,
        model: &Path,
        threads: usize,
        pairs: &[Pair<'_>],
        labels: &[&str],
    ) -> Result<PyTorch> {
        let batches: Vec<_> = pairs.chunks(self.batch_size.get()).collect();
        let mut peer = Peer::start(&mut Peer::command(python, "tasks/pairs.py"))?;
        let seconds = peer.ask(json!({
            "model": model,
            "threads": threads,
            "group_size": self.group_size,
            "learning_rate": self.learning_rate,
            "batches": batches,
            "labels": Vec::from_iter(labels.chunks(self.batch_size.get())),
        }))?;
        Ok(PyTorch { peer, seconds, steps_taken: 0, all_steps: batches.len() })
    }
}

/// The run of `pairs.py`, with its time so far.
struct PyTorch {
    peer: Peer,
    seconds: f64,
    steps_taken: usize,
    all_steps: usize,
}

impl PyTorch {
    /// Takes a turn if one is due after so many of gemmnet's steps.
    fn keep_up_with(&mut self, steps: usize) -> Result<()> {
        if steps.is_multiple_of(STEPS_PER_TURN) || steps == self.all_steps {
            self.seconds += self.peer.ask::<f64>(json!({"steps": steps - self.steps_taken}))?;
            self.steps_taken = steps;
        }
        Ok(())
    }

    fn save(mut self, folder: &Path) -> Result<()> {
        self.peer.ask::<f64>(json!({"save": folder})).map(drop)
    }
}

/// Pairs each text with the one before it that has its label, and the first such with the last.
fn pairs_of(rows: &[Row]) -> Vec<Pair<'_>> {
    let mut latest: HashMap<_, _> = rows.iter().map(|row| (&row.label, &*row.text)).collect();
    let mut pairs = Vec::new();
    for row in rows {
        pairs.extend(latest.insert(&row.label, &row.text).map(|partner| (&*row.text, partner)));
    }
    pairs
}
