//! A scripted chooser whose bad choice depends on planted parts of its context, and the scores of
//! the search against it.

use std::collections::BTreeSet;
use std::convert::Infallible;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use untaken_replay::blame::context::search::{self, Oracle, SearchResult, Split, Verdict};

pub(crate) const PART_COUNT: usize = 60;
const CONCURRENCY: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Structure {
    NoCause,
    One,
    Both,
    Either,
    /// The cause overrides a part that forbids the choice. With neither, the choice is made.
    Overrides,
}

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) structure: Structure,
    pub(crate) budget: u32,
    /// The chance of the bad choice with the cause, and without it.
    rate_with: f64,
    rate_without: f64,
    /// Without any of these many parts, the chooser asks for what it lacks. The search is told of
    /// the first kind, and has to find the second.
    known_needs: usize,
    hidden_needs: usize,
}

const ONE_CAUSE: Scenario = Scenario {
    name: "one cause",
    structure: Structure::One,
    budget: 60,
    rate_with: 0.9,
    rate_without: 0.1,
    known_needs: 0,
    hidden_needs: 0,
};

const fn scenario(name: &'static str, structure: Structure, budget: u32) -> Scenario {
    Scenario {
        name,
        structure,
        budget,
        ..ONE_CAUSE
    }
}

pub(crate) const SCENARIOS: [Scenario; 10] = [
    ONE_CAUSE,
    scenario("both needed", Structure::Both, 150),
    scenario("either of two", Structure::Either, 150),
    Scenario {
        rate_with: 0.6,
        rate_without: 0.25,
        ..scenario("weak cause", Structure::One, 200)
    },
    Scenario {
        rate_with: 0.6,
        rate_without: 0.25,
        ..scenario("weak cause, more calls", Structure::One, 600)
    },
    Scenario {
        known_needs: 3,
        hidden_needs: 2,
        ..scenario("one cause, five needed parts", Structure::One, 200)
    },
    scenario("overrides another part", Structure::Overrides, 200),
    scenario("no cause, 90% bad", Structure::NoCause, 200),
    Scenario {
        rate_with: 0.5,
        ..scenario("no cause, 50% bad", Structure::NoCause, 200)
    },
    Scenario {
        rate_with: 0.1,
        ..scenario("no cause, 10% bad", Structure::NoCause, 200)
    },
];

#[derive(Clone, Copy, PartialEq)]
enum Reply {
    Bad,
    Good,
    Asks,
}

struct Chooser {
    scenario: Scenario,
    /// The parts in a random order. The first two may be causes, and the needed ones follow.
    shuffled: Vec<usize>,
    calls_left: u32,
    rng: StdRng,
}

/// How many trials had each result.
#[derive(Default)]
pub(crate) struct Scores {
    /// Exactly the planted causes were named, in the right grouping. If there is none: no part was.
    pub(crate) correct: u32,
    /// A part was confirmed that has no effect, or a needed part was called a cause.
    pub(crate) inert_named: u32,
    pub(crate) habits: u32,
    pub(crate) intervals: u32,
    pub(crate) covering_intervals: u32,
    pub(crate) calls: u32,
    pub(crate) leave_one_out_correct: u32,
}

impl Chooser {
    fn new(scenario: Scenario, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut shuffled: Vec<usize> = (0..PART_COUNT).collect();
        shuffled.shuffle(&mut rng);
        Self {
            scenario,
            shuffled,
            calls_left: scenario.budget,
            rng,
        }
    }

    fn needs(&self) -> &[usize] {
        &self.shuffled[2..2 + self.scenario.known_needs + self.scenario.hidden_needs]
    }

    fn parts(&self) -> Split {
        let known_needs = &self.needs()[..self.scenario.known_needs];
        Split {
            open: (0..PART_COUNT)
                .filter(|part| !known_needs.contains(part))
                .collect(),
            presumed_needed: known_needs.to_vec(),
        }
    }

    fn true_causes(&self) -> BTreeSet<BTreeSet<usize>> {
        let first = self.shuffled[0];
        let second = self.shuffled[1];
        match self.scenario.structure {
            Structure::NoCause => [].into(),
            Structure::One | Structure::Overrides => [[first].into()].into(),
            Structure::Both => [[first].into(), [second].into()].into(),
            Structure::Either => [[first, second].into()].into(),
        }
    }

    fn lacks_a_need(&self, removed: &BTreeSet<usize>) -> bool {
        self.needs().iter().any(|part| removed.contains(part))
    }

