//! Searches for the variable at which the risk jumps, with as few rollouts as possible.
//!
//! This is like a binary search in which each probe can lie. A good rollout at some position
//! suggests that the jump comes later, and a bad rollout that it came earlier, but either may be
//! luck. So the search never rules a variable out. It lists hypotheses such as "the risk is 0.3 up
//! to variable 7, and 0.95 after it", and keeps a probability for each. After a rollout, every
//! probability is multiplied by how likely that hypothesis made the outcome, which is Bayes' rule.
//! The next rollouts go to the positions at which the likely hypotheses disagree the most.

use std::ops::Range;

use super::context::entropy;

/// The values that a hypothesis can give the risk on either side of its jump.
const RISK_LEVELS: [f64; 12] = [
    0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.995,
];

pub(super) struct JumpSearch {
    /// The variables among which the jump is sought.
    variables: Range<usize>,
    /// True if they include the run's last variable, after which the risk is known to be 1.
    includes_last_variable: bool,
    /// Every pair of risk levels in which the risk goes up.
    jumps: Vec<Jump>,
    /// The probability of each hypothesis. This is a table with a row for each variable and a
    /// column for each jump, stored row by row.
    probabilities: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Jump {
    risk_before: f64,
    risk_after: f64,
}

/// What the search believes about one variable.
#[derive(Clone, Copy)]
pub(super) struct Suspect {
    pub(super) variable: usize,
    /// The probability that the jump is at this variable.
    pub(super) probability: f64,
    /// The expected risks on both sides, if the jump is at this variable.
    expected_jump: Jump,
}

/// How much one rollout at a position is expected to reveal about where the jump is.
struct ProbeValue {
    position: usize,
    information: f64,
}

impl Suspect {
    /// How many rollouts on each side are likely to confirm the jump. A smaller jump needs more,
    /// and so do risks near one half, whose outcomes vary the most.
    pub(super) fn rollouts_to_confirm(&self) -> u32 {
        /// With this factor, the expected jump is about 4.5 standard errors of its measurement.
        const SQUARED_STANDARD_ERRORS: f64 = 20.0;
        let Jump {
            risk_before,
            risk_after,
        } = self.expected_jump;
        let variance = risk_before * (1.0 - risk_before) + risk_after * (1.0 - risk_after);
        let rise = risk_after - risk_before;
        (SQUARED_STANDARD_ERRORS * variance / rise.powi(2)) as u32
    }
}

impl JumpSearch {
    /// Starts a search among `variables`, in a run that has `variable_count` variables in all.
    pub(super) fn new(variables: Range<usize>, variable_count: usize) -> Self {
        let includes_last_variable = variables.end == variable_count;
        let mut jumps = Vec::new();
        for (index, &risk_after) in RISK_LEVELS.iter().enumerate() {
            for &risk_before in &RISK_LEVELS[..index] {
                jumps.push(Jump {
                    risk_before,
                    risk_after,
                });
            }
        }

        let mut probabilities = Vec::new();
        for _variable in variables.clone() {
            for jump in &jumps {
                let weight = if includes_last_variable {
                    jump.weight_near_end()
                } else {
                    1.0
                };
                probabilities.push(weight);
            }
        }
        let mut search = Self {
            variables,
            includes_last_variable,
            jumps,
            probabilities,
        };
        search.normalise();
        search
    }

    /// Scales the probabilities so that they add up to 1.
    fn normalise(&mut self) {
        let total: f64 = self.probabilities.iter().sum();
        for probability in &mut self.probabilities {
            *probability /= total;
        }
    }

    /// Updates the probabilities with the outcome of one rollout. A rollout that is undecided, or
    /// that is outside the searched variables, changes nothing.
    pub(super) fn learn(&mut self, position: usize, is_bad: Option<bool>) {
        let Some(is_bad) = is_bad else {
            return;
        };
        if position < self.variables.start || position > self.variables.end {
            return;
        }
        let rows = self.probabilities.chunks_mut(self.jumps.len());
        for (variable, row) in self.variables.clone().zip(rows) {
            let is_after_jump = position > variable;
            for (probability, jump) in row.iter_mut().zip(&self.jumps) {
                let risk = if is_after_jump {
                    jump.risk_after
                } else {
                    jump.risk_before
                };
                let likelihood = if is_bad { risk } else { 1.0 - risk };
                *probability *= likelihood;
            }
        }
        self.normalise();
    }

