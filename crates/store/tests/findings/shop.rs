//! A store in a temporary folder, with a clock that the test sets.

use serde_json::{Value, json};
use tempfile::TempDir;
use untaken_assembly::Rules;
use untaken_findings::{Finding, FindingState, SignalKind};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Tenant, Time};
use untaken_store::{
    DuplicateCheck, EraseRequest, OpenMode, Options, PassMode, Requester, SettleScope, Store,
};

use crate::script::{Script, run_id, second};

pub(crate) struct Shop {
    pub(crate) store: Store,
    pub(crate) tenant: Tenant,
    pub(crate) now: Time,
    pub(crate) folder: TempDir,
}

pub(crate) fn rules(actions: &str) -> Rules {
    Rules {
        actions: toml::from_str(actions).unwrap(),
        ..Rules::default()
    }
}

impl Shop {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let options = Options {
            rules: rules("read = ['get_*']\nirreversible = ['issue_refund', 'delete_*', '*_room']")
                .into(),
            ..Options::default()
        };
        Self {
            store: Store::open(folder.path(), OpenMode::Write, options).unwrap(),
            tenant: Tenant::default(),
            now: second(20_000),
            folder,
        }
    }

    pub(crate) fn with_runs(runs: impl IntoIterator<Item = Script>) -> Self {
        let shop = Self::new();
        shop.send(runs);
        shop
    }

    pub(crate) fn append(&self, runs: impl IntoIterator<Item = Script>) {
        let resources: Vec<Value> = runs
            .into_iter()
            .map(|run| run.to_resource_spans())
            .collect();
        let body = json!({ "resourceSpans": resources }).to_string().into();
        let mut batch = Batch::new(Limits::default());
        otlp::decode(Signal::Traces, Encoding::Json, body, &mut batch).unwrap();
        let engine = &self.store.engine;
        engine
            .append(&self.tenant, batch, DuplicateCheck::Later, self.now)
            .unwrap();
    }

    /// Appends, settles and judges.
    pub(crate) fn send(&self, runs: impl IntoIterator<Item = Script>) {
        self.append(runs);
        self.store
            .engine
            .settle(SettleScope::All, self.now)
            .unwrap();
        self.update();
    }

    pub(crate) fn update(&self) {
        self.store.findings.update_all(self.now, &|| false).unwrap();
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        self.store.findings.list(&self.tenant, self.now).unwrap()
    }

    #[track_caller]
    pub(crate) fn only_finding(&self) -> Finding {
        let [finding] = self.findings().try_into().unwrap();
        finding
    }

    pub(crate) fn of_kind(&self, kind: SignalKind) -> Vec<Finding> {
        let mut findings = self.findings();
        findings.retain(|finding| finding.subject.kind == kind);
        findings
    }

    /// The numbers of the runs that have a signal of this kind, in order.
    pub(crate) fn runs_with(&self, kind: SignalKind) -> Vec<u64> {
        let mut numbers = Vec::new();
        for finding in self.of_kind(kind) {
            let run_ids = self
                .store
                .findings
                .run_ids(&self.tenant, &finding.id)
                .unwrap();
            assert_eq!(finding.runs, run_ids.len() as u64);
            numbers.extend(
                run_ids
                    .iter()
                    .map(|id| u64::from_be_bytes(*id.0.last_chunk().unwrap())),
            );
        }
        numbers.sort_unstable();
        numbers
    }

    pub(crate) fn set_state(&self, finding: &Finding, state: FindingState) {
        let findings = &self.store.findings;
        findings
            .set_state(&self.tenant, &finding.id, state, self.now)
            .unwrap();
    }

    pub(crate) fn requester(&self) -> Requester {
        Requester {
            by: "test".into(),
            at: self.now,
        }
    }

    pub(crate) fn erase(&self, number: u64) {
        let request = EraseRequest {
            run_ids: &[run_id(number)],
            subject: None,
            is_dry_run: false,
        };
        self.store
            .retention
            .erase(&self.tenant, request, &self.requester())
            .unwrap();
    }

    pub(crate) fn pass_days(&mut self, days: u64) {
        self.now = Time(self.now.0 + days as i64 * 86_400_000_000_000);
    }

    pub(crate) fn apply_retention(&self, config: &str) {
        let config = toml::from_str(config).unwrap();
        let actions = &self.store.settings.rules().actions;
        let retention = &self.store.retention;
        retention
            .apply(
                &self.tenant,
                &config,
                actions,
                PassMode::Requested,
                self.now,
            )
            .unwrap();
    }

    pub(crate) fn catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("catalog.sqlite")).unwrap()
    }

    /// `rows` is a table's name, and perhaps a condition.
    pub(crate) fn count(&self, rows: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        self.catalog()
            .query_row(&sql, [], |row| row.get(0))
            .unwrap()
    }
}
