//! Any order, batching and repetition of a run's records, with settling and restarts at any point, gives the same rows.

use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use futures::TryStreamExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::{Value, json};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, Tenant, Time};
use untaken_store::{Access, Options, Repeats, Store, Which};

use crate::harness::{Capture, EXAMPLE, Folder, items, repository, text};
use crate::spans::{self, Span};

/// An export request, a resource's entry or a scope's: all are one field and a list.
#[derive(Clone, Message)]
struct Level {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    first: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    members: Vec<Bytes>,
}

/// A request that holds one span or log record.
type Record = (Signal, Encoding, Bytes);

fn split(entry: Bytes, depth: usize) -> Vec<Bytes> {
    let level = Level::decode(entry).unwrap();
    let members = level.members.into_iter().flat_map(|member| {
        if depth > 0 {
            split(member, depth - 1)
        } else {
            vec![member]
        }
    });
    members
        .map(|member| {
            Level {
                first: level.first.clone(),
                members: vec![member],
            }
            .encode_to_vec()
            .into()
        })
        .collect()
}

fn records_of(capture: &str) -> Vec<Record> {
    let (capture, mut records) = (Capture::named(capture), Vec::new());
    for request in items(&capture.expected["requests"])
        .iter()
        .filter(|it| it["path"] != "/v1/metrics")
    {
        let signal = if text(&request["path"]) == "/v1/logs" {
            Signal::Logs
        } else {
            Signal::Traces
        };
        let entries = Level::decode(&capture.body(request)[..])
            .unwrap()
            .first
            .into_iter()
            .flat_map(|entry| split(entry, 1));
        records.extend(entries.map(|entry| {
            (
                signal,
                Encoding::Protobuf,
                Level {
                    first: vec![entry],
                    members: vec![],
                }
                .encode_to_vec()
                .into(),
            )
        }));
    }
    records
}

/// The example's spans, with a differing copy of one, and a second run that has a cycle and no root.
fn awkward_records() -> Vec<Record> {
    let example: Value =
        serde_json::from_slice(&std::fs::read(repository(EXAMPLE)).unwrap()).unwrap();
    let mut all = items(&example["resourceSpans"][0]["scopeSpans"][0]["spans"]).to_vec();
    all.push(all[0].clone().failing("a second opinion"));
    all.extend([(2, 3), (3, 2), (4, 9)].map(|(number, parent)| {
        spans::tool(number, "get_x", json!({}), json!({})).set("parentSpanId", spans::id(parent))
    }));
    all.into_iter()
        .map(|span| {
            (
                Signal::Traces,
                Encoding::Json,
                spans::request(&[span]).into(),
            )
        })
        .collect()
}

fn scenario() -> impl Strategy<Value = Vec<Record>> {
    let captures = [
        "refund/google-adk-legacy",
        "refund/openai-otel-v2-logs",
        "refund/openai-otel-genai-spans",
        "refund/ms-agent-framework",
        "refund/mcp-pydantic-ai",
        "refund/anthropic-openllmetry",
        "agents/langgraph-interrupt-otel-genai",
        "agents/openai-agents-handoff-openinference",
    ];
    proptest::sample::select(captures.map(records_of).to_vec())
        .prop_map(|records| [records, awkward_records()].concat())
}

/// What happens after a record is added to the current batch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    Nothing,
    Append,
    AppendAsImport,
    Settle,
    Restart,
}

fn delivery() -> impl Strategy<Value = (Vec<Record>, Vec<(usize, Then)>)> {
    scenario().prop_flat_map(|records| {
        let (count, all) = (records.len(), Vec::from_iter(0..records.len()));
        let order = proptest::collection::vec(0..count, 0..count).prop_map(move |repeats| [&all[..], &repeats].concat()).prop_shuffle();
        let then = prop_oneof![12 => Just(Then::Nothing), 3 => Just(Then::Append), 1 => Just(Then::AppendAsImport), 3 => Just(Then::Settle), 1 => Just(Then::Restart)];
        (Just(records), (order, proptest::collection::vec(then, 2 * count)).prop_map(|(order, then)| order.into_iter().zip(then).collect()))
    })
}

