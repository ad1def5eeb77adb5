//! Runs the demo's agent in a process of its own, which reaches the server as any other would.

use std::process::{Command, Stdio};
use std::time::Duration;

use untaken_demo::DemoReport;
use untaken_model::Note;
use untaken_service::AddNote;
use untaken_store::ServerAddress;

use crate::error::{CliError, Result};
use crate::remote::Remote;
use crate::terminal::print_json;

/// The user's own telemetry settings must not reach the demo's agent.
const HIDDEN_VARIABLE_PREFIXES: [&str; 3] = ["OTEL_", "UNTAKEN_", "TRACEPARENT"];
const RESOURCE_ATTRIBUTES: &str = concat!(
    "service.name=support-agent,service.version=",
    env!("CARGO_PKG_VERSION")
);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(120);

/// The hidden command `untaken demo-agent`. It serves rollouts if a replay started it. Otherwise it
/// handles the demo's tickets, and prints its report as JSON.
pub(crate) fn run_as_agent() -> Result {
    let _sdk_guard = untaken_sdk::init();
    if untaken_sdk::is_replaying() {
        return untaken_demo::serve_replays().map_err(CliError::usage);
    }
    let report = untaken_demo::record_runs().map_err(CliError::usage)?;
    if !untaken_sdk::flush(FLUSH_TIMEOUT) {
        return Err(CliError::undetermined(
            "the server did not take the demo's runs",
        ));
    }
    Ok(print_json(&report)?)
}

/// Starts the agent, waits for it to send its runs, and then marks those that went wrong.
pub(super) fn record_runs(server: &ServerAddress) -> Result<DemoReport> {
    let output = agent_command(server)?
        .output()
        .map_err(CliError::undetermined)?;
    let report = serde_json::from_slice(&output.stdout)
        .map_err(|_| CliError::undetermined("the demo's agent did not finish"))?;
    mark_wrong_refunds(&report, server)?;
    Ok(report)
}

fn agent_command(server: &ServerAddress) -> Result<Command> {
    let program = std::env::current_exe().map_err(CliError::undetermined)?;
    let mut command = Command::new(program);
    command.arg("demo-agent").stderr(Stdio::inherit());

    for (name, _) in std::env::vars_os() {
        let is_hidden = HIDDEN_VARIABLE_PREFIXES
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix));
        if is_hidden {
            command.env_remove(name);
        }
    }
    command.env("UNTAKEN_ENDPOINT", &server.api_url);
    command.env("OTEL_RESOURCE_ATTRIBUTES", RESOURCE_ATTRIBUTES);
    if let Some(secret) = &server.secret {
        command.env("UNTAKEN_TOKEN", secret);
    }
    Ok(command)
}

/// Leaves a note on each run with a wrong refund, as an auditor would.
fn mark_wrong_refunds(report: &DemoReport, server: &ServerAddress) -> Result {
    let remote = Remote::new(server.clone(), None, None)?;
    for refund in &report.wrong_refunds {
        let text = format!(
            "Audit: bought {} days earlier, and the window is {} days.",
            refund.days_since_purchase, refund.window_days
        );
        remote.execute(&AddNote {
            run: refund.run_id.parse().map_err(CliError::undetermined)?,
            span_id: None,
            name: None,
            label: Some(Note::WRONG.into()),
            score: None,
            text: Some(text),
        })?;
    }
    Ok(())
}
