//! A run's curves, for TensorBoard.

mod event_file;

use std::path::{Path, PathBuf};

use event_file::{EventFile, Scalar};

use super::report::{Control, Epoch, Event, Step};
use super::trainer::Trainer;
use crate::error::{Result, require};

impl Trainer<'_> {
    /// Writes TensorBoard's event files to a folder: the figures of each epoch, and the loss, the
    /// learning rate and any [norm](Self::track_gradient_norm) of one step in `every_steps`. It needs
    /// the feature `tensorboard`.
    ///
    /// A folder shows one run. A run that resumes replaces what was written after its checkpoint, and
    /// one that starts anew replaces all. Of several ranks, only the first writes.
    pub fn tensorboard(self, folder: impl AsRef<Path>, every_steps: usize) -> Self {
        let mut writer = Writer {
            folder: folder.as_ref().to_owned(),
            every_steps,
            file: None,
            step_scalars: Vec::new(),
        };
        self.watched_by(Box::new(move |event, _| {
            match *event {
                Event::Start { prints, steps } => writer.start(prints, steps)?,
                Event::Step(step) => writer.write_step(step)?,
                Event::Measured(epoch) => writer.write_epoch(epoch)?,
                _ => {}
            }
            Ok(Control::Continue)
        }))
    }
}

struct Writer {
    folder: PathBuf,
    every_steps: usize,
    /// It is made by the first call of `fit`, on a rank that may write.
    file: Option<EventFile>,
    /// The tags of a step are kept, so that a step allocates nothing.
    step_scalars: Vec<Scalar>,
}

impl Writer {
    fn start(&mut self, may_write: bool, steps: u64) -> Result<()> {
        require::at_least_one("the steps between TensorBoard's events", self.every_steps)?;
        if may_write && self.file.is_none() {
            self.file = Some(EventFile::create(&self.folder, steps + 1)?);
        }
        let tags = ["step/loss", "step/learning_rate", "step/gradient_norm"];
        self.step_scalars = tags.map(|tag| Scalar { tag: tag.to_owned(), value: None }).into();
        Ok(())
    }

    fn write_step(&mut self, step: &Step) -> Result<()> {
        let is_due = step.step.is_multiple_of(self.every_steps as u64);
        let Some(file) = self.file.as_mut().filter(|_| is_due) else { return Ok(()) };
        let values = [Some(step.loss), Some(step.learning_rate.into()), step.gradient_norm];
        let mut scalars = std::mem::take(&mut self.step_scalars);
        for (scalar, value) in scalars.iter_mut().zip(values) {
            scalar.value = value.map(|value| value as f32);
        }
        // Either every step of a call has a norm, or none has.
        scalars.retain(|scalar| scalar.value.is_some());
        self.step_scalars = file.write_scalars(step.step, scalars)?;
        Ok(())
    }

    fn write_epoch(&mut self, epoch: &Epoch) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut scalars = Vec::new();
        let mut add = |tag: &str, value: Option<f64>| {
            let scalar = |value| Scalar { tag: tag.to_owned(), value: Some(value as f32) };
            scalars.extend(value.map(scalar));
        };
        add("epoch/loss", Some(epoch.loss));
        add("epoch/learning_rate", Some(epoch.learning_rate.into()));
        add("epoch/gradient_norm", epoch.gradient_norm);
        add("epoch/rows_per_second", Some(epoch.rows_per_second()));
        add("validation/loss", epoch.validation.map(|validation| validation.loss));
        add("validation/accuracy", epoch.validation.and_then(|validation| validation.accuracy));
        add("validation/metric", epoch.metric);
        for term in epoch.terms.iter().filter(|_| epoch.terms.len() > 1) {
            add(&format!("epoch/loss/{}", term.name), Some(term.loss));
            add(&format!("validation/loss/{}", term.name), term.validation_loss);
        }
        file.write_scalars(epoch.steps, scalars).map(drop)
    }
}
