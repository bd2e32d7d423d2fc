//! How often a text's nearest neighbour, by the cosine of their vectors, has its label.

use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::Result;
use gemmnet::models::Loader;
use gemmnet::tasks::Embedder;

use crate::rows::{self, Row};

#[derive(Args)]
pub struct Neighbours {
    /// A CSV file with a header, and a text and its label in each row
    train: PathBuf,
    /// Another such file, whose texts each get the label of their nearest training text
    test: PathBuf,
}

impl Neighbours {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        let train = rows::read(&self.train)?;
        let test = rows::read(&self.test)?;
        let network = Loader::new(model).embedding().normalize().load()?;
        let embedder = Embedder::new(network)?.threads(threads);
        let embed =
            |rows: &[Row]| embedder.embed(&Vec::from_iter(rows.iter().map(|row| &row.text)));
        let cosines = embed(&test)?.dot(&embed(&train)?.t());

        let mut right = 0;
        for (row, cosines) in test.iter().zip(cosines.rows()) {
            let nearest = train.iter().zip(cosines).max_by(|a, b| a.1.total_cmp(b.1));
            right += usize::from(nearest.is_some_and(|(known, _)| known.label == row.label));
        }
        println!("accuracy: {:.2}%", 100.0 * right as f64 / test.len() as f64);
        Ok(())
    }
}
