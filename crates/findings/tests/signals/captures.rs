//! Real frameworks' telemetry gives only the signals that are true of it.

use untaken_testkit::captures::Capture;

use crate::script::describe;

/// Each signal of the capture's runs, after the capture's name.
pub(crate) fn signals_in(capture: &Capture) -> Vec<String> {
    let runs = capture.runs.iter().chain(&capture.other_runs);
    let lines = runs.flat_map(describe);
    lines
        .map(|line| format!("{}: {line}", capture.name))
        .collect()
}

/// In most captures the first call of `get_invoice` times out, and its retry succeeds.
pub(crate) fn is_scripted_timeout(line: &str) -> bool {
    line.contains(": failing_tool ") && line.contains("get_invoice")
}

#[test]
fn the_captures_give_only_their_scripted_failures() {
    let mut unexpected = Vec::new();
    for group in ["agents", "approvals", "decisions", "long", "more", "refund"] {
        for capture in Capture::all_in(group) {
            unexpected.extend(signals_in(&capture));
        }
    }
    unexpected.retain(|line| !is_scripted_timeout(line));
    assert!(unexpected.is_empty(), "{unexpected:#?}");
}
