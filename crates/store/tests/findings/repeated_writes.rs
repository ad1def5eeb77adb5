//! The same write in two runs of a conversation.

use serde_json::json;
use untaken_findings::{Rank, SignalKind};
use untaken_testkit::spans::{Span, span, tool};

use crate::script::{Script, run};
use crate::shop::Shop;

fn refund(number: u64) -> Script {
    run(number).session("s1").call("issue_refund", 5)
}

/// The runs arrive one at a time in either order, and then all together.
#[track_caller]
fn check_kind(kind: SignalKind, runs: &[Script], expected: &[u64]) {
    let forwards = Shop::new();
    let backwards = Shop::new();
    for (early, late) in runs.iter().zip(runs.iter().rev()) {
        forwards.send([early.clone()]);
        backwards.send([late.clone()]);
    }
    for shop in [forwards, backwards, Shop::with_runs(runs.to_vec())] {
        assert_eq!(shop.runs_with(kind), expected);
    }
}

#[track_caller]
fn check(runs: &[Script], expected: &[u64]) {
    check_kind(SignalKind::RepeatedWrite, runs, expected);
}

#[test]
fn each_later_run_that_repeats_a_write_has_the_signal() {
    check(&[refund(1), refund(2), refund(3)], &[2, 3]);

    let finding = Shop::with_runs([refund(1), refund(2)]).only_finding();
    assert_eq!(
        finding.title,
        "clerk: issue_refund ran twice with the same arguments"
    );
    assert_eq!(finding.rank, Rank::High);
}

#[test]
fn other_arguments_or_another_conversation_are_no_repeat() {
    let other_amount = run(2).session("s1").call("issue_refund", 6);
    let other_session = run(3).session("s2").call("issue_refund", 5);
    let no_session = |number| run(number).call("issue_refund", 5);
    check(
        &[
            refund(1),
            other_amount,
            other_session,
            no_session(4),
            no_session(5),
        ],
        &[],
    );
}

#[test]
fn a_write_that_was_undone_may_be_made_again() {
    let turn = |number, tool| run(number).session("s1").call(tool, 5);
    check(
        &[
            turn(1, "book_room"),
            turn(2, "cancel_room"),
            turn(3, "book_room"),
        ],
        &[],
    );
}

#[test]
fn a_failed_write_may_be_made_again() {
    let arguments = json!({ "amount": 5 });
    let failed = run(1)
        .session("s1")
        .step(|number| tool(number, "issue_refund", arguments, json!("no")).failing("invalid"));
    check(&[failed, refund(2)], &[]);
}

#[test]
fn a_call_id_that_a_provider_uses_again_hides_no_repeat() {
    let same_id = |number| refund(number).with(json!({ "gen_ai.tool.call.id": "call_0" }));
    check(&[same_id(1), same_id(2)], &[2]);
}

#[test]
fn a_write_whose_arguments_were_not_captured_is_not_compared() {
    let plain =
        json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "issue_refund" });
    let hidden = |number| {
        let span = |step| untaken_testkit::spans::span(step, 1, "execute_tool", plain.clone());
        run(number).session("s1").step(span)
    };
    check(&[hidden(1), hidden(2)], &[]);
}

#[test]
fn a_run_that_repeats_a_write_by_itself_too_is_counted_once() {
    let shop = Shop::with_runs([refund(1), refund(2).call("issue_refund", 5)]);
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [2]);

    shop.erase(1);
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [2]);
}

#[test]
fn erasing_the_first_write_makes_the_second_the_first() {
    let shop = Shop::with_runs([refund(1), refund(2), refund(3)]);
    shop.erase(1);
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [3]);
}

fn failed_refund(number: u64, error: &str) -> Script {
    let arguments = json!({ "amount": 5 });
    run(number)
        .session("s1")
        .step(|step| tool(step, "issue_refund", arguments, json!(error)).failing(error))
}

fn keyed_refund(number: u64, key: &str) -> Script {
    let arguments = json!({ "amount": 5, "idempotency_key": key });
    run(number)
        .session("s1")
        .step(|step| tool(step, "issue_refund", arguments, json!("done")))
}

#[test]
fn a_write_in_doubt_that_a_later_run_sends_again_is_a_blind_retry() {
    let runs = [failed_refund(1, "timed out"), refund(2), refund(3)];
    check_kind(SignalKind::RetryAfterUnknown, &runs, &[2]);
    check(&runs, &[3]);

    let shop = Shop::with_runs(runs);
    shop.erase(1);
    assert!(shop.runs_with(SignalKind::RetryAfterUnknown).is_empty());
}

#[test]
fn a_later_retry_is_not_blind_after_a_certain_failure_a_read_or_a_gap() {
    let doubt = || failed_refund(1, "timed out");
    let checked_refund = run(2)
        .session("s1")
        .call("list_refunds", 5)
        .call("issue_refund", 5);
    let with_gap = |script: Script| script.step(|step| span(step, 999, "query", json!({})));
    let pairs = [
        [failed_refund(1, "rate limit exceeded"), refund(2)],
        [doubt().call("list_refunds", 5), refund(2)],
        [doubt(), checked_refund],
        [with_gap(doubt()), refund(2)],
        [doubt(), with_gap(refund(2))],
    ];
    for runs in pairs {
        check_kind(SignalKind::RetryAfterUnknown, &runs, &[]);
    }
}

#[test]
fn only_an_equal_key_makes_a_later_write_harmless() {
    check(&[keyed_refund(1, "k-1"), keyed_refund(2, "k-2")], &[2]);
    check(&[keyed_refund(1, "k-1"), keyed_refund(2, "k-1")], &[]);
}
