//! Finds the policy outcomes and approvals in a run, which the ledger records when the run settles.

use foldhash::HashSet;
use untaken_model::{Run, Text};
use untaken_privacy::Keys;

use crate::ledger_entry::{Event, commitment};

/// The events that are in `run` and were not in its previous version.
pub(crate) fn new_governance_events(previous: Option<&Run>, run: &Run, keys: &Keys) -> Vec<Event> {
    let mut events = governance_events(run, keys);
    if let Some(previous) = previous {
        let recorded: HashSet<Event> = governance_events(previous, keys).into_iter().collect();
        events.retain(|event| !recorded.contains(event));
    }
    events
}

fn governance_events(run: &Run, keys: &Keys) -> Vec<Event> {
    let run_id = run.run_id;
    let mut events = Vec::new();
    for action in &run.actions {
        let Some(outcome) = action.policy_outcome else {
            continue;
        };
        events.push(Event::Policy {
            run_id,
            span_id: action.span_id,
            action: unless_personal(Some(&action.name)),
            outcome,
            policy_version: unless_personal(action.policy_version.as_ref()),
            mode: action.policy_mode,
            record: unless_personal(action.policy_record.as_ref()),
        });
    }
    for decision in &run.decisions {
        let Some(outcome) = decision.policy_outcome else {
            continue;
        };
        events.push(Event::Policy {
            run_id,
            span_id: decision.decision_id,
            action: None,
            outcome,
            policy_version: unless_personal(decision.policy_version.as_ref()),
            mode: decision.policy_mode,
            record: None,
        });
    }
    for approval in &run.approvals {
        let approver_name = approval
            .approver
            .as_ref()
            .and_then(|sealed| keys.reveal(&sealed.0));
        events.push(Event::Approval {
            run_id,
            span_id: approval.span_id,
            action: unless_personal(approval.action.as_ref()),
            outcome: approval.status,
            reference: unless_personal(approval.approval_ref.as_ref()),
            approver: approver_name.map(|name| commitment(&keys.salt(run_id), &name)),
        });
    }
    events
}

/// The ledger is never erased, so a label that holds a pseudonym, like `<email:0a3f>`, is left out.
fn unless_personal(label: Option<&Text>) -> Option<Text> {
    label.filter(|text| !text.contains('<')).cloned()
}
