//! A tool whose effect is unknown succeeded twice with the same arguments, and answered as a write
//! does: with a new record's id, or with a bare acknowledgement. A read answers with data.

use foldhash::HashMap;
use untaken_gate::action_status::{has_run, has_success_status, may_write};
use untaken_model::{Action, ActionKind, Effect, Run, Text};

use super::repeated_write::was_carried_out_once;
use crate::calls::{CallKey, HiddenContent, count_possible_repeats, may_lack_steps};
use crate::signal::{Signal, SignalKind, Subject};
use crate::tool_name::ToolName;
use crate::writes::has_arguments;

#[rustfmt::skip]
const ACKNOWLEDGEMENTS: &[&str] = &[
    r#"{"ok":true}"#, r#"{"success":true}"#, r#"{"status":"ok"}"#, r#"{"status":"success"}"#,
];
/// A read gets a new id of these kinds too.
const KINDS_OF_CALLS: &[&str] = &[
    "call",
    "correlation",
    "query",
    "req",
    "request",
    "span",
    "trace",
];
/// An SDK may list any number of entities, and two lists are compared pair by pair.
const MAX_ENTITIES: usize = 32;

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let candidates = run.actions.iter().filter(|action| is_candidate(action));
    if count_possible_repeats(candidates) == 0 || may_lack_steps(run) {
        return;
    }
    let hidden = HiddenContent::of(run);
    let mut latest_by_call: HashMap<CallKey<'_>, &Action> = HashMap::default();
    let mut position_of_last_write = None;

    for action in run
        .actions
        .iter()
        .filter(|action| may_write(action) && has_run(action))
    {
        let position_of_previous_write = position_of_last_write.replace(action.position);
        if !is_candidate(action) || hidden.includes(action.span_id) {
            continue;
        }
        let Some(earlier) =
            CallKey::of(action).and_then(|call| latest_by_call.insert(call, action))
        else {
            continue;
        };
        // Nothing says which tool would undo this one, so any write in between may have.
        if position_of_previous_write == Some(earlier.position)
            && answered_as_write(earlier, action)
            && !was_carried_out_once(earlier, action)
        {
            let detail = Some(Subject::MAY_BE_A_WRITE);
            signals.push(Signal::on_action(SignalKind::RepeatedWrite, action, detail));
        }
    }
}

fn is_candidate(action: &Action) -> bool {
    action.effect == Effect::Unknown
        && action.kind == ActionKind::Tool
        && has_success_status(action)
}

fn answered_as_write(earlier: &Action, later: &Action) -> bool {
    let name = ToolName::read(&later.name);
    if name.waits || name.advances || name.chats || !has_arguments(later) {
        return false;
    }
    let acknowledges_record =
        !later.entities.is_empty() && is_acknowledged(earlier) && is_acknowledged(later);
    acknowledges_record || later.mutation_id.is_some() || names_new_record(earlier, later)
}

fn is_acknowledged(action: &Action) -> bool {
    let result = action.result_summary.as_deref();
    result.is_some_and(|result| ACKNOWLEDGEMENTS.contains(&result))
}

/// True if each result names another record of one kind, as `credit:CR-1` and `credit:CR-2` do.
fn names_new_record(earlier: &Action, later: &Action) -> bool {
    kinds_only_in(&later.entities, &earlier.entities).any(|kind| {
        !KINDS_OF_CALLS.contains(&kind)
            && kinds_only_in(&earlier.entities, &later.entities).any(|other| other == kind)
    })
}

fn kinds_only_in<'r>(entities: &'r [Text], others: &'r [Text]) -> impl Iterator<Item = &'r str> {
    let first = entities.iter().take(MAX_ENTITIES);
    first
        .filter(|entity| !others.contains(entity))
        .filter_map(|entity| entity.split(':').next())
}
