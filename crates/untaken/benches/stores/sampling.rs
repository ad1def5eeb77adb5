//! What a keep rate of 5% saves on mostly routine traffic, and how near its weighted estimates come.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use serde_json::json;
use untaken_sdk::{Effect, ErrorClass, Failure, Model, Reply, Tool, Workflow};

use crate::Store;

const RUNS: u32 = 50_000;

/// Each run asks a model and reads, one to six times. One in fifty then writes, and one in a hundred has a read fail.
fn record() {
    let mut random = rand::rngs::StdRng::seed_from_u64(0);
    for run in 0..RUNS {
        let work = || {
            for _ in 0..random.random_range(1..=6) {
                let (order, tokens) = (
                    format!("ORD-{}", random.random::<u32>()),
                    random.random_range(200..4000),
                );
                let model = Model::new("small").message("user", format!("Where is {order}?"));
                model.call(|_| {
                    Ok::<_, Failure>(Reply::new("It is on its way.".to_owned()).tokens(tokens, 20))
                })?;
                let tool = Tool::new(
                    ["get_order", "get_parcel", "search_kb"][random.random_range(0..3)],
                    Effect::Read,
                );
                tool.call(json!({ "order_id": order }), |_| {
                    Ok::<_, Failure>(
                        json!({ "tracking_id": format!("TRK-{}", random.random::<u64>()) }),
                    )
                })?;
            }
            match random.random_range(0..100) {
                0 => {
                    _ = Tool::new("get_order", Effect::Read).call(json!({}), |_| {
                        Err::<(), _>(Failure::new(ErrorClass::Transient, "timed out"))
                    })
                }
                1 | 2 => Tool::new("refund", Effect::Irreversible)
                    .call(json!({ "amount": run % 100 }), |_| Ok(()))?,
                _ => {}
            }
            Ok::<_, untaken_sdk::Error<Failure>>(())
        };
        Workflow::new("desk").run(&(), work).unwrap();
        assert!(run % 1000 != 999 || untaken_sdk::flush(Duration::from_secs(120)));
    }
}

pub(crate) fn report(store: &Store) {
    store.fill(record);
    let before = store.bytes("data");
    store.write(
        "data/untaken.toml",
        "[sampling]\nkeep_rate = 0.05\ngrace = '0s'",
    );
    store.measure(&["maintain", "--yes", "--json"]);
    let (after, one) = (store.bytes("data"), |sql: &str| {
        store.measure(&["sql", "--format", "json", sql]).0[0]["it"]
            .as_f64()
            .unwrap()
    });
    let kept = one("SELECT count(*) AS it FROM runs");
    println!(
        "Kept {kept} of {RUNS} runs. The folder went from {before} to {after} bytes: {:.1}% saved.\n",
        100.0 * (1.0 - after as f64 / before as f64)
    );
    println!(
        "| Total | Aggregates | Weighted estimate | Error | Standard error |\n|---|---|---|---|---|"
    );
    for (name, of_a_run, counted) in [
        ("Runs", "1", "sum(runs)"),
        ("Calls", "actions", "sum(calls)"),
        ("Input tokens", "input_tokens", "sum(input_tokens)"),
        (
            "Failed calls",
            "failed_actions",
            "sum(calls) FILTER (WHERE status = 'failed')",
        ),
    ] {
        let (exact, estimate) = (
            one(&format!("SELECT {counted} AS it FROM aggregates")),
            one(&format!("SELECT sum(weight * {of_a_run}) AS it FROM runs")),
        );
        let spread = one(&format!(
            "SELECT sum(weight * (weight - 1) * {of_a_run} * {of_a_run}) AS it FROM runs"
        ))
        .sqrt();
        println!(
            "| {name} | {exact} | {estimate} | {:+.1}% | {:.1}% |",
            100.0 * (estimate / exact - 1.0),
            100.0 * spread / exact
        );
    }
}
