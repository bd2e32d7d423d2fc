//! The folder that takes the tuned model, and until then the state of the run.

use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::Result;
use gemmnet::io::check_writable;

use super::interruption;
use crate::io::{outputs, stderr, wrong};

/// Every saved model has these files.
const MODEL_FILES: [&str; 2] = ["config.json", "model.safetensors"];
/// This subfolder holds a run that has not ended.
const RUN: &str = "unfinished-run";
const CHECKPOINT: &str = "checkpoint.safetensors";
/// This file names the model that the run began with. A checkpoint would fit any other of its shape.
const ORIGIN: &str = "model.txt";
const NAMES_MODEL: &str = "--output names the model that is to be tuned";

/// Dropping it removes the folders that it made, unless they hold a model or a checkpoint.
pub struct Destination {
    folder: PathBuf,
    run: PathBuf,
    is_new: bool,
}

impl Destination {
    /// Makes the folder, and refuses now what would fail after the training or harm an input.
    pub fn prepare(folder: &Path, model: &Path, data: &[&Path]) -> Result<Self> {
        outputs::check_apart(folder, model, NAMES_MODEL)?;
        for data in data {
            outputs::check_apart(folder, data, "--output names the data")?;
            // There it would pass for a class of pictures.
            if let Some(parent) = folder.parent() {
                outputs::check_apart(
                    &Path::new(".").join(parent),
                    data,
                    "--output lies in the data",
                )?;
            }
        }
        let own =
            Self { folder: folder.to_owned(), run: folder.join(RUN), is_new: !folder.exists() };
        fs::create_dir_all(&own.run).map_err(|cause| wrong(folder, cause))?;
        check_writable(own.checkpoint())?;
        // Saving replaces a link, so it does not matter what the link leads to.
        let files = MODEL_FILES.map(|name| folder.join(name));
        files.iter().filter(|file| !file.is_symlink()).try_for_each(check_writable)?;
        Ok(own)
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.run.join(CHECKPOINT)
    }

    /// Notes the model that a new run starts from, or checks that of a run which resumes.
    pub fn begin(&self, model: &Path) -> Result<()> {
        outputs::check_apart(&self.folder, model, NAMES_MODEL)?;
        let model = model.canonicalize().map_err(|cause| wrong(model, cause))?;
        let model = model.to_string_lossy();
        let origin = self.run.join(ORIGIN);
        if !self.checkpoint().exists() {
            return outputs::write(&origin, model.as_bytes());
        }
        let earlier = fs::read_to_string(&origin).map_err(|cause| wrong(&origin, cause))?;
        if earlier != model {
            let cure = "name that model to resume, or remove this folder to start anew";
            return Err(wrong(&self.run, format_args!("this run began with {earlier}: {cure}")));
        }
        stderr::say(format_args!("resuming; remove {} to start anew", self.run.display()));
        Ok(())
    }

    /// Saves the model and forgets the run, unless that was only paused.
    pub fn finish(&self, save: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        interruption::end_training()?;
        save(&self.folder)?;
        let checkpoint = self.checkpoint();
        fs::remove_file(&checkpoint).map_err(|cause| wrong(&checkpoint, cause))?;
        stderr::say(format_args!("saved to {}", self.folder.display()));
        Ok(())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.checkpoint().exists() {
            return;
        }
        // A folder that holds anything else stays.
        let _ = fs::remove_file(self.run.join(ORIGIN));
        let _ = fs::remove_dir(&self.run);
        if self.is_new {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
