//! Layers written outside the crate, which use threads, save, export and generate as its own do.
//!
//! ```sh
//! cargo run --release --example own_layers -- FOLDER   # trains, saves there, loads and generates
//! cargo run --release --example own_layers -- race     # times them beside their built-in twins
//! ```

mod dense;
mod model;
mod race;
mod token_shift;
mod twins;
mod unit_rows;

use std::path::Path;

use gemmnet::network::Sampler;
use gemmnet::{Error, Network, Result, Workspace};

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("race") => race::run(),
        Some(folder) => train_and_generate(Path::new(folder)),
        None => Err(Error::setting("the argument", "a folder for the model, or `race`", "none")),
    }
}

fn train_and_generate(folder: &Path) -> Result<()> {
    let mut network = model::build()?;
    model::train(&mut network)?;
    let path = folder.join("digits.safetensors");
    network.save(&path)?;
    #[cfg(feature = "onnx")]
    network.save_onnx(path.with_extension("onnx"))?;

    model::register_layers()?;
    let loaded = Network::load(&path)?;
    let mut workspace = Workspace::new();
    let generation = loaded.generate(&mut workspace, &[1, 1], Sampler::greedy())?;
    let digits = generation.take(12).collect::<Result<Vec<_>>>()?;
    println!("After 1 and 1 come {digits:?}.");
    Ok(())
}
