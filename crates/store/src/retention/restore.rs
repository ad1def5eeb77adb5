//! Copies cold records back to the hot tables, where they count as having just arrived.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use untaken_model::{Mentions, Tenant};

use super::Retention;
use crate::catalog::cold::{self, ColdRecord};
use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::{segments, tombstones};
use crate::engine::Candidates;
use crate::engine::StoredRun;
use crate::error::Result;
use crate::evidence::ColdSelection;
use crate::format::{SegmentReader, SegmentWriter};
use crate::ledger_entry::{Event, Outbox, Requester};
use crate::monitor::ScanMonitor;
use crate::objects::Tier;
use crate::signals::{RunRows, SignalDelta, SignalReader};

/// What became of the selected runs.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Restored")]
pub struct RestoreReport {
    /// The runs that were restored.
    pub runs: u64,
    /// The runs that the hot tier had already.
    pub present: u64,
    /// The runs that were not restored, because they have been erased.
    pub erased: u64,
}

impl Retention {
    pub fn restore(
        &self,
        tenant: &Tenant,
        selection: &ColdSelection,
        requester: &Requester,
    ) -> Result<RestoreReport> {
        let lock = self.storage.lock_maintenance()?;
        let mut report = RestoreReport::default();
        self.cold.visit_segments(
            tenant,
            selection,
            &ScanMonitor::default(),
            |reader, records| {
                self.restore_from_segment(tenant, reader, records, requester, &mut report)?;
                self.engine.settle_between_steps(&lock, requester.at)?;
                Ok(ControlFlow::Continue(()))
            },
        )?;
        self.engine
            .compact(&lock, tenant, Candidates::All, requester.at)?;
        self.ledger.flush(tenant)?;
        Ok(report)
    }

    fn restore_from_segment(
        &self,
        tenant: &Tenant,
        reader: &SegmentReader<'_>,
        records: Vec<ColdRecord>,
        requester: &Requester,
        report: &mut RestoreReport,
    ) -> Result<()> {
        let catalog = &self.storage.catalog;
        let keys = self.keyring.get_or_create(tenant)?;
        let mut writer = SegmentWriter::new(&self.storage.objects, tenant, &keys, Tier::Hot)?;
        let signal_reader = SignalReader::new(&keys, self.settings.current());
        let mut signals = SignalDelta::default();
        reader.visit_runs(records, |record, run| {
            let run_id = record.entry.run_id;
            let stored = catalog.read(|tx| StoredRun::load(tx, tenant, run_id))?;
            if stored.is_erased() {
                report.erased += 1;
                return Ok(());
            }
            let Some((tombstone, mut run)) = stored.tombstone().zip(run) else {
                report.present += 1;
                return Ok(());
            };
            self.cold.unredact(tenant, &record, &mut run)?;
            let hashes = catalog.read(|tx| cold::search_hashes(tx, tenant, run_id))?;
            run.mentions = vec![Mentions { hashes }];
            let mut entry = RunIndexEntry::new(run_id, tombstone.version, requester.at);
            entry.dedup = tombstone.dedup.clone();
            // A run with no times of its own must not seem to have begun just now.
            let rows = RunRows {
                run: Some(&run),
                arrived_at: tombstone.arrived_at,
            };
            signals.add_run(signal_reader.read_again(run_id, rows));
            writer.add(entry, Some(run), None)
        })?;
        let Some(segment) = writer.finish()? else {
            return Ok(());
        };

        let mut outbox = Outbox::new(requester.at);
        for entry in &segment.entries {
            outbox.add_by(
                requester,
                Event::Restore {
                    run_id: entry.run_id,
                },
            );
        }
        catalog.write(|tx| {
            for entry in &segment.entries {
                tombstones::delete(tx, tenant, entry.run_id)?;
            }
            segments::publish(tx, tenant, &segment)?;
            signals.apply_quietly(tx, tenant, requester.at)?;
            outbox.post(tx, tenant)
        })?;
        report.runs += segment.entries.len() as u64;
        Ok(())
    }
}
