//! Builds the records of made-up sessions. Times are milliseconds into one morning.

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_testkit::import::Import;
use untaken_testkit::rows::select;
use untaken_testkit::spans::attributes;

pub(crate) const SESSION: &str = "01900000-0000-7000-8000-000000000001";

pub(crate) const CALL_COLUMNS: &str =
    "name, status, policy_outcome, policy_source, approval_status";

/// The same instant as `untaken_testkit::spans` gives to this number of milliseconds.
pub(crate) fn timestamp(milliseconds: u64) -> String {
    let since_minute = 20_000 + milliseconds;
    let minute = 13 + since_minute / 60_000;
    let second = since_minute / 1000 % 60;
    format!(
        "2026-09-21T14:{minute}:{second:02}.{:03}Z",
        milliseconds % 1000
    )
}

pub(crate) fn log(milliseconds: u64, name: &str, mut plain: Value) -> Value {
    plain["event.name"] = name.into();
    plain["session.id"] = SESSION.into();
    json!({
        "timeUnixNano": (1_790_000_000_000_000_000 + milliseconds * 1_000_000).to_string(),
        "attributes": attributes(&plain),
    })
}

pub(crate) fn log_request(scope: &str, records: &[Value]) -> String {
    let scope = json!({ "scope": { "name": scope }, "logRecords": records });
    json!({ "resourceLogs": [{ "scopeLogs": [scope] }] }).to_string()
}

pub(crate) fn span_request(scope: &str, spans: &[Value]) -> String {
    let scope = json!({ "scope": { "name": scope }, "spans": spans });
    json!({ "resourceSpans": [{ "scopeSpans": [scope] }] }).to_string()
}

pub(crate) fn file(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Imports each in turn, settling in between, and returns the runs of agents.
pub(crate) fn agent_runs(contents: &[&str]) -> Vec<Run> {
    let mut import = Import::new();
    for content in contents {
        import.add_content(content).settle();
    }
    let mut runs = import.runs();
    runs.retain(|run| run.overview.is_agent);
    runs
}

#[track_caller]
pub(crate) fn only_run(content: &str) -> Run {
    let mut runs = agent_runs(&[content]);
    assert_eq!(runs.len(), 1);
    runs.remove(0)
}

pub(crate) fn totals(runs: &[Run]) -> Vec<String> {
    let overviews = runs.iter().map(|run| &run.overview);
    select(
        overviews,
        "status, actions, model_calls, input_tokens, output_tokens",
    )
}

/// The run's gaps, apart from the one that every run has whose agent does not list its tools.
pub(crate) fn gaps(run: &Run) -> Vec<String> {
    let mut kinds = select(&run.gaps, "kind");
    kinds.retain(|kind| kind != "offered_tools_unknown");
    kinds
}
