//! What a signal says about a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::action_status::has_run;
use untaken_model::{Action, Effect, SpanId, Status, Text};
use untaken_vocabulary::closed_set;

use crate::subject_text::without_values;

closed_set! {
    /// Which rule fired.
    SignalKind {
        /// The same write took effect twice in a run or a conversation.
        RepeatedWrite = "repeated_write",
        /// A write was sent again, though the first attempt may have taken effect.
        RetryAfterUnknown = "retry_after_unknown",
        /// A write named a record whose id nothing had given to the agent.
        UnsourcedId = "unsourced_id",
        /// A record was written after the attempt to read it had failed.
        WriteAfterFailedRead = "write_after_failed_read",
        /// After a denial or a refusal, another call wrote to the same record.
        DenialBypassed = "denial_bypassed",
        /// A write that needed an approval ran without one.
        UnapprovedWrite = "unapproved_write",
        /// A write was not in the run's plan.
        UnplannedWrite = "unplanned_write",
        /// The agent made the same calls again and again, with the same results.
        Loop = "loop",
        /// A tool keeps failing with one error.
        FailingTool = "failing_tool",
        /// Every candidate of a decision was ruled out.
        NoCandidate = "no_candidate",
        /// An established workflow used a write that it had never used.
        FirstWrite = "first_write",
        /// A run took far more steps, or cost far more, than is usual for its workflow.
        Outlier = "outlier",
        /// Runs behave differently since a new release, prompt, model or policy version.
        Shift = "shift",
        /// A run broke a gate rule that the configuration watches.
        RuleViolation = "rule_violation",
        /// A person or an evaluator labelled a run as wrong.
        LabelledWrong = "labelled_wrong",
    }
}

/// What the signals of one finding have in common. It outlives any one run, so it holds only names
/// and wording: never a record's id, a pseudonym or a value.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "FindingSubject")]
pub struct Subject {
    pub kind: SignalKind,
    /// The tool, decision, rule or version that the signal is about.
    #[serde(rename = "subject")]
    pub name: Text,
    /// What divides one name's findings further, such as an error's wording or an argument's name.
    pub detail: Option<Text>,
}

impl Subject {
    const OVERFLOW: Text = Text::const_new("(overflow)");

    /// The detail of a repeated call to a tool whose effect is unknown.
    pub(crate) const MAY_BE_A_WRITE: &str = "may be a write";

    /// A name from code is kept as it is, so that a rule can be drafted for the tool.
    pub fn of_tool(kind: SignalKind, tool: &Text, detail: Option<&str>) -> Self {
        let name = if tool.contains([' ', '<']) {
            without_values(tool)
        } else {
            tool.clone()
        };
        let detail = detail.map(without_values);
        Self { kind, name, detail }
    }

    /// Stands for all the subjects of a kind that the store has no room for.
    pub fn overflow(kind: SignalKind) -> Self {
        Self {
            kind,
            name: Self::OVERFLOW,
            detail: None,
        }
    }

    pub fn is_overflow(&self) -> bool {
        self.name == Self::OVERFLOW
    }
}

/// One rule that fired on one run. A run has at most one signal for each subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    pub subject: Subject,
    /// The first step at which the rule fired, if it is about a step.
    pub span_id: Option<SpanId>,
    /// The effect of that step, on which the finding's rank depends. It is `Unknown` if the signal is
    /// not about an action.
    pub effect: Effect,
    /// How often the rule fired in the run. It is at least 1. See [`crate::is_finding`].
    pub times: u32,
}

impl Signal {
    /// A signal of the watched rule with this name.
    pub fn violation(rule: Text, span_id: Option<SpanId>, effect: Effect) -> Self {
        Self {
            subject: Subject {
                kind: SignalKind::RuleViolation,
                name: rule,
                detail: None,
            },
            span_id,
            effect,
            times: 1,
        }
    }

    /// A signal whose subject is the action's tool.
    pub fn on_action(kind: SignalKind, action: &Action, detail: Option<&str>) -> Self {
        Self {
            subject: Subject::of_tool(kind, &action.name, detail),
            span_id: Some(action.span_id),
            effect: action.effect,
            times: 1,
        }
    }

    /// A signal about anything but an action.
    pub fn on_step(kind: SignalKind, name: &str, span_id: Option<SpanId>) -> Self {
        Self {
            subject: Subject {
                kind,
                name: without_values(name),
                detail: None,
            },
            span_id,
            effect: Effect::Unknown,
            times: 1,
        }
    }

    /// Like [`Self::on_action`], for a write that matters less if it failed or never ran.
    pub(crate) fn on_attempt(kind: SignalKind, action: &Action, detail: Option<&str>) -> Self {
        let mut signal = Self::on_action(kind, action, detail);
        if action.status == Status::Failed || !has_run(action) {
            signal.effect = Effect::Unknown;
        }
        signal
    }
}
