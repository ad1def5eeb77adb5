//! Small versions of the benchmark's trials.

mod simulation;

use self::simulation::{Cause, Trial};

const SMALL: Trial = Trial {
    runs: 2000,
    factors: 20,
    share: 0.1,
    ..Trial::FULL_SIZE
};

#[test]
fn a_factor_that_raises_the_risk_comes_first() {
    let independent = Trial {
        cause: Cause::Factor(5.0),
        ..SMALL
    };
    let in_sessions = Trial {
        turns: 10,
        ..independent
    };
    let sampled = Trial {
        runs: 6000,
        keep_rate: 0.2,
        ..independent
    };
    for trial in [independent, in_sessions, sampled] {
        assert_eq!(trial.count_reports(5), 5);
    }
}

#[test]
fn a_pair_is_found_though_neither_part_matters_alone() {
    let trial = Trial {
        share: 0.5,
        cause: Cause::Pair(5.0),
        ..SMALL
    };
    assert_eq!(trial.count_reports(5), 5);
}

#[test]
fn with_no_cause_a_factor_is_seldom_listed() {
    let whole_sessions = Trial {
        runs: 1000,
        risk: 0.2,
        turns: 20,
        factors_persist: 1.0,
        labels_persist: 1.0,
        ..SMALL
    };
    let spells = Trial {
        factors_persist: 0.9,
        labels_persist: 0.8,
        ..whole_sessions
    };
    let sampled = Trial {
        keep_rate: 0.05,
        ..SMALL
    };
    let tiny = Trial {
        runs: 40,
        risk: 0.1,
        ..SMALL
    };
    for trial in [whole_sessions, spells, sampled, tiny] {
        assert!(trial.count_reports(40) <= 2);
    }
}
