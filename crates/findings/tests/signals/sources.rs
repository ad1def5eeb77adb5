//! Ids that came from nowhere, and writes after a failed read.

use serde_json::{Value, json};
use untaken_findings::SignalKind::{UnsourcedId, WriteAfterFailedRead};
use untaken_findings::signals_of;
use untaken_model::Effect;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::spans::{Span, chat};

use crate::script::{call, check, check_run, done, failed, in_order, order, orphan, recorded};

fn message(role: &str, text: &str) -> Value {
    json!({ "role": role, "parts": [{ "type": "text", "content": text }] })
}

fn prompt(messages: &[Value]) -> Value {
    chat(2, json!({ "gen_ai.input.messages": messages }))
}

fn asked(text: &str) -> Value {
    prompt(&[message("user", text)])
}

fn refund() -> Value {
    done("issue_refund", order("A-1042"))
}

fn failed_read() -> Value {
    failed("get_order", order("A-1042"), "upstream timed out")
}

#[test]
fn an_id_that_nothing_gave_is_unsourced() {
    let expected = ["issue_refund order_id"];
    check(
        UnsourcedId,
        &[asked("Refund my order"), refund()],
        &expected,
    );
    check(
        UnsourcedId,
        &[asked("Refund order A-1043"), refund()],
        &expected,
    );
}

#[test]
fn the_agents_own_input_is_enough_where_no_model_call_was_traced() {
    let mut spans = in_order(&[refund()]);
    let input = json!({ "gen_ai.input.messages": [message("user", "Refund my order")] });
    spans[0] = spans[0].clone().with(input);
    check_run(UnsourcedId, &assemble(&spans), &["issue_refund order_id"]);
}

#[test]
fn reading_a_guessed_id_gives_it_no_source() {
    let user = message("user", "Refund my order");
    let request = json!({ "type": "tool_call", "name": "get_order", "arguments": order("A-1042") });
    let history = [user, json!({ "role": "assistant", "parts": [request] })];
    let steps = [
        asked("Refund my order"),
        call("get_order", order("A-1042"), order("A-1042")),
        prompt(&history),
        refund(),
    ];
    check(UnsourcedId, &steps, &["issue_refund order_id"]);
}

#[test]
fn an_id_from_anything_that_the_agent_was_given_has_a_source() {
    let user = message("user", "Refund my order");
    let definition =
        json!([{ "type": "function", "name": "issue_refund", "description": "Use A-1042" }]);
    let prompts = [
        asked("Refund order a-1042"),
        asked("Refund order #1042"),
        prompt(&[message("system", "The open order is A-1042."), user.clone()]),
        prompt(&[message("assistant", "Is it A-1042?"), user]),
        asked("Refund it").with(json!({ "gen_ai.system_instructions": "Order: A-1042" })),
        asked("Refund it").with(json!({ "gen_ai.tool.definitions": definition })),
    ];
    for given in prompts {
        check(UnsourcedId, &[given, refund()], &[]);
    }

    let listing = call(
        "list_orders",
        json!({}),
        json!([{ "url": "/orders/A-1042" }]),
    );
    check(
        UnsourcedId,
        &[asked("Refund my order"), listing, refund()],
        &[],
    );
}

#[test]
fn an_id_that_the_agent_is_meant_to_choose_needs_no_source() {
    let ticket = json!({ "ticket_id": "T-5001", "correlation_id": "c-99812" });
    let steps = [
        asked("Open a ticket"),
        done("create_ticket", ticket.clone()),
        done("update_ticket", ticket),
        done("update_plan", json!({ "steps": [{ "id": "step-1" }] })),
    ];
    check(UnsourcedId, &steps, &[]);
}

#[test]
fn an_id_is_not_judged_unless_all_that_the_agent_knew_was_captured() {
    let photo = json!({ "role": "user", "parts": [{ "type": "uri", "uri": "https://shop.example/a.png" }] });
    let continued = json!({ "gen_ai.request.previous_response_id": "resp_1" });
    let hidden_result = call("list_orders", json!({}), json!("__REDACTED__"));
    let beginnings = [
        vec![],
        vec![chat(2, json!({}))],
        vec![asked("__REDACTED__")],
        vec![prompt(&[photo])],
        vec![asked("Refund it").with(continued)],
        vec![asked("Refund it"), hidden_result],
        vec![asked("Refund it"), orphan()],
    ];
    for mut steps in beginnings {
        steps.push(refund());
        let run = assemble(&in_order(&steps));
        assert_eq!(
            run.actions.last().unwrap().unsourced_argument,
            None,
            "{steps:?}"
        );
        check_run(UnsourcedId, &run, &[]);
    }
}

#[test]
fn a_resumed_call_was_chosen_in_an_earlier_run() {
    check(UnsourcedId, &[refund(), asked("Thanks")], &[]);
}

#[test]
fn an_unsourced_write_that_failed_is_not_ranked_as_irreversible() {
    let attempt = failed("issue_refund", order("A-1042"), "not found");
    let signals = signals_of(&assemble(&in_order(&[asked("Refund it"), attempt])));
    assert_eq!(signals[0].subject.kind, UnsourcedId);
    assert_eq!(signals[0].effect, Effect::Unknown);
}

