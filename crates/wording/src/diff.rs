//! How two runs differ.

use untaken_reports::diff::{Change, Diff, Divergence, Kind, Writes};

use crate::{count, shortened};

pub fn change(change: &Change) -> String {
    match change.kind {
        Kind::Added | Kind::Removed => change.kind.meaning().into(),
        kind => format!(
            "{}: {} → {}",
            kind.meaning(),
            shortened(&change.a),
            shortened(&change.b)
        ),
    }
}

pub fn divergence(divergence: &Divergence) -> String {
    format!("at {}, {}", divergence.name, change(&divergence.change))
}

pub fn headline(diff: &Diff) -> String {
    let steps = count(diff.steps.len() - 1, "step");
    match (&diff.first_divergence, diff.same) {
        (Some(first), _) => format!("They first diverge {}", divergence(first)),
        (None, Some(_)) => format!("They behave alike in {steps}."),
        (None, None) => format!("No difference is seen in {steps}."),
    }
}

pub fn writes(writes: &Writes) -> String {
    let (only_a, only_b, both) = (writes.only_a.len(), writes.only_b.len(), writes.both.len());
    match writes.same {
        Some(false) => {
            format!("Their writes differ: {only_a} only in A, {only_b} only in B, {both} in both.")
        }
        Some(true) if both == 0 => "Neither wrote anything.".into(),
        Some(true) => format!("They made the same {}.", count(both, "write")),
        None => format!("No difference is seen in {}.", count(both, "write")),
    }
}