fn deliver(folder: &Folder, name: &str, records: &[Record], steps: &[(usize, Then)]) -> Arc<Store> {
    // What is expected always comes from an embedded store.
    let fleet = folder.options().fleet.filter(|_| name != "plain");
    let options = Options {
        key_file: Some(folder.path("key")),
        fleet,
        ..Options::default()
    };
    let open = || Store::open(&folder.path(name), Access::Write, options.clone()).unwrap();
    let (mut store, mut batch) = (open(), Batch::new(Limits::default()));
    for (tick, &(record, then)) in steps.iter().enumerate() {
        let (signal, encoding, body) = records[record].clone();
        otlp::decode(signal, encoding, body, &mut batch).unwrap();
        if then != Then::Nothing || tick + 1 == steps.len() {
            let repeats = if then == Then::AppendAsImport {
                Repeats::Now
            } else {
                Repeats::Later
            };
            let full = std::mem::replace(&mut batch, Batch::new(Limits::default()));
            store
                .append(&Tenant::default(), full, repeats, Time(tick as i64))
                .unwrap();
        }
        if then == Then::Settle {
            store.settle(Which::All, Time(0)).unwrap();
        } else if then == Then::Restart {
            drop(store);
            store = open();
        }
    }
    Arc::new(store)
}

/// Every row by SQL, and every run by its id.
#[tokio::main(flavor = "current_thread")]
async fn contents(store: &Arc<Store>, tenant: &Tenant) -> (Vec<String>, Vec<Run>) {
    let (mut rows, mut runs) = (Vec::new(), Vec::new());
    let reader = untaken_query::Reader {
        store: store.clone(),
        tenant: tenant.clone(),
        sees_names: true,
    };
    for table in
        untaken_model::public_tables().filter(|it| !crate::harness::OF_SETTLING.contains(&it.name))
    {
        let stream = reader
            .sql(
                &format!("SELECT * FROM {}", table.name),
                untaken_query::Patience::InAll,
            )
            .await
            .unwrap();
        for batch in stream.try_collect::<Vec<_>>().await.unwrap() {
            let cells = |row| {
                batch
                    .columns()
                    .iter()
                    .map(|column| array_value_to_string(column, row).unwrap())
                    .collect::<Vec<_>>()
            };
            rows.extend(
                (0..batch.num_rows()).map(|row| format!("{} {:?}", table.name, cells(row))),
            );
        }
    }
    for listed in reader
        .runs(&untaken_reports::Filter {
            all: true,
            ..Default::default()
        })
        .await
        .unwrap()
    {
        let run = reader.run(listed.run_id.into()).await.unwrap();
        assert_eq!(run.overview, listed.overview);
        runs.push(run);
    }
    rows.sort();
    (rows, runs)
}

proptest! {
    #![proptest_config(Config { cases: if crate::fleet::suite::is_under_way() { 6 } else { 24 }, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_shrink_iters: 64, ..Config::default() })]

    #[test]
    fn any_delivery_gives_the_same_rows((records, steps) in delivery()) {
        let (folder, tenant) = (Folder::new(), Tenant::default());
        let plain: Vec<_> = (0..records.len()).map(|record| (record, Then::Nothing)).collect();
        let expected = contents(&deliver(&folder, "plain", &records, &plain), &tenant);
        prop_assert!(expected.1.len() >= 3);

        let store = deliver(&folder, "shuffled", &records, &steps);
        prop_assert_eq!(&contents(&store, &tenant), &expected);
        store.settle(Which::All, Time(0)).unwrap();
        prop_assert_eq!(&contents(&store, &tenant), &expected);

        let counts = store.counts(&tenant).unwrap();
        let [received, stored] = [steps.len(), records.len()].map(|count| count as u64);
        prop_assert_eq!((counts.received, counts.stored, counts.duplicate), (received, stored, received - stored));
    }
}

#[test]
fn one_tenant_reads_nothing_of_anothers() {
    let (folder, records, other) = (Folder::new(), awkward_records(), Tenant::new("other"));
    let steps: Vec<_> = (0..records.len())
        .map(|record| {
            (
                record,
                if record == 8 {
                    Then::Settle
                } else {
                    Then::Nothing
                },
            )
        })
        .collect();
    let store = deliver(&folder, "data", &records, &steps);
    let (_, runs) = contents(&store, &Tenant::default());
    assert_eq!(runs.len(), 2);
    assert_eq!(contents(&store, &other), (Vec::new(), Vec::new()));
    for run in runs {
        assert!(
            store.find(&other, &run.run_id.into()).is_err()
                && store.run(&other, run.run_id).is_err()
                && store
                    .raw(
                        &other,
                        run.run_id,
                        &untaken_store::Asked {
                            by: "test".into(),
                            at: Time(0)
                        }
                    )
                    .is_err()
        );
    }
}
