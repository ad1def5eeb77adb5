//! Causes with stronger consequences, in runs whose tools have no declared effects.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use untaken_model::{ActionKind, Effect, Run};
use untaken_reports::explanation::{Explanation, FactorTiming};

use crate::factors::{commit, retrieve, titles};
use crate::runs::{call, explain, label_if, run};

const STALE: &str = "fees.md was read in the edition old";

fn undeclared(run: &mut Run, name: &str) {
    let action = call(run, name);
    action.kind = ActionKind::Tool;
    action.effect = Effect::Unknown;
}

fn returns(run: &mut Run, name: &str, status: &str) {
    call(run, name).result_summary = Some(format!(r#"{{"status":"{status}"}}"#).into());
}

/// Reads an edition that raises the risk from 5% to 40%. Returns true if the run goes wrong.
fn read_policy(run: &mut Run, random: &mut StdRng) -> bool {
    let is_stale = random.random_bool(0.3);
    retrieve(run, "fees.md").digest = Some(if is_stale { "old" } else { "new" }.into());
    random.random_bool(if is_stale { 0.4 } else { 0.05 })
}

/// Explains several seeded populations. `build` returns true for a wrong run.
#[track_caller]
fn check_first(expected: &str, build: impl Fn(&mut Run, &mut StdRng) -> bool) -> Vec<Explanation> {
    let mut explanations = Vec::new();
    for seed in 0..5 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut runs: Vec<_> = (0..600).map(run).collect();
        for run in &mut runs {
            let is_wrong = build(run, &mut random);
            label_if(run, is_wrong);
        }
        let explanation = explain("labels=wrong", &runs);
        let titles = titles(&explanation);
        assert_eq!(titles.first(), Some(&expected), "{seed}: {titles:?}");
        explanations.push(explanation);
    }
    explanations
}

#[test]
fn what_follows_an_undeclared_write_is_after_the_commitment() {
    let explanations = check_first(STALE, |run, random| {
        undeclared(run, "consult");
        let is_wrong = read_policy(run, random);
        if is_wrong || random.random_bool(0.3) {
            undeclared(run, "waive_fee");
        }
        if is_wrong {
            returns(run, "get_ledger", "overdue");
            commit(run, "send_notice");
        }
        is_wrong
    });
    for explanation in explanations {
        assert_eq!(explanation.guessed_commitments, ["waive_fee"]);
        for factor in &explanation.factors {
            assert!(!factor.title.contains("get_ledger") || factor.timing == FactorTiming::After);
        }
    }
}

#[test]
fn a_cause_comes_before_its_stronger_symptoms_though_nothing_writes() {
    for (if_wrong, otherwise) in [(1.0, 0.0), (0.95, 0.02), (0.85, 0.1)] {
        check_first(STALE, |run, random| {
            let is_wrong = read_policy(run, random);
            let chance = if is_wrong { if_wrong } else { otherwise };
            let status = if random.random_bool(chance) {
                "overdue"
            } else {
                "paid"
            };
            returns(run, "get_ledger", status);
            if random.random_bool(chance) {
                call(run, "get_contract");
            }
            is_wrong
        });
    }
}

#[test]
fn a_lookup_that_only_one_task_makes_does_not_hide_the_cause() {
    let explanations = check_first(STALE, |run, random| {
        if random.random_bool(0.4) {
            call(run, "search");
            return false;
        }
        undeclared(run, "consult");
        let is_wrong = read_policy(run, random);
        if is_wrong || random.random_bool(0.3) {
            undeclared(run, "waive_fee");
        }
        is_wrong
    });
    assert_eq!(explanations[0].guessed_commitments, ["waive_fee"]);
}

#[test]
fn an_earlier_proxy_does_not_take_the_place_of_the_cause() {
    check_first(r#"get_meter returned status = "failed""#, |run, random| {
        let has_failed = random.random_bool(0.25);
        let is_late = random.random_bool(if has_failed { 0.85 } else { 0.15 });
        returns(run, "get_lease", if is_late { "late" } else { "paid" });
        returns(run, "get_meter", if has_failed { "failed" } else { "ok" });
        random.random_bool(if has_failed { 0.6 } else { 0.03 })
    });
}

#[test]
fn a_masked_value_that_recurs_is_a_category() {
    let title = "get_meter returned status = <text 9B #0123abcd> (the value is masked: read it in \
                 an example run)";
    check_first(title, |run, random| {
        let is_estimated = random.random_bool(0.3);
        returns(
            run,
            "get_meter",
            if is_estimated {
                "<text 9B #0123abcd>"
            } else {
                "verified"
            },
        );
        is_estimated && random.random_bool(0.5)
    });
}

#[test]
fn masked_values_that_differ_are_the_absence_of_the_usual_one() {
    let title = "get_meter returned none of the usual values of status (the value is masked: read \
                 it in an example run)";
    check_first(title, |run, random| {
        let is_estimated = random.random_bool(0.3);
        let mask = format!("<text 9B #{:08x}>", random.random::<u32>());
        returns(
            run,
            "get_meter",
            if is_estimated { &mask } else { "verified" },
        );
        is_estimated && random.random_bool(0.5)
    });
}

#[test]
fn both_halves_of_a_pair_come_before_its_consequences_in_a_small_store() {
    for seed in 0..10 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut runs: Vec<_> = (0..260).map(run).collect();
        for (number, run) in runs.iter_mut().enumerate() {
            run.overview.session = Some((number / 2).to_string().into());
            if number % 2 == 0 {
                call(run, "get_lease");
                continue;
            }
            let is_stale = random.random_bool(0.45);
            let is_estimated = random.random_bool(0.45);
            retrieve(run, "fees.md").digest = Some(if is_stale { "old" } else { "new" }.into());
            let status = if is_estimated {
                "<text 9B #0123abcd>"
            } else {
                "verified"
            };
            returns(run, "get_meter", status);
            let is_wrong = is_stale && is_estimated;
            if is_wrong || random.random_bool(0.3) {
                undeclared(run, "waive_fee");
                run.actions[1].result_summary = Some(r#"{"ok":true}"#.into());
            }
            if is_wrong {
                returns(run, "get_ledger", "overdue");
                commit(run, "send_notice");
            }
            label_if(run, is_wrong);
        }
        let explanation = explain("labels=wrong", &runs);
        let titles = titles(&explanation);
        assert!(
            titles[0].contains(STALE) && titles[0].contains("get_meter"),
            "{seed}: {titles:?}"
        );
        assert_eq!(explanation.guessed_commitments, ["waive_fee"]);
    }
}
