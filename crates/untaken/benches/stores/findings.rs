//! Measures what signals add to ingest, and how long the findings of a large store take to open.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use untaken_sdk::{Effect, Failure, Tool, Workflow};

use crate::store::{Server, Store, flush_periodically};

const DEFAULT_RUNS: u32 = 1_000_000;
const TURNS: u32 = 4;
const LOOKUPS: u32 = 8;
/// One run in this many refunds. A fifth of those do so twice.
const REFUND_ONE_IN: u32 = 10;
const LOADS: usize = 9;

/// `UNTAKEN_BENCH_RUNS` sets the size of the store.
pub(crate) fn report(store: &Store) {
    let runs =
        std::env::var("UNTAKEN_BENCH_RUNS").map_or(DEFAULT_RUNS, |runs| runs.parse().unwrap());
    let server = store.serve();
    record_runs(0..runs);
    assert!(untaken_sdk::flush(Duration::from_secs(120)));

    let findings: Value = server.get("/api/v1/findings").parse().unwrap();
    let mut listed = findings.as_array().unwrap().iter();
    let repeats = listed
        .find(|finding| finding["kind"] == "repeated_write")
        .unwrap();
    assert_eq!(repeats["runs"], runs.div_ceil(5 * REFUND_ONE_IN));

    let load_ms = median_load_ms(&server);
    let signal_seconds = seconds_on_signals(&server);
    let share = 100.0 * signal_seconds / server.stop().as_secs_f64();
    println!(
        "| Runs | `/findings`, ms | Signals' share of the server's CPU |
|---|---|---|"
    );
    println!("| {runs} | {load_ms:.0} | {share:.1}% |");
}

fn median_load_ms(server: &Server) -> f64 {
    let mut times = Vec::new();
    for _load in 0..LOADS {
        let started = Instant::now();
        assert!(server.get("/findings").contains("ran twice"));
        times.push(started.elapsed());
    }
    times.sort();
    times[LOADS / 2].as_secs_f64() * 1000.0
}

/// This is measured by the clock, so on a busy machine it is more than their CPU time.
fn seconds_on_signals(server: &Server) -> f64 {
    let mut seconds = 0.0;
    for line in server.get("/metrics").lines() {
        if line.starts_with("untaken_work_duration_seconds_sum{work=\"signals.") {
            seconds += line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        }
    }
    seconds
}

fn record_runs(run_numbers: Range<u32>) {
    let lookup = Tool::new("get_order", Effect::Read);
    let refund = Tool::new("issue_refund", Effect::Irreversible).safe(["amount"]);
    for run_number in run_numbers {
        let agent = || {
            for page in 0..LOOKUPS {
                lookup.call(json!({ "page": page }), |_| Ok::<_, Failure>(page))?;
            }
            for one_in in [REFUND_ONE_IN, 5 * REFUND_ONE_IN] {
                if run_number.is_multiple_of(one_in) {
                    refund.call(json!({ "amount": run_number % 1000 }), |_| {
                        Ok::<_, Failure>(())
                    })?;
                }
            }
            Ok::<_, untaken_sdk::Error<Failure>>(())
        };
        let workflow = Workflow::new("bench").session(format!("chat-{}", run_number / TURNS));
        workflow.run(&(), agent).unwrap();
        flush_periodically(run_number);
    }
}
