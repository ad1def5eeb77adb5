use serde_json::json;
use untaken_model::{Action, Effect, Overview, Status};

use super::*;

const NOW: Time = Time(1_800_000_000_000_000_000);

fn config(sections: serde_json::Value) -> RetentionConfig {
    serde_json::from_value(sections).unwrap()
}

fn run_aged(days: i64) -> RunState {
    RunState {
        arrived_at: Period::days(days).before(NOW),
        has_payloads: true,
        quiet_since: None,
        is_in_pinned_tier: false,
        is_erased: false,
        has_pending_records: false,
        is_thinned: false,
        has_signal: false,
        pins: Vec::new(),
    }
}

fn unjudged() -> RunState {
    let state = run_aged(1);
    RunState {
        quiet_since: Some(state.arrived_at),
        ..state
    }
}

fn pinned(state: RunState, payloads: bool) -> RunState {
    let pin = Pin {
        run_id: RunId::default(),
        payloads,
        hold: false,
        until: None,
        rule: None,
    };
    RunState {
        pins: vec![pin],
        ..state
    }
}

fn run_with(effect: Effect) -> Run {
    let overview = Overview {
        is_agent: true,
        status: Status::Success,
        workflow: Some("refunds".into()),
        ..Overview::default()
    };
    let action = Action {
        name: "step".into(),
        effect,
        status: Status::Success,
        ..Action::default()
    };
    Run {
        overview,
        actions: vec![action],
        ..Run::default()
    }
}

/// Another run is already the example of everything that `run` does.
fn seen_before(run: &Run) -> Examples {
    novelty_keys(run)
        .iter()
        .map(|key| (key.hash, RunId([7; 16])))
        .collect()
}

fn plan_with(
    config: &RetentionConfig,
    state: &RunState,
    run: &Run,
    examples: &Examples,
) -> RunPlan {
    Planner::new(config, &ActionRules::default(), NOW).plan_run(state, Some(run), examples)
}

fn default_plan(state: &RunState) -> RunPlan {
    plan_with(
        &RetentionConfig::default(),
        state,
        &run_with(Effect::Read),
        &Examples::default(),
    )
}

fn segment_plan(config: &RetentionConfig, runs: &[RunState]) -> SegmentPlan {
    Planner::new(config, &ActionRules::default(), NOW).plan_segment(runs)
}

#[test]
fn a_young_run_is_left_alone() {
    assert_eq!(default_plan(&run_aged(13)), RunPlan::default());
}

#[test]
fn payloads_expire_before_rows() {
    assert_eq!(
        default_plan(&run_aged(14)),
        RunPlan {
            delete_payloads: true,
            ..RunPlan::default()
        }
    );
}

#[test]
fn a_run_expires_after_the_hot_period() {
    let expected = RunPlan {
        removal: Some(RemovalReason::Expired),
        delete_payloads: true,
        ..RunPlan::default()
    };
    assert_eq!(default_plan(&run_aged(90)), expected);
}

#[test]
fn a_run_with_pending_records_loses_nothing() {
    let state = RunState {
        has_pending_records: true,
        ..run_aged(400)
    };
    assert_eq!(default_plan(&state), RunPlan::default());
}

#[test]
fn a_pin_keeps_the_rows_and_keeps_payloads_only_if_it_says_so() {
    for payloads in [false, true] {
        let expected = RunPlan {
            move_to_pinned_tier: true,
            delete_payloads: !payloads,
            ..RunPlan::default()
        };
        assert_eq!(default_plan(&pinned(run_aged(400), payloads)), expected);
    }
}

#[test]
fn an_erased_run_goes_whatever_its_age() {
    let state = RunState {
        is_erased: true,
        has_pending_records: true,
        ..run_aged(0)
    };
    let expected = RunPlan {
        removal: Some(RemovalReason::Erased),
        delete_payloads: true,
        ..RunPlan::default()
    };
    assert_eq!(default_plan(&state), expected);
}

#[test]
fn a_pin_rule_saves_a_matching_run_just_before_it_expires() {
    let plan = |workflow: &str, days| {
        let config =
            config(json!({ "pin": [{ "where": format!("workflow={workflow}"), "for": "1y" }] }));
        plan_with(
            &config,
            &run_aged(days),
            &run_with(Effect::Read),
            &Examples::default(),
        )
    };
    assert_eq!(plan("refunds", 1), RunPlan::default());
    assert_eq!(plan("refunds", 90).new_pins.len(), 1);
    assert_eq!(plan("refunds", 90).removal, None);
    assert_eq!(plan("refunds", 400).removal, Some(RemovalReason::Expired));
    assert_eq!(plan("billing", 90).removal, Some(RemovalReason::Expired));
}

#[test]
fn sampling_drops_a_routine_run_and_keeps_a_write() {
    let config = config(json!({ "sampling": { "keep_rate": 0.0 } }));
    let removal = |run: Run| plan_with(&config, &unjudged(), &run, &seen_before(&run)).removal;
    assert_eq!(
        removal(run_with(Effect::Read)),
        Some(RemovalReason::SampledOut)
    );
    assert_eq!(removal(run_with(Effect::Irreversible)), None);
}

#[test]
fn sampling_keeps_the_first_run_that_uses_an_action() {
    let config = config(json!({ "sampling": { "keep_rate": 0.0 } }));
    let plan = plan_with(
        &config,
        &unjudged(),
        &run_with(Effect::Read),
        &Examples::default(),
    );
    assert_eq!(plan.removal, None);
    assert_eq!(plan.sampling.unwrap().verdict, Sampled::FirstAction);
}

#[test]
fn a_segment_is_rewritten_only_if_deleting_its_payload_file_is_not_enough() {
    let default = RetentionConfig::default();
    assert_eq!(
        segment_plan(&default, &[run_aged(1), run_aged(2)]),
        SegmentPlan::Keep
    );
    assert_eq!(
        segment_plan(&default, &[run_aged(15), run_aged(16)]),
        SegmentPlan::DeletePayloads
    );
    assert_eq!(
        segment_plan(&default, &[run_aged(13), run_aged(16)]),
        SegmentPlan::Rewrite
    );
    assert_eq!(
        segment_plan(&default, &[run_aged(15), run_aged(91)]),
        SegmentPlan::Rewrite
    );

    let with_rule = config(json!({ "pin": [{ "where": "workflow=refunds", "for": "1y" }] }));
    assert_eq!(
        segment_plan(&with_rule, &[run_aged(15)]),
        SegmentPlan::Rewrite
    );
}
