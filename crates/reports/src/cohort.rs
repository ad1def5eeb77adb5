//! How two sets of runs differ. Each run gives one value for each measure. Runs are weighted as sampling says, and the
//! runs of one unit, such as a conversation, count as one piece of evidence.

mod permutation;
mod sample;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_model::{RejectionReason, Run, RunId, Status};
use untaken_stats::{Clusters, Estimate, Unit};
use untaken_vocabulary::closed_set;

use self::permutation::Design;
use self::sample::{Member, Values};

/// The chance that two cohorts which behave alike are called different, by any line of the report.
pub const ERROR_RATE: f64 = 0.05;
/// How many distinct routes or names of one family are counted.
const MAX_NAMES: usize = 5000;
/// How many of them, the commonest, are compared.
const MAX_COMPARED: usize = 50;
const MAX_ROUTES: usize = 10;
/// A longer route is named by its start and its length.
const ROUTE_STEPS: usize = 40;

closed_set! {
    Family {
        /// The share of runs that ended so.
        Outcome = "outcome",
        /// The share of runs that took it.
        Route = "route",
        /// Calls of an action in a run.
        Calls = "calls",
        /// Writes that took effect in a run.
        Writes = "writes",
        /// Candidates closed for a reason, and calls that a policy stopped or changed, in a run.
        Rejections = "rejections",
        /// A figure of the whole run, among the runs that have it.
        Total = "total",
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "CohortReport")]
pub struct Report {
    /// How many runs each cohort has.
    pub runs: [u64; 2],
    /// How many runs those stand for. It is more where sampling has dropped some.
    pub represented: [u64; 2],
    /// The column whose equal values count as one piece of evidence, and how many pieces each cohort has.
    pub group_by: String,
    pub units: [u64; 2],
    /// The runs that fit both cohorts, and so are in neither.
    pub in_both: u64,
    /// The runs that are left out because they are still open.
    pub open: u64,
    pub different: bool,
    pub error_rate: f64,
    /// How many measures share that rate. The rest are too rare to show a difference.
    pub tested: usize,
    /// The rarer names and routes that are not listed.
    pub unlisted: usize,
    pub measures: Vec<Measure>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Measure {
    pub family: Family,
    pub name: String,
    pub a: Side,
    pub b: Side,
    /// B's mean less A's, with a 95% interval for this measure alone. Null if a side has under two values.
    pub difference: Option<Estimate>,
    /// Whether the difference is beyond noise, at the error rate of the whole report.
    pub different: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Side {
    pub runs: u64,
    /// This, the mean and the median are weighted.
    pub sum: f64,
    pub mean: Option<f64>,
    pub median: Option<f64>,
    /// The run with the highest value, if that is above zero.
    pub example: Option<RunId>,
}

#[derive(Default)]
pub struct Cohorts {
    unit: Unit,
    members: Vec<Member>,
    in_both: u64,
    open: u64,
    families: BTreeMap<Family, BTreeMap<String, Values>>,
}

fn route(run: &Run) -> String {
    let names: Vec<_> = run
        .actions
        .iter()
        .take(ROUTE_STEPS)
        .map(|it| it.name.as_str())
        .collect();
    match run.actions.len() {
        0 => "no action".into(),
        1..=ROUTE_STEPS => names.join(" → "),
        length => format!("{} … ({length} actions)", names.join(" → ")),
    }
}

fn values(run: &Run) -> BTreeMap<(Family, String), f64> {
    let (mut values, overview) = (BTreeMap::new(), &run.overview);
    let mut count = |family, name: String| *values.entry((family, name)).or_default() += 1.0;
    count(Family::Outcome, overview.status.to_string());
    count(Family::Route, route(run));
    for action in &run.actions {
        count(Family::Calls, action.name.to_string());
        if action.effect.is_write() && matches!(action.status, Status::Success | Status::Partial) {
            count(Family::Writes, action.name.to_string());
        }
        let verdict = action
            .policy_outcome
            .filter(|&it| it != untaken_model::PolicyOutcome::Allow);
        verdict
            .into_iter()
            .for_each(|it| count(Family::Rejections, format!("policy: {it}")));
    }
    let reasons = run.candidates.iter().filter_map(|it| it.reason);
    reasons
        .filter(|it| !matches!(it, RejectionReason::Outranked | RejectionReason::NotChosen))
        .for_each(|reason| count(Family::Rejections, reason.to_string()));
    let counts = [
        ("actions", Some(overview.actions)),
        ("failed_actions", Some(overview.failed_actions)),
        ("model_calls", Some(overview.model_calls)),
        ("input_tokens", overview.input_tokens),
        ("output_tokens", overview.output_tokens),
    ];
    let totals = counts
        .into_iter()
        .map(|(name, count)| (name, count.map(|it| it as f64)));
    let totals = totals.chain([
        ("duration_ms", overview.duration_ms),
        ("cost", overview.cost),
    ]);
    values.extend(totals.filter_map(|(name, value)| Some(((Family::Total, name.into()), value?))));
    values
}

impl Cohorts {
    pub fn new(unit: Unit) -> Self {
        Self {
            unit,
            ..Self::default()
        }
    }

    /// `fits` says which cohorts the run belongs to.
    pub fn add(&mut self, run: &Run, fits: [bool; 2]) {
        let side = match fits {
            [false, false] => return,
            [true, true] => return self.in_both += 1,
            _ if run.overview.status == Status::Open => return self.open += 1,
            [_, is_second] => usize::from(is_second),
        };
        let member = Member::of(run, side, &self.unit);
        for ((family, name), value) in values(run) {
            let names = self.families.entry(family).or_default();
            if names.len() < MAX_NAMES || names.contains_key(&name) {
                names
                    .entry(name)
                    .or_default()
                    .add(self.members.len(), &member, value, run.run_id);
            }
        }
        self.members.push(member);
    }

    pub fn finish(self) -> Report {
        let members = &self.members;
        let design = Design::new(members);
        let units = sample::unit_numbers(members);
        let mut measures = Vec::new();
        let mut tests = Vec::new();
        let mut unlisted = 0;
        for (family, names) in self.families {
            // What is compared depends on the two cohorts together, so that choosing it cannot make a difference.
            let mut names: Vec<_> = names
                .into_iter()
                .filter(|(_, values)| values.has_any())
                .collect();
            names.sort_by_key(|(_, values)| std::cmp::Reverse(values.count()));
            let most = if family == Family::Route {
                MAX_ROUTES
            } else {
                MAX_COMPARED
            };
            unlisted += names.len().saturating_sub(most);
            for (name, values) in names.into_iter().take(most) {
                // A run with no call of an action has zero of them. A run with no cost has an unknown one.
                let column = values.column(members.len(), (family != Family::Total).then_some(0.0));
                let clusters = sample::clusters(members, &units, &column);
                let [a, b] =
                    [0, 1].map(|side| values.side(side, members, &column, clusters[side].mean()));
                tests.push(design.test(&column));
                measures.push(Measure {
                    family,
                    name,
                    a,
                    b,
                    difference: difference(family, &clusters),
                    different: false,
                });
            }
        }
        let tested = tests.iter().flatten().count();
        for (measure, test) in measures.iter_mut().zip(tests) {
            measure.different = test.is_some_and(|test| test.rejects(ERROR_RATE / tested as f64));
        }
        let of_side = |side: usize| members.iter().filter(move |member| member.side == side);
        Report {
            runs: [0, 1].map(|side| of_side(side).count() as u64),
            represented: [0, 1].map(|side| {
                of_side(side)
                    .map(|member| member.weight)
                    .sum::<f64>()
                    .round() as u64
            }),
            group_by: self.unit.column().into(),
            units: sample::clusters(members, &units, &vec![Some(0.0); members.len()])
                .map(|clusters| clusters.units()),
            in_both: self.in_both,
            open: self.open,
            different: measures.iter().any(|measure| measure.different),
            error_rate: ERROR_RATE,
            tested,
            unlisted,
            measures,
        }
    }
}

fn difference(family: Family, [a, b]: &[Clusters; 2]) -> Option<Estimate> {
    match family {
        Family::Outcome | Family::Route => {
            (a.units() > 1 && b.units() > 1).then(|| b.share().minus(a.share()))
        }
        _ => b.minus(a),
    }
}

#[cfg(test)]
mod tests;
