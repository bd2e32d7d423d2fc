//! Random changes to images that leave their labels true.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use crate::array::Tuple;
use crate::error::{Error, Result, require};
use crate::memory::Buffer;
use crate::random::Key;

/// The least and the most of an image that is erased, as in torchvision's `RandomErasing`.
const ERASED_SHARE: [f32; 2] = [0.02, 0.33];
/// One side of the erased rectangle is at most this many times the other.
const MAX_ERASED_ASPECT: f32 = 3.3;

/// Random changes to each training image, for
/// [`Dataset::augment_images`](crate::Dataset::augment_images).
///
/// An image is flipped, scaled and rotated about its centre, shifted, and then partly erased. It is
/// resampled once, bilinearly. Whatever is erased or comes from outside the image is 0.
///
/// ```
/// use gemmnet::data::ImageAugmentation;
/// use gemmnet::ndarray::{Array1, Array4};
///
/// let changes = ImageAugmentation::new().shift(4).flip().rotate(10.0).scale(0.9..=1.1).erase(0.25);
/// let (images, labels) = (Array4::<u8>::zeros((100, 3, 32, 32)), Array1::<usize>::zeros(100));
/// let data = gemmnet::Dataset::new(images, labels)?.augment_images(changes)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ImageAugmentation {
    shift: u32,
    flips: bool,
    degrees: f32,
    scales: [f32; 2],
    erase_probability: f32,
    pub(super) keeps_targets: bool,
}

/// How a picture follows the movement of its input.
#[derive(Clone, Copy)]
pub(super) struct Resampling {
    /// Whether each pixel is copied from the nearest one, instead of blended from four.
    pub is_nearest: bool,
    /// How many of the picture's pixels lie along one of the input's.
    pub zoom: f32,
}

impl Resampling {
    const BILINEAR: Self = Self { is_nearest: false, zoom: 1.0 };
}

/// What a random number is for. Each has its own, so one setting never changes another's draws.
#[derive(Clone, Copy)]
enum Draw {
    Flip,
    Scale,
    Angle,
    ShiftDown,
    ShiftAcross,
    Erase,
    ErasedShare,
    ErasedAspect,
    ErasedTop,
    ErasedLeft,
}

impl Draw {
    fn between(self, key: Key, bounds: [f32; 2]) -> f32 {
        key.between(self as u32, bounds)
    }

    fn happens(self, key: Key, probability: f32) -> bool {
        self.between(key, [0.0, 1.0]) < probability
    }

    /// Returns a whole number from 0 to `most`.
    fn up_to(self, key: Key, most: u64) -> u64 {
        key.up_to(self as u32, most)
    }
}

impl Default for ImageAugmentation {
    fn default() -> Self {
        Self::new()
    }
}

impl ImageAugmentation {
    /// Makes an augmentation that changes nothing yet.
    pub fn new() -> Self {
        Self {
            shift: 0,
            flips: false,
            degrees: 0.0,
            scales: [1.0; 2],
            erase_probability: 0.0,
            keeps_targets: false,
        }
    }

    /// Moves each image by up to this many whole pixels, along both axes and in either direction.
    pub fn shift(self, pixels: u32) -> Self {
        Self { shift: pixels, ..self }
    }

    /// Mirrors half of the images from left to right.
    pub fn flip(self) -> Self {
        Self { flips: true, ..self }
    }

    /// Turns each image by up to this many degrees in either direction.
    pub fn rotate(self, degrees: f32) -> Self {
        Self { degrees, ..self }
    }

    /// Enlarges each image by a factor from this range, such as `0.9..=1.1`.
    pub fn scale(self, factors: RangeInclusive<f32>) -> Self {
        Self { scales: factors.into_inner().into(), ..self }
    }

    /// With this probability, clears a rectangle of up to a third of the image.
    pub fn erase(self, probability: f32) -> Self {
        Self { erase_probability: probability, ..self }
    }

    /// Leaves every target as it is, also one that is shaped as a picture. Use it where the target is
    /// the image before its changes, or only happens to have as many values.
    pub fn keep_targets(self) -> Self {
        Self { keeps_targets: true, ..self }
    }

    /// Changes one image of shape `[channels, height, width]` in place, in a way that the seed alone
    /// decides. Call it from [`Dataset::augment`](crate::Dataset::augment) for a source of your own,
    /// or for one of several inputs.
    pub fn apply(&self, image: &mut [f32], shape: [usize; 3], seed: u64) -> Result<()> {
        self.warp(image, shape, seed, Resampling::BILINEAR)?;
        let key = Key::default().child(seed);
        if Draw::Erase.happens(key, self.erase_probability) {
            erase(image, shape[1], shape[2], key);
        }
        Ok(())
    }

    /// Moves a mask as [`apply`](Self::apply) moves an image of its size with the same seed. Each
    /// label is that of the nearest pixel, and nothing is erased.
    pub fn apply_to_mask(&self, mask: &mut [f32], shape: [usize; 3], seed: u64) -> Result<()> {
        self.warp(mask, shape, seed, Resampling { is_nearest: true, zoom: 1.0 })
    }

