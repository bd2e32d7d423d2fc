//! `gemmnet rerank`: the lines of a file, from the best answer to a query down.

use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::ndarray::Array1;
use gemmnet::tasks::{Ability, Embedder, Reranker};
use serde::Serialize;

use crate::Global;
use crate::io::lines::Lines;
use crate::io::stdout::Stdout;
use crate::io::{STDIN, inputs, stderr};
use crate::model::ModelOptions;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    /// A file with a passage on each line; - is standard input
    #[arg(default_value = STDIN)]
    file: PathBuf,
    /// What to look for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    /// Prints only so many of the best lines, and holds no others in memory
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Scores by the cosine between embeddings, which needs no cross-encoder
    #[arg(long)]
    cosine: bool,
}

#[derive(Serialize)]
struct Hit {
    /// The place of the line, from 0.
    index: usize,
    score: f32,
    /// It stays empty if it is not to be printed.
    #[serde(skip)]
    text: String,
}

enum Scorer {
    CrossEncoder { reranker: Reranker, query: String },
    Cosine { embedder: Embedder, query: Array1<f32> },
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    inputs::check_exists(&options.file)?;
    let scorer = Scorer::load(options, global)?;
    let mut hits = Vec::new();
    let mut index = 0;
    Lines::open(&options.file)?.in_groups(|lines| {
        for (line, score) in lines.iter().zip(scorer.score(lines)?) {
            let text = if global.json { String::new() } else { line.clone() };
            hits.push(Hit { index, score, text });
            index += 1;
        }
        if let Some(count) = options.top {
            sort(&mut hits);
            hits.truncate(count);
        }
        Ok(())
    })?;
    sort(&mut hits);

    let mut out = Stdout::new();
    if global.json {
        out.json(&hits)?;
    } else {
        for Hit { index, score, text } in &hits {
            out.row(&[&format!("{score:.4}"), &(index + 1).to_string(), text])?;
        }
    }
    out.show()
}

/// Puts the best first. Equal scores keep their order.
fn sort(hits: &mut [Hit]) {
    hits.sort_by(|one, other| other.score.total_cmp(&one.score));
}

impl Scorer {
    fn load(options: &Options, global: &Global) -> Result<Self> {
        let notify = stderr::first_notices();
        if options.cosine {
            let embedder =
                Embedder::new(options.model.load(|loader| loader.embedding().normalize())?)?;
            let embedder = global.limit(embedder, Embedder::threads).on_notice(notify);
            let query = embedder.embed_as("query", &[&options.query])?.row(0).to_owned();
            return Ok(Self::Cosine { embedder, query });
        }
        let reranker = Reranker::new(options.model.load_for(&[Ability::Rerank])?)?;
        let reranker = global.limit(reranker, Reranker::threads).on_notice(notify);
        Ok(Self::CrossEncoder { reranker, query: options.query.clone() })
    }

    fn score(&self, passages: &[String]) -> Result<Vec<f32>> {
        match self {
            Self::CrossEncoder { reranker, query } => reranker.score(query, passages),
            Self::Cosine { embedder, query } => {
                Ok(embedder.embed_as("document", passages)?.dot(query).to_vec())
            }
        }
    }
}
