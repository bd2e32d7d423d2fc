//! Enlarging images by a whole factor.

use super::Images;
use super::resample::{self, Blend, Resample};
use super::window::{Size2d, check_setting};
use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    AxisEffect, Layer, Layouts, Properties, Record, Stepping, ValueEffect, basics, exactly, record,
};
use crate::onnx::Setting::Text;
use crate::onnx::{OnnxOperands, Program};

/// Enlarges images (B, C, H, W) by a whole factor, as `nn.Upsample` with a `scale_factor`.
#[derive(Clone, Copy, Debug)]
pub struct Upsample {
    pub(crate) factor: [usize; 2],
    pub(crate) bilinear: bool,
}

impl Upsample {
    /// Makes a layer that repeats each pixel.
    pub fn nearest(factor: impl Size2d) -> Self {
        Self { factor: factor.height_and_width(), bilinear: false }
    }

    /// Makes a layer that interpolates between the centres of pixels, as `align_corners=False`.
    pub fn bilinear(factor: impl Size2d) -> Self {
        Self { factor: factor.height_and_width(), bilinear: true }
    }
}

impl Resample for Upsample {
    fn blend(&self, axis: usize, place: usize, extent: usize) -> Blend {
        let factor = self.factor[axis];
        if !self.bilinear {
            return Blend::copy(place / factor);
        }
        // The centre lies at (place + ½) / factor − ½, which is this over 2 · factor.
        let centre = (2 * place + 1).saturating_sub(factor);
        let start = centre / (2 * factor);
        let rest = centre % (2 * factor);
        if rest == 0 || start + 1 == extent {
            return Blend::copy(start);
        }
        let share = rest as f32 / (2 * factor) as f32;
        Blend { start, count: 2, weights: [1.0 - share, share] }
    }
}

impl Layer for Upsample {
    basics!("Upsample");
    resample::forward_and_backward!();

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        self.factor.iter().try_for_each(|&factor| check_setting("factor", factor, 1))?;
        let input = Images::checked(&x, 2)?;
        let sides = [0, 1].map(|axis| input.sides()[axis].saturating_mul(self.factor[axis]));
        input.with_sides(sides).shape(2)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesChannels)
            .values(ValueEffect::Keeps)
            .layouts(Layouts::PrefersChannelsLast)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::WITHIN_CHANNELS
    }

    fn record(&self) -> Result<Record> {
        Record::new(&UpsampleRecord { factor: self.factor, bilinear: self.bilinear })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let scales = onnx.floats(&[4], &[1.0, 1.0, self.factor[0] as f32, self.factor[1] as f32]);
        // Resize measures from the centres of pixels by default, and its second input is optional.
        let mode = Text(if self.bilinear { "linear" } else { "nearest" });
        Ok(onnx.op_with("Resize", &[node.inputs[0], "", &scales], [("mode", mode)]))
    }
}

record! {
    UpsampleRecord("upsample") {
        factor: [usize; 2],
        bilinear: bool,
    } => Upsample { factor, bilinear }
}
