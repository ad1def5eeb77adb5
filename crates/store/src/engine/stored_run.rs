//! Looks up what has settled of a run, in whichever tier has it.

use std::hash::{DefaultHasher, Hash, Hasher};

use prost::Message;
use untaken_assembly::split::Routes;
use untaken_model::{Mentions, Run, RunId, Tenant, Time};
use untaken_retention::RemovalReason;

use super::Engine;
use crate::catalog::cold::{self, ColdRecord};
use crate::catalog::pending::{self, PendingChunk, PendingRun};
use crate::catalog::run_index::{self, DedupState, RunIndexEntry};
use crate::catalog::segments::{self, TableFile};
use crate::catalog::tombstones::{self, Tombstone};
use crate::catalog::{Transaction, erasures};
use crate::error::Result;

/// What the catalog knows about a run, apart from its pending records.
pub(crate) enum StoredRun {
    /// Nothing of the run has settled.
    New,
    Hot(Box<HotRun>),
    /// The run has left the hot tier.
    Removed(Box<RemovedRun>),
}

pub(crate) struct HotRun {
    entry: RunIndexEntry,
    files: Vec<TableFile>,
}

pub(crate) struct RemovedRun {
    tombstone: Tombstone,
    cold_copy: Option<ColdCopy>,
}

struct ColdCopy {
    record: ColdRecord,
    files: Vec<TableFile>,
    search_hashes: Vec<i64>,
}

