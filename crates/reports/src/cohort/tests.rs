use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use untaken_model::{Action, Effect, Overview, Sampled};
use untaken_retention::sampling::Sampling;

use super::*;

#[derive(Clone, Copy)]
struct Release {
    conversations: usize,
    turns: usize,
    keep_rate: f64,
    /// Multiplies the chance of a failure.
    failing: f64,
}

/// Three conversations in ten are hard: their turns search more, fail more and take longer.
fn add(cohorts: &mut Cohorts, side: usize, release: Release, random: &mut SmallRng) {
    let sampling = Sampling {
        keep_rate: release.keep_rate,
        ..Sampling::default()
    };
    let read = |name: &str| Action {
        name: name.into(),
        effect: Effect::Read,
        status: Status::Success,
        ..Action::default()
    };
    for _ in 0..release.conversations {
        let is_hard = random.random_bool(0.3);
        let session = format!("chat-{}", random.random::<u64>());
        for _ in 0..release.turns {
            let has_failed = random.random_bool(release.failing * if is_hard { 0.3 } else { 0.02 });
            let mut actions = vec![read("get_order")];
            actions.extend(
                random
                    .random_bool(if is_hard { 0.8 } else { 0.1 })
                    .then(|| read("search_web")),
            );
            let overview = Overview {
                session: Some(session.as_str().into()),
                status: if has_failed {
                    Status::Failed
                } else {
                    Status::Success
                },
                is_agent: true,
                actions: actions.len() as i64,
                duration_ms: Some(
                    random.random_range(1.0..2.0) * if is_hard { 900.0 } else { 300.0 },
                ),
                ..Overview::default()
            };
            let mut run = Run {
                run_id: RunId(random.random()),
                overview,
                actions,
                ..Run::default()
            };
            if sampling.is_on() {
                let verdict = sampling.verdict(&run, false, None);
                run.overview.sampling = Some(verdict);
                run.overview.weight = Some(if verdict == Sampled::Share {
                    1.0 / release.keep_rate
                } else {
                    1.0
                });
            }
            if run.overview.sampling.is_none_or(Sampled::is_kept) {
                cohorts.add(&run, [side == 0, side == 1]);
            }
        }
    }
}

fn compare(releases: [Release; 2], random: &mut SmallRng) -> Report {
    let mut cohorts = Cohorts::default();
    releases
        .into_iter()
        .enumerate()
        .for_each(|(side, release)| add(&mut cohorts, side, release, random));
    cohorts.finish()
}

fn assert_alike_cohorts_are_seldom_called_different(conversations: usize, turns: usize) {
    let mut random = SmallRng::seed_from_u64(turns as u64);
    for keep_rates in [[1.0, 1.0], [0.25, 0.25], [0.25, 1.0]] {
        let releases = keep_rates.map(|keep_rate| Release {
            conversations,
            turns,
            keep_rate,
            failing: 1.0,
        });
        let different = (0..1000)
            .filter(|_| compare(releases, &mut random).different)
            .count();
        println!("{turns} turns, rates {keep_rates:?}: {different} of 1000");
        assert!(
            different <= 60,
            "{turns} turns, rates {keep_rates:?}: {different} of 1000"
        );
    }
}

#[test]
fn alike_cohorts_of_single_turns() {
    assert_alike_cohorts_are_seldom_called_different(40, 1);
}

#[test]
fn alike_cohorts_of_5_turn_conversations() {
    assert_alike_cohorts_are_seldom_called_different(15, 5);
}

#[test]
fn alike_cohorts_of_20_turn_conversations() {
    assert_alike_cohorts_are_seldom_called_different(8, 20);
}

#[test]
fn a_doubled_rate_is_found_and_weighted() {
    let mut random = SmallRng::seed_from_u64(0);
    for (conversations, turns, keep_rate) in [
        (1500, 1, 1.0),
        (1500, 1, 0.25),
        (500, 5, 1.0),
        (400, 20, 0.25),
    ] {
        let report = compare(
            [1.0, 2.0].map(|failing| Release {
                conversations,
                turns,
                keep_rate,
                failing,
            }),
            &mut random,
        );
        let failed = report
            .measures
            .iter()
            .find(|measure| measure.name == "failed")
            .unwrap();
        assert!(
            failed.different && (failed.a.mean.unwrap() - 0.104).abs() < 0.03,
            "{turns} turns: {failed:?}"
        );
    }
}
