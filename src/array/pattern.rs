//! Shapes of which some extents are free.

use std::fmt;

use super::{Shape, Tuple};
use crate::error::{Error, Result};

/// The shapes that an input or a node can have.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ShapePattern {
    /// One of the shapes that fit.
    pub sample: Shape,
    /// Bit `i` is set if axis `i` may have any extent.
    free_axes: u8,
}

impl ShapePattern {
    /// Reads the extents that a user declared, where [`Shape::ANY`] marks a free one.
    pub fn declared(extents: &[usize]) -> Result<Self> {
        let least = |&extent| if extent == Shape::ANY { 1 } else { extent };
        let sample = Shape::new(&extents.iter().map(least).collect::<Vec<_>>())?;
        if sample.elements() == 0 {
            return Err(Error::shape("shape", "extents of at least 1", Tuple(extents)));
        }
        let free = extents.iter().enumerate().filter(|&(_, &extent)| extent == Shape::ANY);
        Ok(Self { sample, free_axes: free.map(|(axis, _)| 1 << axis).sum() })
    }

    /// Makes the pattern that only this shape fits.
    pub fn exactly(shape: Shape) -> Self {
        Self { sample: shape, free_axes: 0 }
    }

    /// Frees every axis on which `shape` differs from the sample.
    pub fn admit(&mut self, shape: &Shape) {
        for (axis, (own, other)) in self.sample.iter().zip(&**shape).enumerate() {
            self.free_axes |= u8::from(own != other) << axis;
        }
    }

    pub fn is_free(&self, axis: usize) -> bool {
        self.free_axes >> axis & 1 == 1
    }

    pub fn has_free_axes(&self) -> bool {
        self.free_axes != 0
    }

    /// Iterates over the extents, with [`Shape::ANY`] for each free one.
    pub fn extents(&self) -> impl Iterator<Item = usize> {
        let extents = self.sample.iter().enumerate();
        extents.map(|(axis, &extent)| if self.is_free(axis) { Shape::ANY } else { extent })
    }

    /// Tells whether these extents fit. A free one must be at least 1.
    #[inline]
    pub fn matches(&self, extents: &[usize]) -> bool {
        let fits = |(own, &other)| own == other || own == Shape::ANY && other > 0;
        extents.len() == self.sample.len() && self.extents().zip(extents).all(fits)
    }

    /// Iterates over the axes that are free.
    pub fn free_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.sample.len()).filter(|&axis| self.is_free(axis))
    }

    /// Returns the extents after the last free axis.
    pub fn fixed_tail(&self) -> &[usize] {
        &self.sample[(u8::BITS - self.free_axes.leading_zeros()) as usize..]
    }
}

impl fmt::Display for ShapePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Tuple(&self.extents().collect::<Vec<_>>()).fmt(f)
    }
}
