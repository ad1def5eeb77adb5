//! Lets whoever waits for a long read see how far it is, and stop it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Its clones share their state.
#[derive(Clone, Default)]
pub struct ScanMonitor {
    is_cancelled: Arc<AtomicBool>,
    progress: Arc<SharedProgress>,
}

#[derive(Default)]
struct SharedProgress {
    is_queued: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

/// How much of its work a read has done. The unit is the read's own, so only the share has a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ScanProgress {
    pub done: u64,
    /// It grows if the read begins another pass.
    pub total: u64,
    /// True while the read waits for other long reads to end.
    #[serde(default)]
    pub is_queued: bool,
}

impl ScanMonitor {
    /// The read then fails with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn progress(&self) -> ScanProgress {
        ScanProgress {
            done: self.progress.done.load(Ordering::Relaxed),
            total: self.progress.total.load(Ordering::Relaxed),
            is_queued: self.progress.is_queued.load(Ordering::Relaxed),
        }
    }

    pub fn set_queued(&self, is_queued: bool) {
        self.progress.is_queued.store(is_queued, Ordering::Relaxed);
    }

    /// Fails if the read has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// `Break` if the read has been cancelled.
    pub(crate) fn flow(&self) -> ControlFlow<()> {
        match self.check() {
            Ok(()) => ControlFlow::Continue(()),
            Err(_cancelled) => ControlFlow::Break(()),
        }
    }

    /// A monitor that is cancelled with this one, and whose progress nobody sees.
    pub(crate) fn without_progress(&self) -> Self {
        Self {
            is_cancelled: self.is_cancelled.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn add_total(&self, work: u64) {
        self.progress.total.fetch_add(work, Ordering::Relaxed);
    }

    pub(crate) fn add_done(&self, work: u64) {
        self.progress.done.fetch_add(work, Ordering::Relaxed);
    }
}
