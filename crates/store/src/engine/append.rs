//! Appends records. This is the only way in which telemetry enters the store.

use untaken_codec::{Bundle, Loss};
use untaken_ingest::{Batch, BatchRun, RejectionCounts};
use untaken_model::{Tenant, Time};
use untaken_privacy::CompressedBlock;
use untaken_retention::RecordCounts;

use super::Engine;
use super::group_commit::{NewChunk, Write};
use super::next_version::VersionBuilder;
use super::stored_run::StoredRun;
use super::trace_update::RunSource;
use crate::catalog::pending::{self, ChunkSummary, PendingChunk, RunSize};
use crate::catalog::{Volume, tenants};
use crate::error::{Result, WithPath};
use crate::ledger_entry::Outbox;
use crate::objects;

/// When to find out which records have been stored before. A duplicate never changes a run.
#[derive(Clone, Copy, PartialEq)]
pub enum DuplicateCheck {
    /// When the run is read or settles. This costs nothing during the append.
    Later,
    /// During the append, so that duplicates are counted in its report and are not written.
    Now,
}

/// What became of a batch's records.
#[derive(Debug, Default)]
pub struct AppendReport {
    pub stored: u64,
    pub duplicates: u64,
    pub rejections: RejectionCounts,
}

impl Engine {
    /// When this returns `Ok`, the records will survive a crash or a loss of power, and every read
    /// sees them. After an error they may or may not have been stored, and appending them again is
    /// harmless.
    pub fn append(
        &self,
        tenant: &Tenant,
        mut batch: Batch,
        duplicate_check: DuplicateCheck,
        now: Time,
    ) -> Result<AppendReport> {
        let mut report = AppendReport {
            rejections: std::mem::take(&mut batch.rejections),
            ..AppendReport::default()
        };
        let rejected_upstream = batch.reported_rejections;
        if batch.is_empty() && report.rejections.total() == 0 && rejected_upstream == 0 {
            return Ok(report);
        }
        let _span = tracing::info_span!("append").entered();
        let keys = self.keyring.get_or_create(tenant)?;
        self.place_evaluations(tenant, &keys, &mut batch)?;
        report.rejections.merge(&batch.rejections);
        let run_ids = Vec::from_iter(batch.run_ids());
        let catalog = &self.storage.catalog;
        let sizes = catalog.read(|tx| pending::run_sizes(tx, tenant, &run_ids))?;

        let mut versions = VersionBuilder::new(self, tenant, &keys);
        let mut chunks = Vec::new();
        for mut run in batch.into_runs() {
            let size = sizes.get(&run.run_id).copied().unwrap_or_default();
            // Duplicates must not count towards a run's limits, so near those they are found now.
            let may_exceed_limits = self.may_exceed_limits(size, &run.bundle);
            if duplicate_check == DuplicateCheck::Now || may_exceed_limits {
                let sent_count = run.bundle.record_count();
                let stored = self.remove_duplicates(tenant, &mut versions, &mut run)?;
                report.duplicates += (sent_count - run.bundle.record_count()) as u64;
                if may_exceed_limits {
                    self.reject_excess(stored, &mut run.bundle, &mut report.rejections);
                }
            }
            if !run.bundle.is_empty() {
                report.stored += run.bundle.record_count() as u64;
                chunks.push(self.compress(run)?);
            }
        }

        let rejected = report.rejections.total() + rejected_upstream;
        let counts = RecordCounts {
            received: report.stored + report.duplicates + rejected,
            duplicate: report.duplicates,
            rejected,
            ..RecordCounts::default()
        };
        let write = Write {
            tenant: tenant.clone(),
            keys: keys.clone(),
            chunks,
            counts,
        };
        self.group_commit.commit(write, now)?;
        Ok(report)
    }

    /// Gives up on pending chunks that cannot be read, and posts `outbox` as it does so. Each of
    /// their runs gets a gap in place of the lost records.
    pub(crate) fn abandon_chunks(
        &self,
        tenant: &Tenant,
        lost_chunks: &[PendingChunk],
        outbox: &Outbox,
        now: Time,
    ) -> Result<()> {
        // The notices come first, so that no crash leaves a run with neither its records nor a gap.
        let mut notices = Vec::new();
        for chunk in lost_chunks {
            let loss =
                Loss::unreadable_batch(&chunk.batch_name, chunk.summary.volume.records.max(1));
            notices.push(self.compress(BatchRun {
                run_id: chunk.run_id,
                bundle: Bundle::from_loss(loss),
                has_root: false,
            })?);
        }
        let write = Write {
            tenant: tenant.clone(),
            keys: self.keyring.get_or_create(tenant)?,
            chunks: notices,
            counts: RecordCounts::default(),
        };
        self.group_commit.commit(write, now)?;

        let lost: Volume = lost_chunks.iter().map(|chunk| chunk.summary.volume).sum();
        let counts = RecordCounts {
            lost: lost.records,
            ..RecordCounts::default()
        };
        let empty_batches = self.storage.catalog.write(|tx| {
            for chunk in lost_chunks {
                pending::delete_chunk(tx, tenant, chunk)?;
            }
            tenants::add_counts(tx, tenant, counts)?;
            outbox.post(tx, tenant)?;
            self.storage.drop_empty_batches(tx)
        })?;
        self.backlog.subtract(lost);
        self.storage.retire_batches(&empty_batches);
        Ok(())
    }

