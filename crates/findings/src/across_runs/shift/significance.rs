//! Tells whether two shares differ by more than noise, however often the question is asked.
//!
//! The bound is that of a confidence sequence with a normal mixture (Robbins, 1970). It rises slowly
//! with the number of runs, so the chance that noise ever crosses it is small. That chance is divided
//! among the behaviours that are compared.

/// The chance of any false shift between two versions.
const ERROR_RATE: f64 = 0.01;
/// The size of sample at which the bound is tightest is a few times this.
const MIXTURE_RUNS: f64 = 10.0;
/// Each of these groups has at least one conversation.
const MIN_GROUPS: usize = 20;
/// With enough runs any drift is beyond noise, so a shift must also be this large.
const MIN_ODDS_RATIO: f64 = 1.5;
const MIN_DIFFERENCE: f64 = 0.01;

/// The share of runs that have a behaviour.
pub(super) struct Share {
    hits: f64,
    runs: f64,
    groups: f64,
    /// How many times larger its variance is than if the runs were independent. `None` if all runs
    /// are alike.
    design_effect: Option<f64>,
}

impl Share {
    /// From independent groups of runs. `None` if too few of them have any.
    pub(super) fn of_groups(hits: &[u64], runs: &[u64]) -> Option<Self> {
        let groups = runs.iter().filter(|&&runs| runs > 0).count();
        if groups < MIN_GROUPS {
            return None;
        }
        let total_runs = runs.iter().sum::<u64>() as f64;
        let mut share = Self {
            hits: total_runs.min(hits.iter().sum::<u64>() as f64),
            runs: total_runs,
            groups: groups as f64,
            design_effect: None,
        };

        let rate = share.rate();
        let independent_variance = share.runs * rate * (1.0 - rate);
        if independent_variance > 0.0 {
            let mut squares = 0.0;
            for (&hits, &runs) in hits.iter().zip(runs) {
                squares += (hits as f64 - rate * runs as f64).powi(2);
            }
            let variance = squares * share.groups / (share.groups - 1.0);
            share.design_effect = Some(variance / independent_variance);
        }
        Some(share)
    }

    pub(super) fn rate(&self) -> f64 {
        self.hits / self.runs
    }

    /// Twice the logarithm of how much likelier the counts are at their own rate than at this one.
    fn deviance_from(&self, rate: f64) -> f64 {
        let term = |observed: f64, expected: f64| {
            if observed > 0.0 {
                observed * (observed / expected).ln()
            } else {
                0.0
            }
        };
        2.0 * (term(self.hits, self.runs * rate)
            + term(self.runs - self.hits, self.runs * (1.0 - rate)))
    }
}

/// The test's statistic, if the difference is large and beyond noise.
pub(super) fn strength_beyond_noise(
    before: &Share,
    after: &Share,
    comparisons: usize,
) -> Option<f64> {
    let low = before.rate().min(after.rate());
    let high = before.rate().max(after.rate());
    if high - low < MIN_DIFFERENCE || high * (1.0 - low) < MIN_ODDS_RATIO * low * (1.0 - high) {
        return None;
    }

    // The side with few hits says little about their clustering, so both take the worse.
    let design_effect = match (before.design_effect, after.design_effect) {
        (None, None) => (before.runs / before.groups).max(after.runs / after.groups),
        (first, second) => first.unwrap_or(1.0).max(second.unwrap_or(1.0)).max(1.0),
    };
    let all_runs = before.runs + after.runs;
    let pooled_rate = (before.hits + after.hits) / all_runs;
    let statistic =
        (before.deviance_from(pooled_rate) + after.deviance_from(pooled_rate)) / design_effect;

    let information = before.runs * after.runs / all_runs / design_effect / MIXTURE_RUNS;
    let bound = (1.0 + 1.0 / information)
        * (2.0 * (comparisons as f64 / ERROR_RATE).ln() + information.ln_1p());
    (statistic >= bound).then_some(statistic)
}
