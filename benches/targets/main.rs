//! Measures ratios side by side, and prints each with its target and a verdict.
//!
//! `cargo bench --bench targets -- busy memory` runs only the checks whose names hold those words.

#[path = "../common/mod.rs"]
mod common;

mod long_run;
mod measure;
mod memory;
mod plain;
mod threads;

use gemmnet::{Result, blas};

type Check = fn() -> Result<()>;

const CHECKS: [(&str, &str, Check); 11] = [
    ("plain-step", "a training step over its products as plain calls", plain::step),
    ("plain-serve", "a prediction over its products as plain calls", plain::serve),
    ("plain-shapes", "blas::gemm over one plain call", plain::shapes),
    ("threads-train", "a step of w-w-w-10 on two threads over one", threads::training),
    ("threads-predict", "a prediction of w-w-w-10 on two threads over one", threads::prediction),
    ("threads-cliff", "a step of 10-w-w-10 on two threads over one", threads::cliff),
    ("threads-wide", "the speed of two threads over that of one", threads::wide),
    ("threads-busy", "two threads over one, with other work on every core", threads::busy),
    ("threads-many", "four threads a core over one thread", threads::many),
    ("long-run", "a late epoch of Adam over an early one", long_run::adam),
    ("memory", "peak heap memory over what is needed", memory::peaks),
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
        println!("No check matches. They are: {}", CHECKS.map(|(name, ..)| name).join(", "));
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
