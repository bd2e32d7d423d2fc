//! Reading one input, one target or the weights of a data set in the units of a network.

use std::sync::Arc;

use super::batch::{FixedInput, input_shape};
use crate::array::{
    AnyArray, Lengths, PixelScaling, RowSelection, Scaling, Shape, check_finite, indices,
};
use crate::data::{Field, Files, SourceInput};
use crate::error::{Error, Result};
use crate::graph::{Input, Output, Wiring};
use crate::memory::{Buffer, reserve};
use crate::random::Key;

/// Fetching one value from main memory takes about as long as this many multiplications.
const GATHER_WORK: usize = 32;
/// Opening and decoding even a small file takes about as long as this many.
const FILE_WORK: usize = 1 << 20;

/// How the missing values of a target are left out of its losses.
#[derive(Clone, Copy)]
pub(in crate::train) struct Masking {
    /// Whether each value has a weight of its own, instead of each position.
    pub is_by_value: bool,
    /// The distance in memory from one value of a position to the next.
    pub class_stride: usize,
}

/// One input, one target or the weights, as a batch takes it.
#[derive(Clone)]
pub(in crate::train) struct BatchField<'d> {
    pub subject: String,
    pub array: Option<&'d dyn AnyArray>,
    /// The same array, if its rows are files.
    files: Option<&'d dyn Files>,
    /// The shape of the largest example.
    pub example: Shape,
    /// The values of an input that is the same for every batch.
    pub fixed: Option<Arc<FixedInput>>,
    lengths: Option<Lengths<'d>>,
    /// The lengths of the examples, if each batch is padded only to its own longest.
    pub trimmed: Option<Lengths<'d>>,
    /// For a target whose examples are of one length, the positions that its output has.
    pub positions: usize,
    /// Whether NaN stands for a missing value.
    pub is_partial: bool,
    /// A partial target has this once its losses are known.
    pub masking: Option<Masking>,
    pixels: Option<PixelScaling>,
    holds_long_indices: bool,
    pub scaling: Option<Scaling>,
    /// The value everywhere, if there is no array and no source writes another.
    default: f32,
    /// The lengths beyond which that value is 0 instead, for an input that follows a ragged one.
    default_lengths: Option<Lengths<'d>>,
}

impl<'d> BatchField<'d> {
    /// Makes a field that is read as it is, and that holds zeros without an array.
    fn new(subject: String, array: Option<&'d dyn AnyArray>, example: Shape) -> Self {
        Self {
            subject,
            array,
            files: None,
            example,
            fixed: None,
            lengths: array.and_then(|array| array.lengths()),
            trimmed: None,
            positions: 1,
            is_partial: false,
            masking: None,
            pixels: None,
            holds_long_indices: false,
            scaling: None,
            default: 0.0,
            default_lengths: None,
        }
    }

    /// Makes a field that is read in the units of an input.
    fn in_units_of(input: &Input, array: Option<&'d dyn AnyArray>, example: Shape) -> Result<Self> {
        array.map_or(Ok(()), |array| input.check_units(array))?;
        Ok(Self {
            pixels: input.pixel_scaling().cloned(),
            holds_long_indices: input.holds_long_indices(),
            scaling: input.scaling.clone(),
            ..Self::new(input.to_string(), array, example)
        })
    }

    pub fn of_input(
        input: &Input,
        array: &'d dyn AnyArray,
        files: Option<&'d dyn Files>,
    ) -> Result<Self> {
        let example = Shape::new(&input.shape_for(&array.extents())?[1..])?;
        let trimmed = array.lengths().filter(|_| input.example.is_free(0));
        Ok(Self { files, trimmed, ..Self::in_units_of(input, Some(array), example)? })
    }

