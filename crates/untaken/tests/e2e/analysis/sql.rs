//! `sql`: what a statement may do, its limits, and answers that are easy to get wrong.

use serde_json::{Value, json};
use untaken_testkit::spans::{agent, calls, tool};

use crate::harness::{Folder, JSON, Reply, Server, items};

const ONE_SECOND_LIMIT: &str = "[limits]\nquery_seconds = 1";
const STOPPED: &str = "stopped at the limit of 1 s";

fn post_sql(server: &Server, statement: &str) -> Reply {
    server.post(
        "/api/v1/sql",
        &[JSON],
        json!({ "sql": statement }).to_string(),
    )
}

#[test]
fn a_statement_cannot_write_or_reach_files() {
    let folder = Folder::with_three_runs();
    let secret = folder.write("secret.csv", "a\n1\n");
    let target = folder.path_argument("out.csv");
    for statement in [
        "DELETE FROM runs",
        "DROP TABLE runs",
        "INSERT INTO gaps SELECT * FROM gaps",
        "SET datafusion.execution.batch_size = 1",
        "SELECT 1; SELECT 2",
        "SELECT * FROM mentions",
        &format!("SELECT * FROM '{secret}'"),
        &format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{secret}'"),
        &format!("COPY runs TO '{target}'"),
        &format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{target}'"),
    ] {
        let output = folder.run(&["sql", statement]).fails(2, "error:");
        assert_eq!(output.stdout, "", "{statement}");
    }
    assert!(!folder.path("out.csv").exists());
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["3"]);
}

#[test]
fn an_unknown_table_is_answered_with_the_list_of_tables() {
    Folder::with_example()
        .run(&["sql", "SELECT * FROM action"])
        .fails(2, "The tables are runs, actions");
}

#[test]
fn a_statement_is_stopped_at_the_time_limit_with_or_without_a_server() {
    const ENDLESS: &str = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)";
    let folder = Folder::with_config(ONE_SECOND_LIMIT);
    folder.import(&calls(1, &["pay"]));
    folder.run(&["sql", ENDLESS]).fails(2, STOPPED);

    let server = folder.serve();
    folder.run(&["sql", ENDLESS]).fails(2, STOPPED);
    post_sql(&server, ENDLESS).says(400, STOPPED);
}

#[test]
fn a_function_that_could_fill_the_memory_is_not_offered() {
    let folder = Folder::new();
    let _server = folder.serve();
    folder
        .run(&["sql", "SELECT repeat('x', 2000000000)"])
        .fails(2, "Invalid function");
}

#[test]
fn the_command_streams_every_row() {
    let statement = "SELECT * FROM generate_series(1, 150000)";
    let csv = Folder::with_example()
        .run(&["sql", "--format", "csv", statement])
        .ok();
    assert_eq!(csv.lines().count(), 150_001);
}

/// `FROM` clauses that each make hours of work out of a single batch of rows.
#[cfg(target_os = "linux")]
fn explosive_sources() -> [String; 4] {
    let rows = "generate_series(1, 500000)";
    let cross_join = format!("(SELECT a.value * b.value AS value FROM {rows} a, {rows} b)");
    let filtered_join = format!(
        "(SELECT a.value FROM {rows} a JOIN {rows} b ON md5(CAST(a.value * b.value AS TEXT)) = '')"
    );
    let subquery = format!("{rows} a WHERE a.value % 2 IN (SELECT value % 2 FROM {rows})");

    let hundred: Vec<u32> = (0..100).collect();
    let mut nested_unnests = format!("(SELECT value FROM {rows} LIMIT 10)");
    for _ in 0..4 {
        nested_unnests =
            format!("(SELECT value + unnest({hundred:?}) AS value FROM {nested_unnests})");
    }
    [cross_join, filtered_join, subquery, nested_unnests]
}

/// Waits up to two minutes for half a second in which the server uses under 30 ms of CPU time.
#[cfg(target_os = "linux")]
fn wait_until_idle(server: &Server) {
    for _ in 0..240 {
        let before = server.cpu_time();
        std::thread::sleep(std::time::Duration::from_millis(500));
        if server.cpu_time() - before < 3 {
            return;
        }
    }
    panic!("the server is still working");
}

#[test]
#[cfg(target_os = "linux")]
fn a_statement_that_was_stopped_does_no_more_work() {
    let folder = Folder::with_config(ONE_SECOND_LIMIT);
    let server = folder.serve();
    for source in explosive_sources() {
        let statement = format!("SELECT max(md5(CAST(value AS TEXT))) FROM {source}");
        post_sql(&server, &statement).says(400, STOPPED);
        wait_until_idle(&server);
    }
}

