//! Images that stay bytes until they enter a batch.

use ndarray::{ArrayBase, Data, Dimension};

use crate::array::{
    AnyArray, ArrayShape, PixelBytes, PixelScaling, ReadRows, RowSelection, Scaling, Tuple,
};
use crate::error::{Error, Result};

/// An array of `u8` pixels that is read as values from 0 to 1, as torchvision's `ToTensor` gives
/// them. It goes wherever an array does, and takes a quarter of the memory of `f32`.
///
/// A network that a [`Trainer`](crate::Trainer) fits to `Pixels` keeps their scaling, also in its
/// file, and from then on applies it to bare `u8` arrays too.
///
/// ```
/// use gemmnet::data::Pixels;
/// use gemmnet::ndarray::{Array1, Array4};
///
/// // A decoder gives (B, H, W, C), and permuting the axes copies nothing.
/// let bytes = Array4::<u8>::zeros((100, 32, 32, 3)).permuted_axes([0, 3, 1, 2]);
/// let images = Pixels::new(bytes).normalized(&[0.49, 0.48, 0.45], &[0.25, 0.24, 0.26])?;
/// let data = gemmnet::Dataset::new(&images, Array1::<usize>::zeros(100))?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pixels<A> {
    pub(super) bytes: A,
    pub(super) scaling: PixelScaling,
}

impl<S: Data<Elem = u8>, D: Dimension> Pixels<ArrayBase<S, D>> {
    /// Wraps an array or a view, whose first axis counts the images.
    pub fn new(bytes: ArrayBase<S, D>) -> Self {
        Self { bytes, scaling: PixelScaling::plain() }
    }

    /// Reads each value as `(byte / 255 − mean) / deviation`, as torchvision's `Normalize` does.
    /// Give one mean and one deviation, or one of each for every channel of (B, C, …).
    pub fn normalized(self, mean: &[f32], deviation: &[f32]) -> Result<Self> {
        let shape = self.bytes.shape();
        let scaling = PixelScaling::new(mean, deviation)?;
        if mean.len() > 1 && shape.get(1) != Some(&mean.len()) {
            let expected = format!("a mean and a deviation for each channel of {}", Tuple(shape));
            let found = format!("{} and {}", mean.len(), deviation.len());
            return Err(Error::shape("pixels", expected, found));
        }
        Ok(Self { scaling, ..self })
    }

    /// Returns the array that it wraps.
    pub fn bytes(&self) -> &ArrayBase<S, D> {
        &self.bytes
    }
}

impl<A: AnyArray> ReadRows for Pixels<A> {
    fn extents(&self) -> ArrayShape<'_> {
        self.bytes.extents()
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        self.scaling.read("pixels", &self.bytes, rows, scaling, to)
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        self.scaling.read_exact(&self.bytes, row, to)
    }

    fn is_in_memory(&self) -> bool {
        self.bytes.is_in_memory()
    }

    fn as_pixels(&self) -> Option<PixelBytes<'_>> {
        Some(PixelBytes { bytes: &self.bytes, scaling: &self.scaling })
    }
}
