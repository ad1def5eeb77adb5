//! Measures what signals add to ingest, and the findings page and `--explain` on a large store.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_sdk::{Effect, Failure, Tool, Workflow};

use crate::store::{Server, Store, flush_periodically};

const TURNS: u32 = 4;
const TOOLS: usize = 200;
const READS_PER_RUN: usize = 3;
/// This share of the refunds is made twice.
const REPEATED_SHARE: f64 = 0.2;
const CAUSE: &str = r#"track returned status = "lost""#;
const LOADS: usize = 9;

pub(crate) fn report(store: &Store, runs: u32) {
    let server = store.serve();
    let repeats = record_runs(runs);
    assert!(untaken_sdk::flush(Duration::from_secs(120)));

    let findings: Value = server.get("/api/v1/findings").parse().unwrap();
    let mut listed = findings.as_array().unwrap().iter();
    let repeated = listed.find(|finding| finding["kind"] == "repeated_write");
    assert_eq!(repeated.unwrap()["runs"], repeats);

    let load_ms = median_load_ms(&server);
    let signal_seconds = seconds_on_signals(&server);
    let share = 100.0 * signal_seconds / server.stop().as_secs_f64();
    println!("| Runs | `/findings`, ms | Signals' share of the server's CPU |\n|---|---|---|");
    println!("| {runs} | {load_ms:.0} | {share:.1}% |\n");
    report_explanations(store);
}

fn report_explanations(store: &Store) {
    println!("| `--explain` | Seconds | Peak MiB | The cause is first |\n|---|---|---|---|");
    for selector in ["action=refund", "run.commitment_span_id != null"] {
        let measured = store.run(&["findings", "--explain", selector, "--json"]);
        let is_first = measured.json[0]["title"] == CAUSE;
        let seconds = measured.seconds;
        let peak = measured.peak_mebibytes;
        println!("| `{selector}` | {seconds:.1} | {peak} | {is_first} |");
    }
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

/// One parcel in a hundred is lost, which triples the 5% chance of a refund. Returns how many
/// runs refund twice.
fn record_runs(runs: u32) -> u32 {
    let track = Tool::new("track", Effect::Read).safe(["status"]);
    let refund = Tool::new("refund", Effect::Irreversible);
    let reads: Vec<_> = (0..TOOLS)
        .map(|number| Tool::new(format!("read_{number}"), Effect::Read))
        .collect();
    let mut random = StdRng::seed_from_u64(1);
    let mut repeats = 0;
    for run_number in 0..runs {
        let agent = || {
            let order = json!({ "order_id": format!("ORD-{run_number}") });
            for _ in 0..READS_PER_RUN {
                let result = json!({ "in_stock": random.random_bool(0.8) });
                let read = &reads[random.random_range(0..TOOLS)];
                read.call(order.clone(), |_| Ok::<_, Failure>(result))?;
            }

            let is_lost = random.random_bool(0.01);
            let status = if is_lost { "lost" } else { "delivered" };
            track.call(order.clone(), |_| {
                Ok::<_, Failure>(json!({ "status": status }))
            })?;
            if random.random_bool(if is_lost { 0.15 } else { 0.05 }) {
                refund.call(order.clone(), |_| Ok::<_, Failure>(()))?;
                if random.random_bool(REPEATED_SHARE) {
                    refund.call(order, |_| Ok::<_, Failure>(()))?;
                    repeats += 1;
                }
            }
            Ok::<_, untaken_sdk::Error<Failure>>(())
        };
        Workflow::new("bench")
            .session(format!("chat-{}", run_number / TURNS))
            .run(&(), agent)
            .unwrap();
        flush_periodically(run_number);
    }
    repeats
}
