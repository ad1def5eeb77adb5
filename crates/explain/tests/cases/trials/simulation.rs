//! Seeded populations of runs, in which it is known what matters. The benchmark shares this file.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use untaken_model::{Run, Sampled};

use crate::runs::{call, explain, label_if, run};

#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) runs: usize,
    /// Each is a call of a tool. The first two are those that can matter.
    pub(crate) factors: usize,
    /// The share of the runs that have each of the first two. The others range from 0.2% to 20%.
    pub(crate) share: f64,
    pub(crate) risk: f64,
    pub(crate) cause: Cause,
    pub(crate) turns: usize,
    /// The chance that a turn has the factors of the turn before it.
    pub(crate) factors_persist: f64,
    /// The same for its label.
    pub(crate) labels_persist: f64,
    /// The share that is kept of the unlabelled runs without the last factor.
    pub(crate) keep_rate: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    None,
    /// The first factor multiplies the risk by this.
    Factor(f64),
    /// The first two multiply it by this if a run has both or neither, so neither matters alone.
    Pair(f64),
}

impl Trial {
    pub(crate) const FULL_SIZE: Self = Self {
        runs: 100_000,
        factors: 200,
        share: 0.01,
        risk: 0.05,
        cause: Cause::None,
        turns: 1,
        factors_persist: 0.0,
        labels_persist: 0.0,
        keep_rate: 1.0,
    };

    /// In how many of so many trials the cause comes first, or with no cause, anything is listed.
    pub(crate) fn count_reports(&self, trials: u64) -> usize {
        (0..trials).filter(|&seed| self.is_reported(seed)).count()
    }

    fn is_reported(&self, seed: u64) -> bool {
        let explanation = explain("labels=wrong", &self.simulate(seed));
        let Some(first) = explanation.factors.first() else {
            return false;
        };
        match self.cause {
            Cause::None => true,
            Cause::Factor(_) => first.title == "tool_0 was called",
            Cause::Pair(_) => first.title.contains("tool_0 ") && first.title.contains("tool_1 "),
        }
    }

    fn simulate(&self, seed: u64) -> Vec<Run> {
        let mut random = StdRng::seed_from_u64(seed);
        let names: Vec<_> = (0..self.factors).map(|n| format!("tool_{n}")).collect();
        let shares: Vec<_> = (0..self.factors).map(|n| self.share_of(n)).collect();
        let mut has = Vec::new();
        let mut is_wrong = false;
        let mut runs = Vec::new();
        for number in 0..self.runs {
            let is_first_turn = number % self.turns == 0;
            if is_first_turn || !random.random_bool(self.factors_persist) {
                has = shares.iter().map(|&p| random.random_bool(p)).collect();
            }
            if is_first_turn || !random.random_bool(self.labels_persist) {
                is_wrong = random.random_bool(self.risk_of(&has));
            }

            let mut run = run(number);
            run.overview.session = Some(format!("{seed}-{}", number / self.turns).into());
            for (name, _) in names.iter().zip(&has).filter(|(_, has)| **has) {
                call(&mut run, name);
            }
            label_if(&mut run, is_wrong);
            if has.last() == Some(&true) {
                run.overview.sampling = Some(Sampled::Write);
            } else if is_wrong {
                run.overview.sampling = Some(Sampled::Noted);
            } else if random.random_bool(self.keep_rate) {
                run.overview.sampling = Some(Sampled::Share);
                run.overview.weight = Some(1.0 / self.keep_rate);
            } else {
                continue;
            }
            runs.push(run);
        }
        runs
    }

    fn share_of(&self, factor: usize) -> f64 {
        if factor < 2 {
            return self.share;
        }
        0.002 * 100_f64.powf(factor as f64 / (self.factors - 1) as f64)
    }

    fn risk_of(&self, has: &[bool]) -> f64 {
        match self.cause {
            Cause::Factor(times) if has[0] => self.risk * times,
            Cause::Pair(times) if has[0] == has[1] => self.risk * times,
            _ => self.risk,
        }
    }
}
