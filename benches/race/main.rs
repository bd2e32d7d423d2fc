//! gemmnet and the FMA loop as contenders in the race, which starts this program: see `race/run`.

#[path = "../common/mod.rs"]
mod common;

mod model;
mod networks;
mod peak;
mod prediction;
mod product;
mod protocol;
mod published;
mod tasks;
mod training;

use gemmnet::blas;

use common::workload::{self, Job};
use model::Model;
use prediction::Prediction;
use product::MatMul;
use protocol::{Assignment, Outcome, serve};
use published::{Generation, Published};
use tasks::{Embedding, Replies, Transcription};
use training::Training;

fn main() -> Outcome<()> {
    // `cargo bench` and `cargo test --all-targets` start this program too, and have no work for it.
    let Some(assignment) = Assignment::from_environment()? else { return Ok(()) };
    let version = format!("{} ({})", env!("CARGO_PKG_VERSION"), blas::info());
    match (assignment.workload.job, &assignment.workload.model) {
        _ if assignment.contender == "peak" => {
            let Assignment { multiplications_a_batch, threads, .. } = assignment;
            serve(&peak::vectors(), peak::Peak { multiplications_a_batch, threads })
        }
        (Job::Train { optimizer, lr }, _) => {
            serve(&version, Training::new(&assignment, optimizer, lr)?)
        }
        (Job::Predict, Model::Widths(widths)) => {
            serve(&version, Prediction::new(&assignment, widths)?)
        }
        (Job::Predict, Model::Embedder {}) => serve(&version, Embedding::new(&assignment)?),
        (Job::Predict, Model::Whisper {}) => serve(&version, Transcription::new(&assignment)?),
        (Job::Predict, _) => serve(&version, Published::new(&assignment)?),
        (Job::Generate, Model::Gpt2 { prompt, new_tokens }) => {
            serve(&version, Generation::new(&assignment, prompt, *new_tokens)?)
        }
        (Job::Generate, &Model::Llama { new_tokens, int8 }) => {
            serve(&version, Replies::new(&assignment, new_tokens, int8)?)
        }
        (Job::MatMul, Model::Widths(sizes)) => {
            serve(&version, MatMul::new(&assignment, sizes[..].try_into()?)?)
        }
        _ => Err("gemmnet does not race on this kind of workload".into()),
    }
}
