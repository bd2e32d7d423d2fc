//! The public convolution layers and their settings.

use super::Convolution;
use crate::layer::delegate_layer;
use crate::layer::image::window::{Size2d, Slide, Window};
use crate::param::Init;

/// A convolution along sequences (B, C, T), as `nn.Conv1d`, with `weight` (out, in / groups, size).
#[derive(Clone, Debug)]
pub struct Conv1d(Convolution);

/// A convolution over images (B, C, H, W), as `nn.Conv2d`.
///
/// In files `weight` is (out, in / groups, height, width). In memory its last three axes are the
/// columns of a matrix.
///
/// ```
/// use gemmnet::layer::{Conv2d, Layer};
/// use gemmnet::ndarray::Array4;
///
/// let conv = Conv2d::new(3, 8, [5, 3]).stride(2).padding([2, 1]).seeded(7)?;
/// assert_eq!(conv.apply(&[&Array4::<f32>::ones((1, 3, 32, 20))])?.shape(), [1, 8, 16, 10]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conv2d(pub(super) Convolution);

/// The transpose of a convolution, which enlarges images by its stride, as `nn.ConvTranspose2d`.
/// In files `weight` is (in, out / groups, height, width).
#[derive(Clone, Debug)]
pub struct ConvTranspose2d(Convolution);

delegate_layer!(Conv1d, Conv2d, ConvTranspose2d);

/// Writes the settings that all convolutions have. Sizes are of this type.
macro_rules! settings {
    ($size:ty) => {
        /// Sets the distance between two places of the kernel, which is 1 by default.
        pub fn stride(mut self, stride: $size) -> Self {
            self.0.window.set(stride, |slide, stride| slide.stride = stride);
            self
        }

        /// Sets the padding at both ends of an axis. A convolution adds this many zeros to its
        /// input, and a transposed one cuts this many pixels from its output.
        pub fn padding(mut self, padding: $size) -> Self {
            self.0.window.set(padding, |slide, padding| slide.padding = Some(padding));
            self
        }

        /// Sets the distance between two taps of the kernel, which is 1 by default.
        pub fn dilation(mut self, dilation: $size) -> Self {
            self.0.window.set(dilation, |slide, dilation| slide.dilation = dilation);
            self
        }

        /// Cuts the input and output channels into groups that are convolved apart. A group for each
        /// channel makes a depthwise convolution.
        pub fn groups(mut self, groups: usize) -> Self {
            self.0.groups = groups;
            self.0.declare_params(self.0.has_bias());
            self
        }

        /// Leaves the bias out.
        pub fn no_bias(mut self) -> Self {
            self.0.params.truncate(crate::layer::BIAS);
            self
        }

        /// Sets how the weight and the bias start. The fans count every tap of the kernel.
        pub fn init(mut self, weight: Init, bias: Init) -> Self {
            self.0.init = [weight, bias];
            self.0.declare_params(self.0.has_bias());
            self
        }
    };
}

fn plane(size: impl Size2d) -> Window {
    Window::plane(size.height_and_width().map(|size| Slide::new(size, 1)))
}

impl Conv1d {
    /// Makes a layer from `inputs` to `outputs` channels, with a kernel of this size and a bias.
    pub fn new(inputs: usize, outputs: usize, size: usize) -> Self {
        Self(Convolution::new(inputs, outputs, 1, Window::line(Slide::new(size, 1)), None, true))
    }

    settings!(usize);

    /// Pads so that the output is as long as the input, as `padding="same"`. The stride must be 1.
    pub fn same_padding(mut self) -> Self {
        self.0.window.slides[1].padding = None;
        self
    }
}

impl Conv2d {
    /// Makes a layer from `inputs` to `outputs` channels, with a kernel of this size and a bias.
    pub fn new(inputs: usize, outputs: usize, size: impl Size2d) -> Self {
        Self(Convolution::new(inputs, outputs, 1, plane(size), None, true))
    }

    settings!(impl Size2d);

    /// Pads so that the output is as large as the input, as `padding="same"`. The stride must be 1.
    pub fn same_padding(mut self) -> Self {
        self.0.window.slides.iter_mut().for_each(|slide| slide.padding = None);
        self
    }
}

impl ConvTranspose2d {
    /// Makes a layer from `inputs` to `outputs` channels, with a kernel of this size and a bias.
    pub fn new(inputs: usize, outputs: usize, size: impl Size2d) -> Self {
        Self(Convolution::new(inputs, outputs, 1, plane(size), Some([0, 0]), true))
    }

    settings!(impl Size2d);

    /// Adds this many pixels to the bottom and the right of the output. It must be smaller than the
    /// stride or the dilation.
    pub fn output_padding(mut self, padding: impl Size2d) -> Self {
        self.0.output_padding = Some(padding.height_and_width());
        self
    }
}
