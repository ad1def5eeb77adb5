//! The one-line answers about a whole run: what it did and why, what else it could have done, what
//! became of its results, what was permitted, and where it committed.

use std::collections::{BTreeSet, HashSet};

use untaken_model::{
    Action, ActionKind, Approval, ApprovalStatus, Candidate, CommitmentKind, Completeness, Effect,
    Evidence, GapKind, PolicyOutcome, PolicySource, RejectionReason, ResultUse, SpanId, Status,
};

use super::{Story, StoryStep};
use crate::facts::{INFERRED_MARK, inferred_mark};
use crate::format::{in_words, join_first_few, pluralize};
use crate::permissions::{
    describe_approval, describe_guardrail, has_unenforced_objection, identity_name, is_paused,
};

impl Story<'_> {
    /// For example, "5 actions, 1 failed; 3 model calls".
    pub fn describe_actions(&self) -> String {
        let total = self.run.overview.actions;
        let stored = self.run.actions.len();
        let mut text = if total as usize > stored {
            format!("{}, of which {stored} kept", pluralize(total, "action"))
        } else {
            pluralize(stored, "action")
        };

        let notable_counts = [
            (self.count_actions(has_failed), "failed"),
            (self.count_actions(is_paused), "paused for approval"),
            (
                self.count_actions(has_unknown_outcome),
                "with an unknown outcome",
            ),
            (self.count_actions(is_unplanned), "unplanned"),
        ];
        for (amount, label) in notable_counts {
            if amount > 0 {
                text += &format!(", {amount} {label}");
            }
        }

        let model_calls = self.run.overview.model_calls;
        if model_calls > 0 {
            let mut gaps = self.run.gaps.iter();
            let is_lower_bound = gaps.any(|gap| gap.kind == GapKind::ModelCallsMerged);
            let bound = if is_lower_bound { "at least " } else { "" };
            text += &format!("; {bound}{}", pluralize(model_calls, "model call"));
        }
        text
    }

    /// Says how many actions and held calls have a rationale. Returns `None` if the run has neither.
    pub fn describe_rationales(&self) -> Option<String> {
        let total = self.run.actions.len() + self.named_held_calls().count();
        if total == 0 {
            return None;
        }
        let recorded = self.count_rationales();
        if recorded == 0 {
            return Some("not recorded".into());
        }
        Some(format!(
            "recorded for {recorded} of {}",
            pluralize(total, "action")
        ))
    }

    /// Returns the number of actions and held calls that have a rationale.
    pub fn count_rationales(&self) -> usize {
        let has_rationale =
            |request: &&Approval| self.rationale(StoryStep::Approval(request)).is_some();
        self.count_actions(|action| action.rationale.is_some())
            + self.named_held_calls().filter(has_rationale).count()
    }

    fn named_held_calls(&self) -> impl Iterator<Item = &Approval> {
        self.held_calls().filter(|request| request.action.is_some())
    }

    /// Names the candidates that the run never took at any step. Documents are left out.
    pub fn describe_alternatives(&self) -> String {
        let run = self.run;
        if run.options().next().is_none() {
            return "not recorded".into();
        }
        let all_inferred = run
            .decisions
            .iter()
            .filter(|decision| decision.chooses_next_step())
            .all(|decision| decision.evidence == Evidence::Inferred);
        let marker = inferred_mark(all_inferred);

        let never_taken = self.candidates_never_taken();
        let Some(names) = join_first_few(never_taken.into_iter().map(name_with_reason)) else {
            return format!("every candidate was chosen at some step{marker}");
        };
        let all_merely_offered = run
            .options()
            .all(|candidate| candidate.selected || was_merely_offered(candidate));
        if all_merely_offered {
            format!("{names}: offered and never chosen{marker}")
        } else {
            names + marker
        }
    }

    /// Returns one candidate for each name that was never selected and never called.
    fn candidates_never_taken(&self) -> Vec<&Candidate> {
        let run = self.run;
        let mut names_to_skip: HashSet<_> = run.actions.iter().map(|action| &action.name).collect();
        for candidate in run.options() {
            if candidate.selected {
                names_to_skip.insert(&candidate.name);
            }
        }

        // A specific reason says more than "not chosen", so those candidates go first.
        let (merely_offered, with_reason): (Vec<_>, Vec<_>) = run
            .options()
            .partition(|candidate| was_merely_offered(candidate));
        let mut never_taken = Vec::new();
        for candidate in with_reason.into_iter().chain(merely_offered) {
            let is_new_name = names_to_skip.insert(&candidate.name);
            if is_new_name {
                never_taken.push(candidate);
            }
        }
        never_taken
    }

    /// Says how the results of actions and observations were used. Returns `None` if there are no
    /// results.
    pub fn describe_result_use(&self) -> Option<String> {
        let results = self.result_uses();
        if results.is_empty() {
            return None;
        }
        let spans_with = |wanted: ResultUse| {
            let matching = results
                .iter()
                .filter(move |(_, result_use)| *result_use == wanted);
            matching.map(|(span, _)| *span)
        };

        let mut parts = Vec::new();
        for (result_use, label) in [
            (ResultUse::Used, "fed a later step"),
            (ResultUse::InReply, "quoted in a reply"),
            (ResultUse::InPrompt, "only fed a prompt"),
            (ResultUse::Unknown, "of unknown use"),
        ] {
            let amount = spans_with(result_use).count();
            if amount > 0 {
                parts.push(format!("{amount} {label}"));
            }
        }
        if let Some(names) = self.join_span_names(spans_with(ResultUse::NoUseSeen)) {
            parts.push(format!("no use seen of {names}"));
        }
        parts.extend(self.describe_silent_documents());

        let has_recorded_influence = self
            .run
            .influences
            .iter()
            .any(|influence| influence.evidence == Evidence::Recorded);
        Some(parts.join("; ") + inferred_mark(!has_recorded_influence))
    }

    /// Returns the span of each result that is worth mentioning, and how the result was used.
    fn result_uses(&self) -> Vec<(SpanId, ResultUse)> {
        let mut results = Vec::new();
        for action in &self.run.actions {
            let Some(result_use) = action.result_use else {
                continue;
            };
            // A write is made for its effect, so it is normal that nothing uses its result.
            let is_unused_write = action.effect.is_write() && result_use == ResultUse::NoUseSeen;
            if !is_unused_write {
                results.push((action.span_id, result_use));
            }
        }
        for observation in &self.run.observations {
            results.push((observation.span_id, observation.result_use));
        }
        results
    }

    /// Says what policies and approvers permitted. Anything that went against them comes first.
    pub fn describe_permissions(&self) -> String {
        let run = self.run;
        let mut parts = Vec::new();
        if let Some(names) = self.join_action_names(ran_without_approval) {
            parts.push(format!(
                "{names} needed an approval and ran with none granted"
            ));
        }
        if let Some(names) = self.join_action_names(has_unenforced_objection) {
            parts.push(format!(
                "an enforced policy would have held or changed {names}"
            ));
        }
        if let Some(principal) = &run.overview.principal {
            parts.push(format!("on behalf of {}", identity_name(principal)));
        }
        if let Some(approvals) = join_first_few(run.approvals.iter().map(describe_request)) {
            parts.push(approvals);
        } else if run.overview.resumes_run_id.is_some() {
            parts.push(format!("it follows a request for approval{INFERRED_MARK}"));
        }
        for (outcome, label) in [
            (PolicyOutcome::Allow, "allowed"),
            (PolicyOutcome::Approve, "needed approval"),
            (PolicyOutcome::Transform, "transformed"),
            (PolicyOutcome::Deny, "denied"),
        ] {
            let calls = self.count_calls_with_outcome(outcome);
            if calls > 0 {
                parts.push(format!("{} {label}", pluralize(calls, "call")));
            }
        }
        parts.extend(self.describe_guardrails());

        if parts.is_empty() {
            return "no policy or approval recorded".into();
        }
        parts.join("; ")
    }

    /// Names the guardrails that did not simply allow, or else counts those that did.
    fn describe_guardrails(&self) -> Option<String> {
        let guardrails = self.run.decisions.iter().filter(|row| row.is_guardrail());
        let (allowing, others): (Vec<_>, Vec<_>) =
            guardrails.partition(|row| row.policy_outcome == Some(PolicyOutcome::Allow));
        if others.is_empty() && !allowing.is_empty() {
            return Some(format!(
                "{} passed",
                pluralize(allowing.len(), "guardrail check")
            ));
        }
        join_first_few(others.into_iter().map(describe_guardrail))
    }

    /// A call that never became an action has its outcome on the decision, so those count too.
    fn count_calls_with_outcome(&self, outcome: PolicyOutcome) -> usize {
        let on_actions = self.count_actions(|action| {
            action.policy_outcome == Some(outcome) && !has_unenforced_objection(action)
        });
        let on_decisions = self
            .run
            .decisions
            .iter()
            .filter(|decision| !decision.is_guardrail())
            .filter(|decision| decision.actions == 0 && decision.policy_outcome == Some(outcome))
            .count();
        on_actions + on_decisions
    }

    /// Says where the run crossed an approval or made an irreversible write, or that it did not.
    pub fn describe_commitment(&self) -> String {
        let mut parts = Vec::new();
        if let Some(span) = self.run.overview.commitment_span_id {
            parts.push(self.describe_commitment_point(span));
        }
        let uncertain_spans = self
            .run
            .commitments
            .iter()
            .filter(|commitment| !commitment.certain)
            .map(|commitment| commitment.span_id);
        if let Some(names) = self.join_span_names(uncertain_spans) {
            parts.push(format!("{names} may have committed{INFERRED_MARK}"));
        }

        if parts.is_empty() {
            return self.describe_lack_of_commitment();
        }
        parts.join("; ")
    }

    fn describe_commitment_point(&self, span: SpanId) -> String {
        let mut reasons = Vec::new();
        for commitment in self.commitments(span) {
            if !commitment.certain {
                continue;
            }
            let reason = match commitment.kind {
                CommitmentKind::Approval => "an approval crossed",
                _ => "an irreversible write",
            };
            let marker = inferred_mark(commitment.evidence == Evidence::Inferred);
            reasons.push(format!("{reason}{marker}"));
        }
        format!("at {}: {}", self.name_of_span(span), reasons.join(" and "))
    }

    /// To say that a run did not commit takes a complete record, and tools whose effects are known.
    fn describe_lack_of_commitment(&self) -> String {
        let reversible_tools = self.tools_with(Effect::Reversible, |action| {
            action.status == Status::Success
        });
        let unknown_tools = self.tools_with(Effect::Unknown, may_have_done_work);
        let has_inferred_effect = self
            .run
            .actions
            .iter()
            .any(|action| action.is_inferred("effect"));
        let marker = inferred_mark(has_inferred_effect);

        let mut text = if let Completeness::Incomplete(reason) = Completeness::of(self.run) {
            format!("cannot be told: none was seen, and the run has {reason}")
        } else if unknown_tools.is_empty() {
            format!("no approval crossed, and no irreversible write took effect{marker}")
        } else {
            format!(
                "no approval crossed, \
                 and no write that is known to be irreversible took effect{marker}"
            )
        };
        if let Some(names) = join_first_few(reversible_tools) {
            text += &format!("; {names} wrote reversibly");
        }
        if let Some(names) = join_first_few(unknown_tools) {
            text += &format!("; the effect of {names} is unknown");
        }
        text
    }

    fn tools_with(&self, effect: Effect, counts: fn(&Action) -> bool) -> BTreeSet<String> {
        self.run
            .actions
            .iter()
            .filter(|action| action.kind == ActionKind::Tool && counts(action))
            .filter(|action| action.effect == effect)
            .map(|action| action.name.to_string())
            .collect()
    }

    fn count_actions(&self, predicate: impl Fn(&Action) -> bool) -> usize {
        let actions = self.run.actions.iter();
        actions.filter(|action| predicate(action)).count()
    }

    fn join_action_names(&self, predicate: impl Fn(&Action) -> bool) -> Option<String> {
        let matching = self.run.actions.iter().filter(|action| predicate(action));
        self.join_span_names(matching.map(|action| action.span_id))
    }

    fn join_span_names(&self, spans: impl Iterator<Item = SpanId>) -> Option<String> {
        join_first_few(spans.map(|span| self.name_of_span(span)))
    }
}

