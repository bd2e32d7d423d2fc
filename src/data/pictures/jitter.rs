//! Random changes to the colours of a picture.

use image::RgbImage;

use crate::data::order::shuffle;
use crate::error::{Error, Result, require};
use crate::random::Key;

/// The shares of red, green and blue in grey, as torchvision has them.
const GREY: [f32; 3] = [0.2989, 0.587, 0.114];

type Colour = [f32; 3];

/// Random changes to the colours of each training picture, for
/// [`ImageFolder::color_jitter`](super::ImageFolder::color_jitter). They are those of torchvision's
/// `ColorJitter`, and come in random order. It needs the feature `image`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColorJitter {
    brightness: f32,
    contrast: f32,
    saturation: f32,
    hue: f32,
}

#[derive(Clone, Copy)]
enum Change {
    Brightness,
    Contrast,
    Saturation,
    Hue,
}

impl ColorJitter {
    /// Makes a jitter that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies the brightness by a factor within `strength` of 1, and not below 0.
    pub fn brightness(self, strength: f32) -> Self {
        Self { brightness: strength, ..self }
    }

    /// Multiplies the distance from the picture's mean grey by a factor within `strength` of 1.
    pub fn contrast(self, strength: f32) -> Self {
        Self { contrast: strength, ..self }
    }

    /// Multiplies each pixel's distance from its own grey by a factor within `strength` of 1.
    pub fn saturation(self, strength: f32) -> Self {
        Self { saturation: strength, ..self }
    }

    /// Turns the hue by up to this share of a full circle in either direction, which is at most 0.5.
    pub fn hue(self, turns: f32) -> Self {
        Self { hue: turns, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        require::non_negative("the jitter of brightness", self.brightness)?;
        require::non_negative("the jitter of contrast", self.contrast)?;
        require::non_negative("the jitter of saturation", self.saturation)?;
        if !(0.0..=0.5).contains(&self.hue) {
            return Err(Error::setting("the jitter of hue", "from 0 to 0.5", self.hue));
        }
        Ok(())
    }

    pub(super) fn apply(&self, picture: &mut RgbImage, key: Key) {
        let mut changes = [
            (Change::Brightness, self.brightness),
            (Change::Contrast, self.contrast),
            (Change::Saturation, self.saturation),
            (Change::Hue, self.hue),
        ];
        shuffle(&mut changes, key);
        let mut colours: Vec<Colour> =
            picture.pixels().map(|pixel| pixel.0.map(|byte| f32::from(byte) / 255.0)).collect();
        for (change, strength) in changes.into_iter().filter(|&(_, strength)| strength > 0.0) {
            let bounds = match change {
                Change::Hue => [-strength, strength],
                _ => [(1.0 - strength).max(0.0), 1.0 + strength],
            };
            change.apply(&mut colours, key.between(change as u32, bounds));
        }
        for (pixel, colour) in picture.pixels_mut().zip(colours) {
            pixel.0 = colour.map(|value| (value * 255.0 + 0.5) as u8);
        }
    }
}

impl Change {
    fn apply(self, colours: &mut [Colour], amount: f32) {
        let away_from = |colour: Colour, grey: f32| {
            colour.map(|value| (grey + amount * (value - grey)).clamp(0.0, 1.0))
        };
        match self {
            Self::Brightness => colours.iter_mut().for_each(|own| *own = away_from(*own, 0.0)),
            Self::Contrast => {
                let total: f64 = colours.iter().map(|&colour| f64::from(grey_of(colour))).sum();
                let mean = (total / colours.len() as f64) as f32;
                colours.iter_mut().for_each(|own| *own = away_from(*own, mean));
            }
            Self::Saturation => {
                colours.iter_mut().for_each(|own| *own = away_from(*own, grey_of(*own)));
            }
            Self::Hue => colours.iter_mut().for_each(|own| *own = turned(*own, amount)),
        }
    }
}

fn grey_of(colour: Colour) -> f32 {
    colour.iter().zip(GREY).map(|(value, share)| value * share).sum()
}

/// Turns the hue of a colour, and keeps its saturation and value.
fn turned(colour: Colour, turns: f32) -> Colour {
    let [red, green, blue] = colour;
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    if chroma == 0.0 {
        return colour;
    }
    let sixths = if value == red {
        (green - blue) / chroma
    } else if value == green {
        2.0 + (blue - red) / chroma
    } else {
        4.0 + (red - green) / chroma
    };
    [5.0_f32, 3.0, 1.0].map(|offset| {
        // The sum is above 0, so truncation finds its whole turns.
        let angle = 6.0 + offset + sixths + 6.0 * turns;
        let angle = angle - 6.0 * ((angle / 6.0) as u32) as f32;
        value - chroma * angle.min(4.0 - angle).clamp(0.0, 1.0)
    })
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::{Change, Colour};

    const COLOURS: [Colour; 4] = [[0.8, 0.2, 0.4], [0.1, 0.9, 0.3], [0.3, 0.2, 0.6], [0.5; 3]];

    /// The hues are those of Python's `colorsys`, and the others torchvision's formulas in f64.
    #[test]
    fn each_change_gives_the_reference_colours() {
        for (change, amount, expected) in [
            (
                Change::Brightness,
                1.2,
                [[0.96, 0.24, 0.48], [0.12, 1.0, 0.36], [0.36, 0.24, 0.72], [0.6, 0.6, 0.6]],
            ),
            (
                Change::Contrast,
                1.5,
                [
                    [0.97876, 0.07876, 0.37876],
                    [0.0, 1.0, 0.22876],
                    [0.22876, 0.07876, 0.67876],
                    [0.52876, 0.52876, 0.52876],
                ],
            ),
            (
                Change::Saturation,
                0.4,
                [
                    [0.56127, 0.32127, 0.40127],
                    [0.39543, 0.71543, 0.47543],
                    [0.28528, 0.24528, 0.40528],
                    [0.49997, 0.49997, 0.49997],
                ],
            ),
            (
                Change::Hue,
                0.2,
                [[0.8, 0.72, 0.2], [0.1, 0.54, 0.9], [0.6, 0.2, 0.42], [0.5, 0.5, 0.5]],
            ),
            (
                Change::Hue,
                -0.45,
                [[0.2, 0.8, 0.78], [0.9, 0.1, 0.46], [0.38, 0.6, 0.2], [0.5, 0.5, 0.5]],
            ),
        ] {
            let mut found = COLOURS;
            change.apply(&mut found, amount);
            assert_abs_diff_eq!(found.as_flattened(), expected.as_flattened(), epsilon = 1e-5);
        }
    }
}
