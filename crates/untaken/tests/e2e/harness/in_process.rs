//! Drives a store inside the test's own process, so that the test can say what time it is.

use serde_json::Value;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Tenant, Time};
use untaken_retention::{RetentionConfig, RetentionReport};
use untaken_store::{DuplicateCheck, OpenMode, PassMode, Requester, Store};
use untaken_testkit::spans::request;

use super::folder::Folder;

impl Folder {
    /// Opens the folder's store for writing.
    pub(crate) fn open_store(&self) -> Store {
        Store::open(&self.path("data"), OpenMode::Write, self.options()).unwrap()
    }

    /// Connects to the catalog of an embedded store, to look at it or to change it from outside.
    pub(crate) fn open_catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("data/catalog.sqlite")).unwrap()
    }
}

/// Appends spans for the default tenant, as one batch that arrives at `now`.
pub(crate) fn append_spans(store: &Store, spans: &[Value], check: DuplicateCheck, now: Time) {
    let mut batch = Batch::new(Limits::default());
    otlp::decode(
        Signal::Traces,
        Encoding::Json,
        request(spans).into(),
        &mut batch,
    )
    .unwrap();
    store
        .engine
        .append(&Tenant::default(), batch, check, now)
        .unwrap();
}

/// Runs one retention pass for the default tenant.
pub(crate) fn apply_retention(
    store: &Store,
    config: &RetentionConfig,
    mode: PassMode,
    now: Time,
) -> RetentionReport {
    let rules = store.settings.rules();
    store
        .retention
        .apply(&Tenant::default(), config, &rules.actions, mode, now)
        .unwrap()
}

pub(crate) fn test_requester(now: Time) -> Requester {
    Requester {
        by: "test".into(),
        at: now,
    }
}
