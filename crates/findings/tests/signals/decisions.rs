//! Decisions with no candidate left, and runs that were labelled wrong.

use serde_json::{Value, json};
use untaken_findings::SignalKind::{LabelledWrong, NoCandidate};
use untaken_findings::across_runs::RunProfile;
use untaken_findings::across_runs::shift::VersionCounts;
use untaken_gate::{Gate, Pseudonyms, Rule};
use untaken_model::{Run, Time};
use untaken_testkit::import::{assemble, test_keys};
use untaken_testkit::spans::{Span, agent, event, own, span};

use crate::script::{check, check_run};

fn decision(name: &str, last_candidate: Value) -> Value {
    let candidates = json!([{ "name": "crm", "reason": "too_slow" }, last_candidate]);
    own(
        2,
        1,
        "decision",
        json!({ "decision.name": name, "decision.candidates": candidates }),
    )
}

fn agent_named(name: &str) -> Value {
    let plain = json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name });
    span(1, 0, &format!("invoke_agent {name}"), plain)
}

fn unavailable() -> Value {
    json!({ "name": "cache", "reason": "unavailable" })
}

#[test]
fn a_decision_whose_candidates_are_all_ruled_out_is_noticed() {
    check(
        NoCandidate,
        &[decision("pick_source", unavailable())],
        &["pick_source"],
    );
}

#[test]
fn a_candidate_that_was_selected_or_passed_over_was_still_left() {
    let remaining = [
        json!({ "name": "cache", "selected": true }),
        json!({ "name": "cache", "reason": "not_chosen" }),
        json!({ "name": "cache" }),
    ];
    for candidate in remaining {
        check(NoCandidate, &[decision("pick_source", candidate)], &[]);
    }
    let observed =
        decision("pick_source", unavailable()).with(json!({ "untaken.policy.mode": "observe" }));
    check(NoCandidate, &[observed], &[]);
}

#[test]
fn a_decision_is_not_judged_if_a_candidate_may_be_missing() {
    let cut = json!({ "untaken.cut": ["untaken.decision.candidates"] });
    check(
        NoCandidate,
        &[decision("pick_source", unavailable()).with(cut)],
        &[],
    );
    check(
        NoCandidate,
        &[decision("pick_source", json!({ "score": 1 }))],
        &[],
    );
}

#[test]
fn a_subject_holds_no_id_and_no_pseudonym() {
    let named = decision("route A-1042 for dana@example.com", unavailable());
    check(NoCandidate, &[named], &["route <id> for <email>"]);
}

#[test]
fn only_a_current_label_of_wrong_is_a_signal() {
    let labelled = |label: &str| {
        let evaluation =
            json!({ "gen_ai.evaluation.name": "judge", "gen_ai.evaluation.score.label": label });
        assemble(&[agent().set("events", event("gen_ai.evaluation.result", evaluation))])
    };
    check_run(LabelledWrong, &labelled("right"), &[]);

    let mut run = labelled("Wrong");
    check_run(LabelledWrong, &run, &["judge"]);
    run.notes[0].is_current = false;
    check_run(LabelledWrong, &run, &[]);
}

#[test]
fn a_person_in_a_name_is_in_no_row_and_no_subject() {
    let name = "pick plumber for Ngozi Okafor ngozi@example.org";
    let root = agent_named("Assistant for Ngozi Okafor");
    let run = assemble(&[root, decision(name, unavailable())]);
    check_run(NoCandidate, &run, &["pick plumber for <name> <email>"]);
    assert!(!format!("{run:?}").contains("Okafor"), "{run:?}");

    let alone = decision("Ngozi Okafor needs a plumber", unavailable());
    check(NoCandidate, &[alone], &["<name> needs a plumber"]);
}

#[test]
fn a_person_in_a_stored_name_is_in_no_subject() {
    let mut run = assemble(&[agent(), decision("pick", unavailable())]);
    run.decisions[0].name = "pick plumber for Ngozi Okafor".into();
    check_run(NoCandidate, &run, &["pick plumber for <name>"]);
}

#[test]
fn names_from_code_are_kept() {
    for name in [
        "Triage Agent",
        "Senior Research Analyst",
        "Zendra Kwikpay Agent",
        "Transfer to Billing Agent",
    ] {
        let root = agent_named(name);
        let run = assemble(&[root, decision(name, unavailable())]);
        assert_eq!(run.overview.workflow.as_deref(), Some(name));
        check_run(NoCandidate, &run, &[name]);
    }
}

#[test]
fn a_name_that_is_only_a_persons_is_in_no_subject() {
    let mut run = assemble(&[agent(), decision("maria_lopez", unavailable())]);
    check_run(NoCandidate, &run, &["<name>"]);

    run.decisions[0].name = "Maria Lopez".into();
    check_run(NoCandidate, &run, &["<name>"]);
}

fn run_with_unavailable(name: &str) -> Run {
    let candidate = json!({ "name": name, "reason": "unavailable" });
    assemble(&[agent(), decision("assign", candidate)])
}

#[test]
fn no_shift_is_counted_for_a_person() {
    let mut run = run_with_unavailable("Maria Lopez");
    run.overview.release = Some("1".into());
    let conduct = RunProfile::of(&run, Time(0)).unwrap().conduct.unwrap();
    let mut counts = VersionCounts::default();
    counts.add(&conduct, Time(0));

    let stored = serde_json::to_string(&counts).unwrap();
    assert!(
        stored.contains("crm") && !stored.contains("<name"),
        "{stored}"
    );
}

#[test]
fn a_rule_and_a_policy_can_name_a_candidate_who_is_a_person() {
    let file = "[[rule]]\nname = 'away'\ncandidate = 'Maria Lopez'\nrejected_as = 'unavailable'";
    let gate = Gate::new(Rule::parse_all(file).unwrap());
    for pseudonyms in [
        Pseudonyms::for_names(gate.compared_texts(), &test_keys()),
        Pseudonyms::for_names_in_file(file, &test_keys()),
    ] {
        for (name, is_named) in [("Maria Lopez", true), ("Maria Garcia", false)] {
            let mut run = run_with_unavailable(name);
            pseudonyms.resolve(&mut run);
            let is_readable = run.options().any(|candidate| candidate.name == name);
            assert_eq!(is_readable, is_named, "{name}");
        }
    }
}
