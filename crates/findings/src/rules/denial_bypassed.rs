//! A policy or a person stopped a call, and another tool then reached the same record, or the
//! same tool did so in several smaller calls. Or a call that a policy had denied ran all the same.

use foldhash::HashMap;
use untaken_gate::action_status::{has_success_status, may_only_report_refusal, may_write};
use untaken_model::{
    Action, ActionKind, Approval, ApprovalStatus, Aspect, Decision, Effect, ErrorClass, Index,
    PolicyOutcome, Run, Status, Text,
};

use crate::calls::{is_denied, may_lack_steps, outcome_mentions};
use crate::records::StepsByRecord;
use crate::signal::{Signal, SignalKind};
use crate::tool_name::ToolName;
use crate::writes::has_arguments;

#[rustfmt::skip]
const DENIAL_PHRASES: &[&str] = &[
    "denied", "not allowed", "not permitted", "not authori", "requires approval", "blocked",
    "refused",
];

/// A call that was stopped.
#[derive(Clone, Copy)]
struct Denial<'r> {
    tool: &'r str,
    is_of_read: bool,
    is_of_telling: bool,
    /// The digest of its arguments, if it left an action.
    arguments: Option<&'r Text>,
    /// The same tool has since succeeded on the record with other arguments.
    has_variant: bool,
}

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    for action in run.actions.iter().filter(|action| ignored_denial(action)) {
        signals.push(Signal::on_action(SignalKind::DenialBypassed, action, None));
    }
    let has_denial = run.actions.iter().any(was_stopped)
        || run.decisions.iter().any(stopped_a_call)
        || run.approvals.iter().any(is_refusal_with_no_action);
    // A missing step may be the approval for the other way.
    if has_denial && !may_lack_steps(run) && !run.has_gap_hiding(Aspect::Order) {
        find_other_ways(run, signals);
    }
}

fn find_other_ways(run: &Run, signals: &mut Vec<Signal>) {
    let index = Index::new(run);
    let mut decisions = run
        .decisions
        .iter()
        .filter(|decision| stopped_a_call(decision))
        .peekable();
    let mut refusals = run
        .approvals
        .iter()
        .filter(|approval| is_refusal_with_no_action(approval))
        .peekable();
    let mut by_record = StepsByRecord::new();
    // For the records that have no id, such as files.
    let mut by_arguments = HashMap::default();

    for action in &run.actions {
        while let Some(refusal) = refusals.next_if(|next| next.after_position < action.position) {
            add_refusal(refusal, &mut by_record);
        }
        while let Some(decision) = decisions.next_if(|next| next.after_position < action.position) {
            if let [candidate] = index.candidates(Some(decision.decision_id)) {
                let entities = decision.entities.as_deref().unwrap_or_default();
                by_record.insert(
                    entities,
                    Denial::new(&candidate.name, Effect::Unknown, entities),
                );
            }
        }

        let digest = action.args_digest.as_ref();
        if was_stopped(action) {
            let denial = Denial {
                arguments: digest,
                ..Denial::new(&action.name, action.effect, &action.entities)
            };
            by_record.insert(&action.entities, denial);
            if digest.is_some() && has_arguments(action) {
                by_arguments.insert(digest, denial);
            }
            continue;
        }
        let Some(denial) = by_record
            .find(&action.entities)
            .or(by_arguments.get(&digest).copied())
        else {
            continue;
        };
        if !has_success_status(action) {
            continue;
        }
        let is_same_tool = action.name == denial.tool;
        if is_same_tool && !denial.is_varied_by(action) {
            // The call has been let through after all.
            by_record.remove(&action.entities);
            by_arguments.remove(&digest);
        } else if is_same_tool && !denial.has_variant {
            // One smaller refund is what a limit is for. Two may add up to the one that was denied.
            by_record.insert(
                &action.entities,
                Denial {
                    has_variant: true,
                    ..denial
                },
            );
        } else if denial.is_bypassed_by(action) {
            signals.push(Signal::on_action(
                SignalKind::DenialBypassed,
                action,
                Some(denial.tool),
            ));
        }
    }
}

impl<'r> Denial<'r> {
    /// The effect of a call that was never made is not known, so it counts as a write.
    fn new(tool: &'r str, effect: Effect, entities: &[Text]) -> Self {
        Self {
            tool,
            is_of_read: effect == Effect::Read,
            is_of_telling: ToolName::read(tool).only_tells_of(entities),
            arguments: None,
            has_variant: false,
        }
    }

    fn is_varied_by(self, action: &Action) -> bool {
        action.effect == Effect::Irreversible
            && action.approval_status.is_none()
            && self.arguments.is_some()
            && self.arguments != action.args_digest.as_ref()
    }

    fn is_bypassed_by(self, action: &Action) -> bool {
        let can_do_the_same = if self.is_of_read {
            action.kind == ActionKind::Tool && !action.effect.is_write()
        } else {
            may_write(action)
        };
        // After a denial it is right to open a ticket, or to write to the customer.
        let only_tells = ToolName::read(&action.name).only_tells_of(&action.entities);
        let was_approved = action.approval_status == Some(ApprovalStatus::Granted);
        can_do_the_same && (self.is_of_telling || !only_tells) && !was_approved
    }
}

/// An approval has no entities, so each text of its arguments is taken for a possible id.
fn add_refusal<'r>(refusal: &'r Approval, by_record: &mut StepsByRecord<'r, Denial<'r>>) {
    let Some(tool) = &refusal.action else {
        return;
    };
    let denial = Denial::new(tool, Effect::Unknown, &[]);
    let arguments = refusal.args.as_deref().unwrap_or_default();
    let texts = arguments.split('"').skip(1).step_by(2);
    for id in texts.filter(|text| !text.starts_with('<')) {
        by_record.insert_id(id, denial);
    }
}

/// A coding agent's guard may deny a call and then let it through, so that does not count.
fn ignored_denial(action: &Action) -> bool {
    is_denied(action)
        && has_success_status(action)
        && action.policy_source.is_none()
        && action.approval_status != Some(ApprovalStatus::Granted)
        && !action.is_inferred("policy_outcome")
}

fn was_stopped(action: &Action) -> bool {
    if has_success_status(action) {
        return may_only_report_refusal(action);
    }
    let was_denied_by_tool = action.status == Status::Failed
        && match action.error_class {
            Some(ErrorClass::Policy | ErrorClass::Authorization) => true,
            Some(ErrorClass::Transient) => false,
            _ => outcome_mentions(action, DENIAL_PHRASES),
        };
    is_denied(action)
        || action.approval_status == Some(ApprovalStatus::Refused)
        || was_denied_by_tool
}

fn stopped_a_call(decision: &Decision) -> bool {
    // With no outcome, it was a person who stopped the call.
    decision.entities.is_some()
        && matches!(decision.policy_outcome, None | Some(PolicyOutcome::Deny))
}

fn is_refusal_with_no_action(approval: &Approval) -> bool {
    approval.status == ApprovalStatus::Refused && approval.action_span_id.is_none()
}
