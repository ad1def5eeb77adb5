//! Works out whether a run's record has all of the run's steps. Only then does the absence of a
//! step from the record show that the step did not happen.

use foldhash::HashSet;
use untaken_vocabulary::Status;

use crate::gap::{Aspect, Gap, GapKind};
use crate::run::Run;

/// How much of a run its record holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Completeness {
    /// The record has every step.
    Whole,
    /// The record has every step so far, and the run is waiting for an approval.
    Waiting,
    /// A replay has paused for an approval that the recorded run did not wait for. The rest of the
    /// run will never be played.
    Paused,
    /// The record has every step so far, but a replay could not continue, for the given reason.
    Stopped(String),
    /// Any step may be missing, for the given reason.
    Incomplete(String),
}

impl Completeness {
    /// Judges a run by its gaps and its status. The result is never `Paused` or `Stopped`, because
    /// only the code that runs a replay can know those.
    ///
    /// A trace in which no agent was recognised is incomplete: it may be an agent's, in a convention
    /// that left no sign.
    pub fn of(run: &Run) -> Self {
        match Self::of_recognised_steps(run) {
            Self::Whole if !run.overview.is_agent => {
                Self::Incomplete("no span that was recognised as an agent's".into())
            }
            completeness => completeness,
        }
    }

    /// Like [`Self::of`], but a trace with no agent is taken for ordinary software.
    pub fn of_recognised_steps(run: &Run) -> Self {
        if let Some(gap) = main_gap_that_hides_steps(run) {
            let of_same_kind = run.gaps.iter().filter(|other| other.kind == gap.kind);
            let total = Gap {
                count: of_same_kind.map(|other| other.count).sum(),
                ..gap.clone()
            };
            return Self::Incomplete(total.described());
        }
        if run.overview.status == Status::AwaitingApproval {
            return Self::Waiting;
        }
        Self::Whole
    }
}

/// Of the gaps that may hide steps, returns the one that best explains what is missing.
fn main_gap_that_hides_steps(run: &Run) -> Option<&Gap> {
    let mut seen_kinds = HashSet::default();
    let mut first_gap = None;
    for gap in &run.gaps {
        // A run can have many gaps of one kind, and checking a kind may take a pass over the run.
        let is_new_kind = seen_kinds.insert(gap.kind);
        if !is_new_kind || !may_hide_steps(gap.kind, run) {
            continue;
        }
        // Records that were refused, lost or not understood are the cause of the other gaps.
        if matches!(
            gap.kind,
            GapKind::Refused | GapKind::RecordsLost | GapKind::NotUnderstood
        ) {
            return Some(gap);
        }
        if first_gap.is_none() {
            first_gap = Some(gap);
        }
    }
    first_gap
}

fn may_hide_steps(kind: GapKind, run: &Run) -> bool {
    match kind {
        // In a run that has paused, such a call has not been made yet.
        GapKind::CallWithoutSpan => {
            run.overview.status != Status::AwaitingApproval && !run.overview.interrupted
        }
        // If all spans form one tree, its missing parent is a caller that exports elsewhere.
        GapKind::ParentMissing => span_tree_count(run) > 1,
        _ => kind.hides().contains(&Aspect::Steps),
    }
}

/// The number of separate trees that a run's spans form: one for each missing parent, and one more
/// if the run has a root span.
pub fn span_tree_count(run: &Run) -> usize {
    let missing_parents = run
        .gaps
        .iter()
        .filter(|gap| gap.kind == GapKind::ParentMissing)
        .count();
    let has_root = run.spans.iter().any(|span| span.parent_span_id.is_none());
    missing_parents + usize::from(has_root)
}
