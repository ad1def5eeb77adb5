//! Works out all that findings need from one version of a run. Nothing here does I/O.

use std::sync::Arc;

use untaken_findings::{Signal, began_at, signals_of};
use untaken_model::{Run, RunId, Text, Time};
use untaken_privacy::Keys;

use super::watched::WatchedRun;
use crate::settings::StoredSettings;

/// One version of a run in the hot tier.
#[derive(Clone, Copy)]
pub(crate) struct RunRows<'a> {
    /// `None` for a trace of log records alone.
    pub(crate) run: Option<&'a Run>,
    pub(crate) arrived_at: Time,
}

/// What a run's new version changes in the findings.
pub(crate) struct RunSignals {
    pub(super) run_id: RunId,
    pub(super) workflow: Option<Text>,
    pub(super) began_at: Time,
    pub(super) replaces_version: bool,
    pub(super) signals: Vec<Signal>,
    pub(super) watched: Option<WatchedRun>,
}

pub(crate) struct SignalReader<'a> {
    keys: &'a Keys,
    settings: Arc<StoredSettings>,
}

impl<'a> SignalReader<'a> {
    pub(crate) fn new(keys: &'a Keys, settings: Arc<StoredSettings>) -> Self {
        Self { keys, settings }
    }

    /// `previous` is the version in the run index, if there is one.
    pub(crate) fn read(
        &self,
        run_id: RunId,
        next: RunRows<'_>,
        previous: Option<RunRows<'_>>,
    ) -> RunSignals {
        let mut read = RunSignals {
            run_id,
            workflow: None,
            began_at: next.arrived_at,
            replaces_version: previous.is_some(),
            signals: Vec::new(),
            watched: None,
        };
        if let Some(run) = next.run {
            read.workflow = run.overview.workflow.clone();
            read.began_at = began_at(run, next.arrived_at);
            read.signals = self.own_signals(run);
            read.watched = Some(WatchedRun::check(
                &self.settings.watch,
                run,
                next.arrived_at,
                self.keys,
            ));
        }
        read
    }

    /// The signals that the run shows by itself.
    fn own_signals(&self, run: &Run) -> Vec<Signal> {
        signals_of(run)
    }
}
