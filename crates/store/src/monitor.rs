//! Lets whoever waits for a long read see how far it is, and stop it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Its clones share their state.
#[derive(Clone, Default)]
pub struct ScanMonitor(Arc<State>);

#[derive(Default)]
struct State {
    is_cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

/// How much of its work a read has done. The unit is the read's own, so only the share has a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ScanProgress {
    pub done: u64,
    /// It grows if the read begins another pass.
    pub total: u64,
}

impl ScanMonitor {
    /// The read then fails with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn progress(&self) -> ScanProgress {
        ScanProgress {
            done: self.0.done.load(Ordering::Relaxed),
            total: self.0.total.load(Ordering::Relaxed),
        }
    }

    /// Fails if the read has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.0.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    pub(crate) fn add_total(&self, work: u64) {
        self.0.total.fetch_add(work, Ordering::Relaxed);
    }

    pub(crate) fn add_done(&self, work: u64) {
        self.0.done.fetch_add(work, Ordering::Relaxed);
    }
}
