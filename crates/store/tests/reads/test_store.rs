//! A real store in a temporary folder.

use std::ops::{ControlFlow, Range};

use serde_json::Value;
use tempfile::TempDir;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunId, Tenant, Time};
use untaken_store::{
    DuplicateCheck, EraseReport, EraseRequest, OpenMode, Options, Requester, ScanOptions,
    SettleScope, Store,
};
use untaken_testkit::spans::{self, calls};

pub(crate) const NOW: Time = Time(1_790_010_000_000_000_000);

pub(crate) struct TestStore {
    pub(crate) store: Store,
    pub(crate) tenant: Tenant,
    pub(crate) folder: TempDir,
}

pub(crate) fn run_id(number: u64) -> RunId {
    RunId::from_hex(&spans::run_id(number)).unwrap()
}

pub(crate) fn requester() -> Requester {
    Requester {
        by: "test".into(),
        at: NOW,
    }
}

impl TestStore {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            store: Store::open(folder.path(), OpenMode::Write, Options::default()).unwrap(),
            tenant: Tenant::default(),
            folder,
        }
    }

    pub(crate) fn append(&self, spans: &[Value]) {
        let mut batch = Batch::new(Limits::default());
        let body = spans::request(spans).into();
        otlp::decode(Signal::Traces, Encoding::Json, body, &mut batch).unwrap();
        let engine = &self.store.engine;
        let report = engine.append(&self.tenant, batch, DuplicateCheck::Later, NOW);
        report.unwrap();
    }

    /// Each run calls up to three tools, by its number.
    pub(crate) fn append_runs(&self, numbers: Range<u64>) {
        let tools = ["get_order", "issue_refund", "send_email!"];
        let spans = numbers.flat_map(|number| calls(number, &tools[..number as usize % 4]));
        self.append(&Vec::from_iter(spans));
    }

    pub(crate) fn settle(&self) {
        self.store.engine.settle(SettleScope::All, NOW).unwrap();
    }

    pub(crate) fn erase(&self, number: u64) -> EraseReport {
        let request = EraseRequest {
            run_ids: &[run_id(number)],
            subject: None,
            is_dry_run: false,
        };
        let report = self
            .store
            .retention
            .erase(&self.tenant, request, &requester());
        report.unwrap()
    }

    /// In the order of their ids.
    pub(crate) fn scan(&self, options: &ScanOptions<'_>) -> Vec<Run> {
        let mut runs = Vec::new();
        let result = self.store.engine.scan(&self.tenant, options, |run, _| {
            runs.push(run);
            ControlFlow::Continue(())
        });
        result.unwrap();
        runs.sort_by_key(|run| run.run_id);
        runs
    }

    pub(crate) fn read_runs(&self, numbers: impl IntoIterator<Item = u64>) -> Vec<Run> {
        let read = |number| self.store.engine.read_run(&self.tenant, run_id(number));
        let runs = numbers.into_iter().map(read);
        runs.collect::<Result<_, _>>().unwrap()
    }
}
