//! One tenant's open runs, each with what it was built from.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};
use untaken_assembly::split::{is_split_off, possible_traces};
use untaken_model::{RunId, Tenant};
use untaken_retention::aggregates::{AggregateDelta, AggregateRow};

use super::groups::GroupsBuilder;
use super::{Charge, OpenRuns};
use crate::catalog::pending::{self, PendingRun};
use crate::catalog::run_index::StoredVersion;
use crate::catalog::{Transaction, erasures};
use crate::engine::Engine;
use crate::engine::next_version::VersionBuilder;
use crate::engine::stored_run::StoredRun;
use crate::engine::trace_update::{RunSource, RunUpdate};
use crate::engine::unsettled::{self, UnsettledRuns};
use crate::error::Result;

/// About what one row of the aggregates takes, with its histograms.
const AGGREGATE_ROW_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct TenantCache {
    /// Identifies the rules that the entries were built under.
    rules_fingerprint: u32,
    /// By their keys. See [`EntryKeys`].
    entries: HashMap<RunId, Entry>,
    current: Arc<OpenRuns>,
    _charge: Option<Charge>,
}

/// What the pending records of one trace do, apart from the rows that they give.
#[derive(Default)]
struct Entry {
    /// Stands for the pending chunks, and for what is stored under their ids.
    stamp: u64,
    /// The other stored runs that it was built from, each with its [`StoredRun::stamp`]. Only a trace
    /// that is split has any.
    other_runs: Vec<(RunId, u64)>,
    replaced: Vec<StoredVersion>,
    removed: Vec<RunId>,
    has_interrupts: bool,
    aggregates: Vec<AggregateRow>,
}

/// Gives each pending id the key of its entry, which is nearly always the id itself. But notes on a
/// run that was split off are built together with the records of its trace. So that run and every
/// trace that it may come from share an entry.
struct EntryKeys {
    /// The first id of each range of traces that shares an entry.
    shared: HashSet<RunId>,
}

impl EntryKeys {
    fn new(pending_ids: impl Iterator<Item = RunId>) -> Self {
        let split_off = pending_ids.filter(|&run_id| is_split_off(run_id));
        let shared = split_off.map(|run_id| *possible_traces(run_id).start());
        Self {
            shared: shared.collect(),
        }
    }

    fn of(&self, pending_id: RunId) -> RunId {
        if self.shared.is_empty() {
            return pending_id;
        }
        let range_start = *possible_traces(pending_id).start();
        *self.shared.get(&range_start).unwrap_or(&pending_id)
    }
}

/// How a cache differs from the catalog.
pub(super) struct Changes {
    rules_fingerprint: u32,
    keys: EntryKeys,
    /// The keys of the entries that must go.
    stale: HashSet<RunId>,
    /// The stamp of each entry that must be built, by its key.
    new_stamps: HashMap<RunId, u64>,
    /// What those are built from, and what is stored of each.
    pending: Vec<PendingRun>,
    stored: Vec<StoredRun>,
}

impl Changes {
    /// `None` if no run must be assembled.
    pub(super) fn largest_run_bytes(&self) -> Option<u64> {
        unsettled::largest_run_bytes(&self.pending, &self.stored)
    }
}

impl TenantCache {
    pub(super) fn current(&self) -> Arc<OpenRuns> {
        self.current.clone()
    }

    pub(super) fn find_changes(
        &self,
        engine: &Engine,
        tx: &dyn Transaction,
        tenant: &Tenant,
    ) -> Result<Changes> {
        let stamps = pending::stamps(tx, tenant)?;
        let keys = EntryKeys::new(stamps.iter().map(|&(run_id, _stamp)| run_id));
        let mut new_stamps: HashMap<RunId, u64> = HashMap::default();
        for &(run_id, stamp) in &stamps {
            *new_stamps.entry(keys.of(run_id)).or_default() ^= stamp;
        }

        let rules_fingerprint = engine.settings.current().rules_fingerprint;
        let mut stale = HashSet::default();
        for (key, entry) in &self.entries {
            if rules_fingerprint == self.rules_fingerprint
                && new_stamps.get(key) == Some(&entry.stamp)
                && entry.are_other_runs_unchanged(tx, tenant)?
            {
                new_stamps.remove(key);
            } else {
                stale.insert(*key);
            }
        }

        let mut changed_ids = Vec::new();
        for (run_id, _stamp) in stamps {
            if new_stamps.contains_key(&keys.of(run_id)) {
                changed_ids.push(run_id);
            }
        }
        let pending = pending::runs_with_ids(tx, tenant, &changed_ids)?;
        Ok(Changes {
            rules_fingerprint,
            keys,
            stale,
            new_stamps,
            stored: StoredRun::load_each(tx, tenant, &pending)?,
            pending,
        })
    }

