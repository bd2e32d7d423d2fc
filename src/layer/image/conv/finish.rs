//! What follows a convolution's sums, done to each band while it is in cache.

use crate::error::Result;
use crate::kernels::{each, simd};
use crate::layer::image::channels::PixelRuns;
use crate::layer::{Elementwise, Folds};
use crate::memory::{Buffer, Sink};
use crate::threads::Threads;

/// The bias, a normalisation, a residual and an activation, in this order. Each is computed as its
/// own layer would, so folding it in changes no bit.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    channels: usize,
    run_len: usize,
    bias: Option<&'a [f32]>,
    /// The mean, the gain and the shift.
    normalization: Option<[&'a [f32]; 3]>,
    residual: Option<&'a [f32]>,
    epilogue: Option<&'a dyn Elementwise>,
}

impl<'a> Finish<'a> {
    pub fn new(
        channels: usize,
        bias: Option<&[f32]>,
        folds: Folds<'a>,
        epilogue: Option<&'a dyn Elementwise>,
        memory: &'a mut Buffer,
    ) -> Result<Self> {
        let runs = PixelRuns::new(channels);
        let (own, others) = memory.resize(4 * runs.len, "the bias")?.split_at_mut(runs.len);
        let bias = bias.map(|bias| {
            own[..channels].copy_from_slice(bias);
            runs.repeat(own)
        });
        let normalization = folds.normalization.map(|layer| {
            let mut others = others.chunks_exact_mut(runs.len);
            let mut vectors = [(); 3].map(|()| others.next().unwrap_or_default());
            let [mean, gain, shift] = vectors.each_mut().map(|vector| &mut vector[..channels]);
            layer.write(mean, gain, shift);
            vectors.map(|vector| runs.repeat(vector))
        });
        Ok(Self {
            channels,
            run_len: runs.len,
            bias,
            normalization,
            residual: folds.residual,
            epilogue,
        })
    }

    /// Leaves the bias to the caller. It is repeated for a number of pixels.
    pub fn take_bias(&mut self) -> Option<&'a [f32]> {
        self.bias.take()
    }

    /// Does what [`apply`](Self::apply) does, on several threads.
    pub fn apply_on(&self, threads: Threads, start: usize, y: &mut [f32]) {
        if !self.is_empty() {
            let runs = PixelRuns::new(self.channels);
            runs.for_each(threads, (y, None), &|place, y, _| self.apply(start + place, y));
        }
    }

    fn is_empty(&self) -> bool {
        let Self { bias, normalization, residual, epilogue, .. } = self;
        bias.is_none() && normalization.is_none() && residual.is_none() && epilogue.is_none()
    }

    /// Finishes whole pixels, which lie `start` values into the output.
    pub fn apply(&self, start: usize, y: &mut [f32]) {
        if self.is_empty() {
            return;
        }
        for (y, start) in y.chunks_mut(self.run_len).zip((start..).step_by(self.run_len)) {
            if let Some(bias) = self.bias {
                each!(Sink::adding_to(y), [bias] => bias);
            }
            if let Some([mean, gain, shift]) = self.normalization {
                let y = &mut *y;
                simd!(for (y, ((mean, gain), shift)) in
                    y.iter_mut().zip(mean.iter().zip(gain).zip(shift))
                {
                    *y = (*y - mean) * gain + shift;
                });
            }
            if let Some(residual) = self.residual {
                let residual = &residual[start..];
                each!(Sink::adding_to(y), [residual] => residual);
            }
            if let Some(epilogue) = self.epilogue {
                epilogue.evaluate(y, None);
            }
        }
    }
}
