//! The command line.

use std::io;
use std::path::PathBuf;

use atomic_write_file::AtomicWriteFile;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, ValueEnum};

use crate::digits;

/// Trains a dense network on MNIST's handwritten digits. With no flag, it uses a bundled sample.
#[derive(Parser)]
#[command(name = "mnist", allow_negative_numbers = true)]
pub struct Options {
    #[command(flatten)]
    pub digits: digits::Args,

    /// The widths of the hidden layers
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',', default_value = "256,128")]
    #[arg(default_value_if("elastic", "true", "800"))]
    pub hidden: Vec<usize>,

    /// The passes over the training digits
    #[arg(
        long,
        value_name = "N",
        default_value = "15",
        default_value_if("elastic", "true", "300")
    )]
    pub epochs: usize,

    /// The digits of each step
    #[arg(long, value_name = "N", default_value = "128")]
    pub batch_size: usize,

    /// How the weights are updated
    #[arg(long, value_enum, default_value = "sgd")]
    pub optimizer: Optimizer,

    /// The learning rate [default: 0.05 for sgd, 0.001 for adam]
    #[arg(long, value_name = "RATE")]
    lr: Option<f32>,

    /// Decides the first weights, the order of the digits and their distortions
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,

    /// The most threads to train on; the result does not depend on it [default: every core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,

    /// Distort each digit anew in every epoch. This puts the learning rate on a cosine schedule, and
    /// changes the defaults to --hidden 800 --epochs 300 and, for sgd, --lr 0.1
    #[arg(long)]
    pub elastic: bool,

    /// Hold this share of the training digits out and score them each epoch, to choose settings by
    #[arg(long, value_name = "FRACTION")]
    pub validation: Option<f64>,

    /// Draw the training curves as SVG
    #[arg(long, value_name = "FILE", value_parser = writable())]
    pub plot: Option<PathBuf>,

    /// Save the run here every epoch and on Ctrl-C, and resume from here if the file exists
    #[arg(long, value_name = "FILE", value_parser = writable())]
    pub checkpoint: Option<PathBuf>,

    /// Save the model as safetensors
    #[arg(long, value_name = "FILE", value_parser = writable())]
    pub save: Option<PathBuf>,

    /// Export the model as ONNX
    #[arg(long, value_name = "FILE", value_parser = writable())]
    pub onnx: Option<PathBuf>,

    /// Evaluate this saved model instead of training one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["checkpoint", "plot"])]
    pub load: Option<PathBuf>,

    /// Share each step's digits among the processes of `mpirun`. Only the first prints and writes
    #[cfg(feature = "mpi")]
    #[arg(long, conflicts_with = "load")]
    pub mpi: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Optimizer {
    /// With momentum 0.9
    Sgd,
    /// With PyTorch's defaults
    Adam,
}

impl Options {
    /// Whether this process is the one that prints and writes.
    pub fn leads(&self) -> gemmnet::Result<bool> {
        #[cfg(feature = "mpi")]
        if self.mpi {
            return Ok(gemmnet::mpi::rank()? == 0);
        }
        Ok(true)
    }

    pub fn learning_rate(&self) -> f32 {
        self.lr.unwrap_or(match self.optimizer {
            Optimizer::Sgd if self.elastic => 0.1,
            Optimizer::Sgd => 0.05,
            Optimizer::Adam => 1e-3,
        })
    }
}

/// Tries a file out without changing it, so that a slip in its path shows before a long run, not after.
fn writable() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        if path.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory));
        }
        AtomicWriteFile::open(&path)?.discard().map(|()| path)
    })
}
