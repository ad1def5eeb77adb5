//! The `[limits]` section of the configuration.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};
use untaken_codec::Rejection;

pub(crate) const MIB: usize = 1 << 20;

/// A run's size as it was sent may be this many times the limit on its stored size.
const SENT_SIZE_FACTOR: u64 = 4;

/// Input that exceeds these limits is rejected.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of a request, both before and after decompression. It also applies to one line or
    /// one trace of a file.
    pub body_mib: NonZeroU16,
    /// The number of candidates in one decision.
    pub candidates: usize,
    /// The number of spans and log records in one run.
    pub spans_per_run: usize,
    /// The stored size of one run, in which the history that each model call repeats counts once.
    /// A run is assembled in memory with its histories in full, and in that form it may be four
    /// times as large.
    pub run_mib: u16,
    /// How long a query may go without producing a row. For a query in a page, over MCP or with
    /// JSON output, it is how long the whole query may take.
    pub query_seconds: NonZeroU16,
}

impl Limits {
    /// How many more bytes a run may grow by, given its size as stored and its size as sent.
    /// Returns `None` if it is already too large.
    pub fn remaining_run_bytes(&self, stored_bytes: u64, sent_bytes: u64) -> Option<u64> {
        let max_stored_bytes = u64::from(self.run_mib) * MIB as u64;
        let max_sent_bytes = SENT_SIZE_FACTOR * max_stored_bytes;
        let remaining_stored = max_stored_bytes.checked_sub(stored_bytes)?;
        let remaining_sent = max_sent_bytes.checked_sub(sent_bytes)?;
        Some(remaining_stored.min(remaining_sent))
    }

    /// Checks that a run of this size is within the limits.
    pub fn check_run(
        &self,
        record_count: u64,
        stored_bytes: u64,
        sent_bytes: u64,
    ) -> Result<(), Rejection> {
        if record_count > self.spans_per_run as u64 {
            return Err(Rejection::RunTooLong(self.spans_per_run));
        }
        if self.remaining_run_bytes(stored_bytes, sent_bytes).is_none() {
            return Err(Rejection::RunTooLarge(self.run_mib));
        }
        Ok(())
    }

    /// [`Self::body_mib`] in bytes.
    pub fn body_bytes(&self) -> usize {
        usize::from(self.body_mib.get()) * MIB
    }
}

impl Default for Limits {
    fn default() -> Self {
        // In a `const` block, the compiler checks the `unwrap`s.
        const {
            Self {
                body_mib: NonZeroU16::new(64).unwrap(),
                candidates: 10_000,
                spans_per_run: 250_000,
                run_mib: 1024,
                query_seconds: NonZeroU16::new(60).unwrap(),
            }
        }
    }
}
