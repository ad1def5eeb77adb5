//! Log records with a session and no trace id, from agents that no dialect reads.

use serde_json::json;
use untaken_testkit::import::Import;

use crate::records::{gaps, log, log_request, only_run};

#[test]
fn an_unknown_agents_events_are_kept_and_leave_a_gap() {
    let call = log(0, "acme.tool_call", json!({ "tool_name": "issue_refund" }));
    let run = only_run(&log_request("acme", &[call]));
    assert!(gaps(&run).contains(&"not_understood".into()));
}

#[test]
fn a_line_of_an_ordinary_log_is_still_rejected() {
    let line = log_request("shop", &[log(0, "", json!({}))]);
    assert_eq!(Import::new().try_add_content(line).len(), 1);
}
