//! The stored state that a new segment was built on.
//!
//! In a fleet, another node may settle, move or erase a run while the segment is being built. The
//! commit therefore checks that every run is still as it was read.

use foldhash::HashMap;
use prost::Message;
use untaken_model::{RunId, Tenant};
use untaken_retention::RemovalReason;

use crate::catalog::Transaction;
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::engine::stored_run::StoredRun;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Basis {
    new: Vec<RunId>,
    hot: HashMap<RunId, HotState>,
    removed: HashMap<RunId, RemovedState>,
}

/// Whatever changes a hot run's rows also moves it to another segment.
#[derive(PartialEq)]
struct HotState {
    version: i64,
    segment_number: i64,
    has_payloads: bool,
    dedup: Vec<u8>,
}

#[derive(PartialEq)]
struct RemovedState {
    version: i64,
    reason: RemovalReason,
    is_in_no_tier: bool,
    dedup: Vec<u8>,
}

impl Basis {
    pub(super) fn add(&mut self, run_id: RunId, stored: &StoredRun) {
        if let Some(entry) = stored.entry() {
            self.hot.insert(run_id, HotState::of(entry));
        } else if let Some(state) = RemovedState::of(stored) {
            self.removed.insert(run_id, state);
        } else {
            self.new.push(run_id);
        }
    }

    pub(super) fn has_only_new_runs(&self) -> bool {
        self.hot.is_empty() && self.removed.is_empty()
    }

    /// In key order, so that each page of the catalog's index is visited once.
    pub(super) fn sort(&mut self) {
        self.new.sort_unstable();
    }

    pub(super) fn is_current(&self, tx: &dyn Transaction, tenant: &Tenant) -> Result<bool> {
        if !run_index::known_among(tx, tenant, &self.new)?.is_empty() {
            return Ok(false);
        }

        let hot_ids: Vec<RunId> = self.hot.keys().copied().collect();
        let entries = run_index::get_each(tx, tenant, &hot_ids)?;
        let is_unchanged =
            |entry: &RunIndexEntry| self.hot.get(&entry.run_id) == Some(&HotState::of(entry));
        if entries.len() != hot_ids.len() || !entries.iter().all(is_unchanged) {
            return Ok(false);
        }

        for (&run_id, state) in &self.removed {
            let stored = StoredRun::load(tx, tenant, run_id)?;
            if RemovedState::of(&stored).as_ref() != Some(state) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl HotState {
    fn of(entry: &RunIndexEntry) -> Self {
        Self {
            version: entry.version,
            segment_number: entry.segment.number,
            has_payloads: entry.has_payloads,
            dedup: entry.dedup.encode_to_vec(),
        }
    }
}

impl RemovedState {
    fn of(stored: &StoredRun) -> Option<Self> {
        let tombstone = stored.tombstone()?;
        Some(Self {
            version: tombstone.version,
            reason: tombstone.reason,
            is_in_no_tier: stored.is_in_no_tier(),
            dedup: tombstone.dedup.encode_to_vec(),
        })
    }
}
