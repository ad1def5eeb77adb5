//! Runs that call a few tools each, appended to a store in this process.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Tenant, Time};
use untaken_store::{DuplicateCheck, OpenMode, Options, Store};
use untaken_testkit::spans::{Span, agent, request, tool};

pub(crate) const SPANS_PER_RUN: u64 = 10;
const RUNS_PER_REQUEST: usize = 50;
const TOOLS: [&str; 3] = ["get_order", "get_customer", "issue_refund"];

pub(crate) fn open_store(folder: &Path) -> Store {
    Store::open(folder, OpenMode::Write, Options::default()).unwrap()
}

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().into()
}

pub(crate) fn append_runs(store: &Store, numbers: Range<u64>) {
    for some_numbers in Vec::from_iter(numbers).chunks(RUNS_PER_REQUEST) {
        let spans = Vec::from_iter(some_numbers.iter().flat_map(|&number| spans_of_run(number)));
        let mut batch = Batch::new(Limits::default());
        let body = request(&spans).into();
        otlp::decode(Signal::Traces, Encoding::Json, body, &mut batch).unwrap();
        let engine = &store.engine;
        let report = engine.append(&Tenant::default(), batch, DuplicateCheck::Later, now());
        report.unwrap();
    }
}

/// Each call uses the result of the one before it.
fn spans_of_run(run: u64) -> Vec<Value> {
    let mut spans = vec![agent()];
    for number in 2..=SPANS_PER_RUN {
        let arguments =
            json!({ "order": format!("ORD-{run:07}-{}", number - 1), "amount": run % 500 });
        let result = json!({
            "next": format!("ORD-{run:07}-{number}"),
            "email": format!("customer{run}@example.com"),
            "items": [{ "name": "Desk lamp", "price": 40 + number }, { "name": "Cable", "price": 7 }],
        });
        spans.push(tool(
            number,
            TOOLS[number as usize % TOOLS.len()],
            arguments,
            result,
        ));
    }
    // Real ids are random, and so fall all over the catalog's indexes.
    let scattered_id = run.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Vec::from_iter(spans.into_iter().map(|span| span.in_run(scattered_id)))
}
