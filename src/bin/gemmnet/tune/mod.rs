//! `gemmnet tune`: a published model, tuned for whatever the data calls for.

mod data;
mod destination;
mod interruption;
mod json_lines;
mod table;

use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::loss::Link;
use gemmnet::network::Lora;
use gemmnet::tasks::{Ability, Labelled, Tuning};
use gemmnet::train::Control;
use gemmnet::{Error, Result};
use serde::Serialize;

use crate::io::stdout::Stdout;
use crate::io::{STDIN, stderr};
use crate::{Global, model};
use data::Data;
use destination::Destination;
pub use interruption::Interrupted;
use table::TextFlags;

const HELD_OUT: f64 = 0.2;

#[derive(Args)]
pub struct Options {
    /// A model's folder, or its name on the Hugging Face Hub as owner/model or owner/model@revision
    model: PathBuf,
    /// A CSV file, JSON Lines, or a folder with a subfolder of pictures for each class; - is standard input
    #[arg(default_value = STDIN)]
    data: PathBuf,
    /// Where to write the tuned model. After Ctrl-C, the same command resumes from this folder
    #[arg(long, short, alias = "save", value_name = "FOLDER")]
    output: PathBuf,
    /// How many times to go through the data [default: 3]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// The examples of each step [default: 32, or 4 conversations]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// AdamW's highest rate [default: 1e-4; 2e-5 on pairs; 5e-4 for adapters]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// Leaves the parameters alone whose names start so, such as `embeddings` or `layer1`
    #[arg(long, value_name = "PREFIX")]
    freeze: Vec<String>,
    /// Trains LoRA adapters of this rank in place of the weights [default: 8 on conversations]
    #[arg(long, value_name = "RANK")]
    lora: Option<usize>,
    /// Adapts only the Linear layers whose names end so, such as q_proj,v_proj
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "lora")]
    lora_layers: Vec<String>,
    /// Cuts each text to so many tokens, in tuning and afterwards [default: the model's own length]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Puts the model's prompts of these names before the two texts of each pair
    #[arg(long, num_args = 2, value_names = ["FIRST", "SECOND"], action = clap::ArgAction::Set)]
    prompt_names: Vec<String>,
    /// Chooses the examples held out, the first weights of new layers, the batches and dropout
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Saves the run every so many steps, as well as after each epoch and at Ctrl-C
    #[arg(long, value_name = "STEPS")]
    checkpoint_every: Option<usize>,
    #[command(flatten)]
    classifier: ClassifierFlags,
    #[command(flatten)]
    table: TextFlags,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Options for labels and entities")]
struct ClassifierFlags {
    /// More data of that kind, to measure the model on
    #[arg(long, value_name = "DATA")]
    test: Option<PathBuf>,
    /// The share of DATA to measure the model on instead; 0 trains on all [default: 0.2]
    #[arg(long, value_name = "SHARE", conflicts_with = "test")]
    held_out: Option<f64>,
    /// AdamW's highest rate for the new head [default: 3e-3]
    #[arg(long, value_name = "RATE")]
    head_learning_rate: Option<f32>,
    /// Puts one Linear layer on the model's pooled vector, a head that transformers cannot open
    #[arg(long)]
    pooled_head: bool,
}

/// What a run has trained on, and how the result did on any examples that were held out.
#[derive(Default, Serialize)]
struct Outcome {
    examples: usize,
    held_out: usize,
    accuracy: Option<f64>,
    f1: Option<f64>,
    /// With one label for each example, F1 is the accuracy again.
    #[serde(skip)]
    shows_f1: bool,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let test = options.classifier.test.as_deref();
    let paths: Vec<_> = test.into_iter().chain([&*options.data]).collect();
    let destination = Destination::prepare(&options.output, &options.model, &paths)?;
    let data = Data::read(&options.data, test, &options.table)?;
    if !matches!(data, Data::Labelled { .. }) && options.classifier != ClassifierFlags::default() {
        return Err(Error::other(
            "--test, --held-out, --head-learning-rate and --pooled-head are for labels and entities",
        ));
    }
    let model = model::folder_of(&options.model)?;
    destination.begin(&model)?;
    interruption::listen()?;

