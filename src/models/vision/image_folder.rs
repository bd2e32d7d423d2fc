//! A folder of training pictures, read as a published model reads its own.

use std::path::Path;

use super::image_processor::ImageProcessor;
use crate::data::ImageFolder;
use crate::error::Result;

impl ImageFolder {
    /// Takes a published model's size, resizing, central crop and scaling. A
    /// [`random_crop`](Self::random_crop) replaces the resizing and the crop in training alone.
    pub fn processed_by(self, processor: &ImageProcessor) -> Result<Self> {
        let no_files: [&Path; 0] = [];
        let processor = processor.clone();
        self.read_with(&processor.read(&no_files)?, move |path| processor.read(&[path]))
    }
}
