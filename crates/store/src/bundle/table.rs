//! The table that an auditor reads: a row for each consequential action, and for each approval or denial that left none.

use untaken_model::{Identity, PolicyOutcome, Run, Time};
use untaken_retention::evidence::is_consequential;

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

pub(super) fn of<'r>(runs: impl Iterator<Item = &'r Run>) -> String {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|it| it.to_string()).unwrap_or_default()
    }
    let name = |identity: &Option<Identity>| text(identity.as_ref().map(|it| &it.0));
    // The mark tells a spreadsheet that this is UTF-8. Writing to memory cannot fail.
    let mut table = csv::Writer::from_writer(Vec::from("\u{feff}"));
    _ = table.write_record(HEADER);
    for run in runs {
        let mut row = |time: Option<Time>, cells: [String; 12]| {
            let about = [
                text(time.or(run.overview.started_at).map(jiff::Timestamp::from)),
                run.run_id.to_string(),
                text(run.overview.workflow.as_ref()),
                name(&run.overview.principal),
            ];
            _ = table.write_record(
                about
                    .iter()
                    .chain(&cells)
                    .map(|cell| untaken_reports::spreadsheet_text(cell).into_owned()),
            );
        };
        let mark = |it: &untaken_model::Action| {
            if it.is_inferred("state_summary") && it.state_summary.is_some() {
                " (inferred)"
            } else {
                ""
            }
        };
        let (none, not_run) = (String::new, || "not run".to_owned());
        for it in run.actions.iter().filter(|it| is_consequential(it)) {
            let (call, result) = (
                [
                    it.name.to_string(),
                    text(it.args.as_ref()),
                    it.effect.to_string(),
                ],
                [it.status.to_string(), text(it.mutation_id.as_ref())],
            );
            let ([action, arguments, effect], [status, mutation]) = (call, result);
            row(
                it.started_at,
                [
                    action,
                    arguments,
                    effect,
                    status,
                    mutation,
                    text(it.policy_outcome),
                    text(it.policy_version.as_ref()),
                    text(it.approval_ref.as_ref()),
                    text(it.approval_status),
                    name(&it.approver),
                    text(it.rationale.as_ref()),
                    text(it.state_summary.as_ref()) + mark(it),
                ],
            );
        }
        for it in run
            .approvals
            .iter()
            .filter(|it| it.action_span_id.is_none())
        {
            row(
                it.answered_at.or(it.requested_at),
                [
                    text(it.action.as_ref()),
                    text(it.args.as_ref()),
                    none(),
                    not_run(),
                    none(),
                    none(),
                    none(),
                    text(it.approval_ref.as_ref()),
                    it.status.to_string(),
                    name(&it.approver),
                    none(),
                    none(),
                ],
            );
        }
        for it in run.decisions.iter().filter(|it| {
            it.policy_outcome
                .is_some_and(|it| it != PolicyOutcome::Allow)
        }) {
            row(
                it.started_at,
                [
                    format!("decision {}", it.name),
                    none(),
                    none(),
                    not_run(),
                    none(),
                    text(it.policy_outcome),
                    text(it.policy_version.as_ref()),
                    none(),
                    none(),
                    none(),
                    text(it.rationale.as_ref()),
                    text(it.state_summary.as_ref()),
                ],
            );
        }
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into()
}
