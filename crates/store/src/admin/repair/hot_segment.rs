//! Repairs one hot segment: finds what is damaged, and then writes what can be saved to a new one.

use std::collections::BTreeSet;

use untaken_codec::Bundle;
use untaken_model::table::Row;
use untaken_model::{Gap, GapKind, Overview, Run};

use super::TenantRepair;
use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::segments;
use crate::engine::assemble;
use crate::error::Result;
use crate::format::{PayloadReader, SegmentWriter};
use crate::ledger_entry::{Event, Outbox};
use crate::objects::SegmentId;
use crate::signals::{RunRows, SignalDelta, SignalReader};

impl TenantRepair<'_> {
    pub(super) fn repair_hot_segment(&mut self, segment: &SegmentId) -> Result<()> {
        let storage = &self.store.storage;
        let (reader, mut entries) = storage.open_segment_with_entries(segment)?;
        let mut payload_reader = PayloadReader::new(&storage.objects, self.keys);
        let mut outbox = Outbox::new(self.requester.at);

        // First edit the entries, so that they point to nothing that is damaged.
        let damaged_tables = self.find_damaged_tables(&reader)?;
        let mut has_damaged_payloads = false;
        let mut runs_missing_rows = BTreeSet::new();
        entries.sort_by_key(|entry| entry.location.block_offset);
        for entry in &mut entries {
            if self.found_damage(payload_reader.read_settled(entry))? {
                has_damaged_payloads = true;
                entry.has_payloads = false;
                self.report.lost_payloads += 1;
                self.record_loss(&mut outbox, entry.run_id, "payloads");
            }
            if forget_rows_in(entry, &damaged_tables) > 0 {
                runs_missing_rows.insert(entry.run_id);
            }
        }
        if damaged_tables.is_empty() && !has_damaged_payloads {
            return Ok(());
        }

        let mut writer =
            SegmentWriter::new(&storage.objects, self.tenant, self.keys, segment.tier)?;
        let signal_reader = SignalReader::new(self.keys, self.store.settings.current());
        let mut signals = SignalDelta::default();
        let has_lost_overviews = damaged_tables
            .iter()
            .any(|name| name == Overview::TABLE.name);
        let mut arrivals_of_lost_turns = BTreeSet::new();
        reader.visit_runs(entries, |mut entry, mut rows| {
            let payloads = payload_reader.read_settled(&entry)?;
            let run_id = entry.run_id;
            if runs_missing_rows.contains(&run_id) {
                if let Some(records) = &payloads {
                    rows = self.rebuild(&mut entry, records);
                    self.report.rebuilt += 1;
                    outbox.add_by(self.requester, Event::Rebuilt { run_id });
                } else if let Some(run) = &mut rows {
                    mark_tables_lost(run, &damaged_tables);
                    if has_lost_overviews {
                        arrivals_of_lost_turns.insert(entry.arrived_at);
                    }
                    self.report.lost_rows += 1;
                    self.record_loss(&mut outbox, run_id, "rows");
                }
                signals
                    .add_run(signal_reader.read_again(run_id, RunRows::of(&entry, rows.as_ref())));
            }
            if !self.is_dry_run {
                writer.add(entry, rows, payloads)?;
            }
            Ok(())
        })?;
        if self.is_dry_run {
            return Ok(());
        }

        let replacement = writer.finish()?;
        storage.catalog.write(|tx| {
            if let Some(replacement) = &replacement {
                segments::publish(tx, self.tenant, replacement)?;
            }
            segments::delete(tx, segment)?;
            signals.apply(tx, self.tenant, self.requester.at)?;
            for &arrived_at in &arrivals_of_lost_turns {
                let engine = &self.store.engine;
                engine.mark_lost_turn(tx, self.tenant, arrived_at, self.requester.at)?;
            }
            outbox.post(tx, self.tenant)
        })?;
        storage.retire_segment(segment);
        Ok(())
    }

    /// The rebuilt run has all of its spans and no sampling verdict, so sampling will judge and thin
    /// it again.
    fn rebuild(&self, entry: &mut RunIndexEntry, records: &Bundle) -> Option<Run> {
        let run = assemble(
            entry.run_id,
            records,
            &self.store.settings.rules(),
            self.keys,
        );
        let has_finished = run.as_ref().is_some_and(Run::has_finished);
        entry.quiet_since = has_finished.then_some(entry.last_arrival());
        entry.dedup = entry.dedup.with_routes_only();
        run
    }
}

/// Returns how many rows the run had in these tables.
fn forget_rows_in(entry: &mut RunIndexEntry, tables: &[String]) -> u64 {
    let mut forgotten = 0;
    for (index, table) in Run::TABLES.iter().enumerate() {
        if tables.iter().any(|name| name == table.name) {
            forgotten += entry.location.forget_rows(index);
        }
    }
    forgotten
}

fn mark_tables_lost(run: &mut Run, tables: &[String]) {
    for table in tables {
        run.gaps.push(Gap {
            detail: Some(table.into()),
            ..Gap::of(GapKind::Lost, 1)
        });
        // Without its overview the run would look like a trace with no agent, and would be hidden.
        if table == Overview::TABLE.name {
            run.overview.is_agent = true;
        }
    }
}
