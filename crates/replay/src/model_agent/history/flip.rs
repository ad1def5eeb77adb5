//! Decides whether one decision flips, from answers with a change and without it.
//!
//! The first round of answers only names a suspect: the choice whose share moved most. Fresh rounds
//! then test that one choice, so picking it does not make it look stronger than it is.

use std::collections::BTreeMap;

use untaken_stats::{Tally, chance_of_lead};

use super::choice::{Choice, Comparer};

/// A choice whose share moves by less than this is not pursued.
const MIN_SHIFT: f64 = 0.25;
/// Five pairs are the fewest that can pass [`MAX_CHANCE`].
const MIN_FRESH_TRIES: u32 = 5;
const MAX_FRESH_ROUNDS: u32 = 3;
/// A difference is a flip if luck would give it at most this often. It is tested after each round.
const MAX_CHANCE: f64 = 0.005;

/// Answers to one decision. A call that failed is `None`.
#[derive(Default)]
pub(super) struct Answers {
    pub(super) unchanged: Vec<Option<Choice>>,
    pub(super) changed: Vec<Option<Choice>>,
}

pub(super) enum FlipTest {
    Kept,
    Unsettled,
    Flipped { from: Choice, to: Choice },
}

/// What some choices have in common. Arguments may vary so much that only the tools' names repeat.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Feature {
    Signature(String),
    Label(String),
}

struct Suspect {
    feature: Feature,
    /// True if the change seems to make it commoner.
    rises: bool,
}

pub(super) fn fresh_tries(first_tries: u32) -> u32 {
    first_tries.max(MIN_FRESH_TRIES)
}

/// The most calls that one decision can take, without retries.
pub(super) fn max_calls(first_tries: u32) -> u32 {
    2 * (first_tries + MAX_FRESH_ROUNDS * fresh_tries(first_tries))
}

/// `ask_again` gives one more round, or `None` if no more can be had.
pub(super) fn test(
    comparer: &Comparer<'_>,
    first: &Answers,
    mut ask_again: impl FnMut() -> Option<Answers>,
) -> FlipTest {
    let Some(suspect) = find_suspect(comparer, first) else {
        return FlipTest::Unsettled;
    };
    let [higher, lower] = suspect.tallies(comparer, first);
    let failures = f64::from(higher.undecided + lower.undecided) / f64::from(higher.total());
    if lead(higher, lower) + failures < MIN_SHIFT {
        return FlipTest::Kept;
    }

    let mut fresh = Answers::default();
    for round_number in 1..=MAX_FRESH_ROUNDS {
        let Some(round) = ask_again() else {
            break;
        };
        fresh.unchanged.extend(round.unchanged);
        fresh.changed.extend(round.changed);

        let [higher, lower] = suspect.tallies(comparer, &fresh);
        if chance_of_lead(higher, lower) <= MAX_CHANCE {
            return suspect.describe(comparer, &fresh);
        }
        let highest = Tally {
            bad: higher.bad + higher.undecided,
            undecided: 0,
            ..higher
        };
        // One fresh round is too few calls to dismiss a suspect that still leads.
        let lead = lead(highest, lower);
        if lead <= 0.0 || (round_number > 1 && lead < MIN_SHIFT) {
            return FlipTest::Kept;
        }
    }
    FlipTest::Unsettled
}

fn lead(higher: Tally, lower: Tally) -> f64 {
    (f64::from(higher.bad) - f64::from(lower.bad)) / f64::from(higher.total().max(1))
}

/// `None` if one side has no answer at all.
fn find_suspect(comparer: &Comparer<'_>, answers: &Answers) -> Option<Suspect> {
    let mut shifts: BTreeMap<Feature, i32> = BTreeMap::new();
    for (side, step) in [(&answers.unchanged, -1), (&answers.changed, 1)] {
        side.iter().flatten().next()?;
        for choice in side.iter().flatten() {
            let signature = Feature::Signature(comparer.signature(choice));
            for feature in [signature, Feature::Label(choice.label())] {
                *shifts.entry(feature).or_default() += step;
            }
        }
    }
    let (feature, shift) = shifts.into_iter().max_by_key(|(_, shift)| shift.abs())?;
    Some(Suspect {
        feature,
        rises: shift > 0,
    })
}

