//! `Embedder`, `Reranker` and `Classifier` from texts to results, on one input and on many.

use std::path::Path;

use gemmnet::tasks::{Classifier, Embedder, Reranker};
use gemmnet::{Result, models};
use serde_json::json;

use crate::comparison::Comparison;

const QUERY: &str = "where is my card";
const WORDS: &str = "my new card has not come and the bank says that it was sent last week so I am \
                     glad to wait for a good answer";
/// The two sides are compared on the first texts only, which also warm them up.
const CHECKED_TEXTS: usize = 8;

/// Returns the results for some texts, one after another.
type Run = Box<dyn Fn(&[String]) -> Result<Vec<f32>>>;

struct Task {
    name: &'static str,
    model: &'static str,
    load: fn(folder: &Path, threads: usize) -> Result<Run>,
}

const TASKS: [Task; 3] = [
    Task { name: "Embedder", model: "sentence-transformers/all-MiniLM-L6-v2", load: embedder },
    Task { name: "Reranker", model: "cross-encoder/ms-marco-MiniLM-L6-v2", load: reranker },
    Task {
        name: "Classifier",
        model: "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        load: classifier,
    },
];

fn embedder(folder: &Path, threads: usize) -> Result<Run> {
    let embedder = Embedder::load(folder)?.threads(threads);
    Ok(Box::new(move |texts| Ok(embedder.embed(texts)?.into_iter().collect())))
}

fn reranker(folder: &Path, threads: usize) -> Result<Run> {
    let reranker = Reranker::load(folder)?.threads(threads);
    Ok(Box::new(move |texts| reranker.score(QUERY, texts)))
}

fn classifier(folder: &Path, threads: usize) -> Result<Run> {
    let classifier = Classifier::load(folder)?.threads(threads);
    Ok(Box::new(move |texts| {
        Ok(classifier.classify(texts)?.iter().map(|result| result.best().score).collect())
    }))
}

/// Makes texts of 3 to 13 words. The first has 8.
fn texts(count: usize) -> Vec<String> {
    let words: Vec<_> = WORDS.split(' ').collect();
    let text = |number: usize| {
        let length = 3 + (number + 5) % 11;
        let word = |place: usize| words[(number + place * (1 + number / 300)) % words.len()];
        (0..length).map(word).collect::<Vec<_>>().join(" ")
    };
    (0..count).map(text).collect()
}

pub fn compare(comparison: &mut Comparison, many: usize) -> Result<()> {
    for task in TASKS {
        for count in [1, many] {
            let name = format!("{} on {count}", task.name);
            if !comparison.wants(&name) {
                continue;
            }
            let folder = models::fetch(task.model)?;
            let run = (task.load)(&folder, comparison.threads())?;
            let texts = texts(count);
            let checked = count.min(CHECKED_TEXTS);
            let request = json!({
                "task": task.name, "folder": folder, "query": QUERY, "texts": texts, "checked": checked
            });
            comparison.check(&name, request, &run(&texts[..checked])?)?;
            comparison.time(&name, || run(&texts).map(drop))?;
        }
    }
    Ok(())
}
