//! Which tokens may come next, so that a window's tokens are texts between rising timestamps.

use super::settings::Settings;
use crate::kernels::math::exp;
use crate::kernels::{max, sum_by};

const NEVER: f32 = f32::NEG_INFINITY;

/// Rules out each token that may not follow those that have been drawn since the prompt.
pub(super) fn apply(settings: &Settings, drawn: &[usize], logits: &mut [f32]) {
    let first_timestamp = settings.first_timestamp;
    logits[settings.no_timestamps] = NEVER;
    settings.suppressed.iter().for_each(|&token| logits[token] = NEVER);
    if drawn.is_empty() {
        settings.suppressed_at_first.iter().for_each(|&token| logits[token] = NEVER);
    }

    let (others, timestamps) = logits.split_at_mut(first_timestamp);
    let time_of = |token: &usize| token.checked_sub(first_timestamp);
    let mut times = drawn.iter().rev().map(time_of);
    match (times.next(), times.next()) {
        // A window starts with an early timestamp.
        (None, _) => {
            others.fill(NEVER);
            let allowed = timestamps.len().min(settings.max_first_timestamp.saturating_add(1));
            timestamps[allowed..].fill(NEVER);
        }
        // A segment has ended. The next may start at the same time.
        (Some(Some(end)), Some(None)) => {
            others[..settings.end].fill(NEVER);
            timestamps[..end].fill(NEVER);
        }
        // A segment has started, and needs a text.
        (Some(Some(_)), _) => timestamps.fill(NEVER),
        // A segment ends after its start.
        (Some(None), _) => {
            let start = drawn.iter().rev().find_map(time_of).unwrap_or(0);
            timestamps[..=start].fill(NEVER);
        }
    }
    // Neighbouring timestamps share their probability, so they compete as one.
    if log_sum_exp(timestamps) > max(others) {
        others.fill(NEVER);
    }
}

pub(super) fn log_sum_exp(logits: &[f32]) -> f32 {
    let largest = max(logits);
    if largest == NEVER {
        return NEVER;
    }
    largest + sum_by([logits], move |[logit]| exp(logit - largest)).ln()
}
