//! What the calls so far say about where in a list of parts the first one that matters is.
//!
//! Each call removes the first so many parts of the list. The chance of the bad choice then drops
//! at one place: at the first part that the choice depends on, however many later parts it depends
//! on too. So this is a binary search in which each answer can lie. It keeps a probability for each
//! place and for each pair of rates around the drop, and updates them by Bayes' rule.

use std::collections::BTreeSet;

/// The chances of the bad choice that a hypothesis can assume before the drop, and after it.
const HIGH_RATES: [f64; 6] = [0.3, 0.5, 0.7, 0.85, 0.93, 0.99];
const LOW_RATES: [f64; 5] = [0.02, 0.1, 0.25, 0.45, 0.65];
const MIN_DROP: f64 = 0.19;

// The probabilities of the three kinds of hypothesis before any call.
const PRIOR_NO_PART: f64 = 0.2;
const PRIOR_ALONE: f64 = 0.68;
const PRIOR_WITH_EARLIER: f64 = 0.12;

/// One call: the parts that it lacked, and whether it made the bad choice.
#[derive(Clone)]
pub(super) struct Trial {
    pub(super) removed: BTreeSet<usize>,
    pub(super) is_bad: bool,
}

/// Why the chance drops where it does. A number is a place in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Explanation {
    NoPart,
    /// Removing this part is enough.
    Alone(usize),
    /// Removing this part is enough only once an earlier one is gone, since either suffices.
    WithEarlier(usize),
}

/// The likeliest explanation, and the probability that the drop is at its place.
pub(super) struct Guess {
    pub(super) explanation: Explanation,
    pub(super) probability: f64,
}

#[derive(Clone)]
pub(super) struct Belief {
    part_count: usize,
    hypotheses: Vec<Hypothesis>,
}

#[derive(Clone)]
struct Hypothesis {
    explanation: Explanation,
    high: f64,
    low: f64,
    probability: f64,
}

/// All the hypotheses that put the drop at one place. The rates are weighted by probability.
#[derive(Clone, Copy, Default)]
struct Place {
    probability: f64,
    probability_alone: f64,
    weighted_high: f64,
    weighted_low: f64,
}

/// A call that removes the first `length` parts.
struct Probe {
    length: usize,
    chance_of_bad: f64,
    information: f64,
}

impl Belief {
    pub(super) fn new(part_count: usize) -> Self {
        let mut hypotheses = hypotheses_for(Explanation::NoPart, PRIOR_NO_PART);
        let share = 1.0 / part_count as f64;
        for place in 0..part_count {
            let alone = Explanation::Alone(place);
            hypotheses.extend(hypotheses_for(alone, PRIOR_ALONE * share));
            if place > 0 {
                let with_earlier = Explanation::WithEarlier(place);
                hypotheses.extend(hypotheses_for(with_earlier, PRIOR_WITH_EARLIER * share));
            }
        }
        let mut belief = Self {
            part_count,
            hypotheses,
        };
        belief.normalise();
        belief
    }

    /// `is_removed` has an entry for each place.
    pub(super) fn learn(&mut self, is_removed: &[bool], is_bad: bool) {
        let leading = is_removed.iter().take_while(|removed| **removed).count();
        for hypothesis in &mut self.hypotheses {
            let has_dropped = match hypothesis.explanation {
                Explanation::NoPart => false,
                Explanation::Alone(place) => is_removed[place],
                Explanation::WithEarlier(place) => place < leading,
            };
            let rate = if has_dropped {
                hypothesis.low
            } else {
                hypothesis.high
            };
            hypothesis.probability *= if is_bad { rate } else { 1.0 - rate };
        }
        self.normalise();
    }

    fn normalise(&mut self) {
        let hypotheses = self.hypotheses.iter();
        let total: f64 = hypotheses.map(|hypothesis| hypothesis.probability).sum();
        for hypothesis in &mut self.hypotheses {
            hypothesis.probability /= total;
        }
    }

