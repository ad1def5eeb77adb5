//! The reasons for which sampling keeps or drops a run.

use untaken_vocabulary::closed_set;

use crate::table::closed_set_cell;

closed_set! {
    /// The reason that sampling kept or dropped a run. If several apply, the first in this list is
    /// recorded. [`Sampled::meaning`] explains each.
    Sampled {
        Failure = "failure",
        Recovery = "recovery",
        Write = "write",
        Governed = "governed",
        UndeclaredEffect = "undeclared_effect",
        Incomplete = "incomplete",
        Measured = "measured",
        Noted = "noted",
        Pinned = "pinned",
        Exempt = "exempt",
        Signal = "signal",
        FirstAction = "first_action",
        NovelRoute = "novel_route",
        Share = "share",
        Routine = "sampled_out",
        NoAgent = "no_agent",
    }
}
closed_set_cell!(Sampled);

impl Sampled {
    /// True unless sampling drops the run.
    pub fn is_kept(self) -> bool {
        !matches!(self, Self::Routine | Self::NoAgent)
    }

    /// The reason, worded for a user.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Failure => "something failed",
            Self::Recovery => "a step made good an earlier one",
            Self::Write => "it wrote, or tried to",
            Self::Governed => "it had a denial, an approval or a transform",
            Self::UndeclaredEffect => "an action is not a declared read",
            Self::Incomplete => "a part of its record is missing",
            Self::Measured => "it has been replayed",
            Self::Noted => "a person left a note on it, or it was marked as wrong",
            Self::Pinned => "it was pinned",
            Self::Exempt => "its workflow is exempt",
            Self::Signal => "it is among the runs of a finding",
            Self::FirstAction => "it was the first sight of an action in its workflow",
            Self::NovelRoute => "its route was novel",
            Self::Share => "it is one of the share that stands for the routine runs",
            Self::Routine => "it only read, on a known route, and nothing failed",
            Self::NoAgent => "it had no agent span",
        }
    }
}
