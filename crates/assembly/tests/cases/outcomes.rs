//! Whether a call succeeded, and at which call a run committed.

use serde_json::{Value, json};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::{cells, select, select_sorted};
use untaken_testkit::samples::retried_refund;
use untaken_testkit::spans::{Span, agent, event, id, tool};

#[test]
fn an_interrupt_sent_as_an_error_is_a_wait() {
    let interrupted = |span: Value| {
        let exception = json!({ "exception.type": "langgraph.errors.GraphInterrupt" });
        span.failing("paused")
            .set("events", event("exception", exception))
    };
    let refund = tool(2, "issue_refund", json!({ "amount": 49 }), Value::Null);

    let run = assemble(&[interrupted(agent()), interrupted(refund)]);
    assert_eq!(
        cells(&run.overview, "status, failed_actions"),
        "awaiting_approval 0"
    );
    assert_eq!(run.commitments, []);
}

#[test]
fn only_a_write_that_took_effect_is_the_point_of_commitment() {
    let run = assemble(&retried_refund());

    assert_eq!(
        select(&run.actions, "position, span_id, status, error_class"),
        [
            "1 0000000000000002 failed validation",
            "2 0000000000000003 failed transient",
            "3 0000000000000004 failed -",
            "4 0000000000000005 success -",
            "5 0000000000000006 success -",
        ]
    );
    assert_eq!(
        select_sorted(&run.commitments, "span_id, certain"),
        ["0000000000000003 false", "0000000000000006 true"]
    );
    assert_eq!(cells(&run.overview, "commitment_span_id"), id(6));
}

#[test]
fn a_read_of_a_record_that_tells_of_an_error_succeeds() {
    let get_job = |number, result| tool(number, "get_job", json!({}), result);
    let run = assemble(&[
        get_job(
            2,
            json!({ "id": 7, "status": "error", "error": "disk full" }),
        ),
        get_job(3, json!("The job timed out twice")),
        get_job(4, json!({ "error": null })),
        get_job(5, json!("Errors: none")),
    ]);
    assert_eq!(select(&run.actions, "status"), ["success"; 4]);
}

/// The result of a write, and the status and class of error that are read from it.
const RESULTS_OF_WRITES: [(&str, &str); 18] = [
    (r#"{"statusCode": 500}"#, "failed internal"),
    (r#"{"status": 504}"#, "failed transient"),
    (
        r#"{"errors": [{"message": "no"}], "data": null}"#,
        "failed -",
    ),
    (r#"{"exit_code": 1}"#, "failed -"),
    (r#"{"status": "declined"}"#, "failed -"),
    (
        "{'status': 'error', 'retry': False, 'message': 'Permission denied'}",
        "failed authorization",
    ),
    ("ValueError: bad amount", "failed validation"),
    (
        "Error: Invalid value for parameter timeout",
        "failed validation",
    ),
    ("<tool_use_error>no</tool_use_error>", "failed -"),
    ("User denied the request", "failed policy"),
    ("Unknown tool name: 'pay'", "failed validation"),
    ("billing backend timed out", "failed transient"),
    (
        "upstream returned 503 Service Unavailable",
        "failed transient",
    ),
    (r#"{"status": "pending_approval"}"#, "unknown -"),
    (r#"{"status": 201, "errors": []}"#, "success -"),
    ("Error-free run: 12 tests passed", "success -"),
    ("Ticket 'Login timed out' closed", "success -"),
    ("Refund issued; the earlier attempt timed out", "success -"),
];

#[test]
fn a_writes_outcome_is_read_from_its_result_where_the_span_cannot_tell() {
    // A chat transcript has no status for a call.
    let call = json!({ "function": { "name": "pay", "arguments": "{}" } });
    let mut transcript = Vec::new();
    for (result, _) in RESULTS_OF_WRITES {
        transcript.push(json!({ "role": "assistant", "tool_calls": [call] }));
        transcript.push(json!({ "role": "tool", "content": result }));
    }

    let run = Import::new()
        .add_content(json!(transcript).to_string())
        .run();
    assert_eq!(
        select(&run.actions, "status, error_class"),
        RESULTS_OF_WRITES.map(|(_, outcome)| outcome)
    );
}