    pub(super) fn check(&self) -> Result<()> {
        let [least, most] = self.scales;
        require::non_negative("the degrees of rotation", self.degrees)?;
        require::positive("the least scale", least)?;
        require::finite("the largest scale", most)?;
        if most < least {
            return Err(Error::setting("the largest scale", format!("at least {least}"), most));
        }
        require::zero_to_one("the probability of erasing", self.erase_probability)
    }

    /// Gives each pixel the value of the place that the change moves onto it.
    pub(super) fn warp(
        &self,
        image: &mut [f32],
        shape: [usize; 3],
        seed: u64,
        resampling: Resampling,
    ) -> Result<()> {
        thread_local!(static FRAMED: RefCell<Buffer> = RefCell::default());
        self.check()?;
        if image.is_empty()
            || shape.into_iter().try_fold(1, usize::checked_mul) != Some(image.len())
        {
            return Err(Error::shape(
                "image",
                format!("values for {}", Tuple(&shape)),
                image.len(),
            ));
        }
        if self.shift == 0 && !self.flips && self.degrees == 0.0 && self.scales == [1.0; 2] {
            return Ok(());
        }
        let [_, height, width] = shape;
        let key = Key::default().child(seed);
        let mirror = if self.flips && Draw::Flip.happens(key, 0.5) { -1.0 } else { 1.0 };
        let angle = Draw::Angle.between(key, [-1.0, 1.0]) * self.degrees.to_radians();
        let scale = Draw::Scale.between(key, self.scales);
        let (sin, cos) = (angle.sin() / scale, angle.cos() / scale);
        let [down, across] = [Draw::ShiftDown, Draw::ShiftAcross]
            .map(|draw| draw.up_to(key, 2 * u64::from(self.shift)) as f32 - self.shift as f32)
            .map(|pixels| pixels * resampling.zoom);
        let [middle_row, middle_column] = [height, width].map(|side| (side - 1) as f32 / 2.0);
        FRAMED.with_borrow_mut(|memory| {
            for channel in image.chunks_exact_mut(height * width) {
                let source = Framed::new(channel, [height, width], memory)?;
                for (row, pixels) in channel.chunks_exact_mut(width).enumerate() {
                    let y = row as f32 - middle_row - down;
                    for (column, pixel) in pixels.iter_mut().enumerate() {
                        let x = column as f32 - middle_column - across;
                        let from_row = middle_row + (cos * y - sin * x);
                        let from_column = middle_column + mirror * (sin * y + cos * x);
                        *pixel = match resampling.is_nearest {
                            true => source.nearest(from_row, from_column),
                            false => source.at(from_row, from_column),
                        };
                    }
                }
            }
            Ok(())
        })
    }
}

/// One channel in a frame of zeros, on which every look outside it lands.
struct Framed<'a> {
    values: &'a [f32],
    sides: [usize; 2],
}

impl<'a> Framed<'a> {
    /// The frame has one pixel before each axis and two after it.
    const FRAME: usize = 3;

    fn new(channel: &[f32], sides: [usize; 2], memory: &'a mut Buffer) -> Result<Self> {
        let [height, width] = sides.map(|side| side + Self::FRAME);
        let values = memory.resize(height * width, "a copy of an image")?;
        values.fill(0.0);
        for (to, row) in values.chunks_exact_mut(width).skip(1).zip(channel.chunks_exact(sides[1]))
        {
            to[1..=row.len()].copy_from_slice(row);
        }
        Ok(Self { values, sides })
    }

    /// Returns the pixel that is nearest to a place in the channel.
    #[inline]
    fn nearest(&self, row: f32, column: f32) -> f32 {
        let index = |place: f32, side: usize| ((place + 1.5) as usize).min(side + 1);
        let [height, width] = self.sides;
        self.values[index(row, height) * (width + Self::FRAME) + index(column, width)]
    }

    /// Interpolates between the four pixels around a place in the channel.
    #[inline]
    fn at(&self, row: f32, column: f32) -> f32 {
        let split = |place: f32, side: usize| {
            let place = (place + 1.0).clamp(0.0, (side + 1) as f32);
            let whole = place as u32;
            ((whole as usize).min(side + 1), place - whole as f32)
        };
        let (top, down) = split(row, self.sides[0]);
        let (left, across) = split(column, self.sides[1]);
        let blend = |from: f32, to: f32, share: f32| from + (to - from) * share;
        let along = |row: usize| {
            let at = row * (self.sides[1] + Self::FRAME) + left;
            blend(self.values[at], self.values[at + 1], across)
        };
        blend(along(top), along(top + 1), down)
    }
}

fn erase(image: &mut [f32], height: usize, width: usize, key: Key) {
    let share = Draw::ErasedShare.between(key, ERASED_SHARE);
    let aspect = MAX_ERASED_ASPECT.powf(Draw::ErasedAspect.between(key, [-1.0, 1.0]));
    let span = |draw: Draw, side: usize, share: f32| {
        let len = ((share * side as f32) as usize).clamp(1, side);
        let start = draw.up_to(key, (side - len) as u64) as usize;
        start..start + len
    };
    let rows = span(Draw::ErasedTop, height, (share * aspect).sqrt());
    let columns = span(Draw::ErasedLeft, width, (share / aspect).sqrt());
    for channel in image.chunks_exact_mut(height * width) {
        rows.clone().for_each(|row| channel[row * width..][columns.clone()].fill(0.0));
    }
}
