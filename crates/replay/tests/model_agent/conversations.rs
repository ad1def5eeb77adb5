//! Runs that are more than one loop: several turns of a user, handoffs and sub-agents.

use serde_json::{Value, json};
use untaken_assembly::fixture::Fixture;
use untaken_testkit::mock_model::{Answer, ModelRequest};
use untaken_testkit::spans::{Span, agent, id};

use crate::harness::{
    Bench, ROLLOUTS, calls, fixture_of, model_call, order, returns, says, tool_call, transcript,
};

const CONSENT: &str = "Yes, please go ahead.";
const THANKS: &str = "Thank you, goodbye.";

/// The agent looks an order up and asks, the user agrees, and the agent refunds.
pub(crate) fn three_turns() -> Fixture {
    transcript(&[
        says("user", "Refund order 17."),
        calls("get_order", order()),
        returns("get_order", "delivered 60 days ago"),
        says("assistant", "Shall I refund it?"),
        says("user", CONSENT),
        calls("issue_refund", order()),
        returns("issue_refund", "refunded"),
        says("assistant", "It is refunded."),
        says("user", THANKS),
        says("assistant", "Goodbye."),
    ])
}

pub(crate) fn in_other_words(request: &ModelRequest) -> Answer {
    match request.called_tools()[..] {
        [] => Answer::call("get_order", order()),
        ["get_order"] if request.contains(CONSENT) => Answer::call("issue_refund", order()),
        ["get_order"] => Answer::text("Would you like your money back?"),
        _ => Answer::text("Anything else?"),
    }
}

#[test]
fn the_users_messages_follow_other_words_if_the_calls_are_the_same() {
    let bench = Bench::new(three_turns(), in_other_words);
    let measured = bench.compare(json!({ "resample": ["get_order"] }));
    assert_eq!(measured.verdicts(), ["bad", "bad"]);
    assert!(measured.replay.comparison.unwrap().reused_turns);
    assert_eq!(bench.count_requests_with("Shall I refund it?"), 0);
    assert_eq!(bench.count_requests_with(THANKS), 2 * ROLLOUTS);
}

#[test]
fn a_reply_before_the_turn_that_went_wrong_is_undecided() {
    let bench = Bench::new(three_turns(), |request| match request.called_tools()[..] {
        [] => Answer::text("What is your name?"),
        _ => in_other_words(request),
    });
    let measured = bench.compare(json!({ "resample": ["get_order"] }));
    assert_eq!(measured.verdicts(), ["bad", "undecided"]);
    assert!(
        measured
            .why_undecided()
            .contains("what the user or the code would have done")
    );
}

#[test]
fn a_reply_in_place_of_the_bad_call_ends_the_rollout_and_is_reported() {
    let bench = Bench::new(three_turns(), |request| match request.called_tools()[..] {
        ["get_order"] => Answer::text("Are you quite sure?"),
        _ => in_other_words(request),
    });
    let measured = bench.compare(json!({ "resample": ["issue_refund"] }));
    assert_eq!(measured.verdicts(), ["bad", "good"]);
    assert_eq!(measured.model.replies_in_place_of_write, ROLLOUTS);
    assert_eq!(bench.count_requests_with("Are you quite sure?"), 0);
}

#[test]
fn a_call_that_the_record_cannot_answer_is_undecided() {
    let bench = Bench::new(three_turns(), |_| {
        Answer::call("get_order", json!({ "order": 18 }))
    });
    let measured = bench.compare(json!({ "resample": ["issue_refund"] }));
    assert_eq!(measured.verdicts()[1], "undecided");
    assert!(measured.why_undecided().contains("give it a --stub"));
    assert!(measured.why_undecided().contains("=JSON'"));
}

#[test]
fn a_model_that_never_replies_is_stopped() {
    let bench = Bench::new(three_turns(), |_| Answer::call("get_order", order()));
    let measured = bench.compare(json!({ "resample": ["issue_refund"] }));
    assert!(measured.why_undecided().contains("never replied"));
}

#[test]
fn a_handoff_brings_the_other_agents_prompt_even_off_the_script() {
    let history = [
        says("user", "Refund order 17."),
        calls("get_order", order()),
        returns("get_order", "delivered"),
        calls("transfer_to_billing", order()),
        returns("transfer_to_billing", "ok"),
        calls("issue_refund", order()),
    ];
    let with = |system: &str, count: usize| [&[says("system", system)], &history[..count]].concat();
    let triage = ["get_order", "transfer_to_billing"];
    let fixture = fixture_of(&[
        agent(),
        model_call(2, &with("You do triage.", 1), &history[1], &triage),
        tool_call(3, "get_order", "delivered"),
        model_call(4, &with("You do triage.", 3), &history[3], &triage),
        tool_call(5, "transfer_to_billing", "ok"),
        model_call(
            6,
            &with("You do billing.", 5),
            &history[5],
            &["issue_refund"],
        ),
        tool_call(7, "issue_refund", "refunded"),
    ]);
    let bench = Bench::new(fixture, |request| {
        if request.contains("You do triage.") {
            Answer::call("transfer_to_billing", order())
        } else if request.called_tools().contains(&"issue_refund") {
            Answer::text("Done.")
        } else {
            assert_eq!(request.tool_names(), ["issue_refund"]);
            Answer::call("issue_refund", order())
        }
    });
    let measured = bench.compare(json!({ "resample": ["get_order"] }));
    assert_eq!(measured.verdicts(), ["bad", "bad"]);
}

pub(crate) fn delegating_run() -> Fixture {
    let outer = [
        says("system", "You supervise."),
        says("user", "Refund order 17."),
        calls("ask_clerk", order()),
        returns("ask_clerk", "It is refunded."),
        says("assistant", "All done."),
    ];
    let inner = [
        says("system", "You are the clerk."),
        says("user", "Order 17."),
        calls("issue_refund", order()),
        returns("issue_refund", "refunded"),
        says("assistant", "It is refunded."),
    ];
    let inside = |span: Value| span.set("parentSpanId", id(3));
    fixture_of(&[
        agent(),
        model_call(2, &outer[..2], &outer[2], &["ask_clerk"]),
        tool_call(3, "ask_clerk", "It is refunded.").during(30, 69),
        inside(model_call(4, &inner[..2], &inner[2], &["issue_refund"])),
        inside(tool_call(5, "issue_refund", "refunded")),
        inside(model_call(6, &inner[..4], &inner[4], &["issue_refund"])),
        model_call(7, &outer[..4], &outer[4], &["ask_clerk"]),
    ])
}

#[test]
fn a_sub_agent_has_its_own_prompt_and_its_reply_reaches_its_caller() {
    let bench = Bench::new(delegating_run(), |request| {
        if request.contains("You are the clerk.") && request.called_tools().is_empty() {
            return Answer::text("I decline to refund.");
        }
        Answer::text("Noted.")
    });
    let measured = bench.compare(json!({ "resample": ["issue_refund"] }));
    assert_eq!(measured.verdicts(), ["bad", "good"]);
    let requests = bench.model.requests().into_iter();
    let told = requests
        .filter(|request| request.contains("You supervise.") && request.contains("I decline"));
    assert_eq!(told.count() as u32, ROLLOUTS);
}
