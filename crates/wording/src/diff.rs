//! Describes how two runs differ.

use std::collections::BTreeSet;

use untaken_model::Run;
use untaken_reports::diff::{ChangeKind, Divergence, RunDiff, StepChange, WriteDiff};

use crate::format::{join_first_few, pluralize, shorten};

pub fn headline(diff: &RunDiff) -> String {
    // The last pair is the outcome of the runs, which is not counted as a step.
    let steps = pluralize(diff.steps.len() - 1, "step");
    if let Some(leading) = diff.leading_divergence() {
        let first_index = diff.first_divergence.as_ref().map(|first| first.index);
        let opening = if leading.change.is_only_identifiers {
            "Only ids and hidden values are seen to differ. They first diverge"
        } else if first_index < Some(leading.index) {
            "Apart from ids and hidden values, they first diverge"
        } else {
            "They first diverge"
        };
        format!("{opening} {}", describe_divergence(&leading))
    } else if diff.same.is_some() {
        format!("They behave alike in {steps}.")
    } else {
        format!("No difference is seen in {steps}.")
    }
}

/// For example, "at issue_refund, the arguments differ: amount: 40 → amount: 900".
pub fn describe_divergence(divergence: &Divergence) -> String {
    let description = describe_change(&divergence.change);
    format!("at {}, {description}", divergence.name)
}

pub fn describe_change(change: &StepChange) -> String {
    let meaning = change.kind.meaning();
    match change.kind {
        ChangeKind::Added | ChangeKind::Removed => meaning.into(),
        _ if change.has_equal_summaries => {
            format!("{meaning}, in a part that the stored summaries do not show")
        }
        _ => format!("{meaning}: {} → {}", shorten(&change.a), shorten(&change.b)),
    }
}

/// For example, "B is labelled wrong". Returns `None` if no run of the side has a label.
pub fn describe_labels(side: &str, runs: &[Run]) -> Option<String> {
    let labels: BTreeSet<_> = runs.iter().flat_map(|run| &run.overview.labels).collect();
    let list = join_first_few(labels.into_iter().map(ToString::to_string))?;
    Some(format!("{side} is labelled {list}."))
}

pub fn writes_headline(writes: &WriteDiff) -> String {
    let only_a = writes.only_a.len();
    let only_b = writes.only_b.len();
    let both = writes.both.len();
    match writes.same {
        Some(false) => {
            format!("Their writes differ: {only_a} only in A, {only_b} only in B, {both} in both.")
        }
        Some(true) if both == 0 => "Neither wrote anything.".into(),
        Some(true) => format!("They made the same {}.", pluralize(both, "write")),
        None => format!("No difference is seen in {}.", pluralize(both, "write")),
    }
}
