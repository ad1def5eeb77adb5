//! The counters that `/metrics` gives to Prometheus.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, calls, own, span};

use crate::harness::{Folder, JSON, Server, assert_hidden};

/// Settles every run, asserts that `/metrics` has each of these lines after the prefix `untaken_`,
/// and returns the whole page.
#[track_caller]
fn assert_metrics(server: &Server, expected_lines: &[&str]) -> String {
    server
        .post("/api/v1/maintain", &[JSON, server.owner()], "")
        .says(200, "");
    let page = server.get("/metrics").says(200, "").text();
    for expected in expected_lines {
        let expected = format!("untaken_{expected}");
        assert!(
            page.lines().any(|line| line == expected),
            "no {expected} in {page}"
        );
    }
    page
}

#[test]
fn outcomes_denials_and_rejections_are_counted_by_closed_sets_alone() {
    let folder = Folder::new();
    let server = folder.serve();
    let candidates = json!([
        { "name": "slow_tool", "reason": "too_slow" },
        { "name": "odd_tool", "reason": "too_ugly" },
    ]);
    let denied = json!({
        "gen_ai.tool.name": "wire_money",
        "policy.outcome": "deny",
        "result.status": "skipped",
    });
    server.send(&[
        agent(),
        own(
            2,
            1,
            "decision",
            json!({ "decision.candidates": candidates }),
        ),
        own(3, 1, "action", denied),
    ]);
    server.send(&calls(2, &["get_bill!"]));
    server.post("/v1/traces", &[JSON], "{").says(400, "");

    let request_counts = [
        r#"otlp_requests_total{outcome="accepted"} 2"#,
        r#"otlp_requests_total{outcome="refused"} 1"#,
    ];
    assert_metrics(&server, &request_counts);

    let stored_counts = [
        r#"runs_total{status="success",workflow="clerk"} 2"#,
        r#"runs_total{status="failed",workflow="clerk"} 0"#,
        r#"calls_total{error_class="transient",status="failed",workflow="clerk"} 1"#,
        r#"policy_verdicts_total{outcome="deny",workflow="clerk"} 1"#,
        r#"rejections_total{reason="too_slow",workflow="clerk"} 1"#,
        r#"rejections_total{reason="other",workflow="clerk"} 1"#,
        "records_received_total 5",
    ];
    let page = assert_metrics(&server, &stored_counts);
    assert_hidden(
        &page,
        &[
            "slow_tool",
            "odd_tool",
            "wire_money",
            "get_bill",
            "too_ugly",
        ],
    );

    // The counts that come from the store outlive a crash.
    drop(server);
    assert_metrics(&folder.serve(), &stored_counts);
}

#[test]
fn a_counter_never_falls_when_a_runs_status_changes() {
    let folder = Folder::new();
    let server = folder.serve();
    let one_success = r#"runs_total{status="success",workflow="clerk"} 1"#;
    let one_failure = r#"runs_total{status="failed",workflow="clerk"} 1"#;

    server.send(&[agent()]);
    assert_metrics(&server, &[one_success]);

    server.send(&[agent().during(10, 20_000_000).failing("no")]);
    assert_metrics(&server, &[one_success, one_failure]);
}

fn run_of_its_own_workflow(run: u64) -> Value {
    let attributes = json!({
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": format!("agent{run}"),
    });
    span(1, 0, "run", attributes).in_run(run)
}

#[test]
fn workflows_beyond_the_first_500_share_one_label() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&[agent()]);
    assert_metrics(
        &server,
        &[r#"runs_total{status="success",workflow="clerk"} 1"#],
    );

    let roots: Vec<Value> = (2..=600).map(run_of_its_own_workflow).collect();
    server.send(&roots);

    let overflow = r#"runs_total{status="success",workflow="(overflow)"} 100"#;
    let page = assert_metrics(&server, &[overflow]);
    assert_eq!(page.matches(r#"runs_total{status="success""#).count(), 501);
}
