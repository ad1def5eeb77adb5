//! Puts the tool calls in order, trusting causes more than clocks.
//!
//! A call must come after the model call that chose it, after the calls whose results it used, and
//! before the next call of the same model. If its span's times say otherwise, the clocks of two
//! machines disagree, and the call is moved:
//!
//! ```text
//! 10.0 s to 11.0 s   the model asks for get_order
//!  7.0 s to  7.5 s   get_order runs on a server whose clock is 4 s behind
//! 12.0 s to 13.0 s   the model is shown the result
//! ```
//!
//! Here `get_order` is moved to start at 11.0 s. The new times are used for ordering, and the
//! action's row keeps the start time that was sent.

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_dialects::{MessagePart, SpanFacts};
use untaken_model::{Role, SpanId};
use untaken_vocabulary::attribute;

use super::calls::Call;
use super::tree::Tree;
use super::turns::ModelTurn;

/// A smaller disagreement between clocks is ignored, since Node.js rounds start times to whole
/// milliseconds.
const CLOCK_TOLERANCE_NS: u64 = 5_000_000;

/// Moving one call can make it necessary to move the calls that used its result. A chain that needs
/// more passes than this is treated as a cycle, and is left as it is.
const MAX_PASSES: usize = 8;

/// Sorts the calls, and returns the ids of the spans whose order remains in doubt.
pub(super) fn sort_by_cause<'a>(
    calls: &mut [Call<'a>],
    spans: &[SpanFacts<'a>],
    tree: &Tree<'a>,
    turns: &[ModelTurn<'a>],
    arena: &'a Bump,
) -> Vec<SpanId> {
    let mut skewed_spans = move_after_choosing_turn(calls, spans, tree, turns);
    move_after_consumed_results(calls, arena);
    calls.sort_by_key(|call| (call.start, call.chosen_by, call.span_index));
    if calls.len() < 2 {
        // The order of a single call cannot be wrong.
        return Vec::new();
    }

    let unmoved_call_spans = calls
        .iter()
        .filter(|call| !call.is_reordered)
        .filter_map(|call| call.span_index);
    let turn_spans = turns.iter().map(|turn| turn.span_index);
    for index in unmoved_call_spans.chain(turn_spans) {
        if let Some(parent) = tree.nodes[index].parent
            && starts_outside_parent(&spans[index], &spans[parent])
        {
            skewed_spans.push(spans[index].id);
        }
    }
    skewed_spans
}

/// Whether `time` is before `other_time` by more than clocks are allowed to differ.
fn is_clearly_before(time: u64, other_time: u64) -> bool {
    time.saturating_add(CLOCK_TOLERANCE_NS) < other_time
}

fn starts_outside_parent(span: &SpanFacts<'_>, parent: &SpanFacts<'_>) -> bool {
    if !span.has_real_times() || !parent.has_real_times() {
        return false;
    }
    let starts_early = is_clearly_before(span.start, parent.start);
    // An SDK's span may have a parent that has already ended, for example after an approval.
    let starts_late =
        is_clearly_before(parent.end, span.start) && span.untaken_attributes.is_null();
    starts_early || starts_late
}

/// Moves each call that does not start between the model call that chose it and the model call that
/// was shown its result. Returns the ids of the spans whose order remains in doubt.
fn move_after_choosing_turn(
    calls: &mut [Call<'_>],
    spans: &[SpanFacts<'_>],
    tree: &Tree<'_>,
    turns: &[ModelTurn<'_>],
) -> Vec<SpanId> {
    let may_wait_for_person = spans
        .iter()
        .any(|span| span.role == Role::Approval || span.failure.is_interrupt);
    let next_turn_starts = next_turn_starts(spans, tree, turns);
    let mut call_count_by_turn = vec![0; turns.len()];
    for turn_index in calls.iter().filter_map(Call::turn_index) {
        call_count_by_turn[turn_index] += 1;
    }

    let mut skewed_spans = Vec::new();
    for call in calls {
        let Some(turn_index) = call.turn_index() else {
            continue;
        };
        let turn = &turns[turn_index];
        let turn_span = &spans[turn.span_index];
        if call.span_index.is_none() || !turn_span.has_real_times() {
            continue;
        }
        if let Some(shown_at) = call.result_shown_at
            && is_clearly_before(shown_at, turn_span.start)
        {
            // A model saw the result before the call was chosen, so a model's clock is wrong.
            skewed_spans.push(turn_span.id);
            continue;
        }

        let deadline = match call.result_shown_at.or(next_turn_starts[turn_index]) {
            // A call that waits for a person can run after later turns, so it has no deadline.
            Some(time) if !may_wait_for_person => time.max(turn_span.start),
            _ => u64::MAX,
        };
        let is_too_early = is_clearly_before(call.start, turn_span.start);
        let is_too_late = is_clearly_before(deadline, call.start);
        if !is_too_early && !is_too_late {
            continue;
        }

        let duration = call.end - call.start;
        let latest_start = deadline.saturating_sub(1);
        call.start = turn_span.end.min(latest_start).max(turn_span.start);
        call.end = call.start.saturating_add(duration).min(deadline);
        call.is_reordered = true;

        // Causes do not order the calls of one turn among themselves. And with no message history
        // to confirm the order, it may be the model's clock that is wrong.
        let has_siblings = call_count_by_turn[turn_index] > 1;
        let is_confirmed = call.result_shown_at.is_some() || was_shown_a_result(turn);
        if has_siblings || !is_confirmed {
            skewed_spans.push(call.id);
        }
    }
    skewed_spans
}

fn was_shown_a_result(turn: &ModelTurn<'_>) -> bool {
    let input = &turn.model.new_input_parts;
    input
        .iter()
        .any(|part| matches!(part, MessagePart::Result { .. }))
}

/// For each turn, the start of the next turn in the same agent's loop. It is `None` for the last
/// turn, and for a turn that overlaps the next one.
fn next_turn_starts(
    spans: &[SpanFacts<'_>],
    tree: &Tree<'_>,
    turns: &[ModelTurn<'_>],
) -> Vec<Option<u64>> {
    let mut next_starts = vec![None; turns.len()];
    let mut next_start_by_owner = HashMap::default();
    for (turn_index, turn) in turns.iter().enumerate().rev() {
        let span = &spans[turn.span_index];
        let owner = tree.nodes[turn.span_index].owner;
        let next_start = next_start_by_owner.insert(owner, span.start);
        next_starts[turn_index] = next_start.filter(|&start| start >= span.end);
    }
    next_starts
}

/// Moves each call that appears to end before the start of a call whose result it used. Only an
/// Untaken SDK records which results a call used.
fn move_after_consumed_results<'a>(calls: &mut [Call<'a>], arena: &'a Bump) {
    let records_use = calls
        .iter()
        .any(|call| call.sdk_attributes.has(attribute::CONSUMED));
    if !records_use {
        return;
    }
    let index_by_id: HashMap<SpanId, usize> = calls
        .iter()
        .enumerate()
        .map(|(index, call)| (call.id, index))
        .collect();

    for _ in 0..MAX_PASSES {
        let mut moved_any = false;
        for index in 0..calls.len() {
            let call = &calls[index];
            let consumed_ids = call.sdk_attributes.get(attribute::CONSUMED).json(arena);
            let end_of_later_sources = consumed_ids
                .items()
                .iter()
                .filter_map(|id| index_by_id.get(&id.span_id()?))
                .map(|&source_index| &calls[source_index])
                .filter(|source| source.start > call.end)
                .map(|source| source.end)
                .max();
            let Some(new_start) = end_of_later_sources else {
                continue;
            };

            let call = &mut calls[index];
            let duration = call.end - call.start;
            call.start = new_start;
            call.end = new_start.saturating_add(duration);
            call.is_reordered = true;
            moved_any = true;
        }
        if !moved_any {
            break;
        }
    }
}
