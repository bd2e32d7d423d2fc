//! `gemmnet embed`: a vector for each line or picture.

use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::io::check_writable;
use gemmnet::models::Loader;
use gemmnet::ndarray::Array2;
use gemmnet::tasks::{Ability, Embedder};
use gemmnet::{Error, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::Global;
use crate::io::inputs::{self, Inputs, Pictures};
use crate::io::npy::NpyFile;
use crate::io::stdout::Stdout;
use crate::io::{outputs, stderr};
use crate::model::ModelOptions;

const PROGRESS: &str = "{human_pos} vectors in {elapsed}";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    inputs: Inputs,
    /// Writes the vectors as the rows of a .npy file [default: a line of numbers for each]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Scales each vector to length 1, also where the model does not
    #[arg(long)]
    normalize: bool,
    /// Puts the model's prompt of this name before each text, such as `query` or `document`
    #[arg(long, value_name = "NAME")]
    prompt_name: Option<String>,
    /// Cuts each text to so many tokens [default: the model's own length]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    for path in options.inputs.paths() {
        inputs::check_exists(path)?;
        if let Some(output) = &options.output {
            outputs::check_apart(output, path, "--output names an input")?;
        }
    }
    options.output.iter().try_for_each(check_writable)?;

    let embedder = Embedder::new(options.model.load(|loader| options.adjust(loader))?)?;
    let embedder = global.limit(embedder, Embedder::threads).on_notice(stderr::first_notices());
    match &options.output {
        Some(path) => options.save(&embedder, path, global),
        None => options.print(&embedder, global),
    }
}

impl Options {
    fn adjust(&self, loader: Loader) -> Loader {
        let loader = self.max_tokens.into_iter().fold(loader.embedding(), Loader::max_tokens);
        if self.normalize { loader.normalize() } else { loader }
    }

    /// Gives `take` the vectors of each group of inputs.
    fn embed(
        &self,
        embedder: &Embedder,
        mut take: impl FnMut(Array2<f32>) -> Result<()>,
    ) -> Result<()> {
        if !embedder.abilities().contains(&Ability::EmbedPictures) {
            return self.inputs.texts(|texts| match &self.prompt_name {
                Some(name) => take(embedder.embed_as(name, texts)?),
                None => take(embedder.embed(texts)?),
            });
        }
        if self.prompt_name.is_some() {
            return Err(Error::other("this model reads pictures, and --prompt-name is for texts"));
        }
        self.inputs.pictures(|pictures| match pictures {
            Pictures::Files(paths) => take(embedder.embed_pictures(paths)?),
            Pictures::Piped(bytes) => take(embedder.embed_picture_bytes(&[bytes])?),
        })
    }

    fn print(&self, embedder: &Embedder, global: &Global) -> Result<()> {
        let mut out = Stdout::new();
        self.embed(embedder, |vectors| {
            for vector in vectors.rows() {
                if global.json {
                    out.json(&vector.to_vec())?;
                } else {
                    let numbers: Vec<_> = vector.iter().map(f32::to_string).collect();
                    out.text(numbers.join("\t") + "\n")?;
                }
            }
            out.show()
        })
    }

    fn save(&self, embedder: &Embedder, path: &Path, global: &Global) -> Result<()> {
        let dimensions = embedder.dimensions();
        let mut file = NpyFile::create(path, dimensions)?;
        let style = ProgressStyle::with_template(PROGRESS).map_err(Error::other)?;
        let progress =
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        self.embed(embedder, |vectors| {
            progress.inc(vectors.nrows() as u64);
            file.append(&vectors)
        })?;
        drop(progress);
        let rows = file.finish()?;

        let mut out = Stdout::new();
        match global.json {
            true => out.json(&json!({"rows": rows, "dimensions": dimensions}))?,
            false => stderr::say(format_args!("{}: {rows} × {dimensions}", path.display())),
        }
        out.show()
    }
}
