//! Calls that only the history in a model's input shows.

use serde_json::{Value, json};
use untaken_assembly::append_late_spans;
use untaken_testkit::import::assemble;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, span, tool};

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

fn request(id: &str, name: &str, arguments: Value) -> Value {
    let call = json!({ "id": id, "function": { "name": name, "arguments": arguments } });
    json!({ "role": "assistant", "tool_calls": [call] })
}

fn result(id: &str, content: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": content })
}

/// The last model call of a conversation's second turn.
fn last_chat(number: u64) -> Value {
    let history = json!([
        user("Cancel my newsletter"),
        request("call_0", "cancel_newsletter", json!({})),
        result("call_0", "Done"),
        user("Refund ORD-5521"),
        request("call_1", "get_order", json!({ "order": "ORD-5521" })),
        result("call_1", r#"{"charge":"ch_88213"}"#),
        request("call_2", "issue_refund", json!({ "charge": "ch_88213" })),
        result("call_2", "Error: the card has expired"),
    ]);
    chat(number, json!({ "gen_ai.input.messages": history }))
}

const SECOND_TURN: [&str; 2] = ["call_1 get_order success", "call_2 issue_refund failed"];

#[track_caller]
fn check_actions(spans: &[Value], expected: &[&str]) {
    assert_eq!(
        select(assemble(spans).actions, "call_id, name, status"),
        expected
    );
}

#[test]
fn the_last_history_shows_what_earlier_model_calls_asked_for() {
    let spans = [
        agent(),
        chat(2, json!({})),
        chat(3, json!({})),
        last_chat(4),
    ];
    check_actions(&spans, &SECOND_TURN);
    let influences = assemble(&spans).influences;
    assert_eq!(
        select(influences, "argument, source"),
        ["order user", "charge action"]
    );
}

#[test]
fn the_history_of_the_only_model_call_counts_if_the_trace_had_time_for_it() {
    let spans = [agent(), last_chat(400)];
    check_actions(&spans, &SECOND_TURN);
    let influences = assemble(&spans).influences;
    assert_eq!(
        select(influences, "argument, source"),
        ["order user", "charge action"]
    );
}

#[test]
fn a_history_that_the_trace_began_with_is_that_of_other_traces() {
    check_actions(&[agent(), last_chat(2)], &[]);
}

#[test]
fn a_call_that_also_has_a_span_counts_once() {
    let lookup = tool(3, "get_order", json!({ "order": "ORD-5521" }), json!({}));
    let spans = [
        agent(),
        chat(2, json!({})),
        lookup,
        chat(4, json!({})),
        last_chat(5),
    ];
    check_actions(&spans, &SECOND_TURN);
}

#[test]
fn a_resumed_run_does_not_repeat_the_calls_from_before_its_pause() {
    let refund = tool(200, "issue_refund", json!({}), json!("ok"));
    let refund = refund.with(json!({ "gen_ai.tool.call.id": "call_2" }));
    check_actions(
        &[agent(), refund, last_chat(400)],
        &["call_2 issue_refund success"],
    );
}

#[test]
fn results_without_ids_answer_the_requests_in_order() {
    let replies = [
        request("call_1", "get_order", json!({})),
        request("call_2", "send_email", json!({})),
    ];
    let results = json!([
        { "role": "tool", "content": "From an earlier trace" },
        { "role": "tool", "content": "Shipped" },
        { "role": "tool", "content": "Error: no such mailbox" },
    ]);
    let spans = [
        chat(2, json!({ "gen_ai.output.messages": replies })),
        chat(3, json!({ "gen_ai.input.messages": results })),
    ];
    check_actions(
        &spans,
        &["call_1 get_order success", "call_2 send_email failed"],
    );
}

#[test]
fn a_span_with_a_model_and_messages_is_a_model_call_whatever_its_operation() {
    let plain = json!({
        "gen_ai.operation.name": "converse",
        "gen_ai.request.model": "m-1",
        "gen_ai.output.messages": [request("call_1", "get_order", json!({}))],
    });
    check_actions(&[span(1, 0, "ask", plain)], &["call_1 get_order unknown"]);
}

#[test]
fn a_failed_call_that_a_late_history_repeats_is_counted_once() {
    let stored = assemble(&[agent(), last_chat(400)]);
    let late = assemble(&[agent(), last_chat(500)]);
    assert_eq!(late.overview.failed_actions, 1);

    let overview = append_late_spans(stored, late, &Default::default()).overview;
    assert_eq!([overview.actions, overview.failed_actions], [2, 1]);
}
