//! Checks the turns that wait for it against the rules that look back.
//!
//! A turn is shown all its earlier turns, or none if they are too many. Which of the two depends only
//! on the session's runs, so the result does not depend on the order in which they settled.

use std::collections::BTreeMap;

use foldhash::HashMap;
use untaken_model::{Run, RunId, Tenant, Time};
use untaken_privacy::Keys;

use crate::catalog::watch::{self, StoredTurn};
use crate::catalog::{Transaction, run_index};
use crate::engine::{Engine, MissingTurns};
use crate::error::Result;
use crate::settings::Watch;
use crate::signals::{Violations, replace_look_back_violations};

const MAX_EARLIER_TURNS: usize = 500;
const MAX_EARLIER_SPANS: u64 = 100_000;

const TURNS_PER_STEP: usize = 2000;
/// Runs are read together until they have this many spans, since many of them share segments.
const SPANS_PER_READ: u64 = 50_000;

/// Turns of one session that are to be read, in order. Those that wait are checked.
struct Stretch {
    turns: Vec<StoredTurn>,
    starts_session: bool,
}

impl Stretch {
    fn spans(&self) -> u64 {
        self.turns.iter().map(|turn| turn.spans).sum()
    }
}

struct CheckedTurn {
    turn: StoredTurn,
    /// `None` if the run has been removed.
    violations: Option<Violations>,
}

struct TurnChecker<'a> {
    tenant: &'a Tenant,
    watch: &'a Watch,
    keys: &'a Keys,
    missing_turns: MissingTurns,
    latest_due: Time,
    arrivals: HashMap<RunId, Time>,
    checked: Vec<CheckedTurn>,
}

impl Engine {
    pub(super) fn check_waiting_turns(
        &self,
        tenant: &Tenant,
        latest_due: Time,
        now: Time,
    ) -> Result<()> {
        let catalog = &self.storage.catalog;
        let watch = self.settings.watch();
        let keys = self.keyring.get_or_create(tenant)?;
        let mut arrivals = HashMap::default();
        let stretches = catalog.read(|tx| {
            let stretches = plan_stretches(tx, tenant, latest_due)?;
            let turns = stretches.iter().flat_map(|stretch| &stretch.turns);
            let run_ids: Vec<RunId> = turns.map(|turn| turn.place.run_id).collect();
            for entry in run_index::get_each(tx, tenant, &run_ids)? {
                arrivals.insert(entry.run_id, entry.arrived_at);
            }
            Ok(stretches)
        })?;

        let mut checker = TurnChecker {
            tenant,
            watch: &watch,
            keys: &keys,
            // After the turns have been listed, so that a removed one is in one or the other.
            missing_turns: self.missing_turns(tenant)?,
            latest_due,
            arrivals,
            checked: Vec::new(),
        };
        for group in group_for_reading(stretches) {
            let turns = group.iter().flat_map(|stretch| &stretch.turns);
            let run_ids: Vec<RunId> = turns.map(|turn| turn.place.run_id).collect();
            // With their pending records, since those of a long turn may not settle for an hour.
            let runs = self.read_hot_runs(tenant, &run_ids)?;
            let runs: HashMap<RunId, &Run> = runs.iter().map(|run| (run.run_id, run)).collect();
            for stretch in &group {
                checker.check(stretch, &runs);
            }
        }
        catalog.write(|tx| checker.commit(tx, now))
    }
}

impl TurnChecker<'_> {
    fn check(&mut self, stretch: &Stretch, runs: &HashMap<RunId, &Run>) {
        let mut session = self.watch.rules().begin_session(self.keys);
        if !stretch.starts_session {
            session.note_missing_turn();
        }
        for &turn in &stretch.turns {
            let run_id = turn.place.run_id;
            let mut violations = None;
            match runs.get(&run_id).zip(self.arrivals.get(&run_id)) {
                None => session.note_missing_turn(),
                Some((run, &arrived_at)) => {
                    if self.missing_turns.any_before(run, arrived_at) {
                        session.note_missing_turn();
                    }
                    if is_due(&turn, self.latest_due) {
                        let found = session.check_turn(run);
                        self.watch.count_checks(self.tenant, run_id, &found.checks);
                        violations = Some(Violations::new(run, arrived_at, found.signals));
                    } else {
                        session.note_turn(run);
                    }
                }
            }
            if is_due(&turn, self.latest_due) {
                self.checked.push(CheckedTurn { turn, violations });
            }
        }
    }

    /// A turn that has changed since it was read, or whose earlier turns have, keeps waiting.
    fn commit(self, tx: &dyn Transaction, now: Time) -> Result<()> {
        if !self.watch.is_saved(tx)? || watch::recheck_position(tx, self.tenant)?.is_some() {
            return Ok(());
        }
        let run_id_of = |checked: &CheckedTurn| checked.turn.place.run_id;
        let run_ids: Vec<RunId> = self.checked.iter().map(run_id_of).collect();
        let mut revisions = HashMap::default();
        for turn in watch::turns_of_runs(tx, self.tenant, &run_ids)? {
            revisions.insert(turn.place.run_id, turn.revision);
        }

        let mut unchanged_ids = Vec::new();
        let mut violations = Vec::new();
        for checked in self.checked {
            let run_id = run_id_of(&checked);
            if revisions.get(&run_id) == Some(&checked.turn.revision) {
                unchanged_ids.push(run_id);
                violations.extend(checked.violations);
            }
        }
        replace_look_back_violations(tx, self.tenant, self.watch, violations, now)?;
        watch::mark_checked(tx, self.tenant, &unchanged_ids)
    }
}

fn is_due(turn: &StoredTurn, latest_due: Time) -> bool {
    turn.waits_since.is_some_and(|since| since <= latest_due)
}

fn plan_stretches(tx: &dyn Transaction, tenant: &Tenant, latest_due: Time) -> Result<Vec<Stretch>> {
    let mut due_by_session: BTreeMap<i64, Vec<StoredTurn>> = BTreeMap::new();
    for turn in watch::waiting_turns(tx, tenant, latest_due, TURNS_PER_STEP)? {
        due_by_session
            .entry(turn.place.session)
            .or_default()
            .push(turn);
    }

    let mut stretches = Vec::new();
    for (session, due_turns) in due_by_session {
        let mut turns = watch::first_turns(tx, tenant, session, MAX_EARLIER_TURNS + 1)?;
        turns.truncate(count_within_reach(&turns));
        let last_within_reach = turns.last().map(|turn| turn.place);
        for turn in due_turns {
            if Some(turn.place) > last_within_reach {
                stretches.push(Stretch {
                    turns: vec![turn],
                    starts_session: false,
                });
            }
        }
        if let Some(last_due) = turns.iter().rposition(|turn| is_due(turn, latest_due)) {
            turns.truncate(last_due + 1);
            stretches.push(Stretch {
                turns,
                starts_session: true,
            });
        }
    }
    Ok(stretches)
}

/// How many of a session's first turns have few enough spans before them.
fn count_within_reach(turns: &[StoredTurn]) -> usize {
    let mut earlier_spans = 0;
    for (count, turn) in turns.iter().enumerate() {
        if earlier_spans > MAX_EARLIER_SPANS {
            return count;
        }
        earlier_spans += turn.spans;
    }
    turns.len()
}

fn group_for_reading(stretches: Vec<Stretch>) -> Vec<Vec<Stretch>> {
    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut spans = 0;
    for stretch in stretches {
        spans += stretch.spans();
        group.push(stretch);
        if spans >= SPANS_PER_READ {
            groups.push(std::mem::take(&mut group));
            spans = 0;
        }
    }
    groups.push(group);
    groups
}
