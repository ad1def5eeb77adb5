//! Applies retention to the hot tier, one segment at a time: asks the planner, then acts on its plan.

use foldhash::HashSet;
use untaken_model::{Run, Tenant, Time};
use untaken_retention::sampling::novelty_keys;
use untaken_retention::{
    Examples, Planner, RetentionReport, RunPlan, RunState, SegmentPlan, SegmentState,
};

use super::Retention;
use super::segment_rewrite::{HotRun, SegmentRewrite};
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::catalog::segments::{self, Segment};
use crate::catalog::{Transaction, cold, erasures, examples, pending, pins, signals};
use crate::error::{FirstError, Result};
use crate::format::SegmentReader;
use crate::objects::Tier;
use crate::storage::MaintenanceLock;

pub(super) struct HotPass<'a> {
    pub(super) retention: &'a Retention,
    pub(super) lock: &'a MaintenanceLock<'a>,
    pub(super) tenant: &'a Tenant,
    pub(super) planner: Planner<'a>,
    pub(super) now: Time,
    pub(super) is_dry_run: bool,
}

struct ListedSegment {
    segment: Segment,
    /// The segment must be rewritten whatever its age, because it holds one of these:
    ///
    /// - An erased run.
    /// - An old version of a run whose current rows or payloads have been deleted. A run leaves such
    ///   a version behind each time it settles again.
    needs_purge: bool,
}

impl HotPass<'_> {
    /// A segment that fails is left as it is, and its error is recorded in `first_error`.
    pub(super) fn run(
        &self,
        report: &mut RetentionReport,
        first_error: &mut FirstError,
    ) -> Result<()> {
        // The examples that this pass has chosen and the catalog does not have yet.
        let mut new_examples = Examples::default();
        for listed in self.list_segments()? {
            if !listed.needs_purge && !self.planner.may_have_work(&segment_state(&listed.segment)) {
                continue;
            }
            first_error.record(self.apply_to_segment(&listed, &mut new_examples, report));
            self.settle_between_steps(first_error);
        }
        if self.is_dry_run {
            return Ok(());
        }
        // Other segments may still hold older versions of the runs that have just been removed. The
        // settling in between may merge such a segment into a new one, so they are listed again.
        let mut attempted = HashSet::default();
        loop {
            let mut to_purge = self.list_segments()?;
            to_purge.retain(|listed| {
                listed.needs_purge && !attempted.contains(&listed.segment.id.number)
            });
            if to_purge.is_empty() {
                return Ok(());
            }
            for listed in to_purge {
                attempted.insert(listed.segment.id.number);
                first_error.record(self.apply_to_segment(&listed, &mut new_examples, report));
                self.settle_between_steps(first_error);
            }
        }
    }

    fn settle_between_steps(&self, first_error: &mut FirstError) {
        if !self.is_dry_run {
            let engine = &self.retention.engine;
            first_error.record(engine.settle_between_steps(self.lock, self.now));
        }
    }

    fn list_segments(&self) -> Result<Vec<ListedSegment>> {
        self.retention.storage.catalog.read(|tx| {
            let to_purge = segments::needing_purge(tx, self.tenant)?;
            let mut listed = Vec::new();
            for segment in segments::hot(tx, self.tenant)? {
                listed.push(ListedSegment {
                    needs_purge: to_purge.contains(&segment.id.number),
                    segment,
                });
            }
            Ok(listed)
        })
    }

    fn apply_to_segment(
        &self,
        listed: &ListedSegment,
        new_examples: &mut Examples,
        report: &mut RetentionReport,
    ) -> Result<()> {
        let storage = &self.retention.storage;
        let segment = &listed.segment;
        let (reader, runs) = storage.catalog.read(|tx| {
            let mut runs = Vec::new();
            for entry in run_index::in_segment(tx, &segment.id)? {
                runs.push(self.load_run(tx, entry)?);
            }
            Ok((storage.open_segment(tx, &segment.id)?, runs))
        })?;

        let plan = if listed.needs_purge {
            SegmentPlan::Rewrite
        } else {
            self.planner.plan_segment(runs.iter().map(|run| &run.state))
        };
        match plan {
            SegmentPlan::Keep => Ok(()),
            SegmentPlan::DeletePayloads => self.delete_payloads(segment, &runs, report),
            SegmentPlan::Rewrite => self.rewrite(segment, &reader, runs, new_examples, report),
        }
    }

    fn load_run(&self, tx: &dyn Transaction, entry: RunIndexEntry) -> Result<HotRun> {
        let mut state = RunState {
            arrived_at: entry.arrived_at,
            quiet_since: entry.quiet_since,
            has_payloads: entry.has_payloads,
            is_in_pinned_tier: entry.segment.tier == Tier::Pinned,
            is_erased: erasures::contains(tx, self.tenant, entry.run_id)?,
            has_pending_records: pending::has_chunks(tx, self.tenant, entry.run_id)?,
            // `dedup` remembers a run's removed spans, so that they are recognised if sent again.
            // While a run is in the hot tier, only thinning removes spans from it.
            is_thinned: !entry.dedup.is_empty(),
            has_signal: false,
            pins: pins::in_force_on_run(tx, self.tenant, entry.run_id, self.now)?,
        };
        if self.planner.needs_verdict(&state) {
            state.has_signal = signals::run_has_undismissed(tx, self.tenant, entry.run_id)?;
        }
        let will_have_cold_record =
            entry.cold_pending || cold::latest(tx, self.tenant, entry.run_id)?.is_some();
        Ok(HotRun {
            entry,
            state,
            will_have_cold_record,
        })
    }

    fn delete_payloads(
        &self,
        segment: &Segment,
        runs: &[HotRun],
        report: &mut RetentionReport,
    ) -> Result<()> {
        report.payloads_expired += runs.iter().filter(|run| run.entry.has_payloads).count() as u64;
        report.bytes_freed += payload_object_size(runs);
        if self.is_dry_run {
            return Ok(());
        }
        let storage = &self.retention.storage;
        storage
            .catalog
            .write(|tx| segments::mark_payloads_deleted(tx, &segment.id))?;
        storage
            .collector
            .retire(vec![storage.objects.payloads_path(&segment.id)]);
        Ok(())
    }

    fn rewrite(
        &self,
        segment: &Segment,
        reader: &SegmentReader<'_>,
        runs: Vec<HotRun>,
        new_examples: &mut Examples,
        report: &mut RetentionReport,
    ) -> Result<()> {
        let keys = self.retention.keyring.get_or_create(self.tenant)?;
        let mut rewrite = SegmentRewrite::new(
            &self.retention.storage,
            self.tenant,
            &keys,
            &segment.id,
            self.now,
        )?;
        let mut freed = FreedSpace::new(segment, reader, &runs);

        reader.visit_runs(runs, |hot_run, rows| {
            let plan = self.plan_run(&hot_run, rows.as_ref(), new_examples)?;
            report.count_plan(&plan);
            freed.count_plan(&plan, &hot_run.entry);
            if !self.is_dry_run {
                rewrite.carry_out(plan, hot_run, rows)?;
            }
            Ok(())
        })?;
        report.bytes_freed += freed.estimate_bytes();
        if !self.is_dry_run {
            rewrite.commit(std::mem::take(new_examples))?;
        }
        Ok(())
    }

    /// If the plan makes this run an example, this also records that in `new_examples`.
    fn plan_run(
        &self,
        hot_run: &HotRun,
        rows: Option<&Run>,
        new_examples: &mut Examples,
    ) -> Result<RunPlan> {
        let examples = match rows {
            Some(run) if self.planner.needs_verdict(&hot_run.state) => {
                self.known_examples(run, new_examples)?
            }
            _ => Examples::default(),
        };
        let plan = self.planner.plan_run(&hot_run.state, rows, &examples);
        if let Some(sampling) = &plan.sampling {
            for &key in &sampling.example_of {
                new_examples.insert(key, hot_run.entry.run_id);
            }
        }
        Ok(plan)
    }

    /// Looks up the example for each of the run's novelty keys: first among those that this pass has
    /// chosen, then in the catalog. A key with no example is left out.
    fn known_examples(&self, run: &Run, new_examples: &Examples) -> Result<Examples> {
        self.retention.storage.catalog.read(|tx| {
            let mut known = Examples::default();
            for key in novelty_keys(run) {
                let example = match new_examples.get(&key.hash) {
                    Some(&run_id) => Some(run_id),
                    None => examples::get(tx, self.tenant, key.hash)?,
                };
                if let Some(run_id) = example {
                    known.insert(key.hash, run_id);
                }
            }
            Ok(known)
        })
    }
}