impl StoredRun {
    pub(crate) fn load(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<Self> {
        // Most runs are new, and this finds that out with one statement.
        if !run_index::is_known(tx, tenant, run_id)? {
            return Ok(Self::New);
        }
        if let Some(entry) = run_index::get(tx, tenant, run_id)? {
            let files = segments::files(tx, &entry.segment)?;
            return Ok(Self::Hot(Box::new(HotRun { entry, files })));
        }
        if let Some(tombstone) = tombstones::get(tx, tenant, run_id)? {
            let cold_copy = ColdCopy::load(tx, tenant, run_id)?;
            return Ok(Self::Removed(Box::new(RemovedRun {
                tombstone,
                cold_copy,
            })));
        }
        if erasures::contains(tx, tenant, run_id)? {
            let tombstone = Tombstone::for_old_erasure(run_id);
            return Ok(Self::Removed(Box::new(RemovedRun {
                tombstone,
                cold_copy: None,
            })));
        }
        Ok(Self::New)
    }

    /// A hash that changes whenever what [`Self::load`] gives for the run does, or the run is erased.
    pub(super) fn stamp(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<u64> {
        let stored = Self::load(tx, tenant, run_id)?;
        let mut hasher = DefaultHasher::new();
        if matches!(stored, Self::New) {
            return Ok(hasher.finish());
        }
        let segment_number = stored.entry().map(|entry| entry.segment.number);
        (stored.version(), segment_number).hash(&mut hasher);
        (stored.can_be_reassembled(), stored.is_in_no_tier()).hash(&mut hasher);
        stored.dedup_state().encode_to_vec().hash(&mut hasher);
        erasures::contains(tx, tenant, run_id)?.hash(&mut hasher);
        Ok(hasher.finish())
    }

    pub(super) fn load_each(
        tx: &dyn Transaction,
        tenant: &Tenant,
        runs: &[PendingRun],
    ) -> Result<Vec<Self>> {
        let run_ids: Vec<RunId> = runs.iter().map(|run| run.run_id).collect();
        let known = run_index::known_among(tx, tenant, &run_ids)?;
        let mut stored = Vec::new();
        for run_id in run_ids {
            if known.contains(&run_id) {
                stored.push(Self::load(tx, tenant, run_id)?);
            } else {
                stored.push(Self::New);
            }
        }
        Ok(stored)
    }

    pub(crate) fn entry(&self) -> Option<&RunIndexEntry> {
        match self {
            Self::Hot(hot) => Some(&hot.entry),
            Self::New | Self::Removed(_) => None,
        }
    }

    pub(crate) fn tombstone(&self) -> Option<&Tombstone> {
        match self {
            Self::Removed(removed) => Some(&removed.tombstone),
            Self::New | Self::Hot(_) => None,
        }
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.tombstone()
            .is_some_and(|tombstone| tombstone.reason == RemovalReason::Erased)
    }

    /// True if the run has left the hot tier and has no cold record.
    pub(crate) fn is_in_no_tier(&self) -> bool {
        matches!(self, Self::Removed(removed) if removed.cold_copy.is_none())
    }

    /// True if the run is new or its payloads are still stored.
    pub(crate) fn can_be_reassembled(&self) -> bool {
        match self {
            Self::New => true,
            Self::Hot(hot) => hot.entry.has_payloads,
            Self::Removed(_) => false,
        }
    }

    /// `None` for a new run.
    pub(super) fn arrived_at(&self) -> Option<Time> {
        match self {
            Self::New => None,
            Self::Hot(hot) => Some(hot.entry.arrived_at),
            Self::Removed(removed) => Some(removed.tombstone.arrived_at),
        }
    }

    /// Zero for a new run.
    pub(super) fn version(&self) -> i64 {
        match self {
            Self::New => 0,
            Self::Hot(hot) => hot.entry.version,
            Self::Removed(removed) => removed.tombstone.version,
        }
    }

    /// Where the records that were filed under this run's id have gone.
    pub(super) fn routes(&self) -> Routes {
        match self {
            Self::New => Routes::default(),
            Self::Hot(hot) => hot.entry.dedup.routes(),
            Self::Removed(removed) => removed.tombstone.dedup.routes(),
        }
    }

    pub(super) fn dedup_state(&self) -> DedupState {
        match self {
            Self::New => DedupState::default(),
            Self::Hot(hot) => hot.entry.dedup.clone(),
            Self::Removed(removed) => removed.tombstone.dedup.clone(),
        }
    }
}

impl ColdCopy {
    fn load(tx: &dyn Transaction, tenant: &Tenant, run_id: RunId) -> Result<Option<Self>> {
        let Some(record) = cold::latest(tx, tenant, run_id)? else {
            return Ok(None);
        };
        let files = segments::files(tx, &record.entry.segment)?;
        let search_hashes = cold::search_hashes(tx, tenant, run_id)?;
        Ok(Some(Self {
            record,
            files,
            search_hashes,
        }))
    }
}

impl Engine {
    /// What has settled of a run and what is pending, at one moment.
    pub(crate) fn look_up(
        &self,
        tenant: &Tenant,
        run_id: RunId,
    ) -> Result<(StoredRun, Vec<PendingChunk>)> {
        self.storage.catalog.read(|tx| {
            Ok((
                StoredRun::load(tx, tenant, run_id)?,
                pending::chunks_of_run(tx, tenant, run_id)?,
            ))
        })
    }

    /// The run's settled rows: from the hot tier, or else the cold tier, or else a placeholder that
    /// says what became of them. `None` for a new run, and for a trace of log records alone.
    pub(super) fn read_stored(&self, tenant: &Tenant, stored: &StoredRun) -> Result<Option<Run>> {
        match stored {
            StoredRun::New => Ok(None),
            StoredRun::Hot(hot) => self
                .storage
                .segment_reader(&hot.entry.segment, hot.files.clone())
                .read_run(&hot.entry),
            StoredRun::Removed(removed) => match &removed.cold_copy {
                Some(cold_copy) => self.read_cold_copy(tenant, cold_copy),
                None => Ok(Some(removed.tombstone.to_placeholder_run())),
            },
        }
    }

    fn read_cold_copy(&self, tenant: &Tenant, copy: &ColdCopy) -> Result<Option<Run>> {
        let entry = &copy.record.entry;
        let reader = self
            .storage
            .segment_reader(&entry.segment, copy.files.clone());
        let Some(mut run) = reader.read_run(entry)? else {
            return Ok(None);
        };
        run.mentions = vec![Mentions {
            hashes: copy.search_hashes.clone(),
        }];
        self.cold.unredact(tenant, &copy.record, &mut run)?;
        Ok(Some(run))
    }
}