    fn suspects(&self) -> impl Iterator<Item = Suspect> {
        let rows = self.probabilities.chunks(self.jumps.len());
        self.variables
            .clone()
            .zip(rows)
            .map(|(variable, row)| self.summarise_row(variable, row))
    }

    /// Combines all the hypotheses that put the jump at one variable.
    fn summarise_row(&self, variable: usize, row: &[f64]) -> Suspect {
        let mut total = 0.0_f64;
        let mut weighted_before = 0.0;
        let mut weighted_after = 0.0;
        for (probability, jump) in row.iter().zip(&self.jumps) {
            total += probability;
            weighted_before += probability * jump.risk_before;
            weighted_after += probability * jump.risk_after;
        }
        // After many rollouts, the total can underflow to zero.
        let probability = total.max(f64::MIN_POSITIVE);
        Suspect {
            variable,
            probability,
            expected_jump: Jump {
                risk_before: weighted_before / probability,
                risk_after: weighted_after / probability,
            },
        }
    }

    /// The variable that is most likely to have the jump. The first wins a tie.
    pub(super) fn likeliest_suspect(&self) -> Suspect {
        let mut likeliest = Suspect {
            variable: self.variables.start,
            probability: 0.0,
            expected_jump: Jump {
                risk_before: 0.0,
                risk_after: 1.0,
            },
        };
        for suspect in self.suspects() {
            if suspect.probability > likeliest.probability {
                likeliest = suspect;
            }
        }
        likeliest
    }

    /// The `count` positions at which a rollout would reveal the most about where the jump is.
    ///
    /// A rollout is informative if its outcome is hard to predict now, but would be easy to predict
    /// if the place of the jump were known. The difference between these two uncertainties,
    /// measured as entropy, is the mutual information between the outcome and the place of the
    /// jump.
    pub(super) fn most_informative_positions(&self, count: usize) -> Vec<usize> {
        let mut suspects: Vec<Suspect> = self.suspects().collect();

        // The first position is before the jump, wherever the jump is.
        let mut expected_risk = 0.0;
        let mut entropy_if_jump_known = 0.0;
        for suspect in &suspects {
            let risk_before = suspect.expected_jump.risk_before;
            expected_risk += suspect.probability * risk_before;
            entropy_if_jump_known += suspect.probability * entropy(risk_before);
        }
        let mut probes = vec![ProbeValue {
            position: self.variables.start,
            information: entropy(expected_risk) - entropy_if_jump_known,
        }];

        // The position after the run's last variable is the recorded run, so it is never played.
        if self.includes_last_variable {
            suspects.pop();
        }
        // Each further position is past one more suspect, which then adds its risk after the jump.
        for suspect in suspects {
            let Jump {
                risk_before,
                risk_after,
            } = suspect.expected_jump;
            expected_risk += suspect.probability * (risk_after - risk_before);
            entropy_if_jump_known +=
                suspect.probability * (entropy(risk_after) - entropy(risk_before));
            probes.push(ProbeValue {
                position: suspect.variable + 1,
                information: entropy(expected_risk) - entropy_if_jump_known,
            });
        }

        probes.sort_by(|left, right| right.information.total_cmp(&left.information));
        probes
            .iter()
            .take(count)
            .map(|probe| probe.position)
            .collect()
    }
}

impl Jump {
    /// The jump's weight before any rollout, in a search that reaches the end of the run. The risk
    /// there is 1, so a jump to almost 1 is the likeliest.
    fn weight_near_end(self) -> f64 {
        match self.risk_after {
            0.99.. => 12.0,
            0.9.. => 3.0,
            _ => 1.0,
        }
    }
}
