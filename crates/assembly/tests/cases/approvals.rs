//! An approval covers only what it was given for. In each case, a refund needs one, and a lead
//! grants one for a refund of 50.

use serde_json::{Value, json};
use untaken_model::GapKind;
use untaken_testkit::import::assemble;
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, own, own_run};
use untaken_wording::Story;

fn refund_of(amount: u64) -> Value {
    json!({ "gen_ai.tool.name": "issue_refund", "gen_ai.tool.call.arguments": { "amount": amount } })
}

fn answer(number: u64, status: &str) -> Value {
    let plain = json!({ "approval.ref": "a1", "approval.status": status });
    own(number, 1, "approval", plain).with(refund_of(50))
}

fn grant(number: u64) -> Value {
    answer(number, "granted").with(json!({ "untaken.approval.approver": "role:lead" }))
}

/// The refund is span 5, so answers with lower numbers come before it.
fn refund(amount: u64) -> Value {
    let plain = json!({ "policy.outcome": "approve", "effect": "reversible" });
    own(5, 1, "action", plain).with(refund_of(amount))
}

fn refund_citing_approval(amount: u64) -> Value {
    refund(amount).with(json!({ "untaken.approval.ref": "a1" }))
}

enum Expected {
    Granted,
    Expired,
    /// No approval covers the refund. If the refund cites one, a gap says why that does not count.
    Unapproved {
        mismatch: Option<&'static str>,
    },
}

#[track_caller]
fn check(steps: &[Value], expected: Expected) {
    let run = assemble(&[&[own_run(json!({}))], steps].concat());

    let (approval, mismatch) = match expected {
        Expected::Granted => ("granted role:lead", None),
        Expected::Expired => ("expired role:lead", None),
        Expected::Unapproved { mismatch } => ("- -", mismatch),
    };
    assert_eq!(
        select(&run.actions, "approval_status, approver"),
        [approval]
    );
    let mismatches = run
        .gaps
        .iter()
        .filter(|gap| gap.kind == GapKind::ApprovalMismatch);
    assert_eq!(select(mismatches, "detail"), mismatch.as_slice());

    // The refund is reversible, so only a granted approval makes it the point of commitment.
    let is_granted = matches!(expected, Expected::Granted);
    assert_eq!(run.overview.commitment_span_id.is_some(), is_granted);
    let permissions = Story::new(&run).describe_permissions();
    let warns = permissions.contains("needed an approval and ran with none granted");
    assert_eq!(warns, !is_granted, "{permissions}");
}

#[test]
fn an_approval_that_expires_after_the_action_covers_it() {
    check(
        &[grant(2), refund_citing_approval(50), answer(9, "expired")],
        Expected::Granted,
    );
}

#[test]
fn an_approval_covers_an_action_with_its_arguments_that_does_not_cite_it() {
    check(&[grant(2), refund(50)], Expected::Granted);
}

#[test]
fn an_approval_that_expired_before_the_action_does_not_cover_it() {
    let refund = refund_citing_approval(50).with(json!({ "untaken.result.status": "success" }));
    check(&[grant(2), answer(3, "expired"), refund], Expected::Expired);
}

#[test]
fn citing_an_approval_for_other_arguments_is_a_mismatch() {
    let mismatch = Some("it is for other arguments");
    check(
        &[grant(2), refund_citing_approval(9000)],
        Expected::Unapproved { mismatch },
    );
}

#[test]
fn an_approval_for_other_arguments_is_not_joined_to_the_action() {
    check(
        &[grant(2), refund(9000)],
        Expected::Unapproved { mismatch: None },
    );
}

#[test]
fn citing_an_approval_that_came_too_late_is_a_mismatch() {
    let mismatch = Some("it was given after the action had ended");
    check(
        &[refund_citing_approval(50), grant(9)],
        Expected::Unapproved { mismatch },
    );
}