    /// An entry for each part, and a last one for there being no drop.
    fn places(&self) -> Vec<Place> {
        let mut places = vec![Place::default(); self.part_count + 1];
        for hypothesis in &self.hypotheses {
            let place = match hypothesis.explanation {
                Explanation::NoPart => &mut places[self.part_count],
                Explanation::Alone(index) => {
                    places[index].probability_alone += hypothesis.probability;
                    &mut places[index]
                }
                Explanation::WithEarlier(index) => &mut places[index],
            };
            place.probability += hypothesis.probability;
            place.weighted_high += hypothesis.probability * hypothesis.high;
            place.weighted_low += hypothesis.probability * hypothesis.low;
        }
        places
    }

    pub(super) fn best_guess(&self) -> Guess {
        let mut best = Guess {
            explanation: Explanation::NoPart,
            probability: 0.0,
        };
        for (index, place) in self.places().into_iter().enumerate() {
            if place.probability <= best.probability {
                continue;
            }
            best.probability = place.probability;
            best.explanation = if index == self.part_count {
                Explanation::NoPart
            } else if 2.0 * place.probability_alone >= place.probability {
                Explanation::Alone(index)
            } else {
                Explanation::WithEarlier(index)
            };
        }
        best
    }

    /// For each of `count` calls that are made at once, how many leading parts it should remove.
    /// Each is chosen as if the ones before it had been answered, so that they do not all ask the
    /// same.
    pub(super) fn next_lengths(&self, count: usize) -> Vec<usize> {
        let mut probe = self.best_probe();
        let mut lengths = vec![probe.length];
        let mut imagined = self.clone();
        while lengths.len() < count {
            let is_removed: Vec<bool> = (0..self.part_count)
                .map(|place| place < probe.length)
                .collect();
            imagined.learn(&is_removed, probe.chance_of_bad > 0.5);
            probe = imagined.best_probe();
            lengths.push(probe.length);
        }
        lengths
    }

    /// The call whose answer is hard to predict, but would be easy if the place were known. The
    /// difference of those two entropies is the information that it gives about the place.
    fn best_probe(&self) -> Probe {
        let places = self.places();
        let mut chance_of_bad = 0.0;
        let mut entropy_if_known = 0.0;
        for place in &places {
            chance_of_bad += place.weighted_high;
            entropy_if_known += place.weighted_entropy(place.weighted_high);
        }

        let mut best = Probe {
            length: 0,
            chance_of_bad,
            information: entropy(chance_of_bad) - entropy_if_known,
        };
        for (index, place) in places[..self.part_count].iter().enumerate() {
            chance_of_bad += place.weighted_low - place.weighted_high;
            entropy_if_known += place.weighted_entropy(place.weighted_low)
                - place.weighted_entropy(place.weighted_high);
            let information = entropy(chance_of_bad) - entropy_if_known;
            if information > best.information {
                best = Probe {
                    length: index + 1,
                    chance_of_bad,
                    information,
                };
            }
        }
        best
    }
}

impl Place {
    fn weighted_entropy(self, weighted_rate: f64) -> f64 {
        self.probability * entropy(weighted_rate / self.probability.max(f64::MIN_POSITIVE))
    }
}

/// Shares a probability among the pairs of rates. A larger drop gets more.
fn hypotheses_for(explanation: Explanation, probability: f64) -> Vec<Hypothesis> {
    let mut hypotheses = Vec::new();
    let mut total = 0.0;
    for high in HIGH_RATES {
        for low in LOW_RATES {
            if high - low >= MIN_DROP {
                total += high - low;
                hypotheses.push(Hypothesis {
                    explanation,
                    high,
                    low,
                    probability: high - low,
                });
            }
        }
    }
    for hypothesis in &mut hypotheses {
        hypothesis.probability *= probability / total;
    }
    hypotheses
}

/// How uncertain an outcome with this chance is. It is highest at one half, and zero at 0 and 1.
pub(in crate::blame) fn entropy(chance: f64) -> f64 {
    // The logarithm of zero is infinite.
    let chance = chance.clamp(1e-9, 1.0 - 1e-9);
    -chance * chance.ln() - (1.0 - chance) * (1.0 - chance).ln()
}
