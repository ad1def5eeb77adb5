//! Retention: sampling, expiry, pins and erasure. This is the only part of the store that deletes
//! users' data on purpose.
//!
//! `untaken_retention::Planner` decides what happens to each hot run, without any I/O. The modules
//! here gather what it needs to know, and carry out its plans. A dry run makes the same plans, and
//! does not carry them out.
//!
//! A run that leaves the hot tier gets a *tombstone* in the catalog. That says why the run went, and
//! lets the store recognise its spans if they are sent again.

mod cold_expiry;
mod erase;
mod hot_pass;
mod pass;
mod person;
mod pins;
mod restore;
mod revise;
mod sampling_review;
mod segment_rewrite;
mod status;

use std::sync::Arc;

pub use self::erase::{EraseReport, EraseRequest, ErasedRun};
pub use self::restore::RestoreReport;
pub use self::revise::{Progress, RevisionRequest};
use crate::access::Keyring;
use crate::engine::{Dependencies, Engine};
use crate::evidence::{ColdTier, Ledger};
use crate::settings::Settings;
use crate::storage::Storage;

#[derive(Clone, Copy, PartialEq)]
pub enum PassMode {
    /// A server's periodic pass. It lets cold records accumulate before it writes them, so that a
    /// cold segment holds many runs. It copies the ledger's checkpoint only when a copy is due.
    Scheduled,
    /// A user asked for the pass, so nothing is put off.
    Requested,
    /// Changes nothing, and reports what a requested pass would do. Unlike a real pass, it uses the
    /// given time even if the clock seems to have jumped forward.
    DryRun,
}

pub struct Retention {
    storage: Arc<Storage>,
    keyring: Arc<Keyring>,
    settings: Arc<Settings>,
    ledger: Arc<Ledger>,
    cold: Arc<ColdTier>,
    engine: Arc<Engine>,
    /// Called while [`Retention::revise`] applies changed settings to stored runs.
    revision_progress: Option<Progress>,
}

impl Retention {
    pub(crate) fn new(
        dependencies: Dependencies,
        engine: Arc<Engine>,
        revision_progress: Option<Progress>,
    ) -> Self {
        let Dependencies {
            storage,
            keyring,
            settings,
            ledger,
            cold,
        } = dependencies;
        Self {
            storage,
            keyring,
            settings,
            ledger,
            cold,
            engine,
            revision_progress,
        }
    }
}
