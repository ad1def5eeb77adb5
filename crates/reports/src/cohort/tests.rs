//! Checks the error rate and the power of the comparison on simulated conversations.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use untaken_model::{Action, Effect, Overview, Sampled};
use untaken_retention::sampling::Sampling;

use super::*;

/// The simulated traffic of one cohort.
#[derive(Clone, Copy)]
struct Traffic {
    conversations: usize,
    turns: usize,
    keep_rate: f64,
    /// Multiplies the probability that a turn fails.
    failure_factor: f64,
}

/// How the turns of a conversation behave.
struct Difficulty {
    failure_probability: f64,
    search_probability: f64,
    min_duration_ms: f64,
}

const EASY: Difficulty = Difficulty {
    failure_probability: 0.02,
    search_probability: 0.1,
    min_duration_ms: 300.0,
};
const HARD: Difficulty = Difficulty {
    failure_probability: 0.3,
    search_probability: 0.8,
    min_duration_ms: 900.0,
};
const HARD_SHARE: f64 = 0.3;

fn successful_read(name: &str) -> Action {
    Action {
        name: name.into(),
        effect: Effect::Read,
        status: Status::Success,
        ..Action::default()
    }
}

fn simulate_turn(
    traffic: Traffic,
    session: &str,
    difficulty: &Difficulty,
    rng: &mut SmallRng,
) -> Run {
    let has_failed = rng.random_bool(traffic.failure_factor * difficulty.failure_probability);
    let mut actions = vec![successful_read("get_order")];
    if rng.random_bool(difficulty.search_probability) {
        actions.push(successful_read("search_web"));
    }
    let overview = Overview {
        session: Some(session.into()),
        status: if has_failed {
            Status::Failed
        } else {
            Status::Success
        },
        is_agent: true,
        actions: actions.len() as i64,
        duration_ms: Some(rng.random_range(1.0..2.0) * difficulty.min_duration_ms),
        ..Overview::default()
    };
    Run {
        run_id: RunId(rng.random()),
        overview,
        actions,
        ..Run::default()
    }
}

/// Gives the run the verdict and the weight that the store would give it.
fn apply_sampling(run: &mut Run, sampling: &Sampling) {
    if !sampling.is_enabled() {
        return;
    }
    let verdict = sampling.verdict(run, false, None);
    let weight = match verdict {
        Sampled::Share => 1.0 / sampling.keep_rate,
        _ => 1.0,
    };
    run.overview.sampling = Some(verdict);
    run.overview.weight = Some(weight);
}

fn add_cohort(
    comparison: &mut CohortComparison,
    cohort: usize,
    traffic: Traffic,
    rng: &mut SmallRng,
) {
    let sampling = Sampling {
        keep_rate: traffic.keep_rate,
        ..Sampling::default()
    };
    for _ in 0..traffic.conversations {
        let difficulty = if rng.random_bool(HARD_SHARE) {
            HARD
        } else {
            EASY
        };
        let session = format!("chat-{}", rng.random::<u64>());
        for _ in 0..traffic.turns {
            let mut run = simulate_turn(traffic, &session, &difficulty, rng);
            apply_sampling(&mut run, &sampling);
            if run.overview.sampling.is_none_or(Sampled::is_kept) {
                comparison.add(&run, [cohort == COHORT_A, cohort == COHORT_B]);
            }
        }
    }
}

fn compare(a: Traffic, b: Traffic, rng: &mut SmallRng) -> CohortReport {
    let mut comparison = CohortComparison::default();
    add_cohort(&mut comparison, COHORT_A, a, rng);
    add_cohort(&mut comparison, COHORT_B, b, rng);
    comparison.finish()
}

fn assert_false_positives_are_rare(conversations: usize, turns: usize) {
    let mut rng = SmallRng::seed_from_u64(turns as u64);
    for keep_rates in [[1.0, 1.0], [0.25, 0.25], [0.25, 1.0]] {
        let [a, b] = keep_rates.map(|keep_rate| Traffic {
            conversations,
            turns,
            keep_rate,
            failure_factor: 1.0,
        });
        let mut false_positives = 0;
        for _ in 0..1000 {
            if compare(a, b, &mut rng).different {
                false_positives += 1;
            }
        }
        let result = format!("{turns} turns, rates {keep_rates:?}: {false_positives} of 1000");
        println!("{result}");
        assert!(false_positives <= 60, "{result}");
    }
}

#[test]
fn false_positives_are_rare_for_single_turns() {
    assert_false_positives_are_rare(40, 1);
}

#[test]
fn false_positives_are_rare_for_5_turn_conversations() {
    assert_false_positives_are_rare(15, 5);
}

#[test]
fn false_positives_are_rare_for_20_turn_conversations() {
    assert_false_positives_are_rare(8, 20);
}

#[test]
fn a_doubled_failure_rate_is_found_and_weighted_for_sampling() {
    // 30% of conversations fail at a rate of 0.3, and 70% at a rate of 0.02.
    const TRUE_FAILURE_RATE: f64 = 0.104;

    let mut rng = SmallRng::seed_from_u64(0);
    for (conversations, turns, keep_rate) in [
        (1500, 1, 1.0),
        (1500, 1, 0.25),
        (500, 5, 1.0),
        (400, 20, 0.25),
    ] {
        let before = Traffic {
            conversations,
            turns,
            keep_rate,
            failure_factor: 1.0,
        };
        let after = Traffic {
            failure_factor: 2.0,
            ..before
        };
        let report = compare(before, after, &mut rng);
        let failed = report
            .measures
            .iter()
            .find(|measure| measure.name == "failed")
            .unwrap();
        assert!(failed.different, "{turns} turns: {failed:?}");
        let error = (failed.a.mean.unwrap() - TRUE_FAILURE_RATE).abs();
        assert!(error < 0.03, "{turns} turns: {failed:?}");
    }
}
