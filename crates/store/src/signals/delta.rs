//! A change to the signals of one tenant's runs.

use std::collections::BTreeMap;
use std::time::Duration;

use untaken_findings::across_runs::repeated_write::ConversationWrite;
use untaken_model::{RunId, Tenant, Text, Time};

use super::reader::{OwnSignals, RunSignals};
use super::repeated_writes;
use super::watched::{WatchDelta, add_violations};
use super::workflow_delta::WorkflowDelta;
use super::writer::SignalWriter;
use crate::catalog::{Transaction, histories, signal_backlog, watch};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct SignalDelta {
    replaced: Vec<RunId>,
    /// Only the runs that have a signal.
    runs: Vec<OwnSignals>,
    watched: WatchDelta,
    writes: Vec<ConversationWrite>,
    /// By name, which is empty for the runs that have no workflow.
    workflows: BTreeMap<Text, WorkflowDelta>,
    reading_time: Duration,
}

impl SignalDelta {
    pub(crate) fn add_run(&mut self, run: RunSignals) {
        let run_id = run.own.run_id;
        if run.replaces_version {
            self.replaced.push(run_id);
        }
        if let Some(previous) = run.previous {
            let workflow = self.workflows.entry(previous.workflow).or_default();
            workflow.subtract(run_id, previous.profile);
        }
        if let Some(next) = run.next {
            self.workflows
                .entry(next.workflow)
                .or_default()
                .add(run_id, next.profile);
        }
        if let Some(watched) = run.watched {
            self.watched.add(watched);
        }
        self.writes.extend(run.writes);
        if !run.own.signals.is_empty() {
            self.runs.push(run.own);
        }
        self.reading_time += run.started.elapsed();
    }

    pub(crate) fn apply(&self, tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
        self.apply_with(SignalWriter::new(tx, tenant, now))
    }

    /// For old runs. The webhook is not told of their findings.
    pub(crate) fn apply_quietly(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        now: Time,
    ) -> Result<()> {
        let mut writer = SignalWriter::new(tx, tenant, now);
        writer.is_quiet = true;
        self.apply_with(writer)
    }

    fn apply_with(&self, mut writer: SignalWriter<'_>) -> Result<()> {
        untaken_timing::observe_work("signals.read", self.reading_time);
        let _span = tracing::info_span!("signals.commit").entered();
        let SignalWriter {
            tx, tenant, now, ..
        } = writer;
        let violations = self.watched.prepare(tx, tenant, &self.replaced, now)?;
        let uncounted = signal_backlog::take(tx, tenant, &self.replaced)?;
        histories::forget_runs(tx, tenant, &self.replaced)?;
        writer.remove_runs(&self.replaced)?;

        add_violations(&mut writer, &violations)?;
        for run in &self.runs {
            writer.add_own(run.run_id, &run.workflow, run.began_at, &run.signals)?;
        }
        repeated_writes::update(&mut writer, &self.replaced, &self.writes)?;
        for (name, workflow) in &self.workflows {
            workflow.apply(&mut writer, name, &uncounted)?;
        }
        writer.finish()
    }
}

/// For runs that are erased, or that leave the run index. Their workflows' histories go on counting
/// them, as the aggregates do.
pub(crate) fn remove_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
    now: Time,
) -> Result<()> {
    signal_backlog::take(tx, tenant, run_ids)?;
    histories::forget_runs(tx, tenant, run_ids)?;
    watch::delete_turns(tx, tenant, run_ids)?;
    let mut writer = SignalWriter::new(tx, tenant, now);
    writer.is_removal = true;
    writer.remove_runs(run_ids)?;
    repeated_writes::update(&mut writer, run_ids, &[])?;
    writer.finish()
}