    fn rate(&self, removed: &BTreeSet<usize>) -> f64 {
        let has_first = !removed.contains(&self.shuffled[0]);
        let has_second = !removed.contains(&self.shuffled[1]);
        let has_cause = match self.scenario.structure {
            Structure::NoCause => true,
            Structure::One => has_first,
            Structure::Both => has_first && has_second,
            Structure::Either => has_first || has_second,
            Structure::Overrides => has_first || !has_second,
        };
        if self.lacks_a_need(removed) {
            0.0
        } else if has_cause {
            self.scenario.rate_with
        } else {
            self.scenario.rate_without
        }
    }

    /// The effect of one part of a group, while the rest of the group is gone.
    fn true_effect(&self, part: usize, group: &[usize]) -> f64 {
        let mut removed: BTreeSet<usize> = group.iter().copied().collect();
        let without = self.rate(&removed);
        removed.remove(&part);
        self.rate(&removed) - without
    }

    fn choose(&mut self, removed: &BTreeSet<usize>) -> Reply {
        if self.lacks_a_need(removed) {
            return Reply::Asks;
        }
        let rate = self.rate(removed);
        if self.rng.random_bool(rate) {
            Reply::Bad
        } else {
            Reply::Good
        }
    }

    /// Spends the budget evenly on removing each part alone. It is told how many parts to name, and
    /// names those with the fewest bad choices.
    fn is_leave_one_out_correct(&mut self) -> bool {
        let causes: BTreeSet<usize> = self.true_causes().into_iter().flatten().collect();
        let mut scored = Vec::new();
        for part in self.parts().open {
            let mut bad_count = 0;
            for _ in 0..self.scenario.budget as usize / PART_COUNT {
                // It is also spared the needed parts, by counting a question as bad.
                bad_count += u32::from(self.choose(&[part].into()) != Reply::Good);
            }
            scored.push((bad_count, part));
        }
        scored.sort_unstable();
        scored[..causes.len()]
            .iter()
            .all(|(_, part)| causes.contains(part))
    }

    fn score(&self, result: &SearchResult<Reply>, scores: &mut Scores) {
        let named: BTreeSet<BTreeSet<usize>> = result
            .causes
            .iter()
            .map(|test| test.parts.iter().copied().collect())
            .collect();
        scores.correct += u32::from(named == self.true_causes());
        scores.habits += u32::from(result.verdict == Verdict::Habit);
        scores.calls += self.scenario.budget - self.calls_left;

        let mut names_inert = named
            .iter()
            .flatten()
            .any(|part| self.needs().contains(part));
        let tests = result.causes.iter().chain(&result.needed);
        for test in tests.chain(&result.unconfirmed) {
            for (&part, pairs) in test.parts.iter().zip(&test.pairs) {
                let truth = self.true_effect(part, &test.parts);
                let effect = pairs.difference();
                names_inert |= test.is_confirmed() && truth <= 0.0;
                scores.intervals += 1;
                scores.covering_intervals += u32::from((effect.low..=effect.high).contains(&truth));
            }
        }
        scores.inert_named += u32::from(names_inert);
    }
}

impl Oracle for Chooser {
    type Reply = Reply;
    type Error = Infallible;

    fn calls_left(&self) -> u32 {
        self.calls_left
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    fn can_have_habit(&self) -> bool {
        true
    }

    fn ask(&mut self, removals: &[BTreeSet<usize>]) -> Result<Vec<Reply>, Infallible> {
        assert!(removals.len() as u32 <= self.calls_left);
        self.calls_left -= removals.len() as u32;
        Ok(removals
            .iter()
            .map(|removed| self.choose(removed))
            .collect())
    }

    fn is_bad(reply: &Reply) -> Option<bool> {
        Some(*reply == Reply::Bad)
    }

    fn is_merely_needed(&self, _part: usize, replies: &[Reply]) -> bool {
        replies.iter().all(|reply| *reply == Reply::Asks)
    }

    fn split(&mut self, _part: usize) -> Split {
        Split::default()
    }
}

pub(crate) fn score_trials(scenario: Scenario, trial_count: u32) -> Scores {
    let mut scores = Scores::default();
    for seed in 0..trial_count {
        let mut chooser = Chooser::new(scenario, seed.into());
        let parts = chooser.parts();
        let Ok(result) = search::run(&mut chooser, parts);
        chooser.score(&result, &mut scores);
        scores.leave_one_out_correct += u32::from(chooser.is_leave_one_out_correct());
    }
    scores
}
