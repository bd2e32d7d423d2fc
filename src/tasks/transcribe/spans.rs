//! Cutting a window's tokens at their timestamps, and choosing where the next window starts.

use std::ops::Range;

use super::settings::Settings;

/// The tokens of a text, and the samples of the window in which it is spoken.
#[derive(Debug)]
pub(super) struct Span {
    pub samples: Range<usize>,
    pub tokens: Vec<usize>,
}

/// The sound in a window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    /// The number of samples before any padding.
    pub len: usize,
    pub is_last: bool,
    pub samples_per_timestamp: usize,
}

/// What is kept of a window.
#[derive(Debug)]
pub(super) struct Cut {
    pub spans: Vec<Span>,
    /// The number of samples that the spans account for. The next window hears the rest again.
    pub consumed: usize,
}

/// A segment that ends within so many timestamps of the border may have lost half a word to it.
const BORDER: usize = 50;

/// Keeps the segments that are whole. An open one is kept only if the window has no other.
pub(super) fn cut(tokens: &[usize], settings: &Settings, extent: Extent) -> Cut {
    let mut spans = Vec::new();
    let mut open: Option<Span> = None;
    for &token in tokens {
        let time = token.checked_sub(settings.first_timestamp);
        let sample = time.map(|time| extent.len.min(time * extent.samples_per_timestamp));
        match (sample, &mut open) {
            (Some(start), None) => {
                open = Some(Span { samples: start..extent.len, tokens: Vec::new() })
            }
            (Some(end), Some(span)) => {
                span.samples.end = end;
                spans.extend(open.take());
            }
            (None, span) => span.iter_mut().for_each(|span| span.tokens.push(token)),
        }
    }
    // What the model reads into the padding was never said.
    spans.retain(|span| !span.samples.is_empty());

    if !extent.is_last && spans.len() > 1 {
        let border = extent.len.saturating_sub(BORDER * extent.samples_per_timestamp);
        spans.pop_if(|last| last.samples.end > border);
    }
    let consumed = match spans.last() {
        // Even where the model opens no further segment, a word may start just before the border.
        Some(last) if open.is_some() || !extent.is_last => last.samples.end,
        Some(_) => extent.len,
        None => {
            spans.extend(open.filter(|span| !span.samples.is_empty()));
            extent.len
        }
    };
    Cut { spans, consumed }
}
