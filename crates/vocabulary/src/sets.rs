/// An enum whose values have fixed spellings on the wire and in SQL.
pub trait ClosedSet: Copy + 'static {
    /// Every value, in the order that the documentation lists them.
    const ALL: &'static [Self];

    /// Their spellings, in the same order.
    const NAMES: &'static [&'static str];

    /// The value's spelling.
    fn as_str(self) -> &'static str;

    /// The value with this spelling.
    fn parse(text: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|value| value.as_str() == text)
    }
}

/// Declares an enum that implements [`ClosedSet`], `Display` and serde's traits.
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set {
    ($(#[$meta:meta])* $name:ident { $($(#[$value_meta:meta])* $value:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$value_meta])* #[serde(rename = $text)] $value,)+
        }

        impl $crate::ClosedSet for $name {
            const ALL: &'static [Self] = &[$(Self::$value),+];
            const NAMES: &'static [&'static str] = &[$($text),+];

            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$value => $text,)+
                }
            }
        }

        $crate::closed_set_schema!($name);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::ClosedSet::as_str(*self))
            }
        }
    };
}

#[cfg(feature = "schemars")]
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set_schema {
    ($name:ident) => {
        impl $crate::schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut $crate::schemars::SchemaGenerator) -> $crate::schemars::Schema {
                $crate::schemars::json_schema!({ "type": "string", "enum": <Self as $crate::ClosedSet>::NAMES })
            }
        }
    };
}

#[cfg(not(feature = "schemars"))]
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set_schema {
    ($name:ident) => {};
}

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
        /// A function of the app's.
        Chooser = "chooser",
        /// A model that was offered them as tools.
        Model = "model",
        /// The app's own router, which also ranked and closed them.
        Router = "router",
        Other = "other",
    }
}

closed_set! {
    /// Who wrote a rationale.
    Author {
        Harness = "harness",
        /// It is the model's own report, and no account of its mind.
        Model = "model",
        Other = "other",
    }
}

closed_set! {
    /// Whether a policy's verdicts took effect.
    PolicyMode {
        Enforce = "enforce",
        /// They were only recorded.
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
        /// Eligible, and lost.
        Outranked = "outranked",
        /// Offered to a model; no reason is known.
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
    /// The one of the two that lets less through. An outcome outside the set counts as a denial.
    #[must_use]
    pub fn graver(self, other: Self) -> Self {
        let gravity = |outcome: &Self| match outcome {
            Self::Allow => 0,
            Self::Transform => 1,
            Self::Approve => 2,
            Self::Deny | Self::Other => 3,
        };
        std::cmp::max_by_key(self, other, gravity)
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
    /// The kind of fault behind a failed action.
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
    /// Whether the action changes something.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Reversible | Self::Irreversible)
    }
}

closed_set! {
    /// A way in which a run became costlier to undo.
    CommitmentKind {
        /// An observation was used.
        Consumed = "consumed",
        /// A boundary was crossed.
        Approval = "approval",
        /// A write that is costly to reverse.
        Mutation = "mutation",
    }
}

closed_set! {
    /// How a fact is known.
    #[derive(Default)]
    Evidence {
        /// The deciding component said so at the time.
        Recorded = "recorded",
        /// Derived from the data by a stated rule.
        #[default]
        Inferred = "inferred",
        /// Found by replay.
        Measured = "measured",
    }
}
