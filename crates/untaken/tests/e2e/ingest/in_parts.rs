//! Runs whose records arrive at different times.

use serde_json::json;
use untaken_testkit::spans::{RUN, Span, attributes, id, logs, own, own_run};

use crate::harness::{Folder, JSON};

#[test]
fn an_approval_waits_and_is_answered_later_in_the_same_trace() {
    let approval = |number, status: &str| {
        let plain = json!({
            "approval.ref": "apr-7",
            "gen_ai.tool.name": "issue_refund",
            "approval.status": status,
        });
        own(number, 1, "approval", plain)
    };
    let outcome = "SELECT status, commitment_span_id FROM runs";
    let folder = Folder::new();

    folder.import(&[own_run(json!({})), approval(2, "requested")]);
    assert_eq!(folder.rows(outcome), ["awaiting_approval -"]);

    let refund = json!({ "gen_ai.tool.name": "issue_refund", "approval.ref": "apr-7" });
    folder.import(&[
        own(200, 1, "run", json!({ "result.status": "success" })).during(2000, 3000),
        approval(201, "granted").with(json!({ "untaken.approval.approver": "ada@example.com" })),
        own(202, 200, "action", refund),
    ]);
    let refund_id = id(202);
    assert_eq!(folder.rows(outcome), [format!("success {refund_id}")]);
    assert_eq!(
        folder.rows("SELECT status, approver, action_span_id FROM approvals"),
        [format!("granted ada@example.com {refund_id}")]
    );
    assert_eq!(
        folder.rows("SELECT approval_status, approver FROM actions"),
        ["granted ada@example.com"]
    );
}

#[test]
fn a_payload_that_arrives_before_its_span_waits_for_it() {
    let folder = Folder::new();
    let server = folder.serve();
    let raw_values = json!({ "gen_ai.tool.call.arguments": { "name": "Ada Byron" } });
    let payload = json!({
        "traceId": RUN,
        "spanId": id(2),
        "eventName": "untaken.payload",
        "attributes": attributes(&raw_values),
    });

    assert_eq!(
        server.post("/v1/logs", &[JSON], logs(&[payload])).status,
        200
    );
    folder.run(&["show", RUN]).fails(2, "only log records");

    let find_order = json!({
        "gen_ai.tool.name": "find_order",
        "gen_ai.tool.call.arguments": { "name": "<text 9B>" },
    });
    server.send(&[own_run(json!({})), own(2, 1, "action", find_order)]);
    let arguments = folder.rows("SELECT args FROM actions").concat();
    assert!(arguments.starts_with(r#"{"name":"<name:"#), "{arguments}");
}
