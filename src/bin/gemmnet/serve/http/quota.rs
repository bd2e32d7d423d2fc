//! Something of which all requests together may have only so much.

use axum::http::StatusCode;
use prometheus_client::metrics::gauge::Gauge;

use crate::serve::refusal::{Outcome, Refusal};

/// A clone draws on the same amount.
#[derive(Clone)]
pub struct Quota {
    pub limit: usize,
    pub used: Gauge,
}

/// What one request holds of a quota, until this is dropped.
pub struct Share {
    quota: Quota,
    amount: usize,
}

impl Share {
    pub fn of(quota: &Quota) -> Self {
        Self { quota: quota.clone(), amount: 0 }
    }

    /// Takes more, or refuses the request: for good if it would not fit alone, and otherwise for now.
    pub fn grow(&mut self, more: usize) -> Outcome<()> {
        let Quota { limit, used } = &self.quota;
        let needed = self.amount.saturating_add(more);
        if needed > *limit {
            return Err(Refusal::too_large(format_args!(
                "the request and its answer need {needed} bytes, and --max-queue-bytes is {limit}: \
                 ask for less at a time"
            )));
        }
        if used.inc_by(more as i64) as usize + more > *limit {
            used.dec_by(more as i64);
            let message = "the server's queue is full: try again in a moment";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).code("queue_full"));
        }
        self.amount = needed;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.quota.used.dec_by(self.amount as i64);
    }
}
