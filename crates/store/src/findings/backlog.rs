//! Reads the signals of the runs that were stored in format version 1, one segment at a time.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use untaken_findings::across_runs::WorkflowHistory;
use untaken_model::{NANOS_PER_HOUR, RunId, Status, Tenant, Text, Time};
use untaken_retention::aggregates::Category;

use super::Findings;
use crate::catalog::{aggregates, histories, settings, signal_backlog};
use crate::error::Result;
use crate::evidence::ALL_TIME;
use crate::signals::{RunRows, SignalDelta, SignalReader};

impl Findings {
    /// Returns false if no segment was left. Runs settle between two calls.
    pub(super) fn read_backlog_segment(&self, tenant: &Tenant, now: Time) -> Result<bool> {
        self.note_past_calls(tenant)?;
        let storage = &self.storage;
        let _lock = storage.lock_maintenance()?;
        let Some(segment) = storage
            .catalog
            .read(|tx| signal_backlog::next_segment(tx, tenant))?
        else {
            storage
                .catalog
                .write(|tx| signal_backlog::clear(tx, tenant))?;
            return Ok(false);
        };
        let (segment_reader, mut entries) = storage.open_segment_with_entries(&segment)?;
        let run_ids: Vec<RunId> = entries.iter().map(|entry| entry.run_id).collect();
        let waiting = storage
            .catalog
            .read(|tx| signal_backlog::among(tx, tenant, &run_ids))?;
        entries.retain(|entry| waiting.contains(&entry.run_id));

        let keys = self.keyring.get_or_create(tenant)?;
        let signal_reader = SignalReader::new(&keys, self.settings.current());
        let mut delta = SignalDelta::default();
        segment_reader.visit_runs(entries, |entry, run| {
            let rows = RunRows::of(&entry, run.as_ref());
            delta.add_run(signal_reader.read_again(entry.run_id, rows));
            Ok(())
        })?;
        storage
            .catalog
            .write(|tx| delta.apply_quietly(tx, tenant, now))?;
        Ok(true)
    }

    /// The aggregates reach further back than the stored runs. Without them, a rare write would be
    /// taken for a new one.
    fn note_past_calls(&self, tenant: &Tenant) -> Result<()> {
        let catalog = &self.storage.catalog;
        let setting = format!("{tenant}/past_calls_noted");
        if catalog
            .read(|tx| settings::get::<bool>(tx, &setting))?
            .is_some()
        {
            return Ok(());
        }

        let mut past: BTreeMap<Text, WorkflowHistory> = BTreeMap::new();
        catalog.read(|tx| {
            aggregates::visit_rows(tx, tenant, &ALL_TIME, |(key, _totals)| {
                if let (Category::Calls(status, _), Some(tool)) = (key.category, &key.action)
                    && status != Status::Skipped
                {
                    // With the hour's end, a stored run's own time comes first.
                    let hour_end = Time(key.hour.0.saturating_add(NANOS_PER_HOUR));
                    let history = past.entry(key.workflow.unwrap_or_default()).or_default();
                    history.first_uses.note_call(tool, hour_end);
                }
                ControlFlow::Continue(())
            })
        })?;
        catalog.write(|tx| {
            for (workflow, calls) in &past {
                if let Some(mut history) = histories::get_or_begin(tx, tenant, workflow)? {
                    history.merge(calls);
                    histories::save(tx, tenant, workflow, &history)?;
                }
            }
            settings::set(tx, &setting, &true)
        })
    }
}
