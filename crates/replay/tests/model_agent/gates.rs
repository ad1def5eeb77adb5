//! The runs that a gate gets from rollouts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use untaken_assembly::Rules;
use untaken_model::Completeness;
use untaken_replay::model_agent::ModelAgent;
use untaken_replay::{Interventions, OutcomeJudge, ReplayOptions, RolloutRunner, fresh};

use crate::conversations::{delegating_run, in_other_words, three_turns};
use crate::harness::Bench;

/// Plays one rollout, asserts that its run is whole, and returns the names of its actions.
#[track_caller]
fn played_actions(bench: &Bench, interventions: Value) -> Vec<String> {
    let prepared = bench.prepare().unwrap();
    let interventions: Interventions = serde_json::from_value(interventions).unwrap();
    let interventions = interventions.resolve(&prepared.recording).unwrap();
    let options = ReplayOptions {
        max_model_calls: 100,
        stubs: [("grant_credit".into(), json!("credited"))].into(),
        ..ReplayOptions::new(OutcomeJudge::run_fails())
    };
    let endpoint = bench.endpoint(bench.limits());
    let agent = ModelAgent::new(&prepared, &endpoint);
    let runner = RolloutRunner::new(&prepared.recording, &options, &agent, 1);

    let mut runs = Vec::new();
    let keep_runs = |rollout: fresh::PlayedRollout| {
        assert!(rollout.is_fresh_draw);
        runs.extend(
            rollout
                .fixture
                .turns
                .into_iter()
                .filter_map(|turn| turn.rows),
        );
        false
    };
    fresh::play(
        runner,
        1,
        interventions,
        &BTreeSet::new(),
        &Rules::default(),
        keep_runs,
    )
    .unwrap();
    assert_eq!(runs.len(), 1);
    assert_eq!(Completeness::of(&runs[0]), Completeness::Whole);
    runs[0]
        .actions
        .iter()
        .map(|action| action.name.to_string())
        .collect()
}

#[test]
fn a_rollout_is_a_whole_run_on_the_script_and_off_it() {
    for (interventions, last_action) in [
        (json!({}), "issue_refund"),
        (json!({ "from": "issue_refund" }), "issue_refund"),
        (json!({ "drop": ["faq.md"] }), "grant_credit"),
        (
            json!({ "observe": { "get_order": "error:transient" } }),
            "grant_credit",
        ),
    ] {
        assert_eq!(
            played_actions(&Bench::refund(), interventions),
            ["get_order", last_action]
        );
    }
}

#[test]
fn a_transcript_is_one_run_with_each_call_once() {
    let bench = Bench::new(three_turns(), in_other_words);
    assert_eq!(
        played_actions(&bench, json!({})),
        ["get_order", "issue_refund"]
    );
}

#[test]
fn the_calls_of_a_sub_agent_are_actions_too() {
    let bench = Bench::new(delegating_run(), in_other_words);
    let actions = played_actions(&bench, json!({ "from": "ask_clerk#1/choose_tool#2" }));
    assert_eq!(actions, ["ask_clerk", "issue_refund"]);
}
