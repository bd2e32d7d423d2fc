//! Measures ratios side by side, and prints each with its target and a verdict.
//!
//! `cargo bench --bench targets -- busy memory` runs only the checks whose names hold those words.

#[path = "../common/mod.rs"]
mod common;

mod long_run;
mod measure;
mod memory;
mod overhead;
#[cfg(feature = "image")]
mod pictures;
mod plain;
mod stages;
mod threads;

use gemmnet::{Result, blas};

type Check = fn() -> Result<()>;

const CHECKS: &[(&str, &str, Check)] = &[
    ("plain-step", "a training step over its products as plain calls", plain::step),
    ("plain-serve", "a prediction over its products as plain calls", plain::serve),
    ("plain-shapes", "blas::gemm over one plain call", plain::shapes),
    ("plain-row", "a prediction of one row over plain Rust loops", overhead::one_row),
    ("plain-batched", "a batched MatMul over a loop of plain calls", overhead::batched_products),
    (
        "serving-layout",
        "w-256-128-10 after optimize_for_serving over before",
        overhead::serving_layout,
    ),
    ("repeated-fit", "a late call of fit over an early one", overhead::repeated_fit),
    ("threads-train", "a step of w-w-w-10 on two threads over one", threads::training),
    ("threads-predict", "a prediction of w-w-w-10 on two threads over one", threads::prediction),
    ("threads-cliff", "a step of 10-w-w-10 on two threads over one", threads::cliff),
    ("threads-wide", "the speed of two threads over that of one", threads::wide),
    ("threads-busy", "two threads over one, with other work on every core", threads::busy),
    ("threads-many", "four threads a core over one thread", threads::many),
    ("long-run", "a late epoch of Adam over an early one", long_run::adam),
    ("memory-needed", "peak heap memory over what is needed", memory::peaks),
    ("memory-validation", "training's peak with validation over without", memory::validation),
    ("memory-tokens", "the peak of training a transformer layer", memory::long_sequences),
    ("memory-frozen", "the peak of tuning a head on a frozen ResNet-18", stages::frozen_resnet),
    ("memory-logits", "the peak of a language model's step", stages::logits),
    ("memory-depth", "the peak of predicting, beside the weights", memory::depth),
    ("memory-classes", "the peak of predict_classes", memory::classes),
    ("memory-loading", "the peak of loading a model over the size of its file", memory::loading),
    #[cfg(feature = "image")]
    ("memory-pictures", "the peak of training on files of pictures", pictures::memory),
];

fn main() -> Result<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` runs benches too, unoptimised and without this flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    if !CHECKS.iter().any(|(name, ..)| is_chosen(name)) {
        let names: Vec<_> = CHECKS.iter().map(|&(name, ..)| name).collect();
        println!("No check matches. They are: {}", names.join(", "));
        return Ok(());
    }
    println!("{}", blas::info());
    if blas::info().faster_kernel().is_some() {
        println!("WARNING: these are OpenBLAS's slow fallback kernels; see docs/installing.md");
    }
    for (name, meaning, check) in CHECKS {
        if is_chosen(name) {
            println!("\n{name}: {meaning}");
            check()?;
        }
    }
    Ok(())
}
