//! Times a settle and a query of the last hour, with few old segments in the catalog and with many.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::TryStreamExt;
use tokio::runtime::Runtime;
use untaken_model::Tenant;
use untaken_query::{TenantQueries, TimeLimitScope};
use untaken_store::SettleScope;

use crate::workload::{append_runs, now, open_store};

const FEW_SEGMENTS: u64 = 100;
const ROUNDS: u64 = 21;
const RUNS_PER_ROUND: u64 = 50;
/// The runs of the workload start in this hour.
const LAST_HOUR: &str = "
    SELECT name, count(*) FROM runs JOIN actions USING (run_id)
    WHERE runs.started_at >= to_timestamp(1790000000) GROUP BY name";

struct Medians {
    settle_ms: f64,
    query_ms: f64,
}

pub(crate) fn report(segment_count: u64) {
    println!("| Old segments | Settle, ms | Query, ms |\n|---|---|---|");
    let [few, many] = [FEW_SEGMENTS, segment_count].map(|count| {
        let medians = measure(count);
        println!(
            "| {count} | {:.1} | {:.1} |",
            medians.settle_ms, medians.query_ms
        );
        medians
    });
    println!(
        "\nWith the long history, a settle takes {:.2} times as long, and the query {:.2} times.",
        many.settle_ms / few.settle_ms,
        many.query_ms / few.query_ms
    );
}

fn measure(segment_count: u64) -> Medians {
    let folder = tempfile::tempdir().unwrap();
    drop(open_store(folder.path()));
    add_old_segments(folder.path(), segment_count);
    let queries = TenantQueries {
        store: Arc::new(open_store(folder.path())),
        tenant: Tenant::default(),
        reveals_names: false,
    };

    let runtime = Runtime::new().unwrap();
    let mut settles = Vec::new();
    let mut answers = Vec::new();
    for round in 1..=ROUNDS {
        append_runs(
            &queries.store,
            round * RUNS_PER_ROUND..(round + 1) * RUNS_PER_ROUND,
        );
        let started = Instant::now();
        queries
            .store
            .engine
            .settle(SettleScope::All, now())
            .unwrap();
        settles.push(started.elapsed());

        let started = Instant::now();
        let rows = runtime.block_on(queries.execute_sql(LAST_HOUR, TimeLimitScope::WholeQuery));
        let batches: Vec<_> = runtime.block_on(rows.unwrap().try_collect()).unwrap();
        answers.push(started.elapsed());
        assert!(!batches.is_empty());
    }
    let [settle_ms, query_ms] = [settles, answers].map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1000.0
    });
    Medians {
        settle_ms,
        query_ms,
    }
}

/// Lists a full segment for each minute before the workload's hour. Their files do not exist, so
/// whatever read one would fail.
fn add_old_segments(folder: &Path, count: u64) {
    let catalog = rusqlite::Connection::open(folder.join("catalog.sqlite")).unwrap();
    let script = format!(
        "WITH RECURSIVE minutes(age) AS (SELECT 1 UNION ALL SELECT age + 1 FROM minutes WHERE age < {count}),
         times(age, at) AS (SELECT age, (1790000000 - 60 * age) * 1000000000 FROM minutes)
         INSERT INTO segments (tenant, tier, name, runs, records, bytes, oldest, unjudged, earliest, latest)
         SELECT 'default', 'hot', printf('%032x', age), 4800, 48000, 0, at, 0, at, at FROM times;

         INSERT INTO files
         SELECT segment, value, 1000, zeroblob(32) FROM segments, json_each('[\"runs\", \"actions\", \"spans\"]')"
    );
    catalog.execute_batch(&script).unwrap();
}
