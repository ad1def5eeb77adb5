//! Sub-agents, hand-offs, streamed replies and interrupts, as real frameworks sent them.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, span, tool};

use crate::harness::{Capture, Folder, Output, gate, items, text};

fn gate_on_approved_refunds(folder: &Folder) -> Output {
    gate(folder, "action = 'issue_refund'; approved = true", &[])
}

fn total(runs: &[Value], column: &str) -> i64 {
    runs.iter()
        .filter_map(|run| run["run"][column].as_i64())
        .sum()
}

fn describe_call(call: &Value, status: &str) -> Value {
    json!([
        call["call_id"],
        call["name"],
        call["agent"],
        call["kind"],
        status
    ])
}

fn recorded_calls(runs: &[Value]) -> Vec<Value> {
    runs.iter()
        .flat_map(|run| items(&run["actions"]))
        .map(|action| describe_call(action, text(&action["status"])))
        .collect()
}

fn expected_calls(capture: &Capture) -> Vec<Value> {
    let mut calls = Vec::new();
    for call in items(&capture.expected["tool_calls"]) {
        // The middleware pauses before the tool starts, so its trace has no action for the call.
        let never_started = call["status"] == "interrupted" && capture.name.contains("hitl");
        if never_started || call["name"] == "final_answer" {
            continue;
        }
        let status = if call["status"] == "ok" {
            "success"
        } else {
            "unknown"
        };
        calls.push(describe_call(call, status));
    }
    calls
}

#[test]
fn each_call_is_found_once_with_its_agent_and_kind() {
    for capture in &Capture::all_in("agents") {
        let name = &capture.name;
        let (_folder, runs) = capture.record();
        assert_eq!(recorded_calls(&runs), expected_calls(capture), "{name}");

        let tokens = json!({ "input": total(&runs, "input_tokens"), "output": total(&runs, "output_tokens") });
        assert_eq!(tokens, capture.expected["tokens"], "{name}");

        let charge_sources: Vec<&str> = items(&runs.last().unwrap()["influences"])
            .iter()
            .filter(|influence| influence["argument"] == "charge_id")
            .map(|influence| text(&influence["source"]))
            .collect();
        assert!(!charge_sources.is_empty(), "{name}");
        assert!(
            !charge_sources.contains(&"user"),
            "{name}: {charge_sources:?}"
        );
    }
}

fn assert_waits_for_approval(folder: &Folder) {
    let runs = "SELECT status, failed_actions, commitment_span_id FROM runs WHERE is_agent";
    assert_eq!(folder.rows(runs), ["awaiting_approval 0 -"]);
    let approvals = "SELECT action, status, evidence FROM approvals";
    assert_eq!(folder.rows(approvals), ["issue_refund requested inferred"]);
    let invoice = "SELECT result_use FROM actions WHERE name = 'get_invoice'";
    assert_eq!(folder.rows(invoice), ["used"]);
}

fn assert_second_run_resumes_first(folder: &Folder) {
    let runs = folder.runs();
    let paused_id = text(&runs[0]["run_id"]);
    let resumed_id = text(&runs[1]["run_id"]);

    let links = "SELECT status, resumes_run_id, resumed_by_run_id FROM runs WHERE is_agent ORDER BY started_at";
    assert_eq!(
        folder.rows(links),
        [
            format!("partial - {resumed_id}"),
            format!("success {paused_id} -")
        ]
    );
    let waiting = folder
        .run(&["runs", "--status", "awaiting_approval", "--json"])
        .json();
    assert_eq!(waiting, json!([]));

    folder.run(&["show", paused_id]).prints(
        0,
        &format!("run {resumed_id}, so its wait has ended (inferred"),
    );
    folder
        .run(&["show", resumed_id])
        .prints(0, &format!("run {paused_id}, which was waiting (inferred"));
}

#[test]
fn a_langgraph_resume_ends_the_wait_of_the_run_before_it() {
    let mut captures = Capture::all_in("agents");
    captures.retain(|capture| capture.expected["resume_starts_at"].is_string());
    assert_eq!(captures.len(), 4);

    for capture in captures {
        let requests = items(&capture.expected["requests"]);
        let resume_index = requests
            .iter()
            .position(|request| request["file"] == capture.expected["resume_starts_at"])
            .unwrap();
        let folder = Folder::new();
        let server = folder.serve();

        capture.post_some(&server, &requests[..resume_index]);
        assert_waits_for_approval(&folder);

        folder.run(&["maintain"]).ok();
        capture.post_some(&server, &requests[resume_index..]);
        assert_second_run_resumes_first(&folder);
    }
}

#[test]
fn a_call_that_waits_for_approval_commits_only_once_it_is_granted() {
    let captures = Capture::all_in("approvals");
    assert_eq!(captures.len(), 4);

    for capture in &captures {
        let name = &capture.name;
        let (folder, runs) = capture.record();
        let [paused, resumed] = &runs[..] else {
            panic!("{name}: {} runs", runs.len())
        };
        assert_eq!(paused["approvals"][0]["action"], "issue_refund", "{name}");
        assert_eq!(paused["approvals"][0]["status"], "requested", "{name}");
        assert_eq!(paused["run"]["commitment_span_id"], Value::Null, "{name}");
        assert_eq!(
            paused["run"]["resumed_by_run_id"], resumed["run_id"],
            "{name}"
        );

        let answer = &capture.expected["answer"];
        let is_granted = answer == "granted";
        assert_eq!(&resumed["approvals"][0]["status"], answer, "{name}");
        assert_eq!(
            resumed["run"]["commitment_span_id"].is_string(),
            is_granted,
            "{name}"
        );

        let story = folder.run(&["show", text(&resumed["run_id"])]).ok();
        let shows_no_action = story.contains("chose issue_refund, and no action followed");
        assert_eq!(shows_no_action, !is_granted, "{story}");
        assert!(!story.contains("policy~"), "{story}");
    }
}

#[test]
fn a_call_after_a_resume_is_approved_only_if_the_answer_is_in_the_record() {
    for (name, exit_code, approver) in [
        ("langgraph-hitl-openinference", 0, "-"),
        ("langgraph-interrupt-openinference", 0, "user-5521"),
        ("langgraph-interrupt-openllmetry", 0, "user-5521"),
        ("langgraph-interrupt-otel-genai", 3, "-"),
    ] {
        let folder = Folder::new();
        Capture::named(&format!("agents/{name}")).post(&folder.serve());

        let gated = gate_on_approved_refunds(&folder);
        assert_eq!(gated.code, exit_code, "{name}: {}", gated.stdout);
        let refunds =
            "SELECT approver FROM actions WHERE name = 'issue_refund' AND status = 'success'";
        assert_eq!(folder.rows(refunds), [approver], "{name}");
    }
}

#[test]
fn the_resume_of_a_graph_that_is_no_agent_is_read_too() {
    for (is_approved, result, status) in [
        (true, json!("ok"), "granted"),
        (false, json!({ "error": "declined" }), "refused"),
    ] {
        let answer = json!({ "approved": is_approved, "approver": "role:lead" });
        let command = json!({ "graph": null, "resume": answer, "goto": [] });
        let attributes = json!({ "openinference.span.kind": "CHAIN", "input.value": command });
        let graph = span(1, 0, "ops", attributes).during(10, 90);
        let folder = Folder::new();
        folder.import(&[graph, tool(2, "issue_refund", json!({}), result)]);

        assert_eq!(
            folder.rows("SELECT status, approver FROM approvals"),
            [format!("{status} role:lead")]
        );
        gate_on_approved_refunds(&folder).ok();
    }
}
