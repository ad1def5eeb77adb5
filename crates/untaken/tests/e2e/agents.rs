//! Sub-agents, hand-offs, streamed replies and interrupts, as real frameworks sent them.

use serde_json::{Value, json};

use crate::captures::{record, rows, total};
use crate::harness::{Capture, Folder, items, text};

#[test]
fn each_call_is_found_once_with_its_agent_and_kind() {
    for capture in &Capture::all_in("agents") {
        let (_folder, runs) = record(capture);
        let found: Vec<_> = rows(&runs, "actions")
            .map(|it| {
                json!([
                    it["call_id"],
                    it["name"],
                    it["agent"],
                    it["kind"],
                    it["status"]
                ])
            })
            .collect();
        // The middleware pauses before the tool starts, so that trace has a request for approval and no action.
        let is_action = |call: &&Value| {
            call["name"] != "final_answer"
                && !(call["status"] == "interrupted" && capture.name.contains("hitl"))
        };
        let expected = items(&capture.expected["tool_calls"])
            .iter()
            .filter(is_action)
            .map(|it| {
                let status = if it["status"] == "ok" {
                    "success"
                } else {
                    "unknown"
                };
                json!([it["call_id"], it["name"], it["agent"], it["kind"], status])
            });
        assert_eq!(found, expected.collect::<Vec<_>>(), "{}", capture.name);
        let tokens = json!({ "input": total(&runs, "input_tokens"), "output": total(&runs, "output_tokens") });
        assert_eq!(tokens, capture.expected["tokens"], "{}", capture.name);

        let last = runs.last().unwrap();
        let charge = items(&last["influences"])
            .iter()
            .filter(|it| it["argument"] == "charge_id");
        let sources: Vec<_> = charge.map(|it| text(&it["source"])).collect();
        assert!(
            !sources.is_empty() && !sources.contains(&"user"),
            "{}: {sources:?}",
            capture.name
        );
    }
}

#[test]
fn a_langgraph_resume_ends_the_wait_of_the_run_before_it() {
    let captures: Vec<_> = Capture::all_in("agents")
        .into_iter()
        .filter(|it| it.expected["resume_starts_at"].is_string())
        .collect();
    assert_eq!(captures.len(), 4);
    for capture in captures {
        let requests = items(&capture.expected["requests"]);
        let (first, resume) = requests.split_at(
            requests
                .iter()
                .position(|it| it["file"] == capture.expected["resume_starts_at"])
                .unwrap(),
        );
        let folder = Folder::new();
        let server = folder.serve();
        capture.post_some(&server, first);
        assert_eq!(
            folder
                .rows("SELECT status, failed_actions, commitment_span_id FROM runs WHERE is_agent"),
            ["awaiting_approval 0 -"]
        );
        assert_eq!(
            folder.rows("SELECT action, status, evidence FROM approvals"),
            ["issue_refund requested inferred"]
        );
        assert_eq!(
            folder.rows("SELECT result_use FROM actions WHERE name = 'get_invoice'"),
            ["used"]
        );

        folder.run(&["maintain"]).ok();
        capture.post_some(&server, resume);
        let ids: Vec<_> = folder
            .runs()
            .iter()
            .map(|run| text(&run["run_id"]).to_owned())
            .collect();
        assert_eq!(
            folder
                .rows("SELECT status, resumes_run_id, resumed_by_run_id FROM runs WHERE is_agent ORDER BY started_at"),
            [format!("partial - {}", ids[1]), format!("success {} -", ids[0])]
        );
        assert_eq!(
            folder
                .run(&["runs", "--status", "awaiting_approval", "--json"])
                .json(),
            json!([])
        );
        assert!(
            folder
                .run(&["show", &ids[0]])
                .ok()
                .contains(&format!("run {}, so its wait has ended (inferred", ids[1]))
        );
        assert!(
            folder
                .run(&["show", &ids[1]])
                .ok()
                .contains(&format!("run {}, which was waiting (inferred", ids[0]))
        );
    }
}

#[test]
fn a_call_that_waits_for_approval_commits_only_once_it_is_granted() {
    let captures = Capture::all_in("approvals");
    assert_eq!(captures.len(), 4);
    for capture in &captures {
        let (folder, runs) = record(capture);
        let [paused, resumed] = &runs[..] else {
            panic!("{}: {} runs", capture.name, runs.len())
        };
        let request = &paused["approvals"][0];
        assert_eq!(
            json!([
                request["action"],
                request["status"],
                paused["run"]["commitment_span_id"],
                paused["run"]["resumed_by_run_id"]
            ]),
            json!(["issue_refund", "requested", null, resumed["run_id"]]),
            "{}",
            capture.name
        );
        let is_granted = capture.expected["answer"] == "granted";
        assert_eq!(
            resumed["run"]["commitment_span_id"].is_string(),
            is_granted,
            "{}",
            capture.name
        );
        assert_eq!(
            resumed["approvals"][0]["status"], capture.expected["answer"],
            "{}",
            capture.name
        );
        let story = folder.run(&["show", text(&resumed["run_id"])]).ok();
        assert!(
            story.contains("chose issue_refund, and no action followed") != is_granted
                && !story.contains("policy~"),
            "{story}"
        );
    }
}

#[test]
fn a_call_after_a_resume_is_approved_if_the_answer_is_in_the_record_and_otherwise_cannot_be_told() {
    for (name, code, approver) in [
        ("langgraph-hitl-openinference", 0, "-"),
        ("langgraph-interrupt-openinference", 0, "user-5521"),
        ("langgraph-interrupt-openllmetry", 0, "user-5521"),
        ("langgraph-interrupt-otel-genai", 3, "-"),
    ] {
        let folder = Folder::new();
        Capture::named(&format!("agents/{name}")).post(&folder.serve());
        let gated = crate::gate::gate(&folder, "action = 'issue_refund'; approved = true", &[]);
        assert_eq!(gated.code, code, "{name}: {}", gated.stdout);
        let refunds =
            "SELECT approver FROM actions WHERE name = 'issue_refund' AND status = 'success'";
        assert_eq!(folder.rows(refunds), [approver], "{name}");
    }
}

#[test]
fn the_resume_of_a_graph_that_is_no_agent_is_read_too() {
    use serde_json::json;

    use crate::spans::{Span, span, tool};

    for (is_approved, result, status) in [
        (true, json!("ok"), "granted"),
        (false, json!({ "error": "declined" }), "refused"),
    ] {
        let command = json!({ "graph": null, "resume": { "approved": is_approved, "approver": "role:lead" }, "goto": [] });
        let graph = span(
            1,
            0,
            "ops",
            json!({ "openinference.span.kind": "CHAIN", "input.value": command }),
        );
        let folder = Folder::new();
        folder.import(&[
            graph.during(10, 90),
            tool(2, "issue_refund", json!({}), result),
        ]);
        assert_eq!(
            folder.rows("SELECT status, approver FROM approvals"),
            [format!("{status} role:lead")]
        );
        crate::gate::gate(&folder, "action = 'issue_refund'; approved = true", &[]).ok();
    }
}
