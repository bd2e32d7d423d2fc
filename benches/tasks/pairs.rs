//! One epoch of tuning with in-batch negatives. `pairs.py` has the same pairs, batches and recipe.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use clap::Args;
use gemmnet::ndarray::ArrayView1;
use gemmnet::table::Format;
use gemmnet::tasks::{Embedder, Tuning};
use gemmnet::{Error, Result};

const BATCH_SIZE: usize = 32;

#[derive(Args)]
pub struct Pairs {
    /// A CSV file with a header, and a text and its label in each row
    train: PathBuf,
    /// Another such file, whose texts each get the label of their nearest training text
    test: PathBuf,
    /// Takes only so many steps, and measures no accuracy
    #[arg(long)]
    steps: Option<usize>,
    /// Afterwards runs `pairs.py` with this Python, which needs PyTorch and transformers
    #[arg(long)]
    python: Option<PathBuf>,
}

struct Row {
    text: String,
    label: String,
}

impl Pairs {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        let train = read(&self.train)?;
        let test = read(&self.test)?;
        let mut pairs = pairs_of(&train);
        pairs.truncate(self.steps.map_or(usize::MAX, |steps| steps * BATCH_SIZE));

        let start = Instant::now();
        let tuning = Tuning::new(model).epochs(1).batch_size(BATCH_SIZE).threads(threads);
        let tuned = tuning.trainer(|trainer| trainer.shuffle(false)).embedder(&pairs)?;
        println!("gemmnet: {} pairs in {:.2} s", pairs.len(), start.elapsed().as_secs_f64());
        if self.steps.is_none() {
            let before = accuracy(&Embedder::load(model)?.threads(threads), &train, &test)?;
            println!(
                "gemmnet: accuracy {:.2}%, from {before:.2}%",
                accuracy(&tuned, &train, &test)?
            );
        }
        self.python.iter().try_for_each(|python| self.run_pytorch(python, model, threads))
    }

    fn run_pytorch(&self, python: &Path, model: &Path, threads: usize) -> Result<()> {
        let mut command = Command::new(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/tasks/pairs.py"));
        command.args([model, &self.train, &self.test]).arg(format!("--threads={threads}"));
        command.args(self.steps.map(|steps| format!("--steps={steps}")));
        let status = command.status().map_err(Error::other)?;
        if status.success() { Ok(()) } else { Err(Error::other(format!("pairs.py: {status}"))) }
    }
}

/// Returns the rows in the order of their texts' checksums, a shuffle that Python can repeat.
fn read(path: &Path) -> Result<Vec<Row>> {
    let table = Format::new().open(path)?;
    let [texts, labels] = [0, 1].map(|column| table.texts(&table.columns()[column]));
    let rows = texts?.into_iter().zip(labels?).map(|(text, label)| Row { text, label });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_cached_key(|row| crc32fast::hash(row.text.as_bytes()));
    Ok(rows)
}

/// Pairs each text with the one before it that has its label, and the first such with the last.
fn pairs_of(rows: &[Row]) -> Vec<(&str, &str)> {
    let mut latest: HashMap<_, _> = rows.iter().map(|row| (&row.label, &*row.text)).collect();
    let mut pairs = Vec::new();
    for row in rows {
        pairs.extend(latest.insert(&row.label, &row.text).map(|partner| (&*row.text, partner)));
    }
    pairs
}

/// Returns the percentage of test texts whose nearest training text has their label.
fn accuracy(embedder: &Embedder, train: &[Row], test: &[Row]) -> Result<f64> {
    let embed = |rows: &[Row]| embedder.embed(&Vec::from_iter(rows.iter().map(|row| &row.text)));
    let mut known = embed(train)?;
    for mut vector in known.rows_mut() {
        vector /= vector.dot(&vector).sqrt();
    }
    let nearest = |cosines: ArrayView1<'_, f32>| {
        (0..train.len()).max_by(|&a, &b| cosines[a].total_cmp(&cosines[b])).expect("there are rows")
    };
    let cosines = embed(test)?.dot(&known.t());
    let answers = test.iter().zip(cosines.rows());
    let right = answers.filter(|(row, cosines)| train[nearest(cosines.view())].label == row.label);
    Ok(100.0 * right.count() as f64 / test.len() as f64)
}
