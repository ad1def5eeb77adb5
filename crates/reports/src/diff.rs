//! Compares the behaviour of two runs, called A and B.
//!
//! The comparison reads only summaries and digests, never a rationale or a reply.

mod align;
mod changes;
mod steps;
mod values;
mod writes;

use schemars::JsonSchema;
use serde::Serialize;
use untaken_model::{Action, ActionKind, Completeness, Index, Run, Text};

use self::align::AlignedPair;
pub use self::changes::{ChangeKind, StepChange};
use self::steps::AlignedStep;
pub use self::steps::StepRef;
pub use self::writes::{WriteCall, WriteDiff};

/// The steps of two runs side by side, and how they differ.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Diff")]
pub struct RunDiff {
    /// Null if no difference was seen, but the records are too incomplete to rule one out.
    pub same: Option<bool>,
    pub first_divergence: Option<Divergence>,
    pub steps: Vec<StepPair>,
    /// What could not be compared.
    pub unknown: Vec<String>,
}

/// The first difference between two runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Divergence {
    /// The index in `steps` of the step that differs.
    pub index: usize,
    pub name: Text,
    #[serde(flatten)]
    pub change: StepChange,
}

/// A step of one run, and the matching step of the other run if there is one.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Pair")]
pub struct StepPair {
    pub a: Option<StepRef>,
    pub b: Option<StepRef>,
    pub changes: Vec<StepChange>,
}

impl RunDiff {
    /// Compares two sides, each of which is a single run or the turns of a conversation.
    pub fn new([runs_a, runs_b]: [&[Run]; 2]) -> Self {
        let indexes_a: Vec<Index<'_>> = runs_a.iter().map(Index::new).collect();
        let indexes_b: Vec<Index<'_>> = runs_b.iter().map(Index::new).collect();
        let steps_a = steps::steps_of_runs(runs_a, &indexes_a);
        let steps_b = steps::steps_of_runs(runs_b, &indexes_b);
        let aligned = align::align(&steps_a, &steps_b);

        let mut unknown = describe_incomplete_runs(runs_a, runs_b);
        let without_arguments = aligned
            .iter()
            .filter(|pair| pair.actions().any(lacks_arguments))
            .count();
        if without_arguments > 0 {
            unknown.push(format!(
                "the arguments of {without_arguments} of the actions were not recorded"
            ));
        }

        let steps: Vec<StepPair> = aligned.into_iter().map(StepPair::new).collect();
        let first_divergence = find_divergence(&steps, |_| true);
        Self {
            same: conclude_same(first_divergence.is_some(), &unknown),
            first_divergence,
            steps,
            unknown,
        }
    }

    /// The first difference in anything but ids and masked values, which differ between any two
    /// customers. If there is none, this is the first difference of all.
    pub fn leading_divergence(&self) -> Option<Divergence> {
        find_divergence(&self.steps, |change| !change.is_only_identifiers)
            .or_else(|| self.first_divergence.clone())
    }
}

impl StepPair {
    fn new(pair: AlignedPair<'_>) -> Self {
        Self {
            a: pair.a().map(AlignedStep::to_ref),
            b: pair.b().map(AlignedStep::to_ref),
            changes: changes::find_changes(pair),
        }
    }
}

fn find_divergence(steps: &[StepPair], counts: fn(&StepChange) -> bool) -> Option<Divergence> {
    for (index, pair) in steps.iter().enumerate() {
        if let Some(change) = pair.changes.iter().find(|change| counts(change)) {
            let step = pair.a.as_ref().or(pair.b.as_ref())?;
            return Some(Divergence {
                index,
                name: step.name.clone(),
                change: change.clone(),
            });
        }
    }
    None
}

/// One difference proves that two runs differ. To call them the same, nothing may be unknown.
fn conclude_same(has_difference: bool, unknown: &[String]) -> Option<bool> {
    if has_difference {
        Some(false)
    } else if unknown.is_empty() {
        Some(true)
    } else {
        None
    }
}

fn describe_incomplete_runs(runs_a: &[Run], runs_b: &[Run]) -> Vec<String> {
    let mut lines = Vec::new();
    for run in runs_a.iter().chain(runs_b) {
        if let Completeness::Incomplete(reason) = Completeness::of(run) {
            lines.push(format!("run {} is incomplete: {reason}", run.run_id));
        }
    }
    lines
}

fn lacks_arguments(action: &Action) -> bool {
    action.kind == ActionKind::Tool && action.args_digest.is_none()
}
