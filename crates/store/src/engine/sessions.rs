//! Reads runs as the turns of their sessions, for rules that look back at earlier turns.

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use untaken_model::{Run, RunId, Tenant, Text, Time};
use untaken_privacy::Keys;

use super::{Engine, ScanOptions};
use crate::catalog::tombstones;
use crate::error::Result;
use crate::session_key::session_key;

/// How many rows may wait in memory for the other runs of their sessions.
const MAX_BUFFERED_ROWS: usize = 50_000;

pub struct SessionTurn {
    pub run: Run,
    pub arrived_at: Time,
    /// True for the first run of a session, and for a run that has no session.
    pub is_first: bool,
}

/// The fields are in the order by which turns are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TurnId {
    started_at: Option<Time>,
    run_id: RunId,
    arrived_at: Time,
}

#[derive(Default)]
struct Session {
    turns: Vec<TurnId>,
    /// The turns that the second pass has read so far, each with its arrival.
    buffered: Vec<(Run, Time)>,
}

impl Engine {
    /// Like [`Engine::scan`], with the runs of each session together and in order. This reads
    /// the store twice, and keeps in memory the id of every run that has a session.
    pub fn visit_sessions(
        &self,
        tenant: &Tenant,
        options: &ScanOptions<'_>,
        mut visit: impl FnMut(SessionTurn),
    ) -> Result<()> {
        let keys = self.keyring.get_if_available(tenant)?;

        let snapshot = self.snapshot(tenant)?;
        let scan = |visit: &mut dyn FnMut(Run, Time)| {
            snapshot.scan(options, |run, arrived_at| {
                visit(run, arrived_at);
                ControlFlow::Continue(())
            })
        };

        // The first pass finds out which runs each session has.
        let mut sessions: HashMap<Text, Session> = HashMap::default();
        scan(&mut |run, arrived_at| {
            let Some(key) = session_key(&run, keys.as_deref()) else {
                visit(SessionTurn {
                    run,
                    arrived_at,
                    is_first: true,
                });
                return;
            };
            let turn = TurnId {
                started_at: run.overview.started_at,
                run_id: run.run_id,
                arrived_at,
            };
            sessions.entry(key).or_default().turns.push(turn);
        })?;
        if sessions.is_empty() {
            return Ok(());
        }

        // The second pass buffers each session's runs, and visits them when it has them all.
        let mut buffered_rows = 0;
        scan(&mut |run, arrived_at| {
            let Some(key) = session_key(&run, keys.as_deref()) else {
                return;
            };
            let Some(session) = sessions.get_mut(&key) else {
                return;
            };
            let completes_session = session.buffered.len() + 1 == session.turns.len();
            if !completes_session && buffered_rows > MAX_BUFFERED_ROWS {
                return;
            }
            buffered_rows += count_rows(&run);
            session.buffered.push((run, arrived_at));
            if completes_session {
                let mut turns = std::mem::take(&mut session.buffered);
                sessions.remove(&key);
                turns.sort_by_key(|(run, _)| (run.overview.started_at, run.run_id));
                for (index, (run, arrived_at)) in turns.into_iter().enumerate() {
                    buffered_rows -= count_rows(&run);
                    visit(SessionTurn {
                        run,
                        arrived_at,
                        is_first: index == 0,
                    });
                }
            }
        })?;

        // The sessions that remain did not fit in the buffer. Their runs are read one at a time.
        for mut session in sessions.into_values() {
            session.turns.sort_unstable();
            for (index, turn) in session.turns.into_iter().enumerate() {
                let run = self.read_run(tenant, turn.run_id)?;
                visit(SessionTurn {
                    run,
                    arrived_at: turn.arrived_at,
                    is_first: index == 0,
                });
            }
        }
        Ok(())
    }

    pub fn missing_turns(&self, tenant: &Tenant) -> Result<MissingTurns> {
        let mut earliest_start = HashMap::default();
        self.storage.catalog.read(|tx| {
            tombstones::for_each_dedup_state(tx, tenant, |removed| {
                if let Some(tag) = removed.session_tag {
                    let earliest = earliest_start.entry(tag).or_insert(removed.start_time());
                    *earliest = removed.start_time().min(*earliest);
                }
            })
        })?;
        Ok(MissingTurns {
            keys: self.keyring.get_if_available(tenant)?,
            earliest_start,
        })
    }
}

/// The sessions that have lost a turn to sampling or expiry. In those, a rule that looks back at
/// earlier turns cannot be evaluated.
pub struct MissingTurns {
    keys: Option<Arc<Keys>>,
    /// By each session's tag, when its first missing turn started. `None` sorts as the earliest.
    earliest_start: HashMap<u32, Option<Time>>,
}

impl MissingTurns {
    /// True if a turn that came before this run may be missing from its session.
    pub fn any_before(&self, run: &Run) -> bool {
        let Some(keys) = &self.keys else {
            // Without the key, there is no telling which sessions the missing turns belong to.
            return !self.earliest_start.is_empty() && run.overview.thread().is_some();
        };
        let Some(tag) = session_tag(run, keys) else {
            return false;
        };
        self.earliest_start
            .get(&tag)
            .is_some_and(|&started_at| started_at <= run.overview.started_at)
    }
}

/// A short keyed hash of the run's session.
pub(crate) fn session_tag(run: &Run, keys: &Keys) -> Option<u32> {
    let session = session_key(run, Some(keys))?;
    Some(keys.hash(&session) as u32)
}

/// Counts only the tables that can be large.
fn count_rows(run: &Run) -> usize {
    1 + run.spans.len() + run.actions.len() + run.candidates.len() + run.influences.len()
}
