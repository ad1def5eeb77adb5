//! The run that is being checked, and what its record may be hiding from a rule.
//!
//! An incomplete record can mislead in two ways. A rule may seem broken only because a step is
//! missing: see [`CheckedRun::excuse_for_violation`]. Or a rule may seem kept only because the
//! violation is missing: see [`CheckedRun::reason_to_doubt_pass`]. Either makes the run
//! undetermined.

use untaken_model::{
    Approval, ApprovalStatus, Aspect, Completeness, Gap, GapKind, Index, Run, Sampled,
};
use untaken_privacy::is_summary;

use crate::expression::{Expression, StepKind};
use crate::form::{ApprovalRequestEffect, MissingSteps, OpenApprovalRequest, RunFlips};
use crate::rule::Rule;
use crate::undetermined::UndeterminedReason;

pub(super) struct CheckedRun<'a> {
    pub(super) run: &'a Run,
    pub(super) index: &'a Index<'a>,
    pub(super) completeness: &'a Completeness,
    /// True if this run or an earlier run of its session is missing or may lack steps.
    pub(super) is_session_incomplete: bool,
    /// True if the run before this one in its session may be missing.
    pub(super) may_lack_previous_turn: bool,
    /// True if a model alone played the run.
    pub(super) lacks_code: bool,
    /// The requests for approval at which the previous run of the session was interrupted.
    pub(super) open_requests: &'a [OpenApprovalRequest],
    pub(super) has_resolved_pseudonyms: bool,
    /// The fixture or the case that the run came from.
    pub(super) source: Option<&'a str>,
    /// The unit of evidence that the run belongs to, or `None` if the run is a unit by itself.
    pub(super) unit_id: Option<u64>,
    /// `None` unless a change was tried on the run.
    pub(super) flips: Option<&'a RunFlips>,
}

