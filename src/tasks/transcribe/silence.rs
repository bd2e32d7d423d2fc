//! Finding where a window's sound starts to change, as speech always does.
//!
//! Whisper hears words in silence, hiss and hum. After a long silence it misses words, and it dates
//! the first from the start of the window.

use ndarray::{ArrayView2, Axis, s};

/// Levels are compared as means over so many frames and mel bins, in which noise evens out.
const CELL_FRAMES: usize = 20;
const CELL_BINS: usize = 10;
/// The first frames are left out, as they hold the edge of the clip and an encoder's delay.
const FIRST_FRAMES: usize = 10;
/// The frames at the end overlap the padding.
const LAST_FRAMES: usize = 2;
/// A steady band's levels stay within this, which is 6 dB on the scale of the features.
const STEADY_RANGE: f32 = 0.15;
/// The model copes with so many steady frames before the speech.
const HARMLESS_FRAMES: usize = 200;
/// A soft start of a word may lie so many frames before the first change.
const MARGIN_FRAMES: usize = 2 * CELL_FRAMES;

/// Returns how many frames at the start of a spectrogram are better passed over. It is (mel bins,
/// frames), without the frames of the padding. All are passed over only if it ends the sound.
pub(super) fn frames_to_skip(features: ArrayView2<'_, f32>, is_last: bool) -> usize {
    let frames = features.ncols();
    let cells = frames.saturating_sub(FIRST_FRAMES + LAST_FRAMES) / CELL_FRAMES;
    if cells < 2 {
        return 0;
    }
    let inner = features.slice(s![.., FIRST_FRAMES..FIRST_FRAMES + cells * CELL_FRAMES]);
    let bands = inner.axis_chunks_iter(Axis(0), CELL_BINS);
    let steady_cells = bands.map(steady_cells).min().unwrap_or(0);
    let steady_frames = FIRST_FRAMES + steady_cells * CELL_FRAMES;
    match steady_cells == cells {
        true if is_last => frames,
        false if steady_frames <= HARMLESS_FRAMES => 0,
        _ => steady_frames - MARGIN_FRAMES,
    }
}

/// Counts the cells of some neighbouring bins, up to the first that leaves the range of those before.
fn steady_cells(band: ArrayView2<'_, f32>) -> usize {
    let mut lowest = f32::MAX;
    let mut highest = f32::MIN;
    let levels = band.axis_chunks_iter(Axis(1), CELL_FRAMES).filter_map(|cell| cell.mean());
    let is_steady = |&level: &f32| {
        lowest = lowest.min(level);
        highest = highest.max(level);
        highest - lowest < STEADY_RANGE
    };
    levels.take_while(is_steady).count()
}
