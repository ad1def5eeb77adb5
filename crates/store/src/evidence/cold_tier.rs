//! The cold tier: the consequential part of each run, kept for years in files that never change.
//!
//! Cold segments are never merged. So that they are not too many, a settled run waits in the hot
//! tier, marked `cold_pending`, until there are enough such runs to make a file of a good size.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashSet;
use untaken_model::{Run, RunId, Tenant, Time};
use untaken_retention::cold_extract;

use super::cold_writer::{self, ColdWriter, NewColdSegment};
use crate::access::Keyring;
use crate::catalog::cold::{self, ColdRecord};
use crate::catalog::run_index::{self, ColdPendingSegment};
use crate::catalog::{Transaction, segments};
use crate::error::{Error, Result};
use crate::format::SegmentReader;
use crate::ledger_entry::Outbox;
use crate::monitor::ScanMonitor;
use crate::objects::SegmentId;
use crate::parallel;
use crate::storage::{MaintenanceLock, Storage};

/// A segment is written once this many runs wait for it.
const GOOD_SEGMENT_RUNS: usize = 1000;
/// A segment is also written once the last one is a day old.
const MAX_WAIT_NANOSECONDS: u64 = 24 * 3_600_000_000_000;
/// Proving one run means reading its whole segment, so a segment is closed once it has this many.
const FULL_SEGMENT_RUNS: usize = 20_000;

pub const ALL_TIME: Range<Time> = Time(i64::MIN)..Time(i64::MAX);

/// Some runs of the cold tier.
pub enum ColdSelection {
    Runs(Vec<RunId>),
    /// The runs that started in this period.
    Period(Range<Time>),
}

pub(crate) struct ColdTier {
    storage: Arc<Storage>,
    keyring: Arc<Keyring>,
}

impl ColdTier {
    pub(crate) fn new(storage: Arc<Storage>, keyring: Arc<Keyring>) -> Self {
        Self { storage, keyring }
    }

    /// True if a segment should be written now for this many runs.
    pub(crate) fn is_segment_due(
        &self,
        tenant: &Tenant,
        run_count: usize,
        now: Time,
    ) -> Result<bool> {
        if run_count >= GOOD_SEGMENT_RUNS {
            return Ok(true);
        }
        let last_write = self
            .storage
            .catalog
            .read(|tx| cold_writer::last_write(tx, tenant))?;
        Ok(last_write.is_none_or(|last| now.0.abs_diff(last.0) >= MAX_WAIT_NANOSECONDS))
    }

    /// True if a segment should be written now for the runs that are waiting.
    pub(crate) fn is_flush_due(&self, tenant: &Tenant, now: Time) -> Result<bool> {
        let waiting = self
            .storage
            .catalog
            .read(|tx| run_index::count_cold_pending(tx, tenant))?;
        self.is_segment_due(tenant, waiting, now)
    }

    /// Writes the cold record of every run that is waiting for one.
    pub(crate) fn flush(
        &self,
        _lock: &MaintenanceLock<'_>,
        tenant: &Tenant,
        now: Time,
    ) -> Result<()> {
        let _span = tracing::info_span!("cold").entered();
        let hot_segments = self
            .storage
            .catalog
            .read(|tx| run_index::segments_with_cold_pending(tx, tenant))?;
        parallel::prepare_and_commit(
            &group_by_cold_segment(&hot_segments),
            |sources| self.copy_waiting_runs(tenant, sources, now),
            |copy| {
                self.storage
                    .catalog
                    .write(|tx| copy.commit(tx, tenant, now))
            },
        )
    }