    /// Makes the field of an input that a source writes, with any shapes that were declared for it.
    pub fn of_source(input: &Input, declared: Option<&'d SourceInput>) -> Result<Self> {
        let lengths = declared.and_then(|declared| declared.lengths.as_ref());
        let extents = declared.and_then(|declared| declared.extents.clone());
        let mut extents = extents.unwrap_or_else(|| input.example.extents().collect());
        if let Some(lengths) = lengths {
            if !input.example.is_free(0) || extents.first() != Some(&Shape::ANY) {
                return Err(Error::invalid(format!(
                    "{input} has `input_lengths`, so its first extent must be `Shape::ANY`"
                )));
            }
            extents[0] = lengths.longest;
        }
        if extents.contains(&Shape::ANY) {
            return Err(Error::invalid(format!(
                "{input} has a free axis, so `from_fn` needs `input_shape` or `input_lengths` for it"
            )));
        }
        let batch = Shape::joined(&[1], &extents).map_err(|error| error.within(input))?;
        let example = Shape::new(&input.shape_for(&batch)?[1..])?;
        let lengths = lengths.map(|lengths| lengths.with_width(example.examples().1));
        Ok(Self { lengths, trimmed: lengths, ..Self::in_units_of(input, None, example)? })
    }

    /// Makes the field of an input that is the same for every batch, and reads its array.
    pub fn of_fixed_input(input: &Input, array: &'d dyn AnyArray) -> Result<Self> {
        let shape = input.shape_for(&array.extents())?;
        let whole = Self::in_units_of(input, Some(array), shape)?;
        let rows = RowSelection::Span(0..shape[0]);
        Self::fixed(input, shape, |values| {
            whole.read(rows.clone(), whole.scaling.as_ref(), values)?;
            check_finite(input, &rows, values)
        })
    }

    fn fixed(input: &Input, shape: Shape, fill: impl Fn(&mut [f32]) -> Result<()>) -> Result<Self> {
        let mut values = Buffer::default();
        fill(values.resize(shape.elements(), input)?)?;
        let fixed = Some(Arc::new(FixedInput { shape, values }));
        Ok(Self { fixed, ..Self::new(input.to_string(), None, Shape::new(&[0])?) })
    }

    /// Makes the field of an optional input that was left out, which follows `like` in shape and
    /// in padding.
    pub fn of_default(input: &Input, default: f32, like: &Self) -> Result<Self> {
        if let Some(fixed) = &like.fixed {
            return Self::fixed(input, fixed.shape, |values| {
                values.fill(default);
                Ok(())
            });
        }
        Ok(Self {
            trimmed: like.trimmed,
            default,
            default_lengths: like.lengths(),
            ..Self::new(input.to_string(), None, like.example)
        })
    }

    /// Makes a field that is neither an input nor a target. Without an array it holds ones.
    pub fn plain(
        subject: &str,
        array: Option<&'d dyn AnyArray>,
        example: &[usize],
    ) -> Result<Self> {
        Ok(Self { default: 1.0, ..Self::new(subject.to_owned(), array, Shape::new(example)?) })
    }

    pub fn of_target(
        output: &Output,
        field: &'d Field<'_>,
        inputs: &[Self],
        wiring: &Wiring,
    ) -> Result<Self> {
        let subject = format!("{output}: targets");
        let example = field.example()?;
        let width = example.elements();
        let mut scaling = output.scaling.clone();
        if let Some(columns) = output.scaling.as_ref().map(|scaling| scaling.mean.len())
            && if wiring.has_free_axes() {
                !width.is_multiple_of(columns)
            } else {
                width != columns
            }
        {
            // Outputs that share one scaling, as quantiles do, may share one target.
            scaling = scaling.and_then(|scaling| scaling.shared_column());
            if scaling.is_none() {
                return Err(Error::shape(subject, format!("{columns} columns"), width));
            }
        }
        let lengths = field.lengths();
        let trimmed = lengths.filter(|_| inputs.iter().any(|input| input.trimmed.is_some()));
        let is_partial = field.is_partial;
        Ok(Self {
            lengths,
            trimmed,
            is_partial,
            scaling,
            ..Self::new(subject, field.array(), example)
        })
    }

