//! A few seeded trials of each planted cause. `benches/planted.rs` plays a thousand.

#![allow(clippy::unwrap_used, reason = "a test")]

mod scenarios;
mod trial;

use untaken_replay::blame::{Conclusion, Report};
use untaken_replay::{Interventions, Judge, Lab, Terms, compare};

use self::scenarios::{ROWS, Row};
use self::trial::Trial;

const TRIALS: u64 = 10;

fn row(name: &str) -> &'static Row {
    ROWS.iter().find(|row| row.name == name).unwrap()
}

fn how_often(row: &Row, budget: u32, holds: impl Fn(&Report) -> bool) -> usize {
    (0..TRIALS)
        .filter(|&seed| holds(&Trial::new(row, seed).blame(budget).unwrap()))
        .count()
}

#[test]
fn a_strong_cause_is_named_within_its_budget_and_measured() {
    for row in ROWS.iter().filter(|row| {
        row.leverages
            .first()
            .is_some_and(|&(_, leverage)| leverage >= 0.6)
    }) {
        let (trial, (name, _)) = (Trial::new(row, 0), row.leverages[0]);
        let is_right = |report: &Report| {
            assert!(report.cost.rollouts <= row.budget);
            let is_near = |cause: &untaken_replay::blame::Cause| {
                (cause.leverage - trial.exact(&cause.name)).abs() < 0.3
            };
            report.cause.as_deref() == Some(name) && report.causes.iter().all(is_near)
        };
        assert!(how_often(row, row.budget, is_right) >= 9, "{}", row.name);
    }
}

#[test]
fn a_weak_cause_needs_a_larger_budget() {
    assert_eq!(
        how_often(row("usually bad"), 40, |report| report.conclusion
            == Conclusion::Abstained),
        10
    );
    assert_eq!(
        Trial::new(row("usually bad"), 0)
            .blame(600)
            .unwrap()
            .cause
            .unwrap(),
        "pivot"
    );
}

#[test]
fn a_larger_budget_keeps_the_answer_and_finds_the_second_cause() {
    let names = |name| {
        Vec::from_iter(
            Trial::new(row(name), 1)
                .blame(1200)
                .unwrap()
                .causes
                .into_iter()
                .map(|it| it.name),
        )
    };
    assert_eq!(names("weak check"), ["pivot", "miss"]);
    assert_eq!(names("both of two"), ["second", "first"]);
}

#[test]
fn the_repair_is_the_smallest_that_is_safe() {
    let repair = |name, budget| {
        Trial::new(row(name), 2)
            .blame(budget)
            .unwrap()
            .repair
            .unwrap()
            .changes
            .join(" and ")
    };
    assert_eq!(
        repair("both of two", 200),
        "substitute no at planted/second#1"
    );
    assert_eq!(
        repair("either of two", 300),
        "substitute no at planted/first#1 and substitute no at planted/second#1"
    );
    assert_eq!(repair("always bad", 100), "drop planted/prompt#1");
    assert_eq!(
        how_often(row("always bad"), 100, |report| report.conclusion
            == Conclusion::Systematic),
        10
    );
}

#[test]
fn a_fresh_document_has_its_exact_effect() {
    let (trial, terms) = (
        Trial::new(row("stale document"), 3),
        Terms::new(Judge::failed()),
    );
    let record = trial.record().unwrap();
    let fresh = Interventions {
        context: [("rules".into(), false.into())].into(),
        ..Interventions::default()
    };
    let report = compare::run(
        Lab::new(&record, &terms, &trial, 1000),
        fresh.resolve(&record).unwrap(),
        200,
    )
    .unwrap();
    let effect = report.comparison.unwrap().effect;
    assert!(
        effect.low < -0.8 && -0.8 < effect.high && effect.high - effect.low < 0.15,
        "{effect:?}"
    );
}
