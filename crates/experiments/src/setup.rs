//! Finds the stored calls from which a run's tools are inferred, if it did not record them.

use untaken_assembly::fixture::Fixture;
use untaken_replay::model_agent::SeenCall;

/// How many of a tool's latest calls its definition is inferred from.
const MAX_CALLS_PER_TOOL: usize = 50;

/// `None` if the run recorded its tools.
pub fn workflow_to_infer_tools_from(fixture: &Fixture) -> Option<&str> {
    if fixture.prompts.has_schemas() {
        return None;
    }
    Some(&fixture.turns.first()?.workflow)
}

/// Selects the `name` and the `args` of the stored calls of the workflow's tools that a model chose.
pub fn seen_calls_statement(workflow: &str) -> String {
    let workflow = workflow.replace('\'', "''");
    format!(
        "SELECT name, args FROM (
           SELECT a.name, a.args,
             row_number() OVER (PARTITION BY a.name ORDER BY r.started_at DESC, a.run_id, a.position) AS n
           FROM actions a JOIN runs r ON a.run_id = r.run_id
           WHERE r.workflow = '{workflow}' AND (a.call_id IS NOT NULL OR a.decision_id IS NOT NULL)
         ) WHERE n <= {MAX_CALLS_PER_TOOL}"
    )
}

pub fn seen_call(name: &str, args: Option<&str>) -> SeenCall {
    SeenCall {
        name: name.into(),
        arguments: args.unwrap_or_default().parse().unwrap_or_default(),
    }
}
