//! The routes that no command goes through, and the limits on SQL.

use serde_json::{Value, json};

use crate::harness::{Folder, JSON, items};
use crate::spans::*;

fn column(rows: &Value, name: &str) -> Value {
    items(rows).iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_overview_counts_routes_and_how_near_the_limit_each_rejection_fell() {
    let folder = Folder::new();
    let closed = |(actual, run): (i64, u64)| {
        let constraint =
            json!({ "name": "sla", "field": "expected_latency_ms", "max": 5000, "actual": actual });
        let candidates =
            json!([{ "name": "warehouse", "reason": "too_slow", "constraint": constraint }]);
        own(
            9,
            1,
            "decision",
            json!({ "decision.candidates": candidates }),
        )
        .in_run(run)
    };
    let routes: [&[&str]; 5] = [
        &["a", "b"],
        &["a", "a", "b"],
        &["a", "b"],
        &["b", "a!"],
        &[],
    ];
    let spans = routes
        .into_iter()
        .zip(1..)
        .flat_map(|(names, run)| calls(run, names));
    let server = folder
        .import(&Vec::from_iter(
            spans.chain(
                [5500, 5501, 7500, 10_000, 10_001]
                    .into_iter()
                    .zip(1..)
                    .map(closed),
            ),
        ))
        .serve();

    let overview = server.get("/api/v1/overview?workflow=clerk").json();
    assert_eq!(
        json!([
            overview["total"]["runs"],
            overview["total"]["calls"],
            overview["total"]["failed_calls"]
        ]),
        json!([5, 9, 1])
    );
    assert_eq!(
        json!([
            overview["closed"][0]["nearest"],
            overview["closed"][0]["bands"]
        ]),
        json!([5500.0, [1, 1, 1, 1, 1]])
    );
    let [common, novel] = ["common_routes", "novel_routes"].map(|list| {
        json!([
            column(&overview[list], "route"),
            column(&overview[list], "runs")
        ])
    });
    assert_eq!(
        [common, novel],
        [
            json!([["a → b"], [3]]),
            json!([["(no action)", "b → a"], [1, 1]])
        ]
    );
    assert_eq!(
        server
            .get("/api/v1/overview?since=2030-01-01T00:00:00Z")
            .json()["periods"],
        json!([])
    );

    let filters = [
        ("route=a+%E2%86%92+b", 3),
        ("route=(no+action)", 1),
        ("action=a&action_status=failed", 1),
        ("action=b&action_status=failed", 0),
        ("constraint=sla&constraint_limit=5000&rejected=warehouse", 5),
        ("constraint=sla&constraint_limit=9000", 0),
        ("limit=2&offset=4", 1),
    ];
    for (filter, runs) in filters {
        assert_eq!(
            items(
                &server
                    .get(&format!("/api/v1/runs?{filter}"))
                    .says(200, "")
                    .json()
            )
            .len(),
            runs,
            "{filter}"
        );
    }
    let diff = server
        .get(&format!("/api/v1/runs/{}/diff/{}", run_id(1), run_id(2)))
        .json();
    assert_eq!(
        json!([
            diff["same"],
            diff["first_divergence"]["kind"],
            diff["writes"]["only_b"]
        ]),
        json!([false, "added", []])
    );
}

#[test]
fn neither_a_wrong_clock_nor_an_answered_interrupt_misleads_the_overview() {
    let folder = Folder::new();
    let (hour, now) = (3_600_000_000_000, jiff::Timestamp::now().as_nanosecond());
    let at = |(time, run): (i128, u64)| {
        agent()
            .in_run(run)
            .set("startTimeUnixNano", time.to_string())
            .set("endTimeUnixNano", time.to_string())
    };
    let server = folder
        .import(&Vec::from_iter(
            [hour, now, now + 80_000 * hour]
                .into_iter()
                .zip(1..)
                .map(at),
        ))
        .serve();
    let overview = server.get("/api/v1/overview").json();
    assert_eq!(
        json!([
            overview["total"]["runs"],
            overview["period_hours"],
            column(&overview["periods"], "runs")
        ]),
        json!([3, 1, [1]])
    );
    server.get("/overview").says(200, "leave out 2 runs");
    server.get("/runs?q=01234567").says(200, &run_id(3));
    assert!(
        !server
            .get("/runs?q=0123%E2%80%A6000002")
            .says(200, &run_id(2))
            .text()
            .contains(&run_id(3))
    );

    folder.run(&["import", "tests/captures"]);
    let total = &server.get("/api/v1/overview").json()["total"];
    for status in ["awaiting_approval", "partial"] {
        assert_eq!(
            total[status],
            items(&server.get(&format!("/api/v1/runs?status={status}")).json()).len(),
            "{status}"
        );
    }
    assert!(total["partial"].as_i64() > Some(0));
}

#[test]
fn a_file_is_imported_by_the_api_and_its_turns_make_a_conversation() {
    let folder = Folder::new();
    let server = folder.serve();
    let turns =
        [1, 2].map(|run| request(&[agent().with(json!({ "session.id": "chat-1" })).in_run(run)]));
    let imported = server
        .post("/api/v1/import", &[], turns.join("\n") + "\n{")
        .says(200, "line 3")
        .json();
    assert_eq!([&imported["stored"], &imported["rejected"]], [2, 1]);
    server
        .post("/api/v1/import", &[JSON], "[1]")
        .says(400, "it is not OTLP");
    let found = server.get("/api/v1/conversations").json();
    assert_eq!(
        json!([column(&found, "session"), column(&found, "turns")]),
        json!([["chat-1"], [2]])
    );
}

#[test]
fn a_query_is_stopped_at_its_limits_and_the_command_streams_every_row() {
    const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)";
    let folder = Folder::with_config("[limits]\nquery_seconds = 1");
    folder
        .import(&calls(1, &["pay"]))
        .run(&["sql", ENDLESS])
        .fails(2, "stopped at the limit of 1 s");
    let server = folder.serve();
    folder
        .run(&["sql", ENDLESS])
        .fails(2, "stopped at the limit of 1 s");
    server
        .post(
            "/api/v1/sql",
            &[JSON],
            json!({ "sql": ENDLESS }).to_string(),
        )
        .says(400, "stopped at the limit of 1 s");
    folder
        .run(&["sql", "SELECT repeat('x', 2000000000)"])
        .fails(2, "Invalid function");
    drop(server);
    folder.write("data/untaken.toml", "");
    assert_eq!(
        folder
            .run(&[
                "sql",
                "--format",
                "csv",
                "SELECT * FROM generate_series(1, 150000)"
            ])
            .ok()
            .lines()
            .count(),
        150_001
    );
}

