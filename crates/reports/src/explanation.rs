//! What sets a selection of runs apart from comparable runs. The crate `explain` computes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::RunId;
use untaken_stats::Estimate;
use untaken_vocabulary::closed_set;

/// Follows every list of factors.
pub const ASSOCIATION_CAVEAT: &str = "This is association, not cause. Only a replay shows that a \
                                      factor changes the outcome.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub selector: String,
    pub conclusion: ExplanationConclusion,
    /// One sentence that gives the conclusion.
    pub headline: String,
    /// The runs that the selector picks.
    pub selected: ExplainedGroup,
    /// The runs that they were compared with.
    pub others: ExplainedGroup,
    /// Which runs those are, such as `the other runs of support`.
    pub compared_with: String,
    /// True if the selector picks whole sessions, so that the rates count those and not runs.
    pub counts_sessions: bool,
    /// How many factors and pairs of factors were tested.
    pub tested: u64,
    /// The chance that anything is listed if nothing sets the selected runs apart.
    pub error_rate: f64,
    /// Sentences about what was left out, sampled, or hidden by gaps.
    pub limits: Vec<String>,
    /// The tools whose calls were taken for the commitment, though the record has a later one or none.
    #[serde(default)]
    pub guessed_commitments: Vec<String>,
    /// Those that are beyond noise, the strongest first.
    pub factors: Vec<ExplainedFactor>,
}

impl Explanation {
    /// The noun for what the rates count.
    pub fn counted(&self) -> &'static str {
        if self.counts_sessions {
            "session"
        } else {
            "run"
        }
    }
}

closed_set! {
    /// How an explanation ended.
    ExplanationConclusion {
        /// Some factor is beyond noise.
        Found = "found",
        NothingBeyondNoise = "nothing_beyond_noise",
        /// The selector picks no finished run.
        NoneSelected = "none_selected",
        /// The selector picks every comparable run.
        NothingToCompare = "nothing_to_compare",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExplainedGroup {
    /// The number of runs that were compared. A paused run and the run that continues it are one.
    pub runs: u64,
    /// The number of sessions that they are in. A run with no session is one by itself.
    pub sessions: u64,
}

/// One line of an explanation: a factor, or a pair of factors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExplainedFactor {
    /// Names the factor, such as `the document returns_faq.md was retrieved`.
    pub title: String,
    pub kind: FactorKind,
    /// How common it is in the selection.
    pub selected: FactorRate,
    /// How common it is in the others.
    pub others: FactorRate,
    /// The first share minus the second, with a 95% interval for this factor alone.
    pub difference: Estimate,
    pub timing: FactorTiming,
    /// Selected runs that have it.
    pub examples: Vec<RunId>,
    /// The titles of factors that go with it, and add nothing to it.
    pub folded: Vec<String>,
    /// The number of runs or sessions whose record cannot tell whether they have it. They are in
    /// neither rate.
    pub unknown: u64,
    /// A shell command that tests it by replay, if there is one.
    pub command: Option<String>,
    /// The parts of that command.
    pub test: Option<FactorTest>,
}

/// An experiment that would show whether a factor changes the outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FactorTest {
    /// The arguments of `untaken`, without those that name the store and the player.
    pub arguments: Vec<String>,
    pub player: TestPlayer,
}

closed_set! {
    /// What must play the run again.
    TestPlayer {
        /// An endpoint that serves the recorded model.
        Model = "model",
        /// The same, for a run that does not say which model it used.
        UnnamedModel = "unnamed_model",
        /// The agent's own code.
        Agent = "agent",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FactorRate {
    /// The number of runs or sessions that have the factor.
    pub count: u64,
    /// The number whose record can tell.
    pub of: u64,
    /// From 0 to 1. It allows for sampling, and for the selection's mix of workflows and turns, so it
    /// can differ from `count / of`.
    pub share: f64,
}

closed_set! {
    /// What a factor is about.
    FactorKind {
        Document = "document",
        /// A release, or the version of a prompt, a model or a policy.
        Version = "version",
        /// The value of a field in a tool's result, or an empty result.
        Result = "result",
        Error = "error",
        /// A constraint, a policy's check or a guardrail that fired.
        Constraint = "constraint",
        /// A step that was taken or skipped.
        Step = "step",
        /// Two factors together.
        Pair = "pair",
    }
}

closed_set! {
    /// Where a factor stands to the commitment, in the selected runs that have it.
    FactorTiming {
        Before = "before",
        /// The selected runs have no commitment, or the factor has no place in a run.
        Unplaced = "unplaced",
        /// It is the commitment itself.
        At = "at",
        /// It came later, so it may only follow from the commitment.
        After = "after",
    }
}

impl FactorTiming {
    /// Words to put beside a factor's title.
    pub fn phrase(self) -> Option<&'static str> {
        match self {
            Self::Before => Some("before the commitment"),
            Self::Unplaced => None,
            Self::At => Some("the commitment itself"),
            Self::After => Some("after the commitment"),
        }
    }
}