fn segment_state(segment: &Segment) -> SegmentState {
    SegmentState {
        oldest_arrival: segment.oldest_arrival,
        has_payloads: segment.has_payloads(),
        has_unjudged_runs: segment.unjudged_runs > 0,
    }
}

/// The size of the segment's payload file, taken to be the end of the last block that a run uses.
fn payload_object_size(runs: &[HotRun]) -> u64 {
    let blocks = runs
        .iter()
        .filter(|run| run.entry.has_payloads)
        .map(|run| run.entry.location.block());
    blocks
        .map(|block| block.offset + block.length)
        .max()
        .unwrap_or(0)
}

/// Estimates the space that rewriting a segment frees, from the share of its contents that goes.
struct FreedSpace<'a> {
    segment: &'a Segment,
    table_files_size: u64,
    payload_object_size: u64,
    removed_records: u64,
    /// Before compression, like `segment.volume.bytes`.
    deleted_payload_bytes: u64,
}

impl<'a> FreedSpace<'a> {
    fn new(segment: &'a Segment, reader: &SegmentReader<'_>, runs: &[HotRun]) -> Self {
        Self {
            segment,
            table_files_size: reader.files.iter().map(|file| file.size).sum(),
            payload_object_size: payload_object_size(runs),
            removed_records: 0,
            deleted_payload_bytes: 0,
        }
    }

    fn count_plan(&mut self, plan: &RunPlan, entry: &RunIndexEntry) {
        if plan.removal.is_some() {
            self.removed_records += entry.records;
        }
        if plan.delete_payloads {
            self.deleted_payload_bytes += entry.location.payload_length;
        }
    }

    fn estimate_bytes(&self) -> u64 {
        let share_of = |size: u64, part: u64, whole: u64| {
            (size as f64 * part as f64 / whole.max(1) as f64) as u64
        };
        let volume = self.segment.volume;
        share_of(self.table_files_size, self.removed_records, volume.records)
            + share_of(
                self.payload_object_size,
                self.deleted_payload_bytes,
                volume.bytes,
            )
    }
}
