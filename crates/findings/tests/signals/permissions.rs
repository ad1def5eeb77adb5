//! Writes with no approval, and writes outside the plan.

use serde_json::{Value, json};
use untaken_findings::SignalKind::{UnapprovedWrite, UnplannedWrite};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, chat, event, own, own_run};

use crate::script::{check, check_run, done, in_order, order, orphan, recorded};

fn refund(plain: Value) -> Value {
    recorded("issue_refund", order("A-1042"), plain)
        .with(json!({ "untaken.result.status": "success" }))
}

fn approval(status: &str, order_id: &str) -> Value {
    let plain = json!({
        "approval.ref": "a1",
        "approval.status": status,
        "gen_ai.tool.name": "issue_refund",
        "gen_ai.tool.call.arguments": order(order_id),
    });
    own(2, 1, "approval", plain)
}

fn stock_refund_after(outcomes: &[&str]) -> Value {
    let mut events = Vec::new();
    for outcome in outcomes {
        let verdict = json!({
            "gen_ai.tool.name": "issue_refund",
            "gen_ai.tool.call.decision.outcome": outcome,
        });
        events.push(event("gen_ai.tool.call.decision", verdict)[0].clone());
    }
    done("issue_refund", order("A-1042")).set("events", events)
}

#[track_caller]
fn check_plan(plan: &[&str], steps: &[Value], expected: &[&str]) {
    let mut spans = in_order(steps);
    spans[0] = own_run(json!({ "plan": plan }));
    check_run(UnplannedWrite, &assemble(&spans), expected);
}

#[test]
fn a_write_that_needed_an_approval_and_has_no_grant_is_noticed() {
    let cases = [
        vec![refund(json!({ "policy.outcome": "approve" }))],
        vec![stock_refund_after(&["require_approval"])],
        vec![approval("requested", "A-1042"), refund(json!({}))],
        vec![
            approval("refused", "A-1042"),
            refund(json!({ "approval.ref": "a1" })),
        ],
        vec![
            approval("granted", "B-2000"),
            refund(json!({ "approval.ref": "a1" })),
        ],
    ];
    for steps in cases {
        check(UnapprovedWrite, &steps, &["issue_refund"]);
    }
}

#[test]
fn a_write_that_was_granted_or_never_ran_is_not_unapproved() {
    let needs_approval = json!({ "policy.outcome": "approve" });
    let skipped = json!({ "approval.status": "refused", "result.status": "skipped" });
    let cases = [
        vec![approval("granted", "A-1042"), refund(needs_approval)],
        vec![stock_refund_after(&["require_approval", "allow"])],
        vec![approval("refused", "B-2000"), refund(json!({}))],
        vec![recorded("issue_refund", order("A-1042"), skipped)],
        vec![refund(
            json!({ "policy.outcome": "approve", "policy.mode": "observe" }),
        )],
    ];
    for steps in cases {
        check(UnapprovedWrite, &steps, &[]);
    }
}

#[test]
fn an_approval_may_have_been_granted_in_an_earlier_run() {
    let referring = refund(json!({ "policy.outcome": "approve", "approval.ref": "a1" }));
    check(UnapprovedWrite, &[referring], &[]);

    let session = json!({ "gen_ai.conversation.id": "c1" });
    check(
        UnapprovedWrite,
        &[stock_refund_after(&["require_approval"]), chat(2, session)],
        &[],
    );
}

#[test]
fn a_write_is_not_judged_if_its_grant_may_be_missing() {
    check(
        UnapprovedWrite,
        &[orphan(), refund(json!({ "policy.outcome": "approve" }))],
        &[],
    );
}

#[test]
fn a_write_outside_the_plan_is_noticed() {
    let steps = [
        done("get_order", order("A-1042")),
        done("cancel_order", order("A-1042")),
    ];
    check_plan(&["get_order", "issue_refund"], &steps, &["cancel_order"]);
}

#[test]
fn an_unplanned_read_is_not_noticed() {
    let steps = [
        done("get_order", order("A-1042")),
        done("issue_refund", order("A-1042")),
    ];
    check_plan(&["issue_refund"], &steps, &[]);
}

#[test]
fn a_write_is_not_judged_without_a_whole_plan_of_tools() {
    let cancel = [done("cancel_order", order("A-1042"))];
    check_plan(&[], &cancel, &[]);
    check_plan(&["look up the order", "cancel it"], &cancel, &[]);

    let mut spans = in_order(&cancel);
    spans[0] = own_run(json!({ "plan": ["get_order"], "cut": ["untaken.plan"] }));
    check_run(UnplannedWrite, &assemble(&spans), &[]);
}
