//! What is counted of every run. Everything here subtracts exactly, so that a reopened run can replace its share.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use untaken_model::{
    Aggregate, ErrorClass, Evidence, PolicyMode, PolicyOutcome, RejectionReason, Run, Status, Text,
    Time,
};

const HOUR: i64 = 3_600_000_000_000;
/// A bucket's middle is then within 4.5% of any value in it.
const BUCKETS_A_DOUBLING: f64 = 8.0;
const LEAST_MS: f64 = 0.001;
/// Cost is summed in billionths.
const COST_UNIT: f64 = 1e9;
/// No run has more of anything, and one that claims to must not overflow the others' sum.
const MOST: i64 = 1 << 48;

/// Durations, in fixed buckets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<i64, i64>);

impl Histogram {
    fn add(&mut self, milliseconds: Option<f64>, times: i64) {
        let bucket =
            milliseconds.map(|it| (it.max(LEAST_MS).log2() * BUCKETS_A_DOUBLING).round() as i64);
        self.merge(bucket.map(|bucket| [bucket, times]));
    }

    /// Each is a bucket and its count.
    pub fn merge(&mut self, buckets: impl IntoIterator<Item = [i64; 2]>) {
        for [bucket, times] in buckets {
            let count = self.0.entry(bucket).or_default();
            *count = count.saturating_add(times);
            if *count == 0 {
                self.0.remove(&bucket);
            }
        }
    }

    pub fn buckets(&self) -> impl Iterator<Item = [i64; 2]> {
        self.0.iter().map(|(&bucket, &count)| [bucket, count])
    }

    /// The least value that this share of the values are at or under.
    pub fn percentile(&self, share: f64) -> Option<f64> {
        let mut rank = (share * self.0.values().map(|&it| it as f64).sum::<f64>()).max(1.0);
        let is_reached = |&[_, count]: &[i64; 2]| {
            rank -= count as f64;
            rank <= 1e-9
        };
        self.buckets()
            .find(is_reached)
            .map(|[bucket, _]| ((bucket as f64 / BUCKETS_A_DOUBLING).exp2() * 1e4).round() / 1e4)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub hour: Time,
    pub workflow: Option<Text>,
    pub action: Option<Text>,
    pub category: Category,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Runs(Status),
    Calls(Status, Option<ErrorClass>),
    Rejections(RejectionReason),
    Verdicts(PolicyOutcome),
}

/// How many; then of runs their model calls, input and output tokens, how many have a cost, and the cost. After those,
/// the times spent deciding, upstream and in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals([i64; 6], [Histogram; 3]);

impl Totals {
    pub fn count(&self) -> i64 {
        self.0[0]
    }

    pub fn merge(&mut self, other: &Self, sign: i64) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(sum, more)| *sum = sum.wrapping_add(more.wrapping_mul(sign)));
        for (histogram, more) in self.1.iter_mut().zip(&other.1) {
            histogram.merge(more.buckets().map(|[bucket, count]| [bucket, count * sign]));
        }
    }

    pub fn row(
        &self,
        Key {
            hour,
            workflow,
            action,
            category,
        }: Key,
    ) -> Aggregate {
        let Self(
            [
                count,
                model_calls,
                input_tokens,
                output_tokens,
                costed_runs,
                cost,
            ],
            [decision, upstream, duration],
        ) = self.clone();
        let (status, error_class, reason, policy_outcome, [runs, calls, rejections, verdicts]) =
            match category {
                Category::Runs(status) => (Some(status), None, None, None, [count, 0, 0, 0]),
                Category::Calls(status, class) => {
                    (Some(status), class, None, None, [0, count, 0, 0])
                }
                Category::Rejections(reason) => (None, None, Some(reason), None, [0, 0, count, 0]),
                Category::Verdicts(outcome) => (None, None, None, Some(outcome), [0, 0, 0, count]),
            };
        let flat = |histogram: &Histogram| histogram.buckets().flatten().collect();
        Aggregate {
            hour,
            workflow,
            action,
            status,
            error_class,
            reason,
            policy_outcome,
            calls,
            rejections,
            verdicts,
            runs,
            model_calls,
            input_tokens,
            output_tokens,
            costed_runs,
            cost: (costed_runs > 0).then(|| cost as f64 / COST_UNIT),
            decision_p50_ms: decision.percentile(0.5),
            decision_p95_ms: decision.percentile(0.95),
            decision_p99_ms: decision.percentile(0.99),
            upstream_p50_ms: upstream.percentile(0.5),
            upstream_p95_ms: upstream.percentile(0.95),
            upstream_p99_ms: upstream.percentile(0.99),
            decision_histogram: flat(&decision),
            upstream_histogram: flat(&upstream),
            duration_histogram: flat(&duration),
        }
    }
}

