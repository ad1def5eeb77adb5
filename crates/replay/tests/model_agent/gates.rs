//! The runs that a gate gets from rollouts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use untaken_assembly::Rules;
use untaken_assembly::fixture::Fixture;
use untaken_conversation::Block;
use untaken_model::Completeness;
use untaken_replay::model_agent::ModelAgent;
use untaken_replay::{Interventions, OutcomeJudge, ReplayOptions, RolloutRunner, fresh};
use untaken_testkit::mock_model::Answer;

use crate::conversations::{delegating_run, in_other_words, three_turns};
use crate::harness::{Bench, calls, order, returns, says, transcript};

/// Plays one rollout, asserts that its run is whole, and returns its fixture.
#[track_caller]
fn play(bench: &Bench, interventions: Value) -> Fixture {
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

    let mut fixtures = Vec::new();
    let keep_fixture = |rollout: fresh::PlayedRollout| {
        assert!(rollout.is_fresh_draw);
        fixtures.push(rollout.fixture);
        false
    };
    fresh::play(
        runner,
        1,
        interventions,
        &BTreeSet::new(),
        &Rules::default(),
        keep_fixture,
    )
    .unwrap();
    assert_eq!(fixtures.len(), 1);
    let fixture = fixtures.remove(0);
    assert_eq!(fixture.turns.len(), 1);
    let run = fixture.turns[0].rows.as_ref().unwrap();
    assert_eq!(Completeness::of(run), Completeness::Whole);
    fixture
}

#[track_caller]
fn played_actions(bench: &Bench, interventions: Value) -> Vec<String> {
    let fixture = play(bench, interventions);
    let actions = &fixture.turns[0].rows.as_ref().unwrap().actions;
    actions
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

#[test]
fn a_long_run_keeps_its_prompts_though_its_spans_do_not_repeat_them() {
    const LOOKUPS: usize = 40;
    let mut messages = vec![says("system", "Be brief."), says("user", "Check all.")];
    for number in 0..LOOKUPS {
        let name = format!("get_order_{number}");
        messages.extend([calls(&name, order()), returns(&name, "delivered")]);
    }
    messages.push(says("assistant", "Done."));
    let bench = Bench::new(transcript(&messages), |request| {
        match request.called_tools().len() {
            LOOKUPS => Answer::text("Done."),
            number => Answer::call(&format!("get_order_{number}"), order()),
        }
    });

    let first_live_calls = ["get_order_0", "get_order_39"];
    for tool in first_live_calls {
        let prompts = play(&bench, json!({ "resample": [tool] })).prompts;
        for index in 0..=LOOKUPS {
            let played = prompts.exchange(index).unwrap();
            let mut recorded = bench.fixture.prompts.exchange(index).unwrap();
            // The GenAI conventions have no place for the name of a result's tool.
            for message in &mut recorded.prompt.messages {
                if let [Block::ToolResult { name, .. }] = message.blocks.as_mut_slice() {
                    *name = None;
                }
            }
            assert_eq!(played.prompt.messages, recorded.prompt.messages, "{index}");
            assert_eq!(played.missing, []);
        }
    }
}
