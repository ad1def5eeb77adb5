//! A change to the signals of one tenant's runs.

use untaken_model::{RunId, Tenant, Time};

use super::reader::RunSignals;
use super::writer::SignalWriter;
use crate::catalog::Transaction;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct SignalDelta {
    replaced: Vec<RunId>,
    runs: Vec<RunSignals>,
}

impl SignalDelta {
    pub(crate) fn add_run(&mut self, run: RunSignals) {
        if run.replaces_version {
            self.replaced.push(run.run_id);
        }
        if !run.signals.is_empty() {
            self.runs.push(run);
        }
    }

    pub(crate) fn apply(&self, tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
        let mut writer = SignalWriter::new(tx, tenant, now);
        writer.remove_runs(&self.replaced)?;
        for run in &self.runs {
            writer.add_own(run)?;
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
    let mut writer = SignalWriter::new(tx, tenant, now);
    writer.remove_runs(run_ids)?;
    writer.finish()
}
