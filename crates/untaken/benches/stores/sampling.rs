//! Measures what a keep rate of 5% saves on mostly routine traffic, and how close the weighted
//! estimates then come to the exact totals.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use untaken_sdk::{Effect, Error, ErrorClass, Failure, Model, Reply, Tool, Workflow};

use crate::store::{Store, flush_periodically};

const RUNS: u32 = 50_000;

/// Each total's name, its value for one row of `runs`, and its exact value from `aggregates`.
const TOTALS: [(&str, &str, &str); 4] = [
    ("Runs", "1", "sum(runs)"),
    ("Calls", "actions", "sum(calls)"),
    ("Input tokens", "input_tokens", "sum(input_tokens)"),
    (
        "Failed calls",
        "failed_actions",
        "sum(calls) FILTER (WHERE status = 'failed')",
    ),
];

pub(crate) fn report(store: &Store) {
    store.fill(record_runs);
    let bytes_before = store.bytes_under("data");
    store.write_file(
        "data/untaken.toml",
        "[sampling]\nkeep_rate = 0.05\ngrace = '0s'",
    );
    store.run(&["maintain", "--yes", "--json"]);
    let bytes_after = store.bytes_under("data");

    let kept = select_number(store, "count(*)", "runs");
    let percent_saved = 100.0 * (1.0 - bytes_after as f64 / bytes_before as f64);
    println!("Kept {kept} of {RUNS} runs.");
    println!(
        "The folder went from {bytes_before} to {bytes_after} bytes: {percent_saved:.1}% saved.\n"
    );

    println!("| Total | Aggregates | Weighted estimate | Error | Standard error |");
    println!("|---|---|---|---|---|");
    for (name, value, exact_total) in TOTALS {
        let exact = select_number(store, exact_total, "aggregates");
        let estimate = select_number(store, &format!("sum(weight * {value})"), "runs");
        let variance = select_number(
            store,
            &format!("sum(weight * (weight - 1) * {value} * {value})"),
            "runs",
        );
        let error = 100.0 * (estimate / exact - 1.0);
        let standard_error = 100.0 * variance.sqrt() / exact;
        println!("| {name} | {exact} | {estimate} | {error:+.1}% | {standard_error:.1}% |");
    }
}

fn select_number(store: &Store, expression: &str, table: &str) -> f64 {
    let sql = format!("SELECT {expression} AS number FROM {table}");
    store.run(&["sql", "--format", "json", &sql]).json[0]["number"]
        .as_f64()
        .unwrap()
}

fn record_runs() {
    let mut random = StdRng::seed_from_u64(0);
    for run_number in 0..RUNS {
        Workflow::new("desk")
            .run(&(), || agent(run_number, &mut random))
            .unwrap();
        flush_periodically(run_number);
    }
}

/// Asks a model and then reads, from one to six times. One run in fifty then writes, and one in a
/// hundred has a read fail.
fn agent(run_number: u32, random: &mut StdRng) -> Result<(), Error<Failure>> {
    for _ in 0..random.random_range(1..=6) {
        let order_id = format!("ORD-{}", random.random::<u32>());
        let input_tokens = random.random_range(200..4000);
        let reply = Reply::new("It is on its way.".to_owned()).tokens(input_tokens, 20);
        Model::new("small")
            .message("user", format!("Where is {order_id}?"))
            .call(|_| Ok::<_, Failure>(reply))?;

        let tool_name = ["get_order", "get_parcel", "search_kb"][random.random_range(0..3)];
        let result = json!({ "tracking_id": format!("TRK-{}", random.random::<u64>()) });
        Tool::new(tool_name, Effect::Read).call(json!({ "order_id": order_id }), |_| {
            Ok::<_, Failure>(result)
        })?;
    }
    match random.random_range(0..100) {
        0 => {
            let timeout = Failure::new(ErrorClass::Transient, "timed out");
            _ = Tool::new("get_order", Effect::Read).call(json!({}), |_| Err::<(), _>(timeout));
        }
        1 | 2 => {
            let arguments = json!({ "amount": run_number % 100 });
            Tool::new("refund", Effect::Irreversible).call(arguments, |_| Ok(()))?;
        }
        _ => {}
    }
    Ok(())
}
