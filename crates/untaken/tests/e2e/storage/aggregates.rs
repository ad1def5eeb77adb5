//! The `aggregates` table counts every run.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, calls, chat, tool};

use crate::harness::Folder;

const MILLISECONDS_PER_HOUR: u64 = 3_600_000;

/// Runs the check on three runs, before and after two of them settle. They are the example, a run
/// with one failed call, and a run that calls `slow` once an hour for 10, 20, … 1,000 ms.
fn check_before_and_after_settling(check: impl Fn(&Folder)) {
    let mut spans = Vec::new();
    for hour in 1..=100 {
        let start = hour * MILLISECONDS_PER_HOUR;
        let call = tool(hour + 1, "slow", json!({}), json!("ok"));
        spans.push(call.during(start, start + 10 * hour));
    }
    spans.push(agent());
    spans.extend(calls(2, &["look!"]));

    let folder = Folder::with_example();
    let server = folder.serve();
    server.send(&spans);
    for _ in 0..2 {
        check(&folder);
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn they_count_calls_errors_and_rejections_before_and_after_settling() {
    check_before_and_after_settling(|folder| {
        let totals = "SELECT sum(runs), sum(calls) FROM aggregates";
        assert_eq!(folder.rows(totals), ["3 104"]);
        let errors = "SELECT action, error_class, calls FROM aggregates WHERE status = 'failed'";
        assert_eq!(folder.rows(errors), ["look transient 1"]);
        let rejections = "SELECT action, rejections FROM aggregates WHERE reason = 'too_slow'";
        assert_eq!(folder.rows(rejections), ["query_warehouse 1"]);
    });
}

#[test]
fn they_give_latencies_to_within_five_percent_before_and_after_settling() {
    let latencies = "
        SELECT count(*) AS hours,
               percentile_ms(upstream_histogram, 0.5) AS median,
               percentile_ms(upstream_histogram, 0.95) AS p95,
               max(upstream_p99_ms) AS slowest
        FROM aggregates WHERE action = 'slow'";
    let exact_values = [
        ("hours", 100.0),
        ("median", 500.0),
        ("p95", 950.0),
        ("slowest", 1000.0),
    ];
    check_before_and_after_settling(|folder| {
        let row = &folder.sql(latencies)[0];
        for (column, exact) in exact_values {
            let relative_error = row[column].as_f64().unwrap() / exact - 1.0;
            assert!(relative_error.abs() < 0.05, "{column} of {row}");
        }
    });
}

#[test]
fn a_percentile_above_one_is_refused() {
    let statement = "SELECT percentile_ms(upstream_histogram, 95) FROM aggregates";
    Folder::with_example()
        .run(&["sql", statement])
        .fails(2, "from 0 to 1");
}

#[test]
fn names_past_the_limit_are_counted_as_overflow() {
    let names: Vec<String> = (0..5010)
        .map(|number| format!("tool_{number}").replace('0', "o"))
        .collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let folder = Folder::new();
    folder.import(&calls(1, &names));
    folder.import(&[tool(9000, "late", json!({}), json!("ok"))]);

    let counted = "
        SELECT count(DISTINCT action), sum(calls), sum(calls) FILTER (WHERE action = '(overflow)')
        FROM aggregates";
    assert_eq!(folder.rows(counted), ["5001 5011 11"]);
}

fn model_call(number: u64, model: &str) -> Value {
    let attributes = json!({
        "gen_ai.usage.input_tokens": 1_000_000,
        "gen_ai.usage.output_tokens": 100_000,
        "gen_ai.usage.cache_read.input_tokens": 500_000,
        "gen_ai.request.model": model,
    });
    chat(number, attributes)
}

#[test]
fn a_cost_is_what_was_sent_or_priced_and_is_otherwise_unknown() {
    let folder = Folder::with_config(
        "[prices]\n\
         'big*' = { input = 9, output = 9 }\n\
         'big-2*' = { input = 2, output = 10, cached_input = 1 }",
    );
    let sent_cost = json!({ "gen_ai.usage.cost": 7 });
    folder.import(&[
        // The most specific price applies.
        model_call(2, "big-2-latest").in_run(1),
        agent().in_run(1),
        // A cost that was sent takes precedence over a price.
        model_call(2, "big-2").with(sent_cost).in_run(2),
        agent().in_run(2),
        // One call with no price leaves the run's cost unknown.
        model_call(2, "big-2").in_run(3),
        model_call(3, "other").in_run(3),
        agent().in_run(3),
    ]);

    assert_eq!(
        folder.rows("SELECT cost FROM runs ORDER BY run_id"),
        ["2.5", "7.0", "-"]
    );
    assert_eq!(
        folder.rows("SELECT runs, costed_runs, cost, input_tokens FROM aggregates"),
        ["3 2 9.5 4000000"]
    );
}

#[test]
fn an_estimated_cost_is_marked_everywhere_until_a_configured_price_replaces_it() {
    const COSTS: &str = "SELECT cost, cost_estimated, \
        (SELECT sum(estimated_cost_runs) FROM aggregates) AS estimates FROM runs";
    let usage = json!({
        "gen_ai.request.model": "gpt-4o-2024-08-06",
        "gen_ai.usage.input_tokens": 100_000,
        "gen_ai.usage.output_tokens": 0,
    });
    let folder = Folder::new();
    folder.import(&[agent(), chat(2, usage)]);
    assert_eq!(folder.rows(COSTS), ["0.25 true 1"]);
    folder
        .run(&["show", RUN])
        .prints(0, "cost 0.2500 (estimated)");

    let server = folder.serve();
    server.get("/overview").says(200, "Cost, estimated");
    server.get(&format!("/runs/{RUN}")).says(200, "(estimated)");
    server.signal_stop();
    server.wait();

    folder.maintain("[prices]\ngpt-4o = { input = 1, output = 1 }");
    assert_eq!(folder.rows(COSTS), ["0.1 false 0"]);
}
