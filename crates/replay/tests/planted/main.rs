//! Checks that `blame` finds planted causes, on a few seeded trials of each scenario.
//! `benches/planted.rs` measures its accuracy on a thousand.

#![allow(clippy::unwrap_used, reason = "a test")]

mod scenarios;
mod trial;

use untaken_replay::blame::{BlameReport, Conclusion};
use untaken_replay::{Interventions, OutcomeJudge, ReplayOptions, RolloutRunner, compare};

use self::scenarios::{SCENARIOS, Scenario};
use self::trial::Trial;

const TRIAL_COUNT: u64 = 10;

fn scenario(name: &str) -> &'static Scenario {
    SCENARIOS
        .iter()
        .find(|scenario| scenario.name == name)
        .unwrap()
}

fn blame_with_seed(scenario_name: &str, seed: u64, budget: u32) -> BlameReport {
    Trial::new(scenario(scenario_name), seed)
        .blame(budget)
        .unwrap()
}

fn blame_with_each_seed(scenario_name: &str, budget: u32) -> Vec<BlameReport> {
    (0..TRIAL_COUNT)
        .map(|seed| blame_with_seed(scenario_name, seed, budget))
        .collect()
}

fn cause_names(report: &BlameReport) -> Vec<&str> {
    report
        .causes
        .iter()
        .map(|cause| cause.name.as_str())
        .collect()
}

#[test]
fn a_strong_cause_is_named_and_measured_within_the_budget() {
    const MIN_STRONG_LEVERAGE: f64 = 0.6;
    const MAX_LEVERAGE_ERROR: f64 = 0.3;
    for scenario in &SCENARIOS {
        let Some(&(main_cause, leverage)) = scenario.leverages.first() else {
            continue;
        };
        if leverage < MIN_STRONG_LEVERAGE {
            continue;
        }
        let mut correct_reports = 0;
        for report in blame_with_each_seed(scenario.name, scenario.budget) {
            assert!(report.cost.rollouts <= scenario.budget);
            let is_accurate = report.causes.iter().all(|cause| {
                (cause.leverage - scenario.true_leverage(&cause.name)).abs() < MAX_LEVERAGE_ERROR
            });
            if report.cause.as_deref() == Some(main_cause) && is_accurate {
                correct_reports += 1;
            }
        }
        assert!(correct_reports >= 9, "{}", scenario.name);
    }
}

#[test]
fn a_weak_cause_needs_a_larger_budget() {
    for report in blame_with_each_seed("usually bad", 40) {
        assert_eq!(report.conclusion, Conclusion::Abstained);
    }
    let report = blame_with_seed("usually bad", 0, 600);
    assert_eq!(report.cause.unwrap(), "pivot");
}

#[test]
fn a_larger_budget_keeps_the_main_cause_and_finds_the_second() {
    let weak_check = blame_with_seed("weak check", 1, 1200);
    assert_eq!(cause_names(&weak_check), ["pivot", "miss"]);

    let both_of_two = blame_with_seed("both of two", 1, 1200);
    assert_eq!(cause_names(&both_of_two), ["second", "first"]);
}

#[test]
fn the_repair_is_the_smallest_safe_change() {
    let repair = blame_with_seed("both of two", 2, 200).repair.unwrap();
    assert_eq!(repair.changes, ["substitute no at planted/second#1"]);

    let repair = blame_with_seed("either of two", 2, 300).repair.unwrap();
    assert_eq!(
        repair.changes,
        [
            "substitute no at planted/first#1",
            "substitute no at planted/second#1"
        ]
    );

    let repair = blame_with_seed("always bad", 2, 100).repair.unwrap();
    assert_eq!(repair.changes, ["drop planted/prompt#1"]);
}

#[test]
fn a_run_that_is_always_bad_has_a_systematic_fault() {
    for report in blame_with_each_seed("always bad", 100) {
        assert_eq!(report.conclusion, Conclusion::Systematic);
    }
}

#[test]
fn a_comparison_measures_the_true_effect_of_a_fresh_document() {
    // The risk is 0.9 with the stale document, and 0.1 with a fresh one.
    const TRUE_EFFECT: f64 = -0.8;
    let trial = Trial::new(scenario("stale document"), 3);
    let recording = trial.record_bad_run().unwrap();
    let options = ReplayOptions::new(OutcomeJudge::run_fails());
    let fresh_document = Interventions {
        context: [("rules".into(), false.into())].into(),
        ..Interventions::default()
    };
    let interventions = fresh_document.resolve(&recording).unwrap();

    let runner = RolloutRunner::new(&recording, &options, &trial, 1000);
    let report = compare::run(runner, interventions, 200).unwrap();
    let effect = report.comparison.unwrap().effect;
    assert!(
        effect.low < TRUE_EFFECT && TRUE_EFFECT < effect.high,
        "{effect:?}"
    );
    assert!(effect.high - effect.low < 0.15, "{effect:?}");
}
