//! `/metrics`.

use serde_json::json;

use crate::harness::{Folder, JSON, Server};
use crate::privacy::assert_hidden;
use crate::spans::*;

#[track_caller]
fn check(server: &Server, lines: &[&str]) -> String {
    server
        .post("/api/v1/maintain", &[JSON, server.owner()], "")
        .says(200, "");
    let text = server.get("/metrics").says(200, "").text();
    lines.iter().for_each(|line| {
        assert!(
            text.lines()
                .any(|it| it.strip_prefix("untaken_") == Some(line)),
            "no {line} in {text}"
        )
    });
    text
}

#[test]
fn outcomes_denials_and_rejections_are_counted_by_closed_sets_alone() {
    let folder = Folder::new();
    let server = folder.serve();
    let candidates = json!([{ "name": "slow_tool", "reason": "too_slow" }, { "name": "odd_tool", "reason": "too_ugly" }]);
    let denied = json!({ "gen_ai.tool.name": "wire_money", "policy.outcome": "deny", "result.status": "skipped" });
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
    let counts = [
        r#"runs_total{status="success",workflow="clerk"} 2"#,
        r#"runs_total{status="failed",workflow="clerk"} 0"#,
        r#"calls_total{error_class="transient",status="failed",workflow="clerk"} 1"#,
        r#"policy_verdicts_total{outcome="deny",workflow="clerk"} 1"#,
        r#"rejections_total{reason="too_slow",workflow="clerk"} 1"#,
        r#"rejections_total{reason="other",workflow="clerk"} 1"#,
        "records_received_total 5",
    ];
    check(
        &server,
        &[
            r#"otlp_requests_total{outcome="accepted"} 2"#,
            r#"otlp_requests_total{outcome="refused"} 1"#,
        ],
    );
    assert_hidden(
        &check(&server, &counts),
        &["_tool", "wire_money", "get_bill", "too_ugly"],
    );
    drop(server);
    check(&folder.serve(), &counts);
}

#[test]
fn a_counter_never_falls_and_workflows_are_capped() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&[agent()]);
    check(
        &server,
        &[r#"runs_total{status="success",workflow="clerk"} 1"#],
    );
    server.send(&[agent().during(10, 20_000_000).failing("no")]);
    check(
        &server,
        &[
            r#"runs_total{status="success",workflow="clerk"} 1"#,
            r#"runs_total{status="failed",workflow="clerk"} 1"#,
        ],
    );

    let named = |run| {
        span(
            1,
            0,
            "run",
            json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": format!("agent{run}") }),
        )
        .in_run(run)
    };
    server.send(&Vec::from_iter((2..=600).map(named)));
    let text = check(
        &server,
        &[r#"runs_total{status="success",workflow="(overflow)"} 100"#],
    );
    assert_eq!(text.matches(r#"runs_total{status="success""#).count(), 501);
}
