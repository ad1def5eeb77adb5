//! Works out all that findings need from one version of a run. Nothing here does I/O.

use std::sync::Arc;
use std::time::Instant;

use untaken_findings::across_runs::RunProfile;
use untaken_findings::across_runs::repeated_write::{ConversationWrite, conversation_writes};
use untaken_findings::{Signal, began_at, signals_of};
use untaken_model::{Run, RunId, Text, Time};
use untaken_privacy::Keys;

use super::watched::WatchedRun;
use crate::catalog::run_index::RunIndexEntry;
use crate::settings::StoredSettings;

/// One version of a run.
#[derive(Clone, Copy)]
pub(crate) struct RunRows<'a> {
    /// `None` for a trace of log records alone.
    pub(crate) run: Option<&'a Run>,
    pub(crate) arrived_at: Time,
}

impl<'a> RunRows<'a> {
    pub(crate) fn of(entry: &RunIndexEntry, run: Option<&'a Run>) -> Self {
        Self {
            run,
            arrived_at: entry.arrived_at,
        }
    }
}

/// What a run's new version changes in the findings.
pub(crate) struct RunSignals {
    pub(super) own: OwnSignals,
    /// When the reading began. [`super::SignalDelta::add_run`] ends it.
    pub(super) started: Instant,
    pub(super) replaces_version: bool,
    pub(super) watched: Option<WatchedRun>,
    pub(super) writes: Vec<ConversationWrite>,
    pub(super) next: Option<CountedRun>,
    pub(super) previous: Option<CountedRun>,
}

/// The signals that a run shows by itself.
pub(super) struct OwnSignals {
    pub(super) run_id: RunId,
    pub(super) workflow: Option<Text>,
    pub(super) began_at: Time,
    pub(super) signals: Vec<Signal>,
}

/// A version of a run, as its workflow's history counts it.
pub(super) struct CountedRun {
    pub(super) workflow: Text,
    pub(super) profile: RunProfile,
}

impl CountedRun {
    fn of(rows: RunRows<'_>) -> Option<Self> {
        let run = rows.run?;
        Some(Self {
            workflow: run.overview.workflow.clone().unwrap_or_default(),
            profile: RunProfile::of(run, rows.arrived_at)?,
        })
    }
}

pub(crate) struct SignalReader<'a> {
    keys: &'a Keys,
    settings: Arc<StoredSettings>,
}

impl<'a> SignalReader<'a> {
    pub(crate) fn new(keys: &'a Keys, settings: Arc<StoredSettings>) -> Self {
        Self { keys, settings }
    }

    /// `previous` is what was stored of the run, in any tier.
    pub(crate) fn read(
        &self,
        run_id: RunId,
        next: RunRows<'_>,
        previous: Option<RunRows<'_>>,
    ) -> RunSignals {
        let mut read = RunSignals {
            started: Instant::now(),
            own: OwnSignals {
                run_id,
                workflow: None,
                began_at: next.arrived_at,
                signals: Vec::new(),
            },
            replaces_version: previous.is_some(),
            watched: None,
            writes: Vec::new(),
            next: CountedRun::of(next),
            previous: previous.and_then(CountedRun::of),
        };
        if let Some(run) = next.run {
            let own = &mut read.own;
            own.workflow = run.overview.workflow.clone();
            own.began_at = began_at(run, next.arrived_at);
            own.signals = signals_of(run);
            read.watched = Some(WatchedRun::check(
                &self.settings.watch,
                run,
                next.arrived_at,
                self.keys,
            ));
            read.writes =
                conversation_writes(run, own.began_at, |parts| self.keys.hash_exactly(parts));
        }
        read
    }

    /// For a run that its workflow's history has counted already, or that is on the backlog.
    pub(crate) fn read_again(&self, run_id: RunId, rows: RunRows<'_>) -> RunSignals {
        self.read(run_id, rows, Some(rows))
    }
}
