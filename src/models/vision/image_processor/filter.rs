//! The weights with which resizing blends pixels along one axis.
//!
//! Pillow and torchvision resize bytes in fixed point. The `image` crate's floats give other bytes,
//! which is enough to move a model's probabilities in their second digit.

use std::f64::consts::PI;
use std::ops::Range;

/// Pillow's weights have this many bits after the point, and torchvision's have at most as many.
const MAX_BITS: u32 = 22;
/// The largest weight of an axis is looked for in so many pixels at each end and in the kept part.
const SEARCHED_PIXELS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
}

impl Filter {
    /// Returns the distance in pixels beyond which the weight is 0.
    fn radius(self) -> f64 {
        match self {
            Self::Nearest => 0.0,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            Self::Bilinear if x < 1.0 => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Self::Lanczos if x < 3.0 => sinc(x) * sinc(x / 3.0),
            _ => 0.0,
        }
    }
}

/// The library whose roundings are followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    /// timm resizes with Pillow.
    Timm,
    /// transformers resizes with torchvision, whose weights have 16 bits.
    Transformers,
}

/// An axis that is resized, and then cut to its centre.
pub struct Axis {
    pub source: usize,
    pub resized: usize,
    pub kept: usize,
}

/// The consecutive pixels that are blended into one.
pub struct Blend {
    pub start: usize,
    pub weights: Vec<i32>,
}

/// A blend for each kept pixel of an axis.
pub struct Blends {
    pub each: Vec<Blend>,
    /// The weights have this many bits after the point.
    bits: u32,
}

impl Axis {
    pub fn blends(&self, filter: Filter, library: Library) -> Blends {
        let spare = self.resized - self.kept;
        let margin = match library {
            Library::Timm => (spare as f64 / 2.0).round_ties_even() as usize,
            Library::Transformers => spare / 2,
        };
        let kept = margin..margin + self.kept;
        let bits = match library {
            Library::Timm => MAX_BITS,
            Library::Transformers => self.bits_that_fit_i16(filter, kept.clone()),
        };
        let blend = |place| {
            let (start, weights) = self.weights(filter, place);
            let weights = weights.iter().map(|&weight| fixed_point(weight, bits)).collect();
            Blend { start, weights }
        };
        Blends { each: kept.map(blend).collect(), bits }
    }

    /// Returns the first source pixel of a resized one, and weights that add up to 1.
    fn weights(&self, filter: Filter, place: usize) -> (usize, Vec<f64>) {
        let scale = self.source as f64 / self.resized as f64;
        let centre = (place as f64 + 0.5) * scale;
        if filter == Filter::Nearest {
            return ((centre as usize).min(self.source - 1), vec![1.0]);
        }
        // Shrinking widens the filter, so that no pixel is passed over.
        let stretch = scale.max(1.0);
        let radius = filter.radius() * stretch;
        let start = (centre - radius + 0.5) as usize;
        let end = ((centre + radius + 0.5) as usize).min(self.source);
        let weight = |pixel: usize| filter.weight((pixel as f64 - centre + 0.5) * stretch.recip());
        let mut weights: Vec<_> = (start..end).map(weight).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        (start, weights)
    }

    fn bits_that_fit_i16(&self, filter: Filter, kept: Range<usize>) -> u32 {
        let searched = SEARCHED_PIXELS.min(self.resized);
        let places = (0..searched).chain(kept).chain(self.resized - searched..self.resized);
        let largest = places.flat_map(|place| self.weights(filter, place).1).fold(0.0, f64::max);
        let fits = |bits: &u32| fixed_point(largest, *bits) <= i16::MAX.into();
        (1..=MAX_BITS).take_while(fits).last().unwrap_or(1)
    }
}

impl Blends {
    /// Returns the source pixels that any blend reads.
    pub fn span(&self) -> Range<usize> {
        let end = self.each.iter().map(|blend| blend.start + blend.weights.len()).max();
        self.each[0].start..end.expect("a pixel is kept")
    }

    /// Rounds a weighted sum of bytes to a byte.
    pub fn byte(&self, sum: i32) -> u8 {
        ((sum + (1 << (self.bits - 1))) >> self.bits).clamp(0, 255) as u8
    }
}

fn fixed_point(weight: f64, bits: u32) -> i32 {
    (weight * f64::from(1 << bits)).round() as i32
}
