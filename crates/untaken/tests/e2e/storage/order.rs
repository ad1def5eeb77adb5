//! A run's records give the same rows in any order, batching and repetition, with settling and
//! restarts at any point.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use futures::TryStreamExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::json;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, Tenant, Time};
use untaken_query::{TenantQueries, TimeLimitScope};
use untaken_reports::RunFilter;
use untaken_store::{DuplicateCheck, OpenMode, Options, SettleScope, Store};
use untaken_testkit::spans::{self, Span};

use crate::harness::{
    Capture, EXAMPLE, Folder, OF_SETTLING, items, json_file, test_requester, text,
};

const CAPTURES: [&str; 8] = [
    "refund/google-adk-legacy",
    "refund/openai-otel-v2-logs",
    "refund/openai-otel-genai-spans",
    "refund/ms-agent-framework",
    "refund/mcp-pydantic-ai",
    "refund/anthropic-openllmetry",
    "agents/langgraph-interrupt-otel-genai",
    "agents/openai-agents-handoff-openinference",
];

/// An OTLP export request for traces or logs, with its resources' entries left encoded.
#[derive(Clone, Message)]
struct ExportRequest {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    resources: Vec<Bytes>,
}

/// A resource's entry, whose members are scopes' entries, or a scope's, whose members are records.
#[derive(Clone, Message)]
struct Entry {
    /// The resource or the scope, if there is one.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    header: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    members: Vec<Bytes>,
}

impl Entry {
    /// Encodes this entry's header with only the given member.
    fn encode_with_only(&self, member: &Bytes) -> Bytes {
        let entry = Self {
            header: self.header.clone(),
            members: vec![member.clone()],
        };
        entry.encode_to_vec().into()
    }
}

/// A request that holds one span or log record.
#[derive(Clone, Debug)]
struct Record {
    signal: Signal,
    encoding: Encoding,
    body: Bytes,
}

/// Splits a protobuf request into one for each of its records, under the same resource and scope.
fn split_request(signal: Signal, body: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    for resource in ExportRequest::decode(body).unwrap().resources {
        let resource = Entry::decode(resource).unwrap();
        for scope in &resource.members {
            let scope = Entry::decode(scope.clone()).unwrap();
            for record in &scope.members {
                let single_scope = scope.encode_with_only(record);
                let request = ExportRequest {
                    resources: vec![resource.encode_with_only(&single_scope)],
                };
                records.push(Record {
                    signal,
                    encoding: Encoding::Protobuf,
                    body: request.encode_to_vec().into(),
                });
            }
        }
    }
    records
}

fn captured_records(name: &str) -> Vec<Record> {
    let capture = Capture::named(name);
    let mut records = Vec::new();
    for request in items(&capture.expected["requests"]) {
        let signal = match text(&request["path"]) {
            "/v1/metrics" => continue,
            "/v1/logs" => Signal::Logs,
            _ => Signal::Traces,
        };
        records.extend(split_request(signal, &capture.body(request)));
    }
    records
}

/// The example's spans, a differing copy of one, and a second run that has a cycle and no root.
fn awkward_records() -> Vec<Record> {
    let example = json_file(EXAMPLE);
    let mut all_spans = items(&example["resourceSpans"][0]["scopeSpans"][0]["spans"]).to_vec();
    all_spans.push(all_spans[0].clone().failing("a second opinion"));
    for (number, parent) in [(2, 3), (3, 2), (4, 9)] {
        let span = spans::tool(number, "get_x", json!({}), json!({}));
        all_spans.push(span.set("parentSpanId", spans::id(parent)));
    }
    all_spans
        .into_iter()
        .map(|span| Record {
            signal: Signal::Traces,
            encoding: Encoding::Json,
            body: spans::request(&[span]).into(),
        })
        .collect()
}

/// What happens after a record is added to the current batch. All but `Nothing` append the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    Nothing,
    Append,
    AppendAsImport,
    Settle,
    Restart,
}

#[derive(Clone, Copy, Debug)]
struct DeliveryStep {
    record_index: usize,
    then: Then,
}

/// Delivers each record once, in order, in one batch.
fn plain_steps(record_count: usize) -> Vec<DeliveryStep> {
    (0..record_count)
        .map(|record_index| DeliveryStep {
            record_index,
            then: Then::Nothing,
        })
        .collect()
}

/// Delivers each record at least once, in any order.
fn any_steps(record_count: usize) -> impl Strategy<Value = Vec<DeliveryStep>> {
    let repeats = proptest::collection::vec(0..record_count, 0..record_count);
    let order = repeats
        .prop_map(move |repeats| (0..record_count).chain(repeats).collect::<Vec<_>>())
        .prop_shuffle();
    let then = prop_oneof![
        12 => Just(Then::Nothing),
        3 => Just(Then::Append),
        1 => Just(Then::AppendAsImport),
        3 => Just(Then::Settle),
        1 => Just(Then::Restart),
    ];
    let follow_ups = proptest::collection::vec(then, 2 * record_count);
    (order, follow_ups).prop_map(|(order, follow_ups)| {
        std::iter::zip(order, follow_ups)
            .map(|(record_index, then)| DeliveryStep { record_index, then })
            .collect()
    })
}

/// The records of one capture together with the awkward ones, and a way to deliver them.
fn any_delivery() -> impl Strategy<Value = (Vec<Record>, Vec<DeliveryStep>)> {
    proptest::sample::select(CAPTURES.map(captured_records).to_vec())
        .prop_map(|captured| [captured, awkward_records()].concat())
        .prop_flat_map(|records| {
            let steps = any_steps(records.len());
            (Just(records), steps)
        })
}

