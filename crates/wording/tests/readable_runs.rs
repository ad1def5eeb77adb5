//! What a person reads of a run and of a comparison: labels, reasons, and differences.

use std::slice;

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_reports::diff::RunDiff;
use untaken_testkit::captures::Capture;
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{agent, chat, own, own_run, tool};
use untaken_wording::diff::{describe_change, headline};
use untaken_wording::{LabelledRun, Story, StoryStep, format_summary};

fn lookup(number: u64, email: &str) -> Value {
    tool(number, "lookup", json!({ "email": email }), json!("ok"))
}

fn diff(a: &Run, b: &Run) -> RunDiff {
    RunDiff::new([a, b].map(slice::from_ref))
}

fn changes(a: &Run, b: &Run) -> Vec<String> {
    let steps = diff(a, b).steps;
    steps
        .iter()
        .flat_map(|pair| &pair.changes)
        .map(describe_change)
        .collect()
}

#[test]
fn equal_values_have_equal_labels_which_lead_back_to_their_pseudonyms() {
    let run = assemble(&[
        agent(),
        lookup(2, "a@b.co"),
        lookup(3, "c@d.co"),
        lookup(4, "a@b.co"),
    ]);
    let labelled = LabelledRun::new(&run);

    let mut shown = Vec::new();
    for (action, stored) in labelled.run.actions.iter().zip(&run.actions) {
        let arguments = action.args.as_deref().unwrap();
        assert_eq!(
            labelled.labels.to_stored(arguments),
            stored.args.as_deref().unwrap()
        );
        shown.push(format_summary(arguments));
    }
    assert_eq!(
        shown,
        ["email: <email 1>", "email: <email 2>", "email: <email 1>"]
    );
}

#[test]
fn the_reason_and_the_state_are_those_of_the_call_that_awaits_approval() {
    let decision = json!({
        "decision.candidates": [{ "name": "refund", "selected": true }],
        "decision.rationale": "charged twice",
        "state.summary": "two equal charges",
    });
    let request = json!({ "approval.status": "requested", "gen_ai.tool.name": "refund" });
    let run = assemble(&[
        own_run(json!({})),
        lookup(2, "a@b.co"),
        own(3, 1, "decision", decision),
        own(4, 1, "approval", request),
    ]);

    let story = Story::new(&run);
    let step = story.key_step().unwrap();
    assert_eq!(story.name_of_step(step), "refund, which awaits approval");
    assert_eq!(story.rationale(step).unwrap(), "charged twice");
    assert_eq!(story.known_state(step).unwrap().text, "two equal charges");
}

#[test]
fn a_call_that_a_stock_framework_held_has_an_inferred_state() {
    let capture = Capture::named("agents/langgraph-hitl-openinference");
    let story = Story::new(&capture.runs[0]);
    let step = story.key_step().unwrap();
    assert!(matches!(step, StoryStep::Approval(_)));
    let state = story.known_state(step).unwrap();
    assert!(
        state.is_inferred && state.text.contains("get_invoice ("),
        "{}",
        state.text
    );
}

#[test]
fn the_state_names_the_documents_that_the_agent_had() {
    let capture = Capture::named("decisions/langgraph-retriever-openinference");
    let run = &capture.runs[0];
    let state = run
        .actions
        .last()
        .unwrap()
        .state_summary
        .as_deref()
        .unwrap();
    for document in run.candidates.iter().filter(|row| row.is_document()) {
        assert_eq!(
            state.contains(document.name.as_str()),
            document.selected,
            "{state}"
        );
    }
}

#[test]
fn the_counts_in_a_state_from_an_earlier_release_are_not_shown() {
    let mut run = assemble(&[agent(), lookup(2, "a@b.co")]);
    run.actions[0].state_summary =
        Some("resolved order:7; 2 attempted, 0 failed, 0 written".into());
    let story = Story::new(&run);
    assert_eq!(
        story.known_state(story.steps()[0]).unwrap().text,
        "resolved order:7"
    );
}

#[test]
fn the_same_offer_of_tools_is_listed_once() {
    let capture = Capture::named("refund/pydantic-ai");
    let story = Story::new(&capture.runs[0]);
    let decisions = capture.runs[0]
        .decisions
        .iter()
        .filter(|row| row.actions > 0);
    let is_listed = |decision| !story.new_rejections(decision).not_chosen.is_empty();
    assert_eq!(
        Vec::from_iter(decisions.map(is_listed)),
        [true, false, false, false]
    );
}

#[test]
fn a_run_of_only_model_calls_lists_them() {
    let mut spans = vec![agent()];
    spans.extend((2..15).map(|number| chat(number, json!({}))));
    let run = assemble(&spans);
    assert_eq!(Story::new(&run).describe_model_calls().len(), 13);
}

#[test]
fn a_comparison_leads_with_what_differs_beyond_the_customer() {
    let refund = |email, amount: u64| {
        let arguments = json!({ "to": email, "amount": amount });
        assemble(&[
            agent(),
            lookup(2, email),
            tool(3, "refund", arguments, json!("ok")),
        ])
    };
    let text = headline(&diff(&refund("a@b.co", 40), &refund("c@d.co", 900)));
    let expected = "Apart from ids and hidden values, they first diverge at refund, the arguments differ: amount: 40, to:";
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn a_value_that_an_earlier_release_masked_is_not_shown_as_changed() {
    let booking = |seats: u64| {
        let arguments = json!({ "cabin": "economy", "seats": seats });
        assemble(&[agent(), tool(2, "book", arguments, json!("ok"))])
    };
    let mut old = booking(1);
    old.actions[0].args = Some(r#"{"cabin":"<text 7B #3f61e5c0>","seats":1}"#.into());
    assert_eq!(diff(&old, &booking(1)).same, Some(true));
    assert_eq!(
        changes(&old, &booking(2)),
        ["the arguments differ: seats: 1 → seats: 2"]
    );
}

#[test]
fn a_comparison_says_what_each_side_was_permitted_and_left_open() {
    let run = |outcome: &str, candidate: Value| {
        let candidates = json!([{ "name": "refund", "selected": true }, candidate]);
        assemble(&[
            own_run(json!({})),
            own(
                2,
                1,
                "decision",
                json!({ "decision.candidates": candidates }),
            ),
            own(
                3,
                1,
                "action",
                json!({ "gen_ai.tool.name": "refund", "policy.outcome": outcome }),
            ),
        ])
    };
    let a = run("allow", json!({ "name": "credit", "reason": "outranked" }));
    let b = run(
        "transform",
        json!({ "name": "credit", "reason": "too_slow" }),
    );
    assert_eq!(
        changes(&a, &b),
        [
            "different constraints fired: credit open → credit too_slow",
            "the permission differs: policy: allow → policy: transform",
        ]
    );
}
