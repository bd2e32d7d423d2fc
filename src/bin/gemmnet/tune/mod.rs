//! Fine-tuning: a new head on a published model, and a few epochs at a low learning rate.

#[path = "../tabular/flags.rs"]
mod flags;
mod texts;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::Result;
use gemmnet::io::check_writable;
use gemmnet::tasks::{Labelled, Tuning};
use gemmnet::train::Control;

use crate::files::{self, wrong};
use crate::{Common, PICTURE_MODEL, TEXT_MODEL, notify, print};
use texts::TextFlags;

const HELD_OUT: f64 = 0.2;
/// Every saved model has these files.
const MODEL_FILES: [&str; 2] = ["config.json", "model.safetensors"];
const UNUSED_NAME: &str = ".new-file";

#[derive(Args)]
pub struct Tune {
    /// A CSV file of texts and labels, or a folder with a subfolder of pictures for each class
    data: PathBuf,
    /// More data of that kind, to measure the accuracy on [default: a fifth of DATA]
    #[arg(long, value_name = "DATA")]
    test: Option<PathBuf>,
    /// Where to write the tuned model
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// How many times to go through the data
    #[arg(long, value_name = "N", default_value_t = 3)]
    epochs: usize,
    /// The examples of each step
    #[arg(long, value_name = "N", default_value_t = 32)]
    batch_size: usize,
    /// AdamW's highest rate for the published layers
    #[arg(long, value_name = "RATE", default_value_t = 1e-4)]
    learning_rate: f32,
    /// AdamW's highest rate for the new head
    #[arg(long, value_name = "RATE", default_value_t = 3e-3)]
    head_learning_rate: f32,
    /// Puts one Linear layer on the model's pooled vector, a head that transformers cannot open
    #[arg(long)]
    pooled_head: bool,
    /// Leaves the parameters alone whose names start so, such as `embeddings` or `layer1`
    #[arg(long, value_name = "PREFIX")]
    freeze: Vec<String>,
    /// Chooses the examples held out, the head's first weights, the batches and dropout
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    #[command(flatten)]
    table: Box<TextFlags>,
}

impl Tune {
    pub fn run(self, common: &Common, out: &mut (impl Write + Send)) -> Result<()> {
        if let Some(folder) = &self.save {
            self.prepare(folder)?;
        }
        let has_pictures = self.data.is_dir();
        let (examples, test) = if has_pictures { self.pictures()? } else { self.texts(out)? };
        let (train, test) = match self.test.as_ref().zip(test) {
            Some((path, test)) => {
                check_labels(path, &test, &examples)?;
                (examples, test)
            }
            None => examples.split(HELD_OUT, self.seed)?,
        };
        let counts = format!("{} examples of {} classes", train.count(), train.labels().len());
        print(out, format!("{counts}, and {} held out", test.count()))?;

        let model = common.folder(if has_pictures { PICTURE_MODEL } else { TEXT_MODEL })?;
        let classifier = self.tuning(&model, common, out).classifier(&train)?;
        if let Some(folder) = &self.save {
            classifier.save(folder)?;
        }
        let accuracy = classifier.evaluate(&test)?.accuracy;
        print(out, format!("held-out accuracy: {:.2}%", 100.0 * accuracy))
    }

    /// Makes the folder for the model, and refuses now what would fail after the training.
    fn prepare(&self, folder: &Path) -> Result<()> {
        let resolved = folder.canonicalize().ok();
        let mut data = self.test.iter().chain([&self.data]);
        if resolved.is_some() && data.any(|path| path.canonicalize().ok() == resolved) {
            return Err(wrong(folder, "--save names the data; choose another folder"));
        }
        fs::create_dir_all(folder).map_err(|cause| wrong(folder, cause))?;
        check_writable(folder.join(UNUSED_NAME))
            .map_err(|error| wrong(folder, format_args!("it cannot take a new file: {error}")))?;
        // Saving replaces a link, so it does not matter what the link leads to.
        let files = MODEL_FILES.map(|name| folder.join(name));
        files.iter().filter(|file| !file.is_symlink()).try_for_each(check_writable)
    }

    fn tuning<'a>(
        &self,
        model: &Path,
        common: &Common,
        out: &'a mut (impl Write + Send),
    ) -> Tuning<'a> {
        let mut tuning = Tuning::new(model)
            .epochs(self.epochs)
            .batch_size(self.batch_size)
            .learning_rate(self.learning_rate)
            .head_learning_rate(self.head_learning_rate)
            .seed(self.seed)
            .on_notice(notify);
        if self.pooled_head {
            tuning = tuning.pooled_head();
        }
        tuning = self.freeze.iter().fold(tuning, |tuning, prefix| tuning.freeze(prefix));
        tuning = common.threads.into_iter().fold(tuning, Tuning::threads);
        tuning.trainer(|trainer| {
            trainer.progress_bar().on_epoch(|epoch, _| {
                let figures = format!("loss {:.4}, {:.1} s", epoch.loss, epoch.seconds);
                print(out, format!("epoch {}: {figures}", epoch.epoch))?;
                Ok(Control::Continue)
            })
        })
    }

    /// Returns the examples of the data, and those of any test file.
    fn texts(&self, out: &mut impl Write) -> Result<(Labelled, Option<Labelled>)> {
        let (layout, examples) = self.table.read(&self.data)?;
        let test = self.test.as_deref().map(|path| layout.read(path)).transpose()?;
        print(
            out,
            format!("texts from `{}`, labels from `{}`", layout.text_column, layout.label_column),
        )?;
        Ok((examples, test))
    }

    /// Returns the examples of the data, and those of any test folder.
    fn pictures(&self) -> Result<(Labelled, Option<Labelled>)> {
        Ok((files::pictures(&self.data)?, self.test.as_deref().map(files::pictures).transpose()?))
    }
}

/// Refuses now a test that the tuned model could not take.
fn check_labels(path: &Path, test: &Labelled, train: &Labelled) -> Result<()> {
    match test.labels().iter().find(|label| !train.labels().contains(label)) {
        Some(label) => Err(wrong(path, format!("no training example has the label {label:?}"))),
        None => Ok(()),
    }
}