#[test]
fn statements_that_never_yield_hold_up_neither_ingest_nor_a_stop() {
    let folder = Folder::with_config(ONE_SECOND_LIMIT);
    let server = folder.serve();
    let long_text = format!("value || '{}'", "a".repeat(20_000));
    let statement = format!(
        "SELECT max(levenshtein({long_text}, reverse({long_text}))) FROM generate_series(1, 1000)"
    );
    for _ in 0..2 {
        post_sql(&server, &statement).says(400, "stopped at the limit");
    }

    server.send(&calls(1, &["pay"]));
    assert_eq!(items(&server.get("/api/v1/runs").json()).len(), 1);
    server.signal_stop();
    server.wait();
}

#[test]
fn a_statement_too_deep_to_plan_is_refused_and_the_server_lives() {
    let folder = Folder::with_three_runs();
    // A debug build on a busy machine can take a minute to plan the deepest that is allowed.
    folder.write("data/untaken.toml", "[limits]\nquery_seconds = 600");
    let _server = folder.serve();
    let unions = |count| format!("SELECT 1 AS n{}", " UNION ALL SELECT 1".repeat(count));

    let long_sum = format!(
        "SELECT 1{} AS n FROM runs LIMIT 1",
        "+spans-spans".repeat(490)
    );
    assert_eq!(folder.rows(&long_sum), ["1"]);
    assert_eq!(folder.rows(&unions(330)).len(), 331);

    folder
        .run(&["sql", &unions(5000)])
        .fails(2, "over 1000 operators");

    // A list is long but not deep.
    let long_list = format!(
        "SELECT count(*) FROM runs WHERE spans IN (1{})",
        ",7".repeat(5000)
    );
    assert_eq!(folder.rows(&long_list), ["1"]);
}

/// Asserts that the server selects the same rows from `source` as SQLite does.
#[track_caller]
fn assert_agrees_with_sqlite(server: &Server, source: &str) {
    let statement = format!(
        "WITH a(n, x) AS (VALUES (1, 1), (2, 2), (3, NULL), (4, 4)), \
         b(m, y) AS (VALUES (1, 1), (2, NULL), (3, 4)) \
         SELECT n FROM {source} ORDER BY n"
    );
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    let mut prepared = sqlite.prepare(&statement).unwrap();
    let expected: Value = prepared
        .query_map([], |row| row.get::<_, i64>(0))
        .unwrap()
        .map(|number| json!({ "n": number.unwrap() }))
        .collect();

    let rows = post_sql(server, &statement).says(200, "").json();
    assert_eq!(rows, expected, "{source}");
}

#[test]
fn in_and_not_in_treat_a_null_as_sqlite_does() {
    let folder = Folder::new();
    let server = folder.serve();

    for condition in [
        "x IN (SELECT y FROM b)",
        "x NOT IN (SELECT y FROM b)",
        "x NOT IN (SELECT y FROM b WHERE y > 0)",
    ] {
        assert_agrees_with_sqlite(&server, &format!("a JOIN b ON m = n AND {condition}"));
    }

    for filter in ["m > 0", "y > 0", "m > 9", "m = n", "m > n"] {
        let subquery = format!("(SELECT y FROM b WHERE {filter})");
        for condition in [
            format!("x NOT IN {subquery}"),
            format!("NOT x IN {subquery}"),
            format!("5 NOT IN {subquery}"),
            format!("n = 9 OR x IN {subquery}"),
            format!("n = 9 OR x NOT IN {subquery}"),
            format!("n = 9 OR NOT (x IN {subquery})"),
            format!("(x IN {subquery}) IS NULL"),
        ] {
            assert_agrees_with_sqlite(&server, &format!("a WHERE {condition}"));
        }
    }
}

#[test]
fn an_order_inside_an_aggregate_counts_only_where_it_can() {
    let folder = Folder::new();
    folder.import(&[
        agent(),
        tool(2, "b", json!({}), json!(1)),
        tool(3, "c", json!({}), json!(1)),
        tool(4, "a", json!({}), json!(1)),
    ]);
    for (aggregate, expected) in [
        ("count(name ORDER BY name)", "3"),
        ("count(* ORDER BY name)", "3"),
        ("min(position ORDER BY name)", "1"),
        ("avg(position ORDER BY name) = 2", "true"),
        ("bit_or(position ORDER BY name)", "3"),
        ("string_agg(name, '' ORDER BY name)", "abc"),
        ("first_value(position ORDER BY name)", "3"),
        (
            "percentile_cont(0) WITHIN GROUP (ORDER BY position DESC) = 3",
            "true",
        ),
    ] {
        let statement = format!("SELECT {aggregate} FROM actions GROUP BY status");
        assert_eq!(folder.rows(&statement), [expected], "{aggregate}");
    }
}