    /// Returns the same field without what the network adds to its values.
    pub fn as_given(&self) -> Self {
        Self { pixels: None, scaling: None, default_lengths: None, ..self.clone() }
    }

    pub fn lengths(&self) -> Option<Lengths<'d>> {
        self.lengths
    }

    /// Returns the shape of an input in a pass over so many of the largest examples.
    pub fn input_shape(&self, rows: usize) -> Result<Shape> {
        input_shape(&self.example, self.fixed.as_deref(), rows)
    }

    /// Counts the positions of a target whose examples are padded to this shape.
    pub fn positions_in(&self, example: &Shape) -> usize {
        self.lengths.map_or(self.positions, |_| example[0])
    }

    /// Returns the number of values of a row, without any padding.
    pub fn real_len(&self, row: usize) -> usize {
        self.lengths().map_or(self.example.elements(), |lengths| lengths.real_len(row))
    }

    /// Returns the multiplications that take as long as reading a row of this many values.
    pub fn work_of_row(&self, values: usize) -> usize {
        if self.files.is_some() { FILE_WORK } else { values * GATHER_WORK }
    }

    /// Reads as [`read`](Self::read) does, but files as any training epoch sees them.
    #[inline]
    pub fn read_in_epoch(
        &self,
        epoch: Option<Key>,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        match self.files.zip(epoch) {
            Some((files, epoch)) => {
                self.read_from(Some(&*files.in_epoch(epoch)), rows, scaling, to)
            }
            None => self.read(rows, scaling, to),
        }
    }

    /// Fills `to` with these rows, and applies `scaling` to those of an array.
    pub fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        self.read_from(self.array, rows, scaling, to)
    }

    fn read_from(
        &self,
        array: Option<&dyn AnyArray>,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        match (array, &self.pixels) {
            (Some(array), Some(pixels)) => pixels.read(&self.subject, array, rows, scaling, to),
            (Some(array), None) if self.holds_long_indices => {
                indices::read(&self.subject, array, rows, to)
            }
            (Some(array), None) => array.read(rows, scaling, to),
            (None, _) => {
                to.fill(self.default);
                if let Some(lengths) = self.default_lengths {
                    lengths.clear_padding(&rows, to);
                }
                Ok(())
            }
        }
    }

    /// Returns the array, if it may hold more than `f32` does. Files hold bytes, and are slow to read.
    fn exact_array(&self) -> Option<&'d dyn AnyArray> {
        self.array.filter(|_| self.files.is_none())
    }

    /// Fills `to` with one row that is not rounded to `f32`. If there is no such, it changes nothing.
    pub fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        match (self.exact_array(), &self.pixels) {
            (Some(array), Some(pixels)) => pixels.read_exact(array, row, to),
            (Some(array), None) => array.read_exact(row, to),
            (None, _) => Ok(()),
        }
    }

    /// Scales the values of `row` that the user's code saw. Those that it left alone are scaled before
    /// they are rounded, as they are without it.
    pub fn scale_staged(&self, row: usize, values: &mut [f32], exact: &mut Vec<f64>) -> Result<()> {
        let Some(scaling) = &self.scaling else { return Ok(()) };
        if self.exact_array().is_none() {
            scaling.apply(&mut values[..self.real_len(row)]);
            return Ok(());
        }
        reserve(exact, self.real_len(row), &self.subject)?;
        exact.resize(self.real_len(row), 0.0);
        self.read_exact(row, exact)?;
        let moments = scaling.mean.iter().zip(&scaling.deviation).cycle();
        for ((value, &exact), (mean, deviation)) in values.iter_mut().zip(&*exact).zip(moments) {
            let x = if *value == exact as f32 { exact } else { f64::from(*value) };
            *value = ((x - mean) / deviation) as f32;
        }
        Ok(())
    }
}
