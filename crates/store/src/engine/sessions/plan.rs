//! Divides sessions among passes over a snapshot, so that few runs wait in memory at a time.
//!
//! A run waits until the other turns of its session have been read. Those are usually stored near it,
//! and one pass is then enough.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use untaken_model::{RunId, Time};

/// A run that has a session. The fields are in the order by which turns are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    /// A number that stands for the session.
    pub(super) session: u32,
    pub(super) started_at: Option<Time>,
    pub(super) run_id: RunId,
    /// How many turns a scan visits before this one.
    pub(super) position: u32,
    /// About how much memory the run takes.
    pub(super) bytes: u32,
}

/// Consecutive turns of one session, which are visited once they have all been read.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'t> {
    pub(super) turns: &'t [Turn],
    pub(super) starts_session: bool,
}

impl Stretch<'_> {
    fn bytes(&self) -> u64 {
        self.turns.iter().map(|turn| u64::from(turn.bytes)).sum()
    }

    fn positions(&self) -> impl Iterator<Item = u32> {
        self.turns.iter().map(|turn| turn.position)
    }
}

/// Returns the stretches of each pass. There is at least one pass. `turns` are sorted.
pub(super) fn plan_passes(turns: &[Turn], max_bytes: u64) -> Vec<Vec<Stretch<'_>>> {
    let sessions = turns.chunk_by(|left, right| left.session == right.session);
    let (mut remaining, too_large): (Vec<_>, Vec<_>) = sessions
        .map(|turns| Stretch {
            turns,
            starts_session: true,
        })
        .partition(|session| session.bytes() <= max_bytes);
    remaining.sort_by_cached_key(|session| session.positions().min());

    let mut passes = vec![take_one_pass(&mut remaining, max_bytes)];
    while !remaining.is_empty() {
        passes.push(take_one_pass(&mut remaining, max_bytes));
    }
    // No other run may come between the stretches of a session, so each has a pass to itself.
    for session in too_large {
        let stretches = divide(session.turns, max_bytes).into_iter();
        passes.extend(stretches.map(|stretch| vec![stretch]));
    }
    passes
}

/// Takes each session for which there is room from its first run to its last. `sessions` are in the
/// order of their first runs.
fn take_one_pass<'t>(sessions: &mut Vec<Stretch<'t>>, max_bytes: u64) -> Vec<Stretch<'t>> {
    let mut taken = Vec::new();
    let mut waiting_bytes = 0;
    let mut bytes_by_last_position = BinaryHeap::new();
    for session in std::mem::take(sessions) {
        let first_position = session.positions().min();
        while let Some(&Reverse((last_position, bytes))) = bytes_by_last_position.peek()
            && last_position < first_position
        {
            bytes_by_last_position.pop();
            waiting_bytes -= bytes;
        }

        let bytes = session.bytes();
        let must_wait = session.turns.len() > 1;
        if must_wait && waiting_bytes + bytes > max_bytes {
            sessions.push(session);
            continue;
        }
        waiting_bytes += bytes;
        bytes_by_last_position.push(Reverse((session.positions().max(), bytes)));
        taken.push(session);
    }
    taken
}

fn divide(mut turns: &[Turn], max_bytes: u64) -> Vec<Stretch<'_>> {
    let mut stretches = Vec::new();
    while !turns.is_empty() {
        let mut count = 0;
        let mut bytes = 0;
        while count < turns.len() && bytes < max_bytes {
            bytes += u64::from(turns[count].bytes);
            count += 1;
        }
        let (stretch, rest) = turns.split_at(count);
        stretches.push(Stretch {
            turns: stretch,
            starts_session: stretches.is_empty(),
        });
        turns = rest;
    }
    stretches
}
