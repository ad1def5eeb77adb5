//! The forms that a rule can take, such as `never`, `only_after` or `require`. Each has one file.
//!
//! To add a form:
//!
//! 1. Add a file to `form/` with a type that implements [`Form`], and export the type here.
//! 2. In `rule/table.rs`, add the form's key to `Table` and to `FORM_KEYS`, and build the form in
//!    `Table::take_forms`.
//! 3. If the form has a new reason to be undetermined, add it to [`UndeterminedReason`].
//!
//! A form judges only what the record shows. The gate uses the form's [`FormProperties`] to decide
//! whether something that is missing from the record could change the result.

mod approved;
mod argument_from;
mod at_most;
mod budget;
mod flips;
mod must;
mod never;
mod no_unplanned_write;
mod only_after;
mod rejected_as;
mod require;

use serde_json::Value;
use untaken_model::{Action, Aspect, Decision, Index, Observation, Run, Text};
use untaken_privacy::Patterns;
use untaken_stats::Estimate;

pub(crate) use self::approved::Approved;
pub(crate) use self::argument_from::{ArgumentFrom, USER_SOURCE};
pub(crate) use self::at_most::AtMost;
pub(crate) use self::budget::Budget;
pub(crate) use self::flips::Flips;
pub use self::flips::{FlipOutcome, RunFlips};
pub(crate) use self::must::Must;
pub(crate) use self::never::Never;
pub(crate) use self::no_unplanned_write::NoUnplannedWrite;
pub(crate) use self::only_after::OnlyAfter;
pub(crate) use self::rejected_as::RejectedAs;
pub(crate) use self::require::Require;
use crate::action_status::has_success_status;
use crate::expression::{Expression, Scope, StepKind};
use crate::undetermined::UndeterminedReason;

/// One kind of demand that a rule can make.
pub(crate) trait Form: Send + Sync {
    fn properties(&self) -> FormProperties;

    /// The demand in words, which is also the rule's default name. `target` is the names of the
    /// actions or candidates that the rule is about, and is empty if the rule has none.
    fn describe(&self, target: &str) -> String;

