//! The enums whose values appear on the wire and in SQL.
//!
//! Most have a value `Other`, which the server stores when it receives a value outside the set.

use crate::closed_set;

closed_set! {
    /// What a span in this vocabulary describes.
    SpanKind {
        Run = "run",
        Action = "action",
        Decision = "decision",
        Upstream = "upstream",
        Model = "model",
        Observation = "observation",
        Approval = "approval",
        /// An SDK's report of spans that it dropped.
        Loss = "loss",
        Other = "other",
    }
}

closed_set! {
    /// What a decision chooses.
    DecisionKind {
        Tool = "tool",
        Context = "context",
        Route = "route",
        Model = "model",
        Other = "other",
    }
}

closed_set! {
    /// What picked among a decision's eligible candidates.
    Picker {
        /// The best score won.
        Score = "score",
        /// A function in the app picked.
        Chooser = "chooser",
        /// A model picked, having been offered the candidates as tools.
        Model = "model",
        /// The app's own router picked. It also ranked the candidates and applied the constraints.
        Router = "router",
        Other = "other",
    }
}

closed_set! {
    /// Who wrote a rationale.
    Author {
        /// The app's own code.
        Harness = "harness",
        /// A model. This is what the model said, which need not be why it acted.
        Model = "model",
        Other = "other",
    }
}

closed_set! {
    /// Whether a policy's verdicts took effect.
    PolicyMode {
        Enforce = "enforce",
        /// The verdicts were recorded and not applied.
        Observe = "observe",
        Other = "other",
    }
}

closed_set! {
    /// Why a candidate was not selected.
    RejectionReason {
        BelowThreshold = "below_threshold",
        Unavailable = "unavailable",
        OverBudget = "over_budget",
        ForbiddenByPolicy = "forbidden_by_policy",
        TooSlow = "too_slow",
        MissingDependency = "missing_dependency",
        /// The candidate was eligible, but another was preferred.
        Outranked = "outranked",
        /// The candidate was offered to a model, which did not call it. No reason is known.
        NotChosen = "not_chosen",
        Other = "other",
    }
}

closed_set! {
    /// How a constraint compares a candidate's field with its limit.
    Comparison {
        Max = "max",
        Min = "min",
        Equals = "equals",
        OneOf = "one_of",
        NoneOf = "none_of",
    }
}

closed_set! {
    /// What a policy said of a proposed call.
    PolicyOutcome {
        Allow = "allow",
        /// An approval is required.
        Approve = "approve",
        Transform = "transform",
        Deny = "deny",
        Other = "other",
    }
}

impl PolicyOutcome {
    /// Returns the stricter of two outcomes. An outcome outside the set counts as a denial.
    #[must_use]
    pub fn graver(self, other: Self) -> Self {
        let strictness = |outcome: &Self| match outcome {
            Self::Allow => 0,
            Self::Transform => 1,
            Self::Approve => 2,
            Self::Deny | Self::Other => 3,
        };
        std::cmp::max_by_key(self, other, strictness)
    }
}

closed_set! {
    /// Where a request for approval stands.
    ApprovalStatus {
        Requested = "requested",
        Granted = "granted",
        Refused = "refused",
        Expired = "expired",
        Other = "other",
    }
}

closed_set! {
    /// How an action or a run ended.
    #[derive(Default)]
    Status {
        Success = "success",
        Partial = "partial",
        Failed = "failed",
        Skipped = "skipped",
        /// No result was seen.
        #[default]
        Unknown = "unknown",
        /// A run whose root span has not arrived.
        Open = "open",
        /// A run that has paused for an approval.
        AwaitingApproval = "awaiting_approval",
        Other = "other",
    }
}

closed_set! {
    /// The kind of error that made an action fail.
    ErrorClass {
        Transient = "transient",
        Authorization = "authorization",
        Validation = "validation",
        Conflict = "conflict",
        Policy = "policy",
        Internal = "internal",
        Other = "other",
    }
}

closed_set! {
    /// What an action does to the world.
    #[derive(Default)]
    Effect {
        Read = "read",
        Reversible = "reversible",
        Irreversible = "irreversible",
        #[default]
        Unknown = "unknown",
        Other = "other",
    }
}

impl Effect {
    /// Returns true if the action is known to change something.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Reversible | Self::Irreversible)
    }
}

closed_set! {
    /// A way in which a run became costlier to undo.
    CommitmentKind {
        /// An observation was used.
        Consumed = "consumed",
        /// A boundary was crossed that needed an approval.
        Approval = "approval",
        /// A write was made that is costly to reverse.
        Mutation = "mutation",
    }
}

closed_set! {
    /// How a fact is known.
    #[derive(Default)]
    Evidence {
        /// The component that decided reported it at the time.
        Recorded = "recorded",
        /// It was derived from the data by a stated rule.
        #[default]
        Inferred = "inferred",
        /// It was measured by replay.
        Measured = "measured",
    }
}
