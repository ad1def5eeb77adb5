//! The table that an auditor reads. It has a row for each consequential action, and for each
//! approval or policy decision that led to no action.

use untaken_model::{Action, Approval, Decision, Identity, PolicyOutcome, Run, Time};
use untaken_reports::escape_formula;
use untaken_retention::cold_extract::is_consequential;

const HEADER: [&str; 16] = [
    "time",
    "run_id",
    "workflow",
    "on_behalf_of",
    "action",
    "arguments",
    "effect",
    "result",
    "mutation_id",
    "policy_outcome",
    "policy_version",
    "approval",
    "approval_status",
    "approver",
    "why",
    "knew",
];
/// Tells a spreadsheet program that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const NOT_RUN: &str = "not run";

pub(super) fn to_csv<'a>(runs: impl Iterator<Item = &'a Run>) -> String {
    // Errors are ignored below, since writing to memory cannot fail.
    let mut writer = csv::Writer::from_writer(Vec::from(BYTE_ORDER_MARK));
    _ = writer.write_record(HEADER);
    for run in runs {
        for step in steps(run) {
            let cells = step.into_cells(run);
            _ = writer.write_record(cells.iter().map(|cell| escape_formula(cell).into_owned()));
        }
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

fn steps(run: &Run) -> Vec<StepRow> {
    let mut rows = Vec::new();
    for action in &run.actions {
        if is_consequential(action) {
            rows.push(StepRow::of_action(action));
        }
    }
    for approval in &run.approvals {
        if approval.action_span_id.is_none() {
            rows.push(StepRow::of_approval(approval));
        }
    }
    for decision in &run.decisions {
        if decision
            .policy_outcome
            .is_some_and(|outcome| outcome != PolicyOutcome::Allow)
        {
            rows.push(StepRow::of_decision(decision));
        }
    }
    rows
}

/// The cells of a row that describe the step, and not its run.
#[derive(Default)]
struct StepRow {
    time: Option<Time>,
    action: String,
    arguments: String,
    effect: String,
    result: String,
    mutation_id: String,
    policy_outcome: String,
    policy_version: String,
    approval: String,
    approval_status: String,
    approver: String,
    why: String,
    knew: String,
}

impl StepRow {
    fn of_action(action: &Action) -> Self {
        let mut knew = cell(&action.state_summary);
        if action.state_summary.is_some() && action.is_inferred("state_summary") {
            knew += " (inferred)";
        }
        Self {
            time: action.started_at,
            action: action.name.to_string(),
            arguments: cell(&action.args),
            effect: action.effect.to_string(),
            result: action.status.to_string(),
            mutation_id: cell(&action.mutation_id),
            policy_outcome: cell(&action.policy_outcome),
            policy_version: cell(&action.policy_version),
            approval: cell(&action.approval_ref),
            approval_status: cell(&action.approval_status),
            approver: name_cell(action.approver.as_ref()),
            why: cell(&action.rationale),
            knew,
        }
    }

    fn of_approval(approval: &Approval) -> Self {
        Self {
            time: approval.answered_at.or(approval.requested_at),
            action: cell(&approval.action),
            arguments: cell(&approval.args),
            result: NOT_RUN.into(),
            approval: cell(&approval.approval_ref),
            approval_status: approval.status.to_string(),
            approver: name_cell(approval.approver.as_ref()),
            ..Self::default()
        }
    }

    fn of_decision(decision: &Decision) -> Self {
        Self {
            time: decision.started_at,
            action: format!("decision {}", decision.name),
            result: NOT_RUN.into(),
            policy_outcome: cell(&decision.policy_outcome),
            policy_version: cell(&decision.policy_version),
            why: cell(&decision.rationale),
            knew: cell(&decision.state_summary),
            ..Self::default()
        }
    }

    /// In the order of [`HEADER`].
    fn into_cells(self, run: &Run) -> [String; HEADER.len()] {
        let time = self
            .time
            .or(run.overview.started_at)
            .map(jiff::Timestamp::from);
        [
            cell(&time),
            run.run_id.to_string(),
            cell(&run.overview.workflow),
            name_cell(run.overview.principal.as_ref()),
            self.action,
            self.arguments,
            self.effect,
            self.result,
            self.mutation_id,
            self.policy_outcome,
            self.policy_version,
            self.approval,
            self.approval_status,
            self.approver,
            self.why,
            self.knew,
        ]
    }
}

fn cell(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn name_cell(identity: Option<&Identity>) -> String {
    identity
        .map(|Identity(name)| name.to_string())
        .unwrap_or_default()
}
