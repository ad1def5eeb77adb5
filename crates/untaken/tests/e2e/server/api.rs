//! The API routes that no command goes through, and the form of the API's answers.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, calls, own, request, run_id};

use crate::harness::{Folder, JSON, Reply, Server, items};

/// The list of what each row has under this name.
fn column(rows: &Value, name: &str) -> Value {
    items(rows).iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn count_runs(server: &Server, filter: &str) -> usize {
    let reply = server.get(&format!("/api/v1/runs?{filter}")).says(200, "");
    items(&reply.json()).len()
}

/// A decision that rejects `warehouse` because its latency is above the limit of 5000 ms.
fn too_slow_decision(latency_ms: u64) -> Value {
    let constraint =
        json!({ "name": "sla", "field": "expected_latency_ms", "max": 5000, "actual": latency_ms });
    let candidate = json!({ "name": "warehouse", "reason": "too_slow", "constraint": constraint });
    own(
        9,
        1,
        "decision",
        json!({ "decision.candidates": [candidate] }),
    )
}

/// Five runs. Three take the route `a → b`. Each misses the latency limit by a different band.
fn store_with_five_runs() -> Folder {
    let runs: [(&[&str], u64); 5] = [
        (&["a", "b"], 5500),
        (&["a", "a", "b"], 5501),
        (&["a", "b"], 7500),
        (&["b", "a!"], 10_000),
        (&[], 10_001),
    ];
    let mut spans = Vec::new();
    for ((tools, latency_ms), run) in runs.into_iter().zip(1..) {
        spans.extend(calls(run, tools));
        spans.push(too_slow_decision(latency_ms).in_run(run));
    }
    let folder = Folder::new();
    folder.import(&spans);
    folder
}

#[test]
fn the_overview_counts_routes_and_how_near_the_limit_each_rejection_fell() {
    let folder = store_with_five_runs();
    let server = folder.serve();

    let overview = server.get("/api/v1/overview?workflow=clerk").json();
    assert_eq!(overview["total"]["runs"], 5);
    assert_eq!(overview["total"]["calls"], 9);
    assert_eq!(overview["total"]["failed_calls"], 1);

    assert_eq!(overview["closed"][0]["nearest"], json!(5500.0));
    assert_eq!(overview["closed"][0]["bands"], json!([1, 1, 1, 1, 1]));

    let common = &overview["common_routes"];
    assert_eq!(column(common, "route"), json!(["a → b"]));
    assert_eq!(column(common, "runs"), json!([3]));

    let novel = &overview["novel_routes"];
    assert_eq!(column(novel, "route"), json!(["(no action)", "b → a"]));
    assert_eq!(column(novel, "runs"), json!([1, 1]));

    let future = server
        .get("/api/v1/overview?since=2030-01-01T00:00:00Z")
        .json();
    assert_eq!(future["periods"], json!([]));
}

#[test]
fn runs_are_filtered_by_route_action_and_constraint() {
    let folder = store_with_five_runs();
    let server = folder.serve();
    for (filter, expected) in [
        ("route=a+%E2%86%92+b", 3),
        ("route=(no+action)", 1),
        ("action=a&action_status=failed", 1),
        ("action=b&action_status=failed", 0),
        ("constraint=sla&constraint_limit=5000&rejected=warehouse", 5),
        ("constraint=sla&constraint_limit=9000", 0),
        ("limit=2&offset=4", 1),
    ] {
        assert_eq!(count_runs(&server, filter), expected, "{filter}");
    }
}

#[test]
fn two_runs_are_compared() {
    let folder = store_with_five_runs();
    let path = format!("/api/v1/runs/{}/diff/{}", run_id(1), run_id(2));

    let diff = folder.serve().get(&path).json();

    assert_eq!(diff["same"], false);
    assert_eq!(diff["first_divergence"]["kind"], "added");
    assert_eq!(diff["writes"]["only_b"], json!([]));
}

/// Run 1 is dated 1970, run 2 is of this moment, and run 3 is nine years ahead.
fn store_with_wrong_clocks() -> Folder {
    let hour = i128::from(untaken_model::NANOS_PER_HOUR);
    let now = jiff::Timestamp::now().as_nanosecond();
    let mut spans = Vec::new();
    for (run, time) in [(1, hour), (2, now), (3, now + 80_000 * hour)] {
        let root = agent()
            .in_run(run)
            .set("startTimeUnixNano", time.to_string())
            .set("endTimeUnixNano", time.to_string());
        spans.push(root);
    }
    let folder = Folder::new();
    folder.import(&spans);
    folder
}

#[test]
fn a_run_with_a_wrong_clock_counts_in_the_overviews_total_but_in_no_period() {
    let folder = store_with_wrong_clocks();
    let server = folder.serve();

    let overview = server.get("/api/v1/overview").json();
    assert_eq!(overview["total"]["runs"], 3);
    assert_eq!(overview["period_hours"], 1);
    assert_eq!(column(&overview["periods"], "runs"), json!([1]));
    server.get("/overview").says(200, "leave out 2 runs");
}

#[test]
fn a_run_is_found_by_the_start_of_its_id_or_by_its_shortened_id_whatever_its_date() {
    let folder = store_with_wrong_clocks();
    let server = folder.serve();

    server.get("/runs?q=01234567").says(200, &run_id(3));

    // The query is `0123…000002`.
    let redirect = server.get("/runs?q=0123%E2%80%A6000002").says(303, "");
    assert_eq!(redirect.header("location"), format!("/runs/{}", run_id(2)));
}

#[test]
fn an_answered_interrupt_has_the_same_status_in_the_overview_as_in_the_list() {
    let folder = store_with_wrong_clocks();
    let server = folder.serve();
    folder.run(&["import", "tests/captures"]);

    let total = &server.get("/api/v1/overview").json()["total"];
    for status in ["awaiting_approval", "partial"] {
        let listed = count_runs(&server, &format!("status={status}"));
        assert_eq!(total[status], listed, "{status}");
    }
    assert!(total["partial"].as_i64().unwrap() > 0);
}

#[test]
fn a_file_is_imported_by_the_api_and_its_turns_make_a_conversation() {
    let folder = Folder::new();
    let server = folder.serve();
    let turn = |run| request(&[agent().with(json!({ "session.id": "chat-1" })).in_run(run)]);
    let file = [turn(1), turn(2), "{".to_owned()].join("\n");

    let report = server
        .post("/api/v1/import", &[], file)
        .says(200, "line 3")
        .json();
    assert_eq!(report["stored"], 2);
    assert_eq!(report["rejected"], 1);
    server
        .post("/api/v1/import", &[JSON], "[1]")
        .says(400, "it is not OTLP");

    let conversations = server.get("/api/v1/conversations").json();
    assert_eq!(column(&conversations, "session"), json!(["chat-1"]));
    assert_eq!(column(&conversations, "turns"), json!([2]));
}

#[test]
fn answers_are_json() {
    let folder = Folder::with_three_runs();
    let server = folder.serve();

    assert_eq!(server.get("/api/v1/info").json()["name"], "untaken");
    assert_eq!(
        server.get("/api/v1/runs?status=failed").json()[0]["run_id"],
        RUN
    );
    let query = json!({ "sql": "SELECT count(*) AS n FROM runs" });
    let rows = server
        .post("/api/v1/sql", &[JSON], query.to_string())
        .json();
    assert_eq!(rows, json!([{ "n": 3 }]));
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, code: &str) {
    assert_eq!(reply.status, status, "{}", reply.text());
    assert_eq!(reply.json()["error"], code);
}

#[test]
fn errors_are_json_with_a_code() {
    let folder = Folder::with_three_runs();
    let server = folder.serve();

    assert_error(&server.get("/api/v1/runs?state=failed"), 400, "invalid");
    assert_error(&server.get("/api/v1/runs/ffff"), 404, "not_found");
    for foreign_header in [
        ("host", "rebound.example"),
        ("origin", "https://elsewhere.example"),
    ] {
        let reply = server.get_with("/api/v1/runs/93ea/raw", &[foreign_header]);
        assert_error(&reply, 403, "forbidden");
    }
}
