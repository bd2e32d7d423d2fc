//! A border around images or sequences.

use serde::{Deserialize, Serialize};

use super::Images;
use super::resample::{self, Blend, Resample};
use super::window::check_setting;
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::layer::{
    Layer, Layouts, Properties, Record, Stepping, ValueEffect, basics, exactly, record,
};
use crate::onnx::Setting::Text;
use crate::onnx::{OnnxOperands, Program};

/// Adds a border to images (B, C, H, W) or to sequences (B, C, T), as `torch.nn.functional.pad`.
///
/// The amounts are `[left, right]` for the last axis, or `[left, right, top, bottom]`. Before a
/// [`Conv1d`](crate::layer::Conv1d) of size `k`, `Pad::zeros(&[k - 1, 0])` makes it causal.
#[derive(Clone, Debug)]
pub struct Pad {
    pub(crate) amounts: Vec<usize>,
    pub(crate) border: Border,
}

/// What a border holds. Model files hold this, so it is frozen as records are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Border {
    Zeros,
    Reflect,
    Replicate,
}

impl Pad {
    /// Makes a layer that adds zeros.
    pub fn zeros(amounts: &[usize]) -> Self {
        Self { amounts: amounts.to_vec(), border: Border::Zeros }
    }

    /// Makes a layer that mirrors the input at its outermost pixels, which are not repeated.
    pub fn reflect(amounts: &[usize]) -> Self {
        Self { amounts: amounts.to_vec(), border: Border::Reflect }
    }

    /// Makes a layer that repeats the outermost pixels.
    pub fn replicate(amounts: &[usize]) -> Self {
        Self { amounts: amounts.to_vec(), border: Border::Replicate }
    }

    /// Returns the amounts before and after axis 0 (down) or 1 (across).
    fn ends(&self, axis: usize) -> [usize; 2] {
        self.amounts.as_chunks().0.get(1 - axis).copied().unwrap_or_default()
    }
}

impl Resample for Pad {
    fn blend(&self, axis: usize, place: usize, extent: usize) -> Blend {
        let [before, _] = self.ends(axis);
        let last = extent - 1;
        let distance = place.abs_diff(before);
        match self.border {
            Border::Zeros if place < before || distance > last => Blend::mean(0, 0, 1),
            Border::Reflect => Blend::copy(last - distance.abs_diff(last)),
            _ => Blend::copy(place.saturating_sub(before).min(last)),
        }
    }
}

impl Layer for Pad {
    basics!("Pad");
    resample::forward_and_backward!();

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        let amounts = &self.amounts;
        if !matches!(amounts.len(), 2 | 4) {
            return Err(Error::setting("the amounts", "two or four numbers", Tuple(amounts)));
        }
        amounts.iter().try_for_each(|&amount| check_setting("an amount", amount, 0))?;
        let axes = if x.len() == 3 && amounts.len() == 2 { 1 } else { 2 };
        let input = Images::checked(&x, axes)?;
        let mut sides = input.sides();
        for (axis, side) in sides.iter_mut().enumerate() {
            let [before, after] = self.ends(axis);
            if self.border == Border::Reflect && before.max(after) >= *side {
                let expected = format!("extents above the reflected amounts {}", Tuple(amounts));
                return Err(Error::shape("input", expected, x));
            }
            *side += before + after;
        }
        input.with_sides(sides).shape(axes)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Keeps).layouts(Layouts::PrefersChannelsLast)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::WITHIN_CHANNELS
    }

    fn record(&self) -> Result<Record> {
        Record::new(&PadRecord { amounts: self.amounts.clone(), border: self.border })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let own_axes =
            |end: usize| (4 - node.ranks[0]..2).map(move |axis| self.ends(axis)[end] as i64);
        let amounts: Vec<_> =
            (0..2).flat_map(|end| [0, 0].into_iter().chain(own_axes(end))).collect();
        let mode = match self.border {
            Border::Zeros => "constant",
            Border::Reflect => "reflect",
            Border::Replicate => "edge",
        };
        let amounts = onnx.integers(&amounts);
        Ok(onnx.op_with("Pad", &[node.inputs[0], &amounts], [("mode", Text(mode))]))
    }
}

record!(PadRecord("pad") { amounts: Vec<usize>, border: Border } => Pad { amounts, border });
