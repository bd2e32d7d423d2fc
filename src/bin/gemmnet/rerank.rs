//! Semantic search: the cosine between the embeddings of a query and of each line.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::models::Loader;
use gemmnet::tasks::Embedder;

use crate::{Common, TEXT_MODEL, files, notify, print};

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
        let lines = files::lines(&self.file)?;
        let net = Loader::new(common.folder(TEXT_MODEL)?).embedding().normalize().load()?;
        let embedder = common.threads.into_iter().fold(Embedder::new(net)?, Embedder::threads);
        let embedder = embedder.on_notice(notify);

        let cosines = embedder.embed(&lines)?.dot(&embedder.embed(&[self.query])?.row(0));
        let mut ranking: Vec<_> = cosines.into_iter().enumerate().collect();
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (at, cosine) in ranking.into_iter().take(self.top) {
            print(out, format!("{cosine:.4}\t{}\t{}", lines[at].number, lines[at].text))?;
        }
        Ok(())
    }
}
