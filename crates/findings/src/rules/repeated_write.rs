//! The same write took effect twice.
//!
//! A write that should be made only once counts whatever came between, unless it was undone. Any
//! other write counts only if nothing between could have changed what it set.

use foldhash::HashMap;
use untaken_gate::action_status::{has_run, may_write};
use untaken_model::{Action, Effect, Run, Text};

use crate::calls::{CallKey, HiddenContent, count_possible_repeats, may_lack_steps};
use crate::signal::{Signal, SignalKind};
use crate::tool_name::ToolName;
use crate::writes::{effective_writes, is_effective_write, is_once_only, share_idempotency_key};

/// `book_room` and `cancel_room` differ only in `removes`, and each undoes the other.
#[derive(PartialEq, Eq, Hash)]
struct Change {
    noun: Text,
    removes: bool,
}

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    if count_possible_repeats(effective_writes(run)) == 0 {
        return;
    }
    let hidden = HiddenContent::of(run);
    let has_every_step = !may_lack_steps(run);
    let mut latest_by_call: HashMap<CallKey<'_>, &Action> = HashMap::default();
    let mut position_by_change: HashMap<Change, i64> = HashMap::default();
    let mut position_of_last_write = None;

    for action in &run.actions {
        if !may_write(action) || !has_run(action) {
            continue;
        }
        let position_of_previous_write = position_of_last_write.replace(action.position);
        if !is_effective_write(action) {
            continue;
        }
        let ToolName {
            noun,
            removes,
            chats,
            ..
        } = ToolName::read(&action.name);
        let opposite = Change {
            noun: noun.clone(),
            removes: !removes,
        };
        position_by_change.insert(Change { noun, removes }, action.position);

        if hidden.includes(action.span_id) {
            continue;
        }
        let Some(earlier) =
            CallKey::of(action).and_then(|call| latest_by_call.insert(call, action))
        else {
            continue;
        };
        let is_repeat = if is_once_only(action) {
            position_by_change.get(&opposite) < Some(&earlier.position)
        } else {
            has_every_step && position_of_previous_write == Some(earlier.position)
        };
        if is_repeat && !was_carried_out_once(earlier, action) {
            let mut signal = Signal::on_action(SignalKind::RepeatedWrite, action, None);
            // A message cannot be taken back, but saying a thing twice does little harm.
            if chats {
                signal.effect = Effect::Reversible;
            }
            signals.push(signal);
        }
    }
}

pub(super) fn was_carried_out_once(earlier: &Action, later: &Action) -> bool {
    let is_same_mutation = later.mutation_id.is_some() && later.mutation_id == earlier.mutation_id;
    is_same_mutation || share_idempotency_key(earlier, later)
}
