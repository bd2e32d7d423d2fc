//! Semantic search: the cosine between the embeddings of a query and of each line.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::models::{Loader, Tokenizer};

use crate::{Common, TEXT_MODEL, best, files, noticed, print};

#[derive(Args)]
pub struct Search {
    /// A text file with one passage on each line
    file: PathBuf,
    /// What to look for
    query: String,
    /// How many lines to print
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
}

impl Search {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let (numbers, lines) = files::lines(&self.file)?;
        let mut net = Loader::new(common.folder(TEXT_MODEL)?).embedding().normalize().load()?;
        let tokenizer = Tokenizer::of(&net)?;
        net.optimize_for_serving()?;

        let mut workspace = common.workspace();
        let mut embed =
            |texts: &[String]| noticed(tokenizer.encode(texts)?).predict_with(&net, &mut workspace);
        let cosines = embed(&lines)?.dot(&embed(&[self.query])?.row(0));
        for (at, cosine) in best(cosines.view(), self.top) {
            print(out, format!("{cosine:.4}\t{}\t{}", numbers[at], lines[at]))?;
        }
        Ok(())
    }
}
