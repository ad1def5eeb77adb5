//! Waits until the runs that the demo has marked wrong have become findings.

use std::time::{Duration, Instant};

use untaken_findings::SignalKind;
use untaken_service::ListFindings;
use untaken_store::ServerAddress;

use crate::error::Result;
use crate::remote::Remote;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Returns a selector for the workflow's wrong runs. It is their finding's id, unless the server
/// takes too long to settle them.
pub(super) fn select_wrong_runs(
    server: &ServerAddress,
    workflow: &str,
    wrong_runs: usize,
) -> Result<String> {
    let remote = Remote::new(server.clone(), None, None)?;
    let request = ListFindings {
        state: None,
        workflow: Some(workflow.into()),
    };
    let deadline = Instant::now() + MAX_WAIT;
    while Instant::now() < deadline {
        for finding in remote.execute(&request)? {
            if finding.subject.kind == SignalKind::LabelledWrong
                && finding.runs >= wrong_runs as u64
            {
                return Ok(finding.id.to_string());
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(format!("workflow={workflow},labels=wrong"))
}