/// A change to the aggregates.
#[derive(Default)]
pub struct Share(HashMap<Key, Totals>);

impl Share {
    /// Adds a run, or with a `sign` of -1 takes it away.
    pub fn add(&mut self, run: &Run, arrived_at: Time, sign: i64) {
        let overview = &run.overview;
        let began = overview.started_at.unwrap_or(arrived_at);
        let key = |Time(time), action: Option<&Text>, category| {
            let hour = Time(time.saturating_sub(time.rem_euclid(HOUR)));
            Key {
                hour,
                workflow: overview.workflow.clone(),
                action: action.cloned(),
                category,
            }
        };
        if overview.is_agent {
            let cost = overview.cost.map(|cost| (cost * COST_UNIT).round() as i64);
            let sums = [
                Some(1),
                Some(overview.model_calls),
                overview.input_tokens,
                overview.output_tokens,
                cost.and(Some(1)),
                cost,
            ];
            // A stock resume is another trace, so this one would be counted as waiting for ever.
            let is_cut_short =
                overview.interrupted && overview.status_evidence == Evidence::Inferred;
            let status = if is_cut_short && overview.status == Status::AwaitingApproval {
                Status::Partial
            } else {
                overview.status
            };
            let totals = self
                .0
                .entry(key(began, None, Category::Runs(status)))
                .or_default();
            totals.merge(
                &Totals(
                    sums.map(|it| it.unwrap_or(0).clamp(-MOST, MOST)),
                    Default::default(),
                ),
                sign,
            );
            totals.1[2].add(overview.duration_ms, sign);
        }
        for action in &run.actions {
            let category = Category::Calls(action.status, action.error_class);
            let Totals([count, ..], [decision, upstream, _]) = self
                .0
                .entry(key(
                    action.started_at.unwrap_or(began),
                    Some(&action.name),
                    category,
                ))
                .or_default();
            *count += sign;
            decision.add(action.decision_ms, sign);
            upstream.add(action.upstream_ms, sign);
        }
        for (name, reason) in run
            .candidates
            .iter()
            .filter(|it| !it.selected)
            .filter_map(|it| Some((&it.name, it.reason?)))
        {
            self.0
                .entry(key(began, Some(name), Category::Rejections(reason)))
                .or_default()
                .0[0] += sign;
        }
        let of_actions = run
            .actions
            .iter()
            .map(|it| (&it.name, it.policy_outcome, it.policy_mode));
        let of_decisions = run.decisions.iter().filter(|it| it.actions == 0);
        for (name, outcome, mode) in
            of_actions.chain(of_decisions.map(|it| (&it.name, it.policy_outcome, it.policy_mode)))
        {
            if let Some(outcome) = outcome
                .filter(|&it| it != PolicyOutcome::Allow && mode != Some(PolicyMode::Observe))
            {
                self.0
                    .entry(key(began, Some(name), Category::Verdicts(outcome)))
                    .or_default()
                    .0[0] += sign;
            }
        }
    }

    pub fn merge(&mut self, cells: impl IntoIterator<Item = (Key, Totals)>, sign: i64) {
        cells
            .into_iter()
            .for_each(|(key, totals)| self.0.entry(key).or_default().merge(&totals, sign));
    }

    /// Those that change anything, in order.
    pub fn into_cells(self) -> Vec<(Key, Totals)> {
        let mut cells = Vec::from_iter(
            self.0
                .into_iter()
                .filter(|(_, totals)| *totals != Totals::default()),
        );
        cells.sort_by(|a, b| a.0.cmp(&b.0));
        cells
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_five_percent() {
        let mut histogram = Histogram::default();
        (1..=10_000).for_each(|it| histogram.add(Some(it.into()), 1));
        for share in [0.001, 0.5, 0.95, 0.99, 1.0] {
            assert!(
                (histogram.percentile(share).unwrap() / (share * 10_000.0) - 1.0).abs() < 0.05,
                "{share}"
            );
        }
        (1..=10_000).for_each(|it| histogram.add(Some(it.into()), -1));
        assert_eq!(
            (histogram.percentile(0.5), histogram),
            (None, Histogram::default())
        );
    }
}