    fn copy_waiting_runs<'a>(
        &self,
        tenant: &Tenant,
        sources: &'a [ColdPendingSegment],
        now: Time,
    ) -> Result<ColdCopies<'a>> {
        let keys = self.keyring.get_or_create(tenant)?;
        let mut writer = ColdWriter::new(&self.storage.objects, tenant, &keys)?;
        for source in sources {
            let (reader, mut entries) = self.storage.open_segment_with_entries(&source.id)?;
            entries.retain(|entry| entry.cold_pending);
            reader.visit_runs(entries, |entry, run| match run {
                Some(run) => writer.add(&entry, &run, entry.last_arrival()),
                None => Ok(()),
            })?;
        }
        let mut outbox = Outbox::new(now);
        Ok(ColdCopies {
            sources,
            segment: writer.finish(&mut outbox)?,
            outbox,
        })
    }

    /// Puts the personal texts back into a run that was read from a cold file, or marks the run as
    /// erased if its secret has been destroyed. Without the root key, the run stays redacted.
    pub(crate) fn unredact(
        &self,
        tenant: &Tenant,
        record: &ColdRecord,
        run: &mut Run,
    ) -> Result<()> {
        let Some(secret) = record.secret else {
            cold_extract::unredact(run, None);
            return Ok(());
        };
        let Some(keys) = self.keyring.get_if_available(tenant)? else {
            return Ok(());
        };
        let seal = run.seals.first();
        let Some(personal_texts) =
            seal.and_then(|seal| keys.open_texts(&secret, run.run_id, &seal.sealed))
        else {
            let path = self.storage.objects.tables_path(&record.entry.segment);
            return Err(Error::damaged(
                &path,
                "an encrypted value cannot be decrypted",
            ));
        };
        cold_extract::unredact(run, Some(personal_texts));
        Ok(())
    }

    /// Visits each segment that holds the latest record of a selected run, with those records. A
    /// record that is written meanwhile does not count, so each run is visited once.
    pub(crate) fn visit_segments(
        &self,
        tenant: &Tenant,
        selection: &ColdSelection,
        monitor: &ScanMonitor,
        mut visit: impl FnMut(&SegmentReader<'_>, Vec<ColdRecord>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let catalog = &self.storage.catalog;
        let groups = catalog.read(|tx| match selection {
            ColdSelection::Period(_) => {
                let segments = segments::cold(tx, tenant)?.into_iter();
                Ok(segments.map(|segment| (segment.id, Vec::new())).collect())
            }
            ColdSelection::Runs(run_ids) => latest_records_by_segment(tx, tenant, run_ids),
        })?;
        let listed: HashSet<i64> = groups.iter().map(|(segment, _)| segment.number).collect();

        monitor.add_total(groups.len() as u64);
        for (segment, mut records) in groups {
            monitor.check()?;
            monitor.add_done(1);
            let _guard = self.storage.collector.begin_read();
            let reader = catalog.read(|tx| {
                if let ColdSelection::Period(period) = selection {
                    records = cold::latest_in_segment(tx, &segment, period, &listed)?;
                }
                self.storage.open_segment(tx, &segment)
            })?;
            // A segment that has expired meanwhile has no files.
            if records.is_empty() || reader.files.is_empty() {
                continue;
            }
            if visit(&reader, records)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The runs that held every one of these values, and that only the cold tier has.
    pub(crate) fn search(&self, tenant: &Tenant, values: &[&str]) -> Result<BTreeSet<RunId>> {
        let Some(keys) = self.keyring.get_if_available(tenant)? else {
            return Ok(BTreeSet::new());
        };
        self.storage.catalog.read(|tx| {
            let mut matching_all: Option<BTreeSet<RunId>> = None;
            for value in values {
                let mut matching: BTreeSet<RunId> = cold::search(tx, tenant, keys.hash(value))?
                    .into_iter()
                    .collect();
                if let Some(matching_earlier) = &matching_all {
                    matching.retain(|run_id| matching_earlier.contains(run_id));
                }
                matching_all = Some(matching);
            }
            Ok(matching_all.unwrap_or_default())
        })
    }
}

/// The cold records of the runs that waited in some hot segments.
struct ColdCopies<'a> {
    sources: &'a [ColdPendingSegment],
    segment: Option<NewColdSegment>,
    outbox: Outbox,
}

impl ColdCopies<'_> {
    fn commit(&self, tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
        if let Some(segment) = &self.segment {
            segment.publish(tx, tenant, now)?;
        }
        for source in self.sources {
            run_index::clear_cold_pending(tx, &source.id)?;
        }
        self.outbox.post(tx, tenant)
    }
}

/// Makes a group for each thread, if that gives segments of a good size.
fn group_by_cold_segment(sources: &[ColdPendingSegment]) -> Vec<&[ColdPendingSegment]> {
    let waiting_runs: usize = sources.iter().map(|source| source.waiting_runs).sum();
    let group_count = parallel::thread_count().min(waiting_runs / GOOD_SEGMENT_RUNS);
    let runs_per_group = waiting_runs
        .div_ceil(group_count.max(1))
        .min(FULL_SEGMENT_RUNS);

    let mut groups = Vec::new();
    let mut start = 0;
    let mut runs_in_group = 0;
    for (index, source) in sources.iter().enumerate() {
        runs_in_group += source.waiting_runs;
        if runs_in_group >= runs_per_group || index + 1 == sources.len() {
            groups.push(&sources[start..=index]);
            start = index + 1;
            runs_in_group = 0;
        }
    }
    groups
}

/// Fails if one of the runs has no cold record.
fn latest_records_by_segment(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<Vec<(SegmentId, Vec<ColdRecord>)>> {
    let distinct_ids: BTreeSet<RunId> = run_ids.iter().copied().collect();
    let mut groups: Vec<(SegmentId, Vec<ColdRecord>)> = Vec::new();
    for run_id in distinct_ids {
        let record = cold::latest(tx, tenant, run_id)?.ok_or(Error::NotInColdTier(run_id))?;
        let segment = &record.entry.segment;
        match groups
            .iter_mut()
            .find(|(id, _)| id.number == segment.number)
        {
            Some((_, records)) => records.push(record),
            None => groups.push((segment.clone(), vec![record])),
        }
    }
    Ok(groups)
}
