//! Finds the answer to a question in two stages: an embedder picks candidates, and a reranker orders
//! them. It downloads two models of 90 MB.
//!
//! ```text
//! cargo run --release --features hf-hub,tokenizers --example search
//! ```

use gemmnet::Result;
use gemmnet::tasks::{Embedder, Reranker};

const QUESTION: &str = "How many people live in Berlin?";
const PASSAGES: [&str; 5] = [
    "Cats sleep for most of the day.",
    "Many people visit Berlin for its museums.",
    "Berlin has 3.7 million inhabitants.",
    "About two million people live in Paris.",
    "Bread needs flour, water and salt.",
];
const CANDIDATES: usize = 3;

fn main() -> Result<()> {
    // This model's vectors have the length 1, so their products are cosines.
    let embedder = Embedder::load("sentence-transformers/all-MiniLM-L6-v2")?;
    let cosines = embedder.embed(&PASSAGES)?.dot(&embedder.embed(&[QUESTION])?.row(0));
    let mut nearest: Vec<_> = (0..PASSAGES.len()).collect();
    nearest.sort_by(|&one, &other| cosines[other].total_cmp(&cosines[one]));
    let candidates: Vec<_> = nearest[..CANDIDATES].iter().map(|&place| PASSAGES[place]).collect();

    // A reranker reads the question with each passage, which is slower and more exact.
    let reranker = Reranker::load("cross-encoder/ms-marco-MiniLM-L6-v2")?;
    for ranked in reranker.rank(QUESTION, &candidates)? {
        println!("{:7.3}  {}", ranked.score, candidates[ranked.index]);
    }
    Ok(())
}
