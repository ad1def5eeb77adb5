//! Compaction: merges small segments into larger ones, and drops superseded rows.

use parking_lot::Mutex;
use untaken_model::{Tenant, Time};

use super::Engine;
use crate::catalog::Volume;
use crate::catalog::segments::{self, NewSegment, Segment};
use crate::error::Result;
use crate::format::{PayloadReader, SegmentWriter};
use crate::objects::Tier;
use crate::parallel::{self, LARGE_RUN_BYTES};
use crate::storage::MaintenanceLock;

/// A segment of this size or more is not merged with others. The index `small_segments` has the
/// same figures.
const LARGE_SEGMENT: Volume = Volume {
    records: 16_000,
    bytes: 32 << 20,
};
/// Segments are merged this many at a time, and only with others of about their own size. So a run
/// is rewritten once for each eightfold growth of its segment.
const MERGE_WIDTH: usize = 8;

const DAY: i64 = 24 * 3_600_000_000_000;

/// The segments that compaction looks at.
#[derive(Clone, Copy)]
pub(crate) enum Candidates<'a> {
    All,
    /// The latest small ones, and those with these numbers. This costs the same whatever the history.
    RecentAnd(&'a [i64]),
}

impl Engine {
    /// Returns how many segments were replaced.
    pub(crate) fn compact(
        &self,
        _lock: &MaintenanceLock<'_>,
        tenant: &Tenant,
        candidates: Candidates<'_>,
        now: Time,
    ) -> Result<u64> {
        let large_run_permit = Mutex::new(());
        let mut replaced = 0;
        loop {
            let segments = self.list_candidates(tenant, candidates)?;
            let merges = choose_merges(&segments, now);
            if merges.is_empty() {
                return Ok(replaced);
            }
            let _span = tracing::info_span!("compact", merges = merges.len()).entered();
            parallel::prepare_and_commit(
                &merges,
                |inputs| Ok((inputs, self.merge(tenant, inputs, &large_run_permit)?)),
                |(inputs, output)| self.replace_segments(tenant, inputs, output.as_ref()),
            )?;
            replaced += merges.iter().flatten().count() as u64;
        }
    }

    pub(super) fn is_compaction_due(
        &self,
        tenant: &Tenant,
        candidates: Candidates<'_>,
        now: Time,
    ) -> Result<bool> {
        let segments = self.list_candidates(tenant, candidates)?;
        Ok(!choose_merges(&segments, now).is_empty())
    }

    /// In the order of their numbers.
    fn list_candidates(&self, tenant: &Tenant, candidates: Candidates<'_>) -> Result<Vec<Segment>> {
        self.storage.catalog.read(|tx| match candidates {
            Candidates::All => segments::hot(tx, tenant),
            Candidates::RecentAnd(numbers) => {
                let mut segments = segments::latest_small(tx, tenant)?;
                segments.extend(segments::with_numbers(tx, numbers)?);
                segments.sort_by_key(|segment| segment.id.number);
                segments.dedup_by_key(|segment| segment.id.number);
                Ok(segments)
            }
        })
    }

    /// `inputs` are all in one tier, and there is at least one.
    fn merge(
        &self,
        tenant: &Tenant,
        inputs: &[&Segment],
        large_run_permit: &Mutex<()>,
    ) -> Result<Option<NewSegment>> {
        let objects = &self.storage.objects;
        let keys = self.keyring.get_or_create(tenant)?;
        let mut payload_reader = PayloadReader::new(objects, &keys);
        let mut writer = SegmentWriter::new(objects, tenant, &keys, inputs[0].id.tier)?;
        for input in inputs {
            let (reader, entries) = self.storage.open_segment_with_entries(&input.id)?;
            let has_large_run = entries
                .iter()
                .any(|entry| entry.location.payload_length >= LARGE_RUN_BYTES);
            let _permit = has_large_run.then(|| large_run_permit.lock());
            reader.visit_runs(entries, |entry, run| {
                let payloads = payload_reader.read_settled(&entry)?;
                writer.add(entry, run, payloads)
            })?;
        }
        writer.finish()
    }

    fn replace_segments(
        &self,
        tenant: &Tenant,
        inputs: &[&Segment],
        output: Option<&NewSegment>,
    ) -> Result<()> {
        self.storage.catalog.write(|tx| {
            if let Some(output) = output {
                segments::publish(tx, tenant, output)?;
            }
            for input in inputs {
                segments::delete(tx, &input.id)?;
            }
            Ok(())
        })?;
        for input in inputs {
            self.storage.retire_segment(&input.id);
        }
        Ok(())
    }
}

/// The inputs of each merge. No segment is in two.
fn choose_merges(segments: &[Segment], now: Time) -> Vec<Vec<&Segment>> {
    let mut merges = Vec::new();
    let mut small = Vec::new();
    for segment in segments {
        if segment.superseded_runs * 2 > segment.runs {
            merges.push(vec![segment]);
        } else if is_small(segment) {
            small.push(segment);
        }
    }

    let class = |segment: &Segment| (size_class(segment), age_class(segment, now));
    small.sort_by_key(|segment| (class(segment), segment.oldest_arrival));
    for similar in small.chunk_by(|left, right| class(left) == class(right)) {
        let (full_merges, _rest) = similar.as_chunks::<MERGE_WIDTH>();
        merges.extend(full_merges.iter().map(Vec::from));
    }
    merges
}

/// Segments of distant times are not merged, since a query for recent runs would then read old ones.
/// The classes widen with age: up to a day, eight days, 64 days, and so on.
fn age_class(segment: &Segment, now: Time) -> Option<u32> {
    let days = now.0.saturating_sub(segment.oldest_arrival.0) / DAY;
    days.checked_ilog(MERGE_WIDTH as i64)
}

/// Runs are counted as well as records, since a run restored from the cold tier has no records.
fn is_small(segment: &Segment) -> bool {
    !segment.volume.reaches(LARGE_SEGMENT) && segment.runs < LARGE_SEGMENT.records
}

fn size_class(segment: &Segment) -> (Tier, u32) {
    let size = segment.volume.records.max(segment.runs).max(1);
    (segment.id.tier, size.ilog(MERGE_WIDTH as u64))
}
