//! The part of a change to signals that comes from the watched rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use untaken_findings::{Signal, began_at};
use untaken_model::{Run, RunId, Tenant, Text, Time};
use untaken_privacy::Keys;

use super::writer::SignalWriter;
use crate::catalog::watch::{self, NewTurn, TurnPlace};
use crate::catalog::{Transaction, signals};
use crate::error::Result;
use crate::session_key::session_key;
use crate::settings::Watch;

/// The violations of one run.
#[derive(Clone)]
pub(crate) struct Violations {
    run_id: RunId,
    workflow: Option<Text>,
    began_at: Time,
    signals: Vec<Signal>,
}

impl Violations {
    pub(crate) fn new(run: &Run, arrived_at: Time, signals: Vec<Signal>) -> Self {
        Self {
            run_id: run.run_id,
            workflow: run.overview.workflow.clone(),
            began_at: began_at(run, arrived_at),
            signals,
        }
    }
}

/// What the watched rules find in one run, without its earlier turns.
pub(crate) struct WatchedRun {
    watch: Arc<Watch>,
    violations: Violations,
    /// `None` if the run has no session, or no rule looks back.
    turn: Option<NewTurn>,
}

impl WatchedRun {
    pub(crate) fn check(watch: &Arc<Watch>, run: &Run, arrived_at: Time, keys: &Keys) -> Self {
        let rules = watch.rules();
        let found = rules.check_run(run, keys);
        watch.count_checks(keys.tenant(), run.run_id, &found.checks);

        let mut turn = None;
        if rules.any_looks_back()
            && let Some(session) = session_key(run, Some(keys))
        {
            turn = Some(NewTurn {
                place: TurnPlace {
                    session: keys.hash(&session),
                    started_at: run.overview.started_at.unwrap_or(Time(i64::MIN)),
                    run_id: run.run_id,
                },
                spans: run.spans.len() as u64,
                needs_earlier_turns: found.needs_earlier_turns,
            });
        }
        Self {
            watch: watch.clone(),
            violations: Violations::new(run, arrived_at, found.signals),
            turn,
        }
    }

    pub(crate) fn run_id(&self) -> RunId {
        self.violations.run_id
    }

    fn needs_earlier_turns(&self) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| turn.needs_earlier_turns)
    }
}

#[derive(Default)]
pub(crate) struct WatchDelta {
    /// The rules that the runs were checked against. Almost always there is one set.
    watches: Vec<Arc<Watch>>,
    /// Only those with a violation or a turn.
    runs: Vec<WatchedRun>,
}

impl WatchDelta {
    pub(crate) fn add(&mut self, run: WatchedRun) {
        if !self
            .watches
            .iter()
            .any(|watch| Arc::ptr_eq(watch, &run.watch))
        {
            self.watches.push(run.watch.clone());
        }
        if run.turn.is_some() || !run.violations.signals.is_empty() {
            self.runs.push(run);
        }
    }

    /// For stored runs that have been checked against new rules.
    pub(crate) fn replace_violations(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        run_ids: &[RunId],
        now: Time,
    ) -> Result<()> {
        let violations = self.prepare(tx, tenant, run_ids, now)?;
        write_violations(tx, tenant, run_ids, &violations, now)
    }

    /// Updates the sessions' turns, and returns the violations that the runs are to have. Call it
    /// before the signals of the `replaced` runs are removed.
    pub(super) fn prepare(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        replaced: &[RunId],
        now: Time,
    ) -> Result<Vec<Violations>> {
        for used in &self.watches {
            // The rules changed while these runs were settling. A recheck that is under way will
            // still come to their segment.
            if !used.is_saved(tx)? && watch::recheck_position(tx, tenant)?.is_none() {
                watch::set_recheck_position(tx, tenant, 0)?;
            }
        }
        self.save_turns(tx, tenant, replaced, now)?;

        let waiting = self.runs.iter().filter(|run| run.needs_earlier_turns());
        let waiting_ids: Vec<RunId> = waiting.map(WatchedRun::run_id).collect();
        let mut stored = stored_violations(tx, tenant, &waiting_ids)?;
        let mut all_violations = Vec::new();
        for run in &self.runs {
            let mut violations = run.violations.clone();
            // These stand until the session has been checked again. Their finding would otherwise
            // vanish and be announced a second time.
            for signal in stored.remove(&run.run_id()).unwrap_or_default() {
                if run.watch.rules().looks_back(&signal.subject.name) {
                    violations.signals.push(signal);
                }
            }
            all_violations.push(violations);
        }
        Ok(all_violations)
    }

    fn save_turns(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        replaced: &[RunId],
        now: Time,
    ) -> Result<()> {
        let mut old_places = HashMap::default();
        for turn in watch::turns_of_runs(tx, tenant, replaced)? {
            old_places.insert(turn.place.run_id, turn.place);
        }
        let mut changed: Vec<TurnPlace> = old_places.values().copied().collect();
        for turn in self.runs.iter().filter_map(|run| run.turn.as_ref()) {
            watch::save_turn(tx, tenant, turn)?;
            old_places.remove(&turn.place.run_id);
            changed.push(turn.place);
        }
        let without_session: Vec<RunId> = old_places.into_keys().collect();
        watch::delete_turns(tx, tenant, &without_session)?;

        let mut first_changes: BTreeMap<i64, Time> = BTreeMap::new();
        for place in changed {
            let first = first_changes
                .entry(place.session)
                .or_insert(place.started_at);
            *first = place.started_at.min(*first);
        }
        for (session, started_at) in first_changes {
            watch::queue_turns_from(tx, tenant, session, started_at, now)?;
        }
        Ok(())
    }
}

/// Gives turns that have been checked with their earlier turns these violations of the rules that
/// look back. Their other violations stay.
pub(crate) fn replace_look_back_violations(
    tx: &dyn Transaction,
    tenant: &Tenant,
    watch: &Watch,
    mut turns: Vec<Violations>,
    now: Time,
) -> Result<()> {
    let run_ids: Vec<RunId> = turns.iter().map(|turn| turn.run_id).collect();
    let mut stored = stored_violations(tx, tenant, &run_ids)?;
    for turn in &mut turns {
        for signal in stored.remove(&turn.run_id).unwrap_or_default() {
            if !watch.rules().looks_back(&signal.subject.name) {
                turn.signals.push(signal);
            }
        }
    }
    write_violations(tx, tenant, &run_ids, &turns, now)
}

fn write_violations(
    tx: &dyn Transaction,
    tenant: &Tenant,
    replaced: &[RunId],
    violations: &[Violations],
    now: Time,
) -> Result<()> {
    let mut writer = SignalWriter::new(tx, tenant, now);
    writer.remove_violations(replaced)?;
    add_violations(&mut writer, violations)?;
    writer.finish()
}

pub(super) fn add_violations(
    writer: &mut SignalWriter<'_>,
    violations: &[Violations],
) -> Result<()> {
    for run in violations {
        writer.add_own(run.run_id, &run.workflow, run.began_at, &run.signals)?;
    }
    Ok(())
}

fn stored_violations(
    tx: &dyn Transaction,
    tenant: &Tenant,
    run_ids: &[RunId],
) -> Result<HashMap<RunId, Vec<Signal>>> {
    let mut by_run: HashMap<RunId, Vec<Signal>> = HashMap::default();
    for stored in signals::violations_of_runs(tx, tenant, run_ids)? {
        by_run.entry(stored.run_id).or_default().push(stored.signal);
    }
    Ok(by_run)
}