    /// Judges one step. The gate calls this only for steps that are of the kind in
    /// [`FormProperties::step_kind`] and satisfy the rule's `when`. An action also matches the
    /// rule's target.
    fn judge(&mut self, step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding;

    /// The CEL expression that the form evaluates, if it has one.
    fn expression(&self) -> Option<&Expression> {
        None
    }

    /// The tools that the form names apart from the rule's target.
    fn other_tools(&self) -> Option<&Patterns> {
        None
    }

    /// True if the form tests what only the agent's code does, such as asking for an approval.
    fn is_about_code(&self) -> bool {
        false
    }

    /// True if the form can judge a call that a model asked for and that was never made.
    fn can_judge_choice(&self) -> bool {
        false
    }

    /// True if the form judges what a change did to a run, and not the run's steps.
    fn is_about_flips(&self) -> bool {
        false
    }

    /// How often the rule is broken over all the runs together, for a form that can see there what
    /// is too rare to be seen in any one run.
    fn overall_breach(&self) -> Option<Estimate> {
        None
    }

    // The remaining methods are for forms that remember something from one step to the next.

    /// Called before the first run of a session.
    fn begin_session(&mut self) {}

    /// Called before each run that is checked.
    fn begin_run(&mut self) {}

    /// Called for every action of the session, after the rules have judged that action.
    fn note_action(&mut self, _index: &Index<'_>, _action: &Action) {}

    /// Called for every observation of the session.
    fn note_observation(&mut self, _observation: &Observation) {}
}

/// What the parser and the gate need to know about a form. There is no default on purpose: a wrong
/// value could let a rule pass on an incomplete record, so each form must state every field.
#[derive(Clone, Copy)]
pub(crate) struct FormProperties {
    pub(crate) step_kind: StepKind,
    pub(crate) target_key: TargetKey,
    /// The part of the record that the form reads besides the steps themselves. If a gap hides this
    /// part, the rule cannot pass.
    pub(crate) reads_aspect: Option<Aspect>,
    /// True if the rule cannot pass when an SDK has shortened the arguments of a call.
    pub(crate) reads_arguments: bool,
    /// True if the form depends on the earlier runs of the session.
    pub(crate) reads_earlier_turns: bool,
    pub(crate) violation_excused_by: MissingSteps,
    pub(crate) approval_request: ApprovalRequestEffect,
    /// True if the form gives the same result for all runs that have the same route and no write or
    /// approval. Sampling keeps a run of each route, so the runs that it drops do not matter then.
    pub(crate) depends_only_on_route: bool,
    /// True if a run with no matching step counts as having kept the rule. For other forms, the
    /// rule does not apply to such a run.
    pub(crate) holds_without_match: bool,
}

/// The key of a `[[rule]]` table that names the actions or candidates that the rule is about.
#[derive(Clone, Copy)]
pub(crate) enum TargetKey {
    /// `action`, which may be left out only if the rule has a `when`.
    RequiredAction,
    /// `action`, which may be left out.
    OptionalAction,
    Candidate,
    Never,
    /// The rule has no target.
    None,
}

/// Which steps, if they are missing from the record, could show that an apparent violation is not
/// one. For example, `only_after` seems broken if the span of the earlier call was lost.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MissingSteps {
    /// A violation that was seen stands, whatever is missing.
    None,
    /// Steps before the judged step.
    Earlier,
    /// Steps before or after the judged step.
    Any,
}

/// What it means for a rule that a run asked for an approval and went no further.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ApprovalRequestEffect {
    None,
    /// The request is just what the rule demands.
    KeepsRule,
    /// The waiting call would break the rule if it were granted, so the rule cannot pass yet.
    MayBreakRule,
    /// The run may still keep the rule once it resumes, so the rule cannot fail yet.
    MayKeepRule,
}

#[derive(Clone, Copy)]
pub(crate) enum JudgedStep<'a> {
    Action(&'a Action),
    Decision(&'a Decision),
    Run,
}

/// What a form can consult while it judges a step.
pub(crate) struct JudgeContext<'a> {
    pub(crate) run: &'a Run,
    pub(crate) index: &'a Index<'a>,
    pub(crate) scope: &'a Scope<'a>,
    /// The names of the actions or candidates that the rule is about.
    pub(crate) target: Option<&'a Patterns>,
    /// The requests for approval at which the previous run of the session was interrupted.
    pub(crate) open_requests: &'a [OpenApprovalRequest],
    /// True if that run may be missing, with any such requests.
    pub(crate) may_lack_previous_turn: bool,
    /// `None` unless a change was tried on the run.
    pub(crate) flips: Option<&'a RunFlips>,
}

pub(crate) struct OpenApprovalRequest {
    /// `None` if the request names no tool, in which case it could be for any.
    pub(crate) tool: Option<Text>,
}

/// What a form concludes about one step.
pub(crate) enum Finding {
    /// The rule turns out not to be about this step.
    NotApplicable,
    Holds,
    /// Holds the values that broke the rule, each with a label.
    Broken(Vec<(String, Value)>),
    Undetermined(UndeterminedReason),
}

impl Finding {
    fn broken_by(label: &str, value: impl Into<Value>) -> Self {
        Self::Broken(vec![(label.into(), value.into())])
    }

    /// A violation that consists of a call not having been made. It shows which of the last few
    /// actions succeeded, so that the user can see what happened instead.
    fn broken_by_missing_call(preceding_actions: &[Action]) -> Self {
        const MAX_ACTIONS_SHOWN: usize = 12;
        let start = preceding_actions.len().saturating_sub(MAX_ACTIONS_SHOWN);
        let names: Value = preceding_actions[start..]
            .iter()
            .filter(|action| has_success_status(action))
            .map(|action| action.name.as_str())
            .collect();
        Self::broken_by("last succeeded", names)
    }
}
