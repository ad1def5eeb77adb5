//! Functions with which the app tells the SDK facts about the current run that the SDK cannot see
//! for itself. Outside a run they do nothing.

use opentelemetry::trace::SpanId;
use untaken_vocabulary::{SpanKind, Status};

use crate::context::current_run;
use crate::note::Note;
use crate::run_context::AgentState;

/// Sets the status that the current workflow ends with.
pub fn outcome(status: Status) {
    if let Some(run) = current_run() {
        run.progress().outcome = Some(status);
    }
}

/// Sets the turn of the agent's loop for the decisions that follow. Until this is first called,
/// each decision counts as a new turn.
pub fn iteration(number: u32) {
    if let Some(run) = current_run() {
        run.progress().set_iteration(number);
    }
}

/// Marks the next action as a recovery from the latest failure of `tool`.
pub fn recover(tool: &str) {
    if let Some(run) = current_run() {
        run.progress().recover_in_next_action(tool);
    }
}

/// Records that the agent uses the latest observation or successful action named `source`.
///
/// Inside a chooser or a tool, that decision or action is the consumer. Anywhere else, the next
/// decision or action is.
pub fn consume(source: &str) {
    let Some(run) = current_run() else {
        return;
    };
    let Some(result_span) = find_latest_result(&run.agent, source) else {
        return;
    };
    if matches!(run.frame.kind, SpanKind::Decision | SpanKind::Action) {
        // A result that is consumed twice is listed once, at its later position.
        let mut consumed = run.frame.consumed.lock();
        consumed.retain(|&span_id| span_id != result_span);
        consumed.push(result_span);
    } else {
        run.progress().consume_in_next_step(result_span);
    }
}

/// Looks for a result in this agent first, and then in the agents that called it.
fn find_latest_result(agent: &AgentState, source: &str) -> Option<SpanId> {
    agent
        .self_and_callers()
        .find_map(|agent| agent.progress.lock().latest_result(source))
}

/// Adds details to the record of the current tool call. Outside a tool's code it does nothing.
pub fn annotate(change: impl FnOnce(&mut Note)) {
    let Some(run) = current_run() else {
        return;
    };
    if run.frame.kind != SpanKind::Action {
        return;
    }
    // `change` may call back into the SDK, so it works on a copy while the lock is free.
    let mut note = run.frame.note.lock().clone();
    change(&mut note);
    *run.frame.note.lock() = note;
}
