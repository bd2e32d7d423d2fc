//! Reading one input, one target or the weights of a data set in the units of a network.

use crate::array::{AnyArray, Lengths, PixelScaling, RowSelection, Scaling, Shape, indices};
use crate::data::{Dataset, Field};
use crate::error::{Error, Result};
use crate::graph::{Input, Output, Wiring};
use crate::memory::reserve;

/// One input, one target or the weights, as a batch takes it.
#[derive(Clone)]
pub(in crate::train) struct BatchField<'d> {
    pub subject: String,
    pub array: Option<&'d dyn AnyArray>,
    /// The shape of the largest example.
    pub example: Shape,
    /// The lengths of the examples, if each batch is padded only to its own longest.
    pub trimmed: Option<Lengths<'d>>,
    /// For a target whose examples are of one length, the positions that its output has.
    pub positions: usize,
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
            example,
            trimmed: None,
            positions: 1,
            pixels: None,
            holds_long_indices: false,
            scaling: None,
            default: 0.0,
            default_lengths: None,
        }
    }

    pub fn of_input(
        input: &Input,
        data: &Dataset<'_>,
        array: Option<&'d dyn AnyArray>,
    ) -> Result<Self> {
        let problem = match array {
            _ if !input.batched => {
                Some(format!("{input} has no batch axis, so only a custom loop can feed it"))
            }
            None if data.source.is_none() => Some(format!("the data set has nothing for {input}")),
            None if input.example.has_free_axes() => Some(format!(
                "{input} has a free axis, so it needs an array or `Ragged`, not `from_fn`"
            )),
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
        let example = match array {
            Some(array) => {
                input.check_units(array)?;
                Shape::new(&input.shape_for(&array.extents())?[1..])?
            }
            None => input.example.sample,
        };
        let trimmed = array.and_then(|array| array.lengths()).filter(|_| input.example.is_free(0));
        Ok(Self {
            trimmed,
            pixels: input.pixel_scaling().cloned(),
            holds_long_indices: input.holds_long_indices(),
            scaling: input.scaling.clone(),
            ..Self::new(input.to_string(), array, example)
        })
    }

    /// Makes the field of an optional input that was left out, which follows `like` in shape and
    /// in padding.
    pub fn of_default(input: &Input, default: f32, like: &Self) -> Self {
        Self {
            trimmed: like.trimmed,
            default,
            default_lengths: like.lengths(),
            ..Self::new(input.to_string(), None, like.example)
        }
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
        let width = field.width();
        let array = field.array();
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
        let example = match array {
            Some(array) => Shape::new(&array.extents()[1..])?,
            None => Shape::new(&[width])?,
        };
        let trimmed =
            field.lengths().filter(|_| inputs.iter().any(|input| input.trimmed.is_some()));
        Ok(Self { trimmed, scaling, ..Self::new(subject, array, example) })
    }

    /// Returns the same field without what the network adds to its values.
    pub fn as_given(&self) -> Self {
        Self { pixels: None, scaling: None, default_lengths: None, ..self.clone() }
    }

    pub fn lengths(&self) -> Option<Lengths<'d>> {
        self.array?.lengths()
    }

    /// Returns the number of values of a row, without any padding.
    pub fn real_len(&self, row: usize) -> usize {
        self.lengths().map_or(self.example.elements(), |lengths| lengths.real_len(row))
    }

    /// Fills `to` with these rows, and applies `scaling` to those of an array.
    pub fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        match (self.array, &self.pixels) {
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

    /// Fills `to` with one row that is not rounded to `f32`. Without an array, it changes nothing.
    pub fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        match (self.array, &self.pixels) {
            (Some(array), Some(pixels)) => pixels.read_exact(array, row, to),
            (Some(array), None) => array.read_exact(row, to),
            (None, _) => Ok(()),
        }
    }

    /// Scales the values of `row` that the user's code saw. Those that it left alone are scaled before
    /// they are rounded, as they are without it.
    pub fn scale_staged(&self, row: usize, values: &mut [f32], exact: &mut Vec<f64>) -> Result<()> {
        let Some(scaling) = &self.scaling else { return Ok(()) };
        if self.array.is_none() {
            scaling.apply(values);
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