#[test]
fn columns_that_share_a_name_are_both_in_the_json() {
    let statement = "SELECT a.name, s.name FROM actions a JOIN spans s USING (span_id) \
                     WHERE a.name = 'search_billing'";
    assert_eq!(
        Folder::with_three_runs().sql(statement),
        [json!({ "a.name": "search_billing", "s.name": "execute_tool search_billing" })]
    );
}

#[test]
fn json_is_read_with_arrows_and_compared_as_what_it_holds() {
    let payments = [
        json!({ "amount": 149.5, "currency": "EUR", "urgent": true, "lines": [{ "quantity": 2 }] }),
        json!({ "amount": 90, "currency": "USD" }),
        json!({ "amount": null }),
    ];
    let mut spans = vec![agent()];
    for (arguments, number) in payments.into_iter().zip(2..) {
        spans.push(tool(number, "pay", arguments, json!("ok")));
    }
    let folder = Folder::new();
    let _server = folder.import(&spans).serve();

    let conditions: [(&str, &[&str]); 13] = [
        ("args->>'currency' = 'EUR' AND name = 'pay'", &["1"]),
        (
            "'USD' = a.args->'currency' OR args ->> 'currency' IS NULL",
            &["2", "3"],
        ),
        ("args->>'amount' > 100", &["1"]),
        ("100 > args->>'amount'", &["2"]),
        ("args->>'amount' * 2 = 299", &["1"]),
        ("args->>'amount' BETWEEN 80 AND 100", &["2"]),
        ("args->>'amount' IN (90, 91)", &["2"]),
        ("(args->>'amount')::float < 100", &["2"]),
        ("args->>'amount'::float < 100", &["2"]),
        ("args->>'currency' > 0", &[]),
        ("args->>'urgent' = true", &["1"]),
        ("args->'lines'->0->>'quantity' = 2", &["1"]),
        (
            "NOT (args)->>'currency' LIKE 'E%' AND coalesce(args, '{}')->>'amount' = '90'",
            &["2"],
        ),
    ];
    for (condition, expected) in conditions {
        let statement = format!("SELECT position FROM actions a WHERE {condition} ORDER BY 1");
        assert_eq!(folder.rows(&statement), expected, "{condition}");
    }
    let totals = "SELECT args->>'currency', sum(args->>'amount') FROM actions \
                  GROUP BY args->>'currency' ORDER BY args->>'currency'";
    assert_eq!(folder.rows(totals), ["EUR 149.5", "USD 90.0", "- -"]);
}

#[test]
fn a_select_list_and_an_aggregate_may_test_a_subquery() {
    let folder = Folder::new();
    folder.import(&[calls(1, &["pay", "pay"]), calls(2, &["look"])].concat());
    let _server = folder.serve();
    let paid = "run_id IN (SELECT run_id FROM actions WHERE name = 'pay')";

    let cases: [(&str, [&str; 2]); 5] = [
        (paid, ["true", "false"]),
        (
            "run_id NOT IN (SELECT run_id FROM runs WHERE actions = 2)",
            ["false", "true"],
        ),
        (
            "actions IN (SELECT nullif(actions, 1) FROM runs)",
            ["true", "-"],
        ),
        (
            "EXISTS (SELECT 1 FROM actions a WHERE a.run_id = runs.run_id AND name = 'look')",
            ["false", "true"],
        ),
        (
            "CASE WHEN 'pay' IN (SELECT name FROM actions a WHERE a.run_id = runs.run_id) THEN 1 ELSE 0 END",
            ["1", "0"],
        ),
    ];
    for (test, expected) in cases {
        let statement = format!("SELECT {test} FROM runs ORDER BY run_id");
        assert_eq!(folder.rows(&statement), expected, "{test}");
    }
    let counted = format!("SELECT count(*) FILTER (WHERE {paid}) FROM runs");
    assert_eq!(folder.rows(&counted), ["1"]);

    let sorted = format!("SELECT run_id FROM runs ORDER BY {paid}");
    let refusal = folder.run(&["sql", &sorted]).fails(2, "use a join");
    assert!(refusal.stderr.len() < 200, "{refusal:?}");
}
