//! Takes a seeded random sample of runs, in memory that does not grow with their number.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Run, RunId, Text};

use crate::unit::Unit;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunSample {
    /// How many runs the sample was taken from.
    pub selected: u64,
    /// In random order, so that the first so many are a fair sample too.
    pub runs: Vec<SampledRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SampledRun {
    pub run_id: RunId,
    /// Runs with the same number are not independent. Null for a run that is a unit by itself.
    pub unit: Option<u64>,
    /// How many runs it stands for, if the store keeps only a share of them.
    pub weight: f64,
    pub labels: Vec<String>,
}

/// A run's place in the sample depends only on its id and the seed, and not on the order of arrival.
pub struct RunSampler {
    seed: u64,
    max_runs: usize,
    selected: u64,
    runs_by_hash: BTreeMap<[u8; 32], SampledRun>,
}

impl RunSampler {
    pub fn new(seed: u64, max_runs: usize) -> Self {
        Self {
            seed,
            max_runs,
            selected: 0,
            runs_by_hash: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, run: &Run, unit: &Unit) {
        let hash = blake3::hash(format!("{} {}", self.seed, run.run_id).as_bytes());
        let sampled = SampledRun {
            run_id: run.run_id,
            unit: unit.of(run),
            weight: run.overview.weight.unwrap_or(1.0),
            labels: run.overview.labels.iter().map(Text::to_string).collect(),
        };
        self.selected += 1;
        self.runs_by_hash.insert(hash.into(), sampled);
        if self.runs_by_hash.len() > self.max_runs {
            self.runs_by_hash.pop_last();
        }
    }

    pub fn finish(self) -> RunSample {
        RunSample {
            selected: self.selected,
            runs: self.runs_by_hash.into_values().collect(),
        }
    }
}
