//! Data sets whose examples a user's function writes, and the shapes of those examples.

use std::sync::Arc;

use super::Example;
use super::dataset::{Dataset, check_row_count};
use super::field::{Field, SourceLengths, Values};
use crate::array::Shape;
use crate::error::{Error, Result};

impl<'a> Dataset<'a> {
    /// Makes a data set from a source of your own: `fill` writes the inputs and targets of the example
    /// in [`Example::row`], which start as zeros. It runs on the trainer's threads. `target_widths` has the
    /// number of target values for each output of the network: 1 for a class index.
    ///
    /// An input with a free axis also needs [`input_shape`](Self::input_shape) or
    /// [`input_lengths`](Self::input_lengths).
    ///
    /// ```
    /// let squares = gemmnet::Dataset::from_fn(1000, &[1], |example| {
    ///     let x = example.row() as f32 / 1000.0;
    ///     example.input(0)[0] = x;
    ///     example.target(0)[0] = x * x;
    ///     Ok(())
    /// })?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn from_fn(
        rows: usize,
        target_widths: &[usize],
        fill: impl Fn(&mut Example<'_>) -> Result<()> + Send + Sync + 'a,
    ) -> Result<Self> {
        if Shape::new(&[rows])?.elements() == 0
            || target_widths.iter().min().is_none_or(|&least| least == 0)
        {
            let found = format!("{rows} rows and widths {target_widths:?}");
            return Err(Error::shape(
                "data set",
                "at least one row, and targets with values",
                found,
            ));
        }
        check_row_count("data set", rows)?;
        for &width in target_widths {
            Shape::new(&[width]).map_err(|error| error.within("targets"))?;
        }
        let supplied = |&width| Field::new(None, Values::Supplied { width, lengths: None });
        let targets = target_widths.iter().map(supplied).collect();
        Ok(Self { targets, source: Some(Arc::new(fill)), all_rows: rows, ..Self::default() })
    }

    /// Sets the shape of the examples that [`from_fn`](Self::from_fn) writes to the network's input
    /// number `input`, and so the extents of its free axes. With
    /// [`input_lengths`](Self::input_lengths), the first extent is [`Shape::ANY`].
    pub fn input_shape(mut self, input: usize, example: &[usize]) -> Result<Self> {
        self.check_has_source("input_shape")?;
        self.source_inputs.entry(input).or_default().extents = Some(example.to_vec());
        Ok(self)
    }

    /// Lets the examples that [`from_fn`](Self::from_fn) writes to the network's input number `input`
    /// differ on their first axis, which must be free. `length_of` is asked once for each row.
    ///
    /// [`Example::input`] then has exactly that length, and batches are padded as those of a
    /// [`Ragged`](super::Ragged) are.
    ///
    /// ```
    /// let texts = ["a short one", "and one that is longer"];
    /// let data = gemmnet::Dataset::from_fn(texts.len(), &[1], |example| {
    ///     let bytes = texts[example.row()].bytes();
    ///     example.input(0).iter_mut().zip(bytes).for_each(|(token, byte)| *token = byte.into());
    ///     Ok(())
    /// })?
    /// .input_lengths(0, |row| texts[row].len())?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn input_lengths(
        mut self,
        input: usize,
        length_of: impl FnMut(usize) -> usize,
    ) -> Result<Self> {
        self.check_has_source("input_lengths")?;
        let lengths = SourceLengths::new(self.all_rows, length_of)?;
        self.source_inputs.entry(input).or_default().lengths = Some(lengths);
        Ok(self)
    }

    /// Gives target number `target` of [`from_fn`](Self::from_fn) a length for each row, as
    /// [`input_lengths`](Self::input_lengths) does for an input. Its width is then that of one
    /// position, and its padding counts in no loss.
    pub fn target_lengths(
        mut self,
        target: usize,
        length_of: impl FnMut(usize) -> usize,
    ) -> Result<Self> {
        let rows = self.all_rows;
        let field = self.source_target("target_lengths", target)?;
        if let Values::Supplied { lengths, .. } = &mut field.values {
            *lengths = Some(SourceLengths::new(rows, length_of)?);
        }
        Ok(self)
    }

    /// Lets [`from_fn`](Self::from_fn) write NaN to target number `target` where a value is missing,
    /// with the effect that [`DatasetBuilder::partial_target`](super::DatasetBuilder::partial_target)
    /// describes.
    pub fn allow_missing(mut self, target: usize) -> Result<Self> {
        self.source_target("allow_missing", target)?.is_partial = true;
        Ok(self)
    }

    fn source_target(&mut self, method: &str, target: usize) -> Result<&mut Field<'a>> {
        self.check_has_source(method)?;
        let count = self.targets.len();
        self.targets.get_mut(target).ok_or_else(|| {
            let expected = format!("below {count}, the number of targets");
            Error::setting(format_args!("the target of `{method}`"), expected, target)
        })
    }

    fn check_has_source(&self, method: &str) -> Result<()> {
        match self.source {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format!("`{method}` is for a data set from `from_fn`"))),
        }
    }
}