    let tuning = options.tuning(&model, destination.checkpoint(), global);
    let outcome = match data {
        Data::Labelled { examples, test } => {
            let (train, test) = options.split(examples, test)?;
            tune_classifier(tuning, &train, test.as_ref(), &destination)?
        }
        Data::Pairs(pairs) => {
            stderr::say(format_args!("{} pairs", pairs.len()));
            let embedder = tuning.embedder(&pairs)?;
            destination.finish(|folder| embedder.save(folder))?;
            Outcome { examples: pairs.len(), ..Outcome::default() }
        }
        Data::Conversations(conversations) => {
            let examples = conversations.iter().len();
            stderr::say(format_args!("{examples} conversations"));
            let generator = tuning.generator(&conversations)?;
            destination.finish(|folder| generator.save(folder))?;
            Outcome { examples, ..Outcome::default() }
        }
    };
    outcome.print(global)
}

fn tune_classifier(
    tuning: Tuning<'_>,
    train: &Labelled,
    test: Option<&Labelled>,
    destination: &Destination,
) -> Result<Outcome> {
    let examples = train.count();
    let held_out = test.map_or(0, Labelled::count);
    let classes = match train.labels().len() {
        1 => "1 class".to_owned(),
        count => format!("{count} classes"),
    };
    stderr::say(format_args!("{examples} examples of {classes}, and {held_out} held out"));
    let classifier = tuning.classifier(train)?;
    destination.finish(|folder| classifier.save(folder))?;

    let quality = test.map(|test| classifier.evaluate(test)).transpose()?;
    Ok(Outcome {
        examples,
        held_out,
        accuracy: quality.map(|quality| quality.accuracy),
        f1: quality.map(|quality| quality.f1),
        shows_f1: classifier.abilities().contains(&Ability::FindEntities)
            || classifier.network().link("logits")? == Some(Link::Sigmoid),
    })
}

impl Options {
    /// Returns the examples to train on, and any to measure the model on.
    fn split(
        &self,
        examples: Labelled,
        test: Option<Labelled>,
    ) -> Result<(Labelled, Option<Labelled>)> {
        let share = self.classifier.held_out.unwrap_or(HELD_OUT);
        if test.is_some() || share == 0.0 {
            return Ok((examples, test));
        }
        let (train, test) = examples.split(share, self.seed)?;
        Ok((train, Some(test)))
    }

    fn tuning(&self, model: &Path, checkpoint: PathBuf, global: &Global) -> Tuning<'_> {
        let mut tuning = Tuning::new(model).seed(self.seed).on_notice(stderr::notify);
        tuning = global.limit(tuning, Tuning::threads);
        tuning = self.epochs.into_iter().fold(tuning, Tuning::epochs);
        tuning = self.batch_size.into_iter().fold(tuning, Tuning::batch_size);
        tuning = self.learning_rate.into_iter().fold(tuning, Tuning::learning_rate);
        tuning = self.max_tokens.into_iter().fold(tuning, Tuning::max_tokens);
        tuning = self.freeze.iter().map(String::as_str).fold(tuning, Tuning::freeze);
        tuning = self.adapters().into_iter().fold(tuning, Tuning::lora);
        let head_rate = self.classifier.head_learning_rate;
        tuning = head_rate.into_iter().fold(tuning, Tuning::head_learning_rate);
        if self.classifier.pooled_head {
            tuning = tuning.pooled_head();
        }
        if let [first, second] = &self.prompt_names[..] {
            tuning = tuning.prompts(first, second);
        }
        tuning.trainer(|mut trainer| {
            trainer = trainer.checkpoint(checkpoint).progress_bar().on_epoch(|epoch, _| {
                let figures = format!("loss {:.4}, {:.1} s", epoch.loss, epoch.seconds);
                stderr::say(format_args!("epoch {}: {figures}", epoch.epoch));
                Ok(Control::Continue)
            });
            if let Some(steps) = self.checkpoint_every {
                trainer = trainer.checkpoint_every(steps);
            }
            interruption::pause_on_ctrl_c(trainer)
        })
    }

    /// An `alpha` of twice the rank is also what conversations get by default.
    fn adapters(&self) -> Option<Lora> {
        let lora = self.lora.map(|rank| Lora::new(rank).alpha(2.0 * rank as f32))?;
        Some(if self.lora_layers.is_empty() { lora } else { lora.layers(&self.lora_layers) })
    }
}

impl Outcome {
    fn print(&self, global: &Global) -> Result<()> {
        let mut out = Stdout::new();
        if global.json {
            out.json(self)?;
            return out.show();
        }
        if let Some(f1) = self.f1.filter(|_| self.shows_f1) {
            out.report(format_args!("held-out F1: {:.2}%", 100.0 * f1))?;
        }
        if let Some(accuracy) = self.accuracy {
            out.report(format_args!("held-out accuracy: {:.2}%", 100.0 * accuracy))?;
        }
        out.show()
    }
}