fn has_failed(action: &Action) -> bool {
    action.status == Status::Failed
}

fn has_unknown_outcome(action: &Action) -> bool {
    action.status == Status::Unknown && !is_paused(action)
}

/// A shell command that fails, or that a sandbox stops, may have done part of its work. An error of
/// a known class says why the work was not done.
fn may_have_done_work(action: &Action) -> bool {
    let failed_midway =
        action.error_class.is_none() || action.policy_source == Some(PolicySource::Sandbox);
    action.status == Status::Success
        || has_unknown_outcome(action)
        || (has_failed(action) && failed_midway)
}

fn is_unplanned(action: &Action) -> bool {
    action.plan_position.as_deref() == Some("unplanned")
}

/// True if the action needed an approval, and took effect although none was granted.
fn ran_without_approval(action: &Action) -> bool {
    let needed_approval = action.policy_outcome == Some(PolicyOutcome::Approve)
        || action.approval_ref.is_some()
        || action.approval_status.is_some();
    let was_granted = action.approval_status == Some(ApprovalStatus::Granted);
    let took_effect = matches!(action.status, Status::Success | Status::Partial);
    needed_approval && !was_granted && took_effect && !has_unenforced_objection(action)
}

/// True if a model was offered the candidate and did not choose it, for no recorded reason.
fn was_merely_offered(candidate: &Candidate) -> bool {
    candidate.reason == Some(RejectionReason::NotChosen)
}

fn name_with_reason(candidate: &Candidate) -> String {
    match candidate.reason {
        None | Some(RejectionReason::NotChosen) => candidate.name.to_string(),
        Some(reason) => format!("{} ({})", candidate.name, in_words(reason)),
    }
}

/// For example, "approval apr-311 granted by role:billing-lead for issue_refund".
fn describe_request(request: &Approval) -> String {
    let reference = request.approval_ref.as_deref();
    let mut text = describe_approval(reference, request.status, request.approver.as_ref());
    if let Some(action) = &request.action {
        text += &format!(" for {action}");
    }
    text + inferred_mark(request.evidence == Evidence::Inferred)
}
