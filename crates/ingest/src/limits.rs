use serde::{Deserialize, Serialize};

use crate::Rejection;

/// Input beyond these is refused.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A request, before and after decompression; and one line or trace of a file.
    pub body_mib: std::num::NonZeroU16,
    /// The candidates of one decision.
    pub candidates: usize,
    /// The spans and log records of one run.
    pub spans_per_run: usize,
    /// Their size as they are stored, with a history that each model call repeats counted once. A run is assembled in
    /// memory with its histories in full, and those may take four times as much.
    pub run_mib: u16,
    /// How long a query may go without giving a row. In a page, over MCP and as JSON, how long it may take in all.
    pub query_seconds: std::num::NonZeroU16,
}

impl Limits {
    /// How many more bytes a run has room for, if it has this many as stored and as sent.
    pub fn room(&self, stored_bytes: u64, sent_bytes: u64) -> Option<u64> {
        let limit = u64::from(self.run_mib) << 20;
        Some(
            limit
                .checked_sub(stored_bytes)?
                .min((4 * limit).checked_sub(sent_bytes)?),
        )
    }

    /// Why a run of this size is refused, if it is.
    pub fn check_run(
        &self,
        records: u64,
        stored_bytes: u64,
        sent_bytes: u64,
    ) -> Result<(), Rejection> {
        if records > self.spans_per_run as u64 {
            Err(Rejection::RunTooLong(self.spans_per_run))
        } else if self.room(stored_bytes, sent_bytes).is_none() {
            Err(Rejection::RunTooLarge(self.run_mib))
        } else {
            Ok(())
        }
    }

    pub fn body_bytes(&self) -> usize {
        usize::from(self.body_mib.get()) << 20
    }
}

impl Default for Limits {
    fn default() -> Self {
        const {
            Self {
                body_mib: std::num::NonZeroU16::new(64).unwrap(),
                candidates: 10_000,
                spans_per_run: 250_000,
                run_mib: 1024,
                query_seconds: std::num::NonZeroU16::new(60).unwrap(),
            }
        }
    }
}
