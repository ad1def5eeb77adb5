//! How much of a run its record holds, and so what can be concluded from the absence of a step.

use crate::{Aspect, GapKind, Run, Status};

#[derive(Clone, Debug, PartialEq)]
pub enum Completeness {
    Whole,
    /// Whole so far. It has paused for an approval.
    Waiting,
    /// A replay has paused for an approval that its record did not wait for. Nobody will play the rest.
    Paused,
    /// Whole so far. A replay could take it no further, for this reason.
    Stopped(String),
    /// Any of its steps may be missing, for this reason.
    Holed(String),
}

impl Run {
    /// Whether sampling can judge it yet. A trace with no agent span may never get its root.
    pub fn has_finished(&self) -> bool {
        !self.overview.is_agent
            || !matches!(
                self.overview.status,
                Status::Open | Status::AwaitingApproval
            )
    }
}

impl Completeness {
    pub fn of(run: &Run) -> Self {
        let is_waiting = run.overview.status == Status::AwaitingApproval;
        let hides_steps = |kind: GapKind| match kind {
            GapKind::CallWithoutSpan => !is_waiting && !run.overview.interrupted,
            // One is the caller of a service that exports elsewhere.
            GapKind::ParentMissing => tops(run) > 1,
            _ => kind.hides().contains(&Aspect::Steps),
        };
        let mut seen = foldhash::HashSet::default();
        let holes = run
            .gaps
            .iter()
            .filter(|gap| seen.insert(gap.kind) && hides_steps(gap.kind));
        // A refusal or a loss is why the others are there.
        match holes.min_by_key(|gap| !matches!(gap.kind, GapKind::Refused | GapKind::RecordsLost)) {
            Some(gap) => Self::Holed(gap.described()),
            None if is_waiting => Self::Waiting,
            None => Self::Whole,
        }
    }
}

/// How many separate trees its spans make.
pub fn tops(run: &Run) -> usize {
    let missing = run
        .gaps
        .iter()
        .filter(|gap| gap.kind == GapKind::ParentMissing)
        .count();
    missing + usize::from(run.spans.iter().any(|span| span.parent_span_id.is_none()))
}
