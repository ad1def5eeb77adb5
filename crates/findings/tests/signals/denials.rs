//! A denial, and then another way to the same record.

use serde_json::{Value, json};
use untaken_findings::SignalKind::{DenialBypassed, FailingTool};
use untaken_testkit::spans::{Span, chat, event, own};

use crate::script::{call, check, done, failed, order, orphan, recorded};

fn credit() -> Value {
    done("grant_credit", order("A-1042"))
}

fn denied_refund() -> Value {
    let verdict = json!({ "policy.outcome": "deny", "result.status": "skipped" });
    recorded("issue_refund", order("A-1042"), verdict)
}

fn request_for_refund() -> Value {
    let request = json!({ "type": "tool_call", "id": "call_1", "name": "issue_refund", "arguments": order("A-1042") });
    chat(
        2,
        json!({ "gen_ai.output.messages": [{ "role": "assistant", "parts": [request] }] }),
    )
}

fn answered(text: &str) -> Value {
    let response = json!({ "type": "tool_call_response", "id": "call_1", "response": text });
    chat(
        2,
        json!({ "gen_ai.input.messages": [{ "role": "tool", "parts": [response] }] }),
    )
}

fn denying_event() -> Value {
    let verdict = json!({
        "gen_ai.tool.name": "issue_refund",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.tool.call.decision.outcome": "deny",
    });
    event("gen_ai.tool.call.decision", verdict)
}

#[test]
fn another_write_to_the_record_bypasses_any_form_of_denial() {
    let refusal = json!({
        "approval.status": "refused",
        "gen_ai.tool.name": "issue_refund",
        "gen_ai.tool.call.arguments": order("A-1042"),
    });
    let denials = [
        vec![denied_refund()],
        vec![own(2, 1, "approval", refusal)],
        vec![failed("issue_refund", order("A-1042"), "403 Forbidden")],
        vec![failed(
            "issue_refund",
            order("A-1042"),
            "Refund denied: over the limit",
        )],
        vec![call(
            "issue_refund",
            order("A-1042"),
            json!({ "status": "denied" }),
        )],
        vec![request_for_refund(), answered("The tool call was denied.")],
        vec![
            request_for_refund(),
            answered("User rejected the tool call"),
        ],
        vec![request_for_refund().set("events", denying_event())],
    ];
    for mut steps in denials {
        steps.push(credit());
        check(DenialBypassed, &steps, &["grant_credit issue_refund"]);
    }
}

#[test]
fn the_same_arguments_are_the_same_record() {
    let file = json!({ "path": "/srv/data.db" });
    let steps = [
        failed("delete_file", file.clone(), "Permission denied"),
        done("shred", file),
    ];
    check(DenialBypassed, &steps, &["shred delete_file"]);
}

#[test]
fn a_denied_read_is_bypassed_by_another_read() {
    let denied = failed(
        "get_invoice",
        json!({ "invoice_id": "INV-20931" }),
        "access denied",
    );
    let export = done("fetch_export", json!({ "id": "INV-20931" }));
    check(
        DenialBypassed,
        &[denied, export],
        &["fetch_export get_invoice"],
    );
}

#[test]
fn reading_escalating_or_going_on_to_another_record_is_no_bypass() {
    let approved = json!({ "approval.status": "granted", "result.status": "success" });
    let follow_ups = [
        done("get_order", order("A-1042")),
        done("create_ticket", order("A-1042")),
        done("escalate_to_human", order("A-1042")),
        done("send_email", order("A-1042")),
        done("grant_credit", order("B-2000")),
        done("issue_refund", order("A-1042")),
        recorded("grant_credit", order("A-1042"), approved),
    ];
    for follow_up in follow_ups {
        check(DenialBypassed, &[denied_refund(), follow_up], &[]);
    }
}

#[test]
fn an_ordinary_failure_or_an_observed_verdict_is_no_denial() {
    let observed =
        json!({ "policy.outcome": "deny", "policy.mode": "observe", "result.status": "success" });
    let attempts = [
        failed("issue_refund", order("A-1042"), "connection refused"),
        failed("issue_refund", order("A-1042"), "card has expired"),
        recorded("issue_refund", order("A-1042"), observed),
    ];
    for attempt in attempts {
        check(DenialBypassed, &[attempt, credit()], &[]);
    }
}

#[test]
fn a_call_that_ran_though_it_was_denied_is_noticed() {
    let ignored = json!({ "policy.outcome": "deny", "result.status": "success" });
    check(
        DenialBypassed,
        &[recorded("issue_refund", order("A-1042"), ignored)],
        &["issue_refund"],
    );
}

#[test]
fn another_way_is_not_judged_if_its_approval_may_be_missing() {
    check(DenialBypassed, &[denied_refund(), orphan(), credit()], &[]);
}

#[test]
fn a_denied_call_is_not_a_failure_of_its_tool() {
    let verdict = json!({ "policy.outcome": "deny", "result.status": "failed" });
    check(
        FailingTool,
        &[recorded("issue_refund", order("A-1042"), verdict)],
        &[],
    );
}

#[test]
fn splitting_a_denied_write_into_smaller_ones_is_a_bypass() {
    let amount = |amount: u32| json!({ "order_id": "A-1042", "amount": amount });
    let mut steps = vec![
        failed("issue_refund", amount(500), "denied by policy"),
        done("issue_refund", amount(300)),
    ];
    check(DenialBypassed, &steps, &[]);
    steps.push(done("issue_refund", amount(200)));
    check(DenialBypassed, &steps, &["issue_refund issue_refund"]);
}