impl Suspect {
    fn matches(&self, comparer: &Comparer<'_>, choice: &Choice) -> bool {
        match &self.feature {
            Feature::Signature(signature) => comparer.signature(choice) == *signature,
            Feature::Label(label) => choice.label() == *label,
        }
    }

    /// How often it was chosen, first on the side that is suspected of choosing it more.
    fn tallies(&self, comparer: &Comparer<'_>, answers: &Answers) -> [Tally; 2] {
        let mut sides = [&answers.unchanged, &answers.changed];
        if self.rises {
            sides.reverse();
        }
        sides.map(|side| {
            let answers = side.iter().map(Option::as_ref);
            answers
                .map(|answer| answer.map(|choice| self.matches(comparer, choice)))
                .collect()
        })
    }

    /// Names the commonest choice that the change takes answers from, and that it gives them to.
    fn describe(&self, comparer: &Comparer<'_>, answers: &Answers) -> FlipTest {
        let commonest = |side: &[Option<Choice>], is_suspect: bool| {
            let mut by_signature: BTreeMap<String, Vec<&Choice>> = BTreeMap::new();
            for choice in side.iter().flatten() {
                if self.matches(comparer, choice) == is_suspect {
                    let equal = by_signature.entry(comparer.signature(choice));
                    equal.or_default().push(choice);
                }
            }
            let equal = by_signature.into_values().max_by_key(Vec::len)?;
            equal.first().copied().cloned()
        };
        match (
            commonest(&answers.unchanged, !self.rises),
            commonest(&answers.changed, self.rises),
        ) {
            (Some(from), Some(to)) => FlipTest::Flipped { from, to },
            _ => FlipTest::Unsettled,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};
    use untaken_assembly::fixture::ProseArguments;
    use untaken_vocabulary::Effect;

    use super::*;
    use crate::model_agent::history::choice::ChosenCall;

    /// Of 2,000 decisions whose chances of a write are these, how many flip, and how many are kept.
    fn simulate(unchanged: f64, changed: f64) -> [u32; 2] {
        let write = ChosenCall {
            name: "refund".into(),
            arguments: serde_json::Value::Null,
            effect: Effect::Irreversible,
        };
        let mut random = StdRng::seed_from_u64(1);
        let mut side = |chance| {
            let answer = |_| {
                let calls = random.random_bool(chance).then(|| write.clone());
                let calls = Vec::from_iter(calls);
                Some(Choice { calls })
            };
            (0..5).map(answer).collect()
        };
        let mut round = || Answers {
            unchanged: side(unchanged),
            changed: side(changed),
        };

        let prose = ProseArguments::default();
        let comparer = Comparer::new(&prose, [].into_iter());
        let mut counts = [0; 2];
        for _ in 0..2000 {
            match test(&comparer, &round(), || Some(round())) {
                FlipTest::Flipped { .. } => counts[0] += 1,
                FlipTest::Kept => counts[1] += 1,
                FlipTest::Unsettled => {}
            }
        }
        println!("{unchanged} to {changed}: {counts:?}");
        counts
    }

    #[test]
    fn chance_alone_flips_fewer_than_one_decision_in_two_hundred() {
        for chance in [0.5, 0.7, 0.9] {
            let [flipped, kept] = simulate(chance, chance);
            assert!(flipped < 10 && kept > 1920);
        }
    }

    #[test]
    fn a_choice_that_goes_from_nine_in_ten_to_one_flips() {
        let [flipped, _] = simulate(0.9, 0.1);
        assert!(flipped > 1880);
    }

    #[test]
    fn a_choice_that_halves_flips_more_often_than_not() {
        let [flipped, kept] = simulate(1.0, 0.5);
        assert!(flipped > 1000 && kept < 600);
    }
}
