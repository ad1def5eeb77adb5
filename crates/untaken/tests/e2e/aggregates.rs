//! What is counted of every run.

use serde_json::json;

use crate::harness::{EXAMPLE, Folder};
use crate::spans::*;

#[test]
fn they_count_calls_errors_rejections_and_latencies_before_and_after_settling() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let server = folder.serve();
    let timed = (1..=100).map(|at| {
        tool(at + 1, "slow", json!({}), json!("ok")).during(at * 3_600_000, at * 3_600_010)
    });
    server.send(&[Vec::from_iter(timed), calls(1, &[]), calls(2, &["look!"])].concat());
    for _ in 0..2 {
        assert_eq!(
            folder.rows("SELECT sum(runs), sum(calls) FROM aggregates"),
            ["3 104"]
        );
        assert_eq!(
            folder
                .rows("SELECT action, error_class, calls FROM aggregates WHERE status = 'failed'"),
            ["look transient 1"]
        );
        assert_eq!(
            folder.rows("SELECT action, rejections FROM aggregates WHERE reason = 'too_slow'"),
            ["query_warehouse 1"]
        );
        let slow = "SELECT count(*) AS hours, percentile_ms(upstream_histogram, 0.5) AS a, percentile_ms(upstream_histogram, 0.95) AS b, max(upstream_p99_ms) AS c
                    FROM aggregates WHERE action = 'slow'";
        let row = &folder.sql(slow)[0];
        for (column, exact) in [("hours", 100.0), ("a", 500.0), ("b", 950.0), ("c", 1000.0)] {
            assert!(
                (row[column].as_f64().unwrap() / exact - 1.0).abs() < 0.05,
                "{row}"
            );
        }
        folder.run(&["maintain"]).ok();
    }
    folder
        .run(&[
            "sql",
            "SELECT percentile_ms(upstream_histogram, 95) FROM aggregates",
        ])
        .fails(2, "from 0 to 1");
}

#[test]
fn names_past_the_limit_are_counted_as_overflow() {
    let (folder, names) = (
        Folder::new(),
        Vec::from_iter((0..5010).map(|it| format!("tool_{}", it.to_string().replace('0', "o")))),
    );
    let spans = calls(1, &Vec::from_iter(names.iter().map(String::as_str)));
    folder
        .import(&spans)
        .import(&[tool(9000, "late", json!({}), json!("ok"))]);
    let counted = "SELECT count(DISTINCT action), sum(calls), sum(calls) FILTER (WHERE action = '(overflow)') FROM aggregates";
    assert_eq!(folder.rows(counted), ["5001 5011 11"]);
}

#[test]
fn a_cost_is_what_was_sent_or_priced_and_is_otherwise_unknown() {
    let folder = Folder::with_config(
        "[prices]\n'big*' = { input = 9, output = 9 }\n'big-2*' = { input = 2, output = 10, cached_input = 1 }",
    );
    let call = |number, model: &str| {
        let usage = json!({ "gen_ai.usage.input_tokens": 1_000_000, "gen_ai.usage.output_tokens": 100_000, "gen_ai.usage.cache_read.input_tokens": 500_000 });
        chat(number, usage).with(json!({ "gen_ai.request.model": model }))
    };
    let runs = [
        vec![call(2, "big-2-latest")],
        vec![call(2, "big-2").with(json!({ "gen_ai.usage.cost": 7 }))],
        vec![call(2, "big-2"), call(3, "other")],
    ];
    folder.import(&Vec::from_iter(runs.into_iter().zip(1..).flat_map(
        |(spans, run)| {
            spans
                .into_iter()
                .chain([agent()])
                .map(move |it| it.in_run(run))
        },
    )));
    assert_eq!(
        folder.rows("SELECT cost FROM runs ORDER BY run_id"),
        ["2.5", "7.0", "-"]
    );
    assert_eq!(
        folder.rows("SELECT runs, costed_runs, cost, input_tokens FROM aggregates"),
        ["3 2 9.5 4000000"]
    );
}
