//! Orders calls by cause before clocks. A call comes after the model call that chose it and the results that it used,
//! and before the next call of that model. Where its span's times say otherwise, two machines' clocks disagree.

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_dialects::{Part, Step};
use untaken_model::{Role, SpanId};
use untaken_vocabulary::attribute;

use super::{Call, Tree, Turn};

/// Clocks that differ by less are not told apart. Node starts spans on whole milliseconds.
const TOLERANCE: u64 = 5_000_000;

/// Sorts the calls, and returns the spans whose order stays in doubt.
pub(super) fn by_cause<'a>(
    calls: &mut [Call<'a>],
    steps: &[Step<'a>],
    tree: &Tree<'a>,
    turns: &[Turn<'a>],
    arena: &'a Bump,
) -> Vec<SpanId> {
    let mut skewed = place_after_choice(calls, steps, tree, turns);
    place_after_sources(calls, arena);
    calls.sort_by_key(|call| (call.start, call.turn, call.step));
    if calls.len() < 2 {
        return Vec::new();
    }
    let unplaced = calls
        .iter()
        .filter(|call| !call.is_reordered)
        .filter_map(|call| call.step);
    for index in unplaced.chain(turns.iter().map(|turn| turn.step)) {
        let step = &steps[index];
        let Some(parent) = tree.nodes[index].parent.map(|parent| &steps[parent]) else {
            continue;
        };
        // An SDK's span may continue one that has ended, as after an approval.
        let is_late = step.start > parent.end.saturating_add(TOLERANCE) && step.own.is_null();
        if step.has_clock()
            && parent.has_clock()
            && (step.start.saturating_add(TOLERANCE) < parent.start || is_late)
        {
            skewed.push(step.id);
        }
    }
    skewed
}

/// For each model call, when the next one of its agent's loop began.
fn next_starts(steps: &[Step<'_>], tree: &Tree<'_>, turns: &[Turn<'_>]) -> Vec<Option<u64>> {
    let mut later = HashMap::default();
    let mut starts = vec![None; turns.len()];
    for (at, turn) in turns.iter().enumerate().rev() {
        let step = &steps[turn.step];
        starts[at] = later
            .insert(tree.nodes[turn.step].scope, step.start)
            .filter(|&next| next >= step.end);
    }
    starts
}

fn place_after_choice(
    calls: &mut [Call<'_>],
    steps: &[Step<'_>],
    tree: &Tree<'_>,
    turns: &[Turn<'_>],
) -> Vec<SpanId> {
    // A call that waits for a person may run after later turns.
    let may_wait = steps
        .iter()
        .any(|step| step.role == Role::Approval || step.fault.is_interrupt);
    let next_starts = next_starts(steps, tree, turns);
    let mut chosen = vec![0; turns.len()];
    calls
        .iter()
        .filter_map(|call| call.turn)
        .for_each(|(turn, _)| chosen[turn] += 1);
    let mut skewed = Vec::new();
    for call in calls.iter_mut().filter(|call| call.step.is_some()) {
        let Some((turn, _)) = call.turn else { continue };
        let choice = &steps[turns[turn].step];
        if !choice.has_clock() {
            continue;
        }
        if call
            .heard_at
            .is_some_and(|heard_at| heard_at.saturating_add(TOLERANCE) < choice.start)
        {
            // A model had the result before the call was chosen, so a model's own clock is off.
            skewed.push(choice.id);
            continue;
        }
        let latest = call
            .heard_at
            .or(next_starts[turn])
            .filter(|_| !may_wait)
            .unwrap_or(u64::MAX)
            .max(choice.start);
        if call.start.saturating_add(TOLERANCE) >= choice.start
            && call.start <= latest.saturating_add(TOLERANCE)
        {
            continue;
        }
        let duration = call.end - call.start;
        call.start = choice.end.min(latest.saturating_sub(1)).max(choice.start);
        call.end = call.start.saturating_add(duration).min(latest);
        call.is_reordered = true;
        // Without a history, it may be the model's clock that is off.
        let has_history = turns[turn]
            .call
            .heard
            .iter()
            .any(|part| matches!(part, Part::Result { .. }));
        if chosen[turn] > 1 || call.heard_at.is_none() && !has_history {
            skewed.push(call.id);
        }
    }
    skewed
}

/// An SDK records which results each call used.
fn place_after_sources<'a>(calls: &mut [Call<'a>], arena: &'a Bump) {
    /// A longer chain of skewed calls is as good as a cycle.
    const MAX_PASSES: usize = 8;
    if !calls.iter().any(|call| call.own.has(attribute::CONSUMED)) {
        return;
    }
    let places: HashMap<_, _> = calls
        .iter()
        .enumerate()
        .map(|(at, call)| (call.id, at))
        .collect();
    for _ in 0..MAX_PASSES {
        let mut has_moved = false;
        for at in 0..calls.len() {
            let used = calls[at].own.get(attribute::CONSUMED).json(arena).items();
            let sources = used
                .iter()
                .filter_map(|id| places.get(&id.span_id()?))
                .map(|&source| &calls[source]);
            let ahead = sources.filter(|source| source.start > calls[at].end);
            let Some(ready_at) = ahead.map(|source| source.end).max() else {
                continue;
            };
            let call = &mut calls[at];
            call.end = ready_at.saturating_add(call.end - call.start);
            call.start = ready_at;
            call.is_reordered = true;
            has_moved = true;
        }
        if !has_moved {
            break;
        }
    }
}