/// Each of these makes hours of work from one batch.
#[test]
#[cfg(target_os = "linux")]
fn a_query_that_was_stopped_does_no_more_work() {
    let folder = Folder::with_config("[limits]\nquery_seconds = 1");
    let server = folder.serve();
    let (hundred, rows) = (
        format!("unnest({:?})", Vec::from_iter(0..100)),
        "generate_series(1, 500000)",
    );
    let nested = (0..4).fold(
        format!("(SELECT value FROM {rows} LIMIT 10)"),
        |inner, _| format!("(SELECT value + {hundred} AS value FROM {inner})"),
    );
    for from in [
        format!("(SELECT a.value * b.value AS value FROM {rows} a, {rows} b)"),
        format!(
            "(SELECT a.value FROM {rows} a JOIN {rows} b ON md5(CAST(a.value * b.value AS TEXT)) = '')"
        ),
        format!("{rows} a WHERE a.value % 2 IN (SELECT value % 2 FROM {rows})"),
        nested,
    ] {
        let statement =
            json!({ "sql": format!("SELECT max(md5(CAST(value AS TEXT))) FROM {from}") })
                .to_string();
        server
            .post("/api/v1/sql", &[JSON], statement)
            .says(400, "stopped at the limit of 1 s");
        crate::fleet::until("the server is idle", || {
            let before = server.cpu_time();
            std::thread::sleep(std::time::Duration::from_millis(500));
            server.cpu_time() - before < 3
        });
    }
}

#[test]
fn statements_that_never_yield_hold_up_neither_ingest_nor_a_stop() {
    let folder = Folder::with_config("[limits]\nquery_seconds = 1");
    let server = folder.serve();
    let text = format!("value || '{}'", "a".repeat(20_000));
    let statement =
        format!("SELECT max(levenshtein({text}, reverse({text}))) FROM generate_series(1, 1000)");
    for _ in 0..2 {
        server
            .post(
                "/api/v1/sql",
                &[JSON],
                json!({ "sql": statement }).to_string(),
            )
            .says(400, "stopped at the limit");
    }
    server.send(&calls(1, &["pay"]));
    assert_eq!(items(&server.get("/api/v1/runs").json()).len(), 1);
    server.signal_stop();
    server.wait();
}

#[test]
fn in_and_not_in_treat_a_null_as_sqlite_does() {
    let (folder, sqlite) = (
        Folder::new(),
        rusqlite::Connection::open_in_memory().unwrap(),
    );
    let server = folder.serve();
    let tables = "WITH a(n, x) AS (VALUES (1, 1), (2, 2), (3, NULL), (4, 4)), b(m, y) AS (VALUES (1, 1), (2, NULL), (3, 4))";
    let agrees = |from: &str| {
        let sql = format!("{tables} SELECT n FROM {from} ORDER BY n");
        let mut statement = sqlite.prepare(&sql).unwrap();
        let expected: Value = statement
            .query_map([], |row| row.get::<_, i64>(0))
            .unwrap()
            .flatten()
            .collect();
        let found = server
            .post("/api/v1/sql", &[JSON], json!({ "sql": sql }).to_string())
            .says(200, "");
        assert_eq!(column(&found.json(), "n"), expected, "{from}");
    };
    for test in [
        "IN (SELECT y FROM b)",
        "NOT IN (SELECT y FROM b)",
        "NOT IN (SELECT y FROM b WHERE y > 0)",
    ] {
        agrees(&format!("a JOIN b ON m = n AND x {test}"));
    }
    for listed in ["m > 0", "y > 0", "m > 9", "m = n", "m > n"]
        .map(|it| format!("(SELECT y FROM b WHERE {it})"))
    {
        for condition in [
            format!("x NOT IN {listed}"),
            format!("NOT x IN {listed}"),
            format!("5 NOT IN {listed}"),
            format!("n = 9 OR x IN {listed}"),
            format!("n = 9 OR x NOT IN {listed}"),
            format!("n = 9 OR NOT (x IN {listed})"),
            format!("(x IN {listed}) IS NULL"),
        ] {
            agrees(&format!("a WHERE {condition}"));
        }
    }
}