    fn may_exceed_limits(&self, size: RunSize, new_records: &Bundle) -> bool {
        let added = Volume::of(new_records);
        let records = size.volume.records + added.records;
        let stored_bytes = size.stored_bytes + added.bytes;
        let sent_bytes = size.volume.bytes + added.bytes;
        self.limits
            .check_run(records, stored_bytes, sent_bytes)
            .is_err()
    }

    /// Removes from `run` the records that the store has had before. Returns the records that the
    /// store still holds of that run.
    fn remove_duplicates(
        &self,
        tenant: &Tenant,
        versions: &mut VersionBuilder<'_>,
        run: &mut BatchRun,
    ) -> Result<Bundle> {
        let _guard = self.storage.collector.begin_read();
        let (stored, chunks) = self.look_up(tenant, run.run_id)?;
        if !stored.can_be_reassembled() {
            // The records themselves have been deleted, so only their span ids can be compared.
            let rows = self.read_stored(tenant, &stored)?;
            let known_spans = stored.dedup_state().known_spans(rows.as_ref());
            run.bundle
                .drop_spans(&known_spans, untaken_dialects::is_evaluation);
        }
        let held = versions.payloads.read_merged(stored.entry(), &chunks)?.all;
        run.bundle = run.bundle.without_known(&held);

        let routes = stored.routes();
        if routes.is_split() && !run.bundle.is_empty() {
            let catalog = &self.storage.catalog;
            let source = RunSource {
                load: &|run_id| catalog.read(|tx| StoredRun::load(tx, tenant, run_id)),
                is_wanted: &|_run_id| true,
            };
            versions.remove_known_from_split(run.run_id, &routes, &mut run.bundle, source)?;
        }
        Ok(held)
    }

    /// Applies the limits to a run that gets its records from a trace, since on arrival it is not
    /// known which run they are for. Returns how many records it rejected.
    pub(super) fn reject_excess_of_share(&self, stored: &Bundle, new_records: &mut Bundle) -> u64 {
        let volume = Volume::of(stored);
        let size = RunSize {
            volume,
            stored_bytes: volume.bytes,
        };
        let mut rejections = RejectionCounts::default();
        if self.may_exceed_limits(size, new_records) {
            self.reject_excess(stored.clone(), new_records, &mut rejections);
        }
        rejections.total()
    }

    /// Keeps as many of the new records as fit within the run's limits, the smallest first. Each of
    /// the others is replaced with a notice of its loss.
    fn reject_excess(
        &self,
        stored: Bundle,
        new_records: &mut Bundle,
        rejections: &mut RejectionCounts,
    ) {
        let before = Volume::of(&stored);
        let free_records = (self.limits.spans_per_run as u64).saturating_sub(before.records);
        let free_bytes = self
            .limits
            .remaining_run_bytes(stored.stored_bytes() as u64, before.bytes)
            .unwrap_or(0);

        let mut combined = stored;
        combined.append(new_records.clone());
        let after = Volume::of(&combined);
        if let Err(rejection) =
            self.limits
                .check_run(after.records, combined.stored_bytes() as u64, after.bytes)
        {
            let rejected_count = new_records.reject_excess(free_records, free_bytes, rejection);
            rejections.add(rejection, rejected_count);
        }
    }

    pub(super) fn compress(&self, run: BatchRun) -> Result<NewChunk> {
        let mut summary = ChunkSummary {
            volume: Volume::of(&run.bundle),
            has_root_span: run.has_root,
            may_be_interrupted: false,
        };
        let plaintext = run.bundle.into_plaintext_inspecting(|bytes| {
            summary.may_be_interrupted |= untaken_dialects::may_mark_interrupt(bytes);
        });
        match CompressedBlock::compress_fast(plaintext) {
            Ok(block) => Ok(NewChunk {
                run_id: run.run_id,
                summary,
                block,
            }),
            Err(error) => Err(error).with_path(&self.storage.objects.folder(objects::BATCHES)),
        }
    }
}