/// Delivers the records to a new store in a subfolder. All a folder's stores share one key, so that
/// their pseudonyms and digests can be compared.
fn deliver(
    folder: &Folder,
    subfolder: &str,
    mut options: Options,
    records: &[Record],
    steps: &[DeliveryStep],
) -> Arc<Store> {
    options.key_file = Some(folder.path("key"));
    let open = || Store::open(&folder.path(subfolder), OpenMode::Write, options.clone()).unwrap();
    let mut store = open();
    let mut batch = Batch::new(Limits::default());

    for (step_index, step) in steps.iter().enumerate() {
        let record = &records[step.record_index];
        otlp::decode(
            record.signal,
            record.encoding,
            record.body.clone(),
            &mut batch,
        )
        .unwrap();
        let is_last = step_index + 1 == steps.len();
        if step.then == Then::Nothing && !is_last {
            continue;
        }

        let duplicate_check = match step.then {
            Then::AppendAsImport => DuplicateCheck::Now,
            _ => DuplicateCheck::Later,
        };
        let now = Time(step_index as i64);
        store
            .engine
            .append(&Tenant::default(), batch, duplicate_check, now)
            .unwrap();
        batch = Batch::new(Limits::default());

        match step.then {
            Then::Settle => settle_all(&store),
            Then::Restart => {
                drop(store);
                store = open();
            }
            Then::Nothing | Then::Append | Then::AppendAsImport => {}
        }
    }
    Arc::new(store)
}

fn settle_all(store: &Store) {
    store.engine.settle(SettleScope::All, Time(0)).unwrap();
}

/// All that a tenant can read, apart from the tables that depend on when runs settle.
#[derive(Debug, Default, PartialEq)]
struct Contents {
    /// Every row that SQL returns, sorted.
    rows: Vec<String>,
    /// Every run that is listed, as it is read by its id.
    runs: Vec<Run>,
}

#[tokio::main(flavor = "current_thread")]
async fn read_contents(store: &Arc<Store>, tenant: &Tenant) -> Contents {
    let queries = TenantQueries {
        store: store.clone(),
        tenant: tenant.clone(),
        reveals_names: true,
    };
    Contents {
        rows: read_all_rows(&queries).await,
        runs: read_all_runs(&queries).await,
    }
}

async fn read_all_rows(queries: &TenantQueries) -> Vec<String> {
    let mut rows = Vec::new();
    for table in untaken_model::public_tables() {
        if OF_SETTLING.contains(&table.name) {
            continue;
        }
        let statement = format!("SELECT * FROM {}", table.name);
        let mut stream = queries
            .execute_sql(&statement, TimeLimitScope::WholeQuery)
            .await
            .unwrap();
        while let Some(batch) = stream.try_next().await.unwrap() {
            for row in 0..batch.num_rows() {
                rows.push(format!("{} {:?}", table.name, format_cells(&batch, row)));
            }
        }
    }
    rows.sort();
    rows
}

fn format_cells(batch: &RecordBatch, row: usize) -> Vec<String> {
    batch
        .columns()
        .iter()
        .map(|column| array_value_to_string(column, row).unwrap())
        .collect()
}

async fn read_all_runs(queries: &TenantQueries) -> Vec<Run> {
    let filter = RunFilter {
        all: true,
        ..Default::default()
    };
    let mut runs = Vec::new();
    for listed in queries.list_runs(&filter).await.unwrap() {
        let run = queries.read_run(listed.run_id.into()).await.unwrap();
        assert_eq!(run.overview, listed.overview);
        runs.push(run);
    }
    runs
}

fn proptest_settings() -> Config {
    // Each case is much slower on a fleet.
    let cases = if crate::fleet::suite::is_under_way() {
        6
    } else {
        24
    };
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(proptest_settings())]

    #[test]
    fn any_delivery_gives_the_same_rows((records, steps) in any_delivery()) {
        check_delivery(&records, &steps)?;
    }
}

fn check_delivery(records: &[Record], steps: &[DeliveryStep]) -> Result<(), TestCaseError> {
    let folder = Folder::new();
    let tenant = Tenant::default();

    // What is expected comes from an embedded store, even when the suite is run on a fleet.
    let plain_store = deliver(
        &folder,
        "plain",
        Options::default(),
        records,
        &plain_steps(records.len()),
    );
    let expected = read_contents(&plain_store, &tenant);
    prop_assert!(expected.runs.len() >= 3);

    let store = deliver(&folder, "shuffled", folder.options(), records, steps);
    prop_assert_eq!(&read_contents(&store, &tenant), &expected);
    settle_all(&store);
    prop_assert_eq!(&read_contents(&store, &tenant), &expected);

    let counts = store.engine.record_counts(&tenant).unwrap();
    prop_assert_eq!(counts.received, steps.len() as u64);
    prop_assert_eq!(counts.stored, records.len() as u64);
    prop_assert_eq!(counts.duplicate, (steps.len() - records.len()) as u64);
    Ok(())
}

#[test]
fn one_tenant_reads_nothing_of_anothers() {
    let folder = Folder::new();
    let records = awkward_records();
    // Settling part of the way through leaves both settled and unsettled records.
    let mut steps = plain_steps(records.len());
    steps[8].then = Then::Settle;
    let store = deliver(&folder, "data", folder.options(), &records, &steps);

    let runs = read_contents(&store, &Tenant::default()).runs;
    assert_eq!(runs.len(), 2);

    let other = Tenant::new("other");
    let requester = test_requester(Time(0));
    assert_eq!(read_contents(&store, &other), Contents::default());
    for run in runs {
        assert!(store.engine.find_run(&other, &run.run_id.into()).is_err());
        assert!(store.engine.read_run(&other, run.run_id).is_err());
        assert!(
            store
                .engine
                .read_raw(&other, run.run_id, &requester)
                .is_err()
        );
    }
}