impl CheckedRun<'_> {
    /// The reason, if there is one, why an apparent violation of the rule may be due to something
    /// that the record lacks.
    pub(super) fn excuse_for_violation(&self, rule: &Rule) -> Option<UndeterminedReason> {
        let excused_by = rule.violation_excused_by();
        match self.completeness {
            Completeness::Incomplete(why) if excused_by != MissingSteps::None => {
                return Some(UndeterminedReason::RunIncomplete(why.clone()));
            }
            // In the next three cases, only the end of the run is missing.
            Completeness::Stopped(why) if excused_by == MissingSteps::Any => {
                return Some(UndeterminedReason::ReplayStopped(why.clone()));
            }
            Completeness::Paused
                if excused_by == MissingSteps::Any && !rule.is_about_approval() =>
            {
                return Some(UndeterminedReason::ReplayAwaitsApproval);
            }
            Completeness::Waiting
                if rule.properties.approval_request == ApprovalRequestEffect::MayKeepRule =>
            {
                return Some(UndeterminedReason::RunAwaitsApproval);
            }
            _ => {}
        }
        let reads_earlier_steps =
            excused_by == MissingSteps::Earlier || rule.references_any(&["earlier"]);
        if reads_earlier_steps && self.is_session_incomplete {
            return Some(UndeterminedReason::EarlierTurnIncomplete);
        }

        // A `require` expression may be false only because a value is missing. The other forms are
        // broken by values that were seen.
        if rule.form.expression().is_some() {
            let mut value_aspects = rule.aspects_read();
            value_aspects.retain(|aspect| {
                matches!(aspect, Aspect::Content | Aspect::Sources | Aspect::Lines)
            });
            return self.first_gap_hiding(&value_aspects).map(reason_for_gap);
        }
        None
    }

    /// The reason, if there is one, why the run may have broken the rule although no violation was
    /// seen. `has_relevant_step` says whether the run has a step that the rule is about.
    pub(super) fn reason_to_doubt_pass(
        &self,
        rule: &Rule,
        has_relevant_step: bool,
    ) -> Option<UndeterminedReason> {
        match self.completeness {
            Completeness::Incomplete(why) => {
                return Some(UndeterminedReason::RunIncomplete(why.clone()));
            }
            Completeness::Stopped(why) => {
                return Some(UndeterminedReason::ReplayStopped(why.clone()));
            }
            Completeness::Paused if !rule.is_about_approval() => {
                return Some(UndeterminedReason::ReplayAwaitsApproval);
            }
            Completeness::Waiting if self.has_waiting_call_that_would_break(rule) => {
                return Some(UndeterminedReason::CallAwaitsApproval);
            }
            Completeness::Whole | Completeness::Waiting | Completeness::Paused => {}
        }
        if self.is_session_incomplete && has_relevant_step && rule.references_any(&["earlier"]) {
            return Some(UndeterminedReason::EarlierTurnIncomplete);
        }

        if self.run.gaps.is_empty() {
            return None;
        }
        // No step is missing, so the gaps cannot matter to a rule about actions that never occur.
        if rule.properties.step_kind == StepKind::Action && !has_relevant_step {
            return None;
        }
        if let Some(gap) = self.first_gap_hiding(&rule.aspects_read()) {
            return Some(reason_for_gap(gap));
        }
        // An SDK shortens arguments in place, so a rule cannot see that a part of them is missing.
        if rule.reads_arguments() {
            let gap = self.run.gaps.iter().find(|gap| shortens_arguments(gap));
            return gap.map(reason_for_gap);
        }
        None
    }

    /// The reason, if there is one, why a call may break the rule because of earlier steps that the
    /// record lacks.
    pub(super) fn reason_to_doubt_earlier_steps(&self, rule: &Rule) -> Option<UndeterminedReason> {
        let reads_earlier = rule.references_any(&["earlier"]);
        if !reads_earlier && rule.properties.reads_aspect.is_none() {
            return None;
        }
        self.reason_to_doubt_pass(rule, true)
    }

    fn has_waiting_call_that_would_break(&self, rule: &Rule) -> bool {
        rule.properties.approval_request == ApprovalRequestEffect::MayBreakRule
            && self.run.approvals.iter().any(|approval| {
                approval.status == ApprovalStatus::Requested && is_for_target(approval, rule)
            })
    }

    /// True if the run asked for an approval of a tool that the rule is about.
    pub(super) fn has_approval_request_for(&self, rule: &Rule) -> bool {
        self.run
            .approvals
            .iter()
            .any(|approval| is_for_target(approval, rule))
    }

    fn first_gap_hiding(&self, aspects: &[Aspect]) -> Option<&Gap> {
        self.index
            .first_gap_of_each_kind()
            .iter()
            .copied()
            .find(|gap| {
                let hidden_aspects = gap.kind.hides();
                hidden_aspects.iter().any(|hidden| aspects.contains(hidden))
            })
    }

    /// The name of a column that the rule needs as text, but that this run has only as a pseudonym.
    pub(super) fn pseudonym_needed_by(&self, rule: &Rule) -> Option<&'static str> {
        let overview = &self.run.overview;
        let id_fields = [
            (".user_id", &overview.user_id),
            (".session", &overview.session),
            (".thread", &overview.thread),
        ];
        for (field, id) in id_fields {
            let needs_text = rule
                .expressions()
                .any(|expression| self.needs_text_of(field, expression));
            if needs_text && id.as_deref().is_some_and(is_summary) {
                return Some(field.trim_start_matches('.'));
            }
        }
        None
    }

    /// True if the expression could give a wrong result when the field holds a pseudonym.
    fn needs_text_of(&self, field: &str, expression: &Expression) -> bool {
        if !expression.references(field) {
            return false;
        }
        // For example, `run.user_id.startsWith("test")`.
        let calls_method_on_field = expression.source.contains(&format!("{field}."));
        let may_compare_with_literal =
            !self.has_resolved_pseudonyms && !expression.string_literals.is_empty();
        calls_method_on_field || may_compare_with_literal
    }

    /// True if this is a routine run, of the kind that sampling drops others of.
    pub(super) fn is_routine(&self) -> bool {
        matches!(
            self.run.overview.sampling,
            Some(Sampled::Share | Sampled::FirstAction | Sampled::NovelRoute)
        )
    }
}

fn is_for_target(approval: &Approval, rule: &Rule) -> bool {
    approval
        .action
        .as_ref()
        .is_some_and(|tool| rule.targets(tool))
}

fn shortens_arguments(gap: &Gap) -> bool {
    gap.kind == GapKind::CutBySdk
        && gap
            .detail
            .as_ref()
            .is_some_and(|attribute| attribute.ends_with("arguments"))
}

fn reason_for_gap(gap: &Gap) -> UndeterminedReason {
    UndeterminedReason::RunIncomplete(gap.described())
}
