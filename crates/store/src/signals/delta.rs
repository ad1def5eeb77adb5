//! A change to the signals of one tenant's runs.

use untaken_model::{RunId, Tenant, Time};

use super::reader::RunSignals;
use super::watched::{WatchDelta, add_violations};
use super::writer::SignalWriter;
use crate::catalog::{Transaction, watch};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct SignalDelta {
    replaced: Vec<RunId>,
    runs: Vec<RunSignals>,
    watched: WatchDelta,
}

impl SignalDelta {
    pub(crate) fn add_run(&mut self, mut run: RunSignals) {
        if let Some(watched) = run.watched.take() {
            self.watched.add(watched);
        }
        if run.replaces_version {
            self.replaced.push(run.run_id);
        }
        if !run.signals.is_empty() {
            self.runs.push(run);
        }
    }

    pub(crate) fn apply(&self, tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
        let violations = self.watched.prepare(tx, tenant, &self.replaced, now)?;
        let mut writer = SignalWriter::new(tx, tenant, now);
        writer.remove_runs(&self.replaced)?;
        add_violations(&mut writer, &violations)?;
        for run in &self.runs {
            writer.add_own(run.run_id, &run.workflow, run.began_at, &run.signals)?;
        }
        writer.finish()
    }
}

/// For runs that leave the run index.
pub(crate) fn remove_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
    now: Time,
) -> Result<()> {
    watch::delete_turns(tx, tenant, run_ids)?;
    let mut writer = SignalWriter::new(tx, tenant, now);
    writer.remove_runs(run_ids)?;
    writer.finish()
}