    /// `tx` is the transaction in which the changes were found. After an error the cache is as it was.
    pub(super) fn apply(
        &mut self,
        engine: &Engine,
        tx: &dyn Transaction,
        tenant: &Tenant,
        changes: Changes,
    ) -> Result<()> {
        if changes.stale.is_empty() && changes.pending.is_empty() {
            return Ok(());
        }
        let mut builder = EntriesBuilder {
            engine,
            tx,
            tenant,
            keys: &changes.keys,
            groups: GroupsBuilder::new(&engine.open_runs, &self.current.groups, &changes.stale)?,
            entries: HashMap::default(),
        };
        // A reader who lacks the root key gets no error as long as everything has settled.
        if !changes.pending.is_empty() {
            builder.build(UnsettledRuns::new(&changes.pending, changes.stored))?;
        }
        let groups = builder.groups.finish()?;

        let mut aggregates = AggregateDelta::default();
        for (key, totals) in &self.current.aggregates {
            aggregates.add_row(key.clone(), totals);
        }
        for stale in changes.stale.iter().filter_map(|key| self.entries.get(key)) {
            for (key, totals) in &stale.aggregates {
                aggregates.subtract_row(key.clone(), totals);
            }
        }
        self.entries.retain(|key, _| !changes.stale.contains(key));
        for (entry_key, stamp) in changes.new_stamps {
            let entry = builder.entries.remove(&entry_key).unwrap_or_default();
            for (key, totals) in &entry.aggregates {
                aggregates.add_row(key.clone(), totals);
            }
            self.entries.insert(entry_key, Entry { stamp, ..entry });
        }

        let mut open_runs = OpenRuns {
            groups,
            aggregates: aggregates.into_rows(),
            ..OpenRuns::default()
        };
        let mut bytes = 0;
        for entry in self.entries.values() {
            open_runs.replaced.extend(&entry.replaced);
            open_runs.removed.extend(&entry.removed);
            open_runs.has_interrupts |= entry.has_interrupts;
            bytes += size_of::<Entry>() + entry.aggregates.len() * AGGREGATE_ROW_BYTES;
        }
        self.rules_fingerprint = changes.rules_fingerprint;
        self.current = Arc::new(open_runs);
        self._charge = Some(engine.open_runs.charge(bytes));
        Ok(())
    }
}

impl Entry {
    fn are_other_runs_unchanged(&self, tx: &dyn Transaction, tenant: &Tenant) -> Result<bool> {
        for &(run_id, stamp) in &self.other_runs {
            if StoredRun::stamp(tx, tenant, run_id)? != stamp {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct EntriesBuilder<'a> {
    engine: &'a Engine,
    tx: &'a dyn Transaction,
    tenant: &'a Tenant,
    keys: &'a EntryKeys,
    groups: GroupsBuilder<'a>,
    entries: HashMap<RunId, Entry>,
}

impl EntriesBuilder<'_> {
    fn build(&mut self, unsettled: UnsettledRuns<'_>) -> Result<()> {
        let tx = self.tx;
        let tenant = self.tenant;
        let tenant_keys = self.engine.keyring.get_or_create(tenant)?;
        let mut versions = VersionBuilder::new(self.engine, tenant, &tenant_keys);
        let loaded_ids = RefCell::new(HashSet::default());
        let source = RunSource {
            load: &|run_id| {
                loaded_ids.borrow_mut().insert(run_id);
                StoredRun::load(tx, tenant, run_id)
            },
            is_wanted: &|_run_id| true,
        };

        unsettled.visit_updates(&mut versions, source, |update| {
            let update = update?;
            let key = self.keys.of(update.consumed[0].run_id);
            for run_id in loaded_ids.take() {
                let stamp = StoredRun::stamp(tx, tenant, run_id)?;
                let entry = self.entries.entry(key).or_default();
                entry.other_runs.push((run_id, stamp));
            }
            for run in update.runs {
                self.add_run(key, run)?;
            }
            Ok(())
        })
    }

    fn add_run(&mut self, key: RunId, update: RunUpdate) -> Result<()> {
        let stored = update.stored;
        let Some(next) = update.next else {
            return Ok(());
        };
        let assembled_runs = &self.engine.open_runs.assembled_runs;
        assembled_runs.fetch_add(1, Ordering::Relaxed);

        let entry = self.entries.entry(key).or_default();
        let mut aggregates = AggregateDelta::default();
        next.update_aggregates(&stored, &mut aggregates);
        entry.aggregates.extend(aggregates.into_rows());

        // A run stays in the hot tier for a moment after it has been erased.
        let is_erased = match stored.entry() {
            Some(_) => erasures::contains(self.tx, self.tenant, update.run_id)?,
            None => stored.is_erased(),
        };
        if is_erased {
            return Ok(());
        }
        if let Some(older) = stored.entry() {
            entry.replaced.push(older.stored_version());
        }
        let Some(run) = next.run else { return Ok(()) };
        entry.has_interrupts |= run.overview.interrupted;
        if stored.tombstone().is_some() && run.spans.is_empty() {
            entry.removed.push(run.run_id);
        }
        self.groups.add_run(self.tenant, key, run, &next.entry)
    }
}
