//! The mel scale of Slaney's Auditory Toolbox, which is linear up to 1 kHz and logarithmic beyond.

use ndarray::Array2;

const KNEE_HERTZ: f64 = 1000.0;
const KNEE_MELS: f64 = 15.0;

/// Above the knee, 27 mels multiply the frequency by 6.4.
fn log_step() -> f64 {
    6.4_f64.ln() / 27.0
}

fn to_mels(hertz: f64) -> f64 {
    match hertz < KNEE_HERTZ {
        true => KNEE_MELS * hertz / KNEE_HERTZ,
        false => KNEE_MELS + (hertz / KNEE_HERTZ).ln() / log_step(),
    }
}

fn to_hertz(mels: f64) -> f64 {
    match mels < KNEE_MELS {
        true => KNEE_HERTZ * mels / KNEE_MELS,
        false => KNEE_HERTZ * ((mels - KNEE_MELS) * log_step()).exp(),
    }
}

/// Returns (`bins`, `frequencies`) triangles of area 1, which lie evenly on the mel scale up to
/// `highest` hertz. The frequencies lie evenly from 0 to half the rate.
pub(super) fn filters(bins: usize, frequencies: usize, rate: u32, highest: f64) -> Array2<f32> {
    let corner = |number: usize| to_hertz(to_mels(highest) * number as f64 / (bins + 1) as f64);
    let corners = Vec::from_iter((0..bins + 2).map(corner));
    let spacing = f64::from(rate / 2) / (frequencies - 1) as f64;
    Array2::from_shape_fn((bins, frequencies), |(bin, frequency)| {
        let hertz = frequency as f64 * spacing;
        let low = corners[bin];
        let peak = corners[bin + 1];
        let high = corners[bin + 2];
        let rising = (hertz - low) / (peak - low);
        let falling = (high - hertz) / (high - peak);
        (rising.min(falling).max(0.0) * 2.0 / (high - low)) as f32
    })
}
