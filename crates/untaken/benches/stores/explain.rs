//! Measures `findings --explain` on a million runs, or on as many as the command line says.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use untaken_sdk::{Effect, Failure, Tool, Workflow};

use crate::store::{Store, flush_periodically};

const DEFAULT_RUNS: u32 = 1_000_000;
const TURNS: u32 = 4;
const TOOLS: usize = 200;
const READS_PER_RUN: usize = 3;
const CAUSE: &str = r#"track returned status = "lost""#;

pub(crate) fn report(store: &Store) {
    let given_runs = std::env::args().find_map(|argument| argument.parse().ok());
    let runs = given_runs.unwrap_or(DEFAULT_RUNS);
    store.fill(|| record_runs(runs));

    println!("| `--explain` | Runs | Seconds | Peak memory | The cause is first |");
    println!("|---|---|---|---|---|");
    for selector in ["action=refund", "run.commitment_span_id != null"] {
        let measured = store.run(&["findings", "--explain", selector, "--json"]);
        let is_first = measured.json[0]["title"] == CAUSE;
        let seconds = measured.seconds;
        let peak = measured.peak_mebibytes;
        println!("| `{selector}` | {runs} | {seconds:.1} | {peak} MiB | {is_first} |");
    }
}

/// One parcel in a hundred is lost, which triples the 5% chance of a refund.
fn record_runs(runs: u32) {
    let track = Tool::new("track", Effect::Read).safe(["status"]);
    let refund = Tool::new("refund", Effect::Irreversible);
    let reads: Vec<_> = (0..TOOLS)
        .map(|number| Tool::new(format!("read_{number}"), Effect::Read))
        .collect();
    let mut random = StdRng::seed_from_u64(1);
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
                refund.call(order, |_| Ok::<_, Failure>(()))?;
            }
            Ok::<_, untaken_sdk::Error<Failure>>(())
        };
        Workflow::new("bench")
            .session(format!("chat-{}", run_number / TURNS))
            .run(&(), agent)
            .unwrap();
        flush_periodically(run_number);
    }
}
