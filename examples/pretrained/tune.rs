//! Fine-tuning: a new head on a published model, and a few epochs at a low learning rate.

#[path = "../tabular/flags.rs"]
mod flags;
mod texts;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::io::check_writable;
use gemmnet::loss::CrossEntropy;
use gemmnet::models::{self, ImageProcessor, Loader, Tokenizer};
use gemmnet::ndarray::Array1;
use gemmnet::optim::{AdamW, Schedule};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Result, Trainer};

use crate::files::{self, Labelled, wrong};
use crate::{Common, PICTURE_MODEL, TEXT_MODEL, noticed, print};
use texts::TextFlags;

const HELD_OUT: f64 = 0.2;
/// A short run warms up for a tenth of its steps instead.
const WARM_UP_STEPS: usize = 60;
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
    /// Leaves the parameters alone whose names start so, such as `embeddings` or `layer1`
    #[arg(long, value_name = "PREFIX")]
    freeze: Vec<String>,
    /// Chooses the examples held out, the head's first weights, the batches and dropout
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    #[command(flatten)]
    table: Box<TextFlags>,
}

/// The model to start from, and the data in the form that it takes.
struct Task {
    folder: PathBuf,
    /// The name of the new head's layer.
    head: &'static str,
    classes: Vec<String>,
    train: Dataset<'static>,
    test: Dataset<'static>,
}

impl Tune {
    pub fn run(self, common: &Common, out: &mut (impl Write + Send)) -> Result<()> {
        if let Some(folder) = &self.save {
            self.prepare(folder)?;
        }
        let task =
            if self.data.is_dir() { self.pictures(common)? } else { self.texts(common, out)? };
        let (rows, held_out, classes) = (task.train.rows(), task.test.rows(), task.classes.len());
        print(out, format!("{rows} examples of {classes} classes, and {held_out} held out"))?;

        let loader = Loader::new(&task.folder).embedding().new_head_for(&task.classes);
        let mut net = loader.seed(self.seed).load()?;
        let accuracy = self.fit(&mut net, &task, common, out)?;
        if let Some(folder) = &self.save {
            models::save(&net, folder)?;
        }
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

    /// Returns the accuracy on the examples held out.
    fn fit(
        &self,
        net: &mut Network,
        task: &Task,
        common: &Common,
        out: &mut (impl Write + Send),
    ) -> Result<f64> {
        self.freeze.iter().try_for_each(|prefix| net.set_frozen_by_prefix(prefix, true))?;
        net.set_frozen_by_prefix(task.head, false)?;
        net.set_learning_rate_by_prefix(task.head, self.head_learning_rate / self.learning_rate)?;
        let steps = task.train.rows().div_ceil(self.batch_size.max(1)).saturating_mul(self.epochs);
        let warm_up = WARM_UP_STEPS.min(steps / 10);
        let trainer = Trainer::new(CrossEntropy::new(), AdamW::new(self.learning_rate))
            .schedule(Schedule::poly((steps - warm_up).max(1), 1.0).warm_up(warm_up))
            .epochs(self.epochs)
            .batch_size(self.batch_size)
            .seed(self.seed)
            .progress_bar()
            .on_epoch(|epoch, _| {
                let (number, loss, seconds) = (epoch.epoch, epoch.loss, epoch.seconds);
                print(out, format!("epoch {number}: loss {loss:.4}, {seconds:.1} s"))?;
                Ok(Control::Continue)
            });
        let mut trainer = common.threads.into_iter().fold(trainer, Trainer::threads);
        let history = trainer.fit(net, &task.train)?;
        history.notices().iter().for_each(|notice| eprintln!("notice: {notice}"));
        Ok(trainer.evaluate(net, &task.test)?.accuracy.expect("a cross-entropy has an accuracy"))
    }

    fn texts(&self, common: &Common, out: &mut impl Write) -> Result<Task> {
        let (layout, train) = self.table.read(&self.data)?;
        let test = self.test.as_deref().map(|path| layout.read(path)).transpose()?;
        let classes = layout.classes.names().to_vec();
        print(
            out,
            format!("texts from `{}`, labels from `{}`", layout.text_column, layout.label_column),
        )?;

        let folder = common.folder(TEXT_MODEL)?;
        let tokenizer = Tokenizer::load(&folder)?;
        let (train, test) = self.split(&classes, train, test, |texts, targets| {
            noticed(tokenizer.encode(texts)?).dataset(targets)
        })?;
        Ok(Task { folder, head: "classifier", classes, train, test })
    }

    fn pictures(&self, common: &Common) -> Result<Task> {
        let train = files::pictures(&self.data)?;
        let test = self.test.as_deref().map(files::pictures).transpose()?;
        let (classes, folder) = (self.classes(&train)?, common.folder(PICTURE_MODEL)?);
        let processor = ImageProcessor::load(&folder)?;
        let (train, test) = self.split(&classes, train, test, |paths, targets| {
            Dataset::new(processor.read(paths)?, targets)
        })?;
        Ok(Task { folder, head: "fc", classes, train, test })
    }

    /// Returns the distinct labels, in order.
    fn classes(&self, data: &Labelled<PathBuf>) -> Result<Vec<String>> {
        let classes: Vec<_> = BTreeSet::from_iter(&data.labels).into_iter().cloned().collect();
        match classes.len() {
            ..2 => Err(wrong(&self.data, "a classifier needs examples of at least two classes")),
            _ => Ok(classes),
        }
    }

    /// Returns the data to train on, and the data held out.
    fn split<T>(
        &self,
        classes: &[String],
        train: Labelled<T>,
        test: Option<Labelled<T>>,
        encode: impl Fn(&[T], Array1<usize>) -> Result<Dataset<'static>>,
    ) -> Result<(Dataset<'static>, Dataset<'static>)> {
        let places: HashMap<_, _> = classes.iter().zip(0..).collect();
        let dataset = |path: &Path, data: Labelled<T>| {
            let unknown =
                |label| wrong(path, format!("no training example has the label {label:?}"));
            let class = |label| places.get(label).copied().ok_or_else(|| unknown(label));
            encode(&data.examples, data.labels.iter().map(class).collect::<Result<_>>()?)
        };
        let train = dataset(&self.data, train)?;
        match self.test.as_ref().zip(test) {
            Some((path, test)) => Ok((train, dataset(path, test)?)),
            None => train.stratified_split(HELD_OUT, self.seed),
        }
    }
}
