//! A run took far more steps, or cost far more, than is usual for its workflow.
//!
//! The limit is a multiple of the workflow's 95th percentile. So a few wild runs do not move it, and at
//! most one run in twenty can be over it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_model::{Aspect, Run};
use untaken_vocabulary::closed_set;

const MIN_RUNS: i64 = 100;
const STEPS_FACTOR: i64 = 4;
/// Where runs are very short, a multiple alone would be a few steps.
const MIN_EXTRA_STEPS: i64 = 20;
/// Each model call pays for the conversation so far, so cost spreads more widely than steps.
const COST_FACTOR: i64 = 8;
/// Cost is counted in billionths.
const COST_UNIT: f64 = 1e9;
/// A histogram rounds each value up to this many significant bits, which is by an eighth at most.
const SIGNIFICANT_BITS: u32 = 4;

closed_set! {
    /// A way in which a run can be large. Its name is the subject of its signals.
    Measure {
        /// Actions and model calls.
        Steps = "steps",
        Cost = "cost",
    }
}

impl Measure {
    /// True if no history could make a run of this size an outlier.
    pub fn is_always_usual(self, size: i64) -> bool {
        match self {
            Self::Steps => size <= MIN_EXTRA_STEPS,
            Self::Cost => size <= 0,
        }
    }
}

/// A run's sizes, where its record shows them.
#[derive(Default)]
pub struct Sizes {
    steps: Option<i64>,
    cost: Option<i64>,
}

impl Sizes {
    pub(super) fn of(run: &Run) -> Self {
        let overview = &run.overview;
        let is_hidden = |aspect| {
            run.gaps
                .iter()
                .any(|gap| gap.kind.hides().contains(&aspect))
        };
        let mut sizes = Self::default();
        if !is_hidden(Aspect::ModelCalls) {
            sizes.steps = Some(overview.actions.saturating_add(overview.model_calls));
        }
        if let Some(cost) = overview.cost
            && cost > 0.0
            && !is_hidden(Aspect::Usage)
        {
            sizes.cost = Some((cost * COST_UNIT).ceil() as i64);
        }
        sizes
    }

    pub fn get(&self, measure: Measure) -> Option<i64> {
        match measure {
            Measure::Steps => self.steps,
            Measure::Cost => self.cost,
        }
    }
}

/// How large a workflow's runs have been.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsualSizes {
    steps: Histogram,
    cost: Histogram,
}

impl UsualSizes {
    pub(super) fn count(&mut self, sizes: &Sizes, change: i64) {
        if let Some(steps) = sizes.steps {
            self.steps.count(steps, change);
        }
        if let Some(cost) = sizes.cost {
            self.cost.count(cost, change);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.steps.merge(&other.steps);
        self.cost.merge(&other.cost);
    }

    /// The rule fires on a size above this. Nothing is above it while the history is short.
    pub fn limit(&self, measure: Measure) -> i64 {
        let limit = match measure {
            Measure::Steps => self.steps.percentile_95().map(|usual| {
                let multiple = usual.saturating_mul(STEPS_FACTOR);
                multiple.max(usual.saturating_add(MIN_EXTRA_STEPS))
            }),
            Measure::Cost => self
                .cost
                .percentile_95()
                .map(|usual| usual.saturating_mul(COST_FACTOR)),
        };
        limit.unwrap_or(i64::MAX)
    }
}

/// How many runs have each rounded size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Histogram(BTreeMap<i64, i64>);

impl Histogram {
    fn count(&mut self, size: i64, change: i64) {
        let size = size.max(0);
        let dropped_bits = (i64::BITS - size.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let rounded = size | ((1 << dropped_bits) - 1);

        let runs = self.0.entry(rounded).or_default();
        *runs += change;
        if *runs <= 0 {
            self.0.remove(&rounded);
        }
    }

    fn merge(&mut self, other: &Self) {
        for (&size, &runs) in &other.0 {
            self.count(size, runs);
        }
    }

    fn percentile_95(&self) -> Option<i64> {
        let total: i64 = self.0.values().sum();
        if total < MIN_RUNS {
            return None;
        }
        let mut covered = 0;
        for (&size, &runs) in &self.0 {
            covered += runs;
            if covered * 20 >= total * 19 {
                return Some(size);
            }
        }
        None
    }
}
