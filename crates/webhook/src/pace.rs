//! Decides how long to wait before the next request.

use std::time::Duration;

use crate::client::Outcome;

/// Slack takes one message a second.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A pause after a failure is longer by up to this share, at random.
const JITTER: f64 = 0.2;

#[derive(Default)]
pub struct Pace {
    failures_in_a_row: u32,
}

impl Pace {
    pub fn pause_after(&mut self, outcome: &Outcome) -> Duration {
        let retry_after = match outcome {
            Outcome::Accepted | Outcome::Refused(_) => {
                self.failures_in_a_row = 0;
                return MIN_PAUSE;
            }
            Outcome::Failed { retry_after, .. } => retry_after.unwrap_or_default(),
        };
        let doubled = MIN_PAUSE.saturating_mul(2_u32.saturating_pow(self.failures_in_a_row));
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);

        let stretch = 1.0 + rand::random_range(0.0..JITTER);
        let backoff = doubled.min(MAX_BACKOFF).mul_f64(stretch);
        backoff.max(retry_after.min(MAX_RETRY_AFTER))
    }
}
