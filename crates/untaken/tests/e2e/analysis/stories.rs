//! What `show` and `runs` say about runs that are odd or large. The tests of `untaken-assembly`
//! cover the rows of such runs.

use serde_json::{Value, json};
use untaken_testkit::samples::{retried_refund, ten_thousand_calls, two_decisions};
use untaken_testkit::spans::{RUN, Span, own, own_run, span};

use crate::harness::{Folder, items};

fn show(spans: &[Value]) -> String {
    Folder::new().import(spans).run(&["show", RUN]).ok()
}

#[test]
fn the_example_is_told_with_every_part_and_candidate() {
    insta::assert_snapshot!(Folder::with_example().run(&["show", "38b4"]).ok());
}

#[test]
fn a_run_of_ten_thousand_calls_is_shown_whole() {
    assert!(show(&ten_thousand_calls()).contains("10000. get_quote("));
}

#[test]
fn a_write_that_timed_out_may_have_committed() {
    let story = show(&retried_refund());
    assert!(
        story.contains("issue_refund (step 2) may have committed"),
        "{story}"
    );
}

#[test]
fn a_decision_that_led_to_no_action_is_told_with_its_reason() {
    let story = show(&two_decisions());
    assert!(story.contains("no action followed"), "{story}");
    assert!(
        story.contains("over budget: amount 2,500 against a max of 100"),
        "{story}"
    );
}

#[test]
fn an_action_that_ran_without_its_approval_is_pointed_out() {
    let refund = json!({ "gen_ai.tool.name": "issue_refund", "policy.outcome": "approve" });
    let story = show(&[own_run(json!({})), own(2, 1, "action", refund)]);
    assert!(
        story.contains("needed an approval and ran with none granted"),
        "{story}"
    );
}

#[test]
fn a_trace_with_no_agent_span_is_in_the_tables_and_not_in_the_list() {
    let folder = Folder::new();
    folder.import(&[span(1, 0, "GET /health", json!({}))]);

    assert_eq!(folder.rows("SELECT name FROM spans"), ["GET /health"]);
    assert!(folder.runs().is_empty());
    let all_traces = folder.run(&["runs", "--all", "--json"]).json();
    assert_eq!(items(&all_traces).len(), 1);
}

#[test]
fn only_a_later_run_of_the_same_workflow_and_thread_ends_a_wait() {
    let turn = |run: u64, workflow: &str, thread: &str| {
        let plain = json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": workflow,
            "gen_ai.conversation.id": thread,
        });
        span(1, 0, "turn", plain)
            .during(100 * run, 100 * run + 5)
            .in_run(run)
    };
    let waits = "SELECT status, right(resumed_by_run_id, 1) FROM runs WHERE interrupted";

    let mut spans = vec![
        turn(1, "clerk", "t1"),
        turn(2, "clerk", "t1").with(json!({ "error.type": "GraphInterrupt" })),
        turn(3, "titler", "t1"),
        turn(4, "clerk", "t2"),
    ];
    assert_eq!(
        Folder::new().import(&spans).rows(waits),
        ["awaiting_approval -"]
    );

    spans.extend([turn(5, "clerk", "t1"), turn(6, "clerk", "t1")]);
    assert_eq!(Folder::new().import(&spans).rows(waits), ["partial 5"]);
}