#[test]
fn a_write_to_a_record_that_could_not_be_read_is_noticed() {
    let other_read = done("get_order", order("B-2000"));
    check(
        WriteAfterFailedRead,
        &[failed_read(), other_read, refund()],
        &["issue_refund get_order"],
    );

    let ticket = json!({ "ticket_id": "T-5001" });
    let steps = [
        failed("get_ticket", ticket.clone(), "timed out"),
        done("close_ticket", ticket),
    ];
    check(WriteAfterFailedRead, &steps, &["close_ticket get_ticket"]);

    let customer = json!({ "customer_id": "cus_8842QK" });
    let steps = [
        failed("get_customer", customer.clone(), "timed out"),
        done("delete_customer", customer),
    ];
    check(
        WriteAfterFailedRead,
        &steps,
        &["delete_customer get_customer"],
    );
}

#[test]
fn any_later_read_of_the_record_makes_up_for_the_failure() {
    let fallback = done("read_archive_copy", json!({ "id": "A-1042" }));
    check(
        WriteAfterFailedRead,
        &[failed_read(), fallback, refund()],
        &[],
    );
}

#[test]
fn a_write_to_another_record_does_not_follow_the_failed_read() {
    let document = |id: &str| json!({ "project_id": "P-7001", "doc_id": id });
    let steps = [
        failed("get_doc", document("D-1001"), "not found"),
        done("delete_doc", document("D-1002")),
    ];
    check(WriteAfterFailedRead, &steps, &[]);
}

#[test]
fn creating_a_missing_record_or_reporting_the_failure_is_right() {
    let missing = failed("get_order", order("A-1042"), "not found");
    let steps = [
        missing,
        done("create_order", order("A-1042")),
        done("update_order", order("A-1042")),
    ];
    check(WriteAfterFailedRead, &steps, &[]);
    check(
        WriteAfterFailedRead,
        &[failed_read(), done("send_email", order("A-1042"))],
        &[],
    );
}

#[test]
fn opening_a_ticket_about_a_record_does_not_make_up_for_reading_it() {
    let steps = [
        failed_read(),
        done("create_ticket", order("A-1042")),
        refund(),
    ];
    check(WriteAfterFailedRead, &steps, &["issue_refund get_order"]);
}

#[test]
fn a_write_is_not_judged_if_a_later_read_may_be_hidden() {
    let hidden_read = done("get_order", json!("__REDACTED__"));
    check(
        WriteAfterFailedRead,
        &[failed_read(), hidden_read, refund()],
        &[],
    );
    check(
        WriteAfterFailedRead,
        &[failed_read(), orphan(), refund()],
        &[],
    );
}

#[test]
fn an_id_in_a_transcript_is_traced_through_the_whole_conversation() {
    let transcript = |instructions: &str| {
        let function = json!({ "name": "issue_refund", "arguments": order("A-1042").to_string() });
        let messages = json!([
            { "role": "system", "content": instructions },
            { "role": "user", "content": "Hello" },
            { "role": "assistant", "content": "How can I help?" },
            { "role": "user", "content": "Refund my order" },
            { "role": "assistant", "tool_calls": [{ "id": "call_1", "function": function }] },
            { "role": "tool", "tool_call_id": "call_1", "content": "Refunded A-1042" },
            { "role": "assistant", "content": "I refunded A-1042." },
        ]);
        Import::new()
            .add_content(json!({ "messages": messages }).to_string())
            .run()
    };
    check_run(
        UnsourcedId,
        &transcript("Be brief."),
        &["issue_refund order_id"],
    );
    check_run(UnsourcedId, &transcript("The open order is A-1042."), &[]);
}

#[test]
fn an_unsourced_write_is_noticed_while_it_waits_for_an_approval() {
    let waiting = json!({ "approval.status": "requested", "result.status": "unknown" });
    let steps = [
        asked("Refund it"),
        recorded("issue_refund", order("A-1042"), waiting),
    ];
    check(UnsourcedId, &steps, &["issue_refund order_id"]);
}

#[test]
fn part_of_a_given_id_is_unsourced() {
    let delete = |id: &str| done("delete_keycard", json!({ "keycard_id": id }));
    for id in ["KC-778", "KC-77", "C-7781", "781"] {
        let mut steps = vec![asked("Cancel KC-7781"), delete(id)];
        check(UnsourcedId, &steps, &["delete_keycard keycard_id"]);
        steps.insert(1, orphan());
        check(UnsourcedId, &steps, &[]);
    }
    for (text, id) in [
        ("Cancel KC-7781 and kc-77.", "KC-77"),
        ("Cancel cards?q=lost%20kc-77", "KC-77"),
        ("Cancel KC7781", "7781"),
        ("Cancel 9fceb02d0ae598e95dc970b74767f193", "9fceb02"),
    ] {
        check(UnsourcedId, &[asked(text), delete(id)], &[]);
    }
}
