//! `/metrics`, for Prometheus. Each scrape builds its series anew, from the store and from the
//! counters here.
//!
//! The number of series is bounded: a label is either a member of a closed set or the name of a
//! watched rule or of a workflow, and the aggregates cap those.

mod findings;
mod health;
mod registry;
mod runs;
mod settling;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use untaken_service::{Failure, FailureKind, Service, now};
use untaken_store::NoticeCounts;

use self::health::StoreHealth;
use self::registry::Registry;
use self::runs::MonotonicCounts;
use crate::App;
use crate::failure::HttpFailure;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What this process has counted since it started.
#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) settle_failures: AtomicU64,
    pub(crate) upkeep_failures: AtomicU64,
    pub(crate) watch_failures: AtomicU64,
    pub(crate) webhook_failures: AtomicU64,
    pub(crate) forward_failures: AtomicU64,
    pub(crate) forward_dropped_spans: AtomicU64,
    accepted_exports: AtomicU64,
    refused_exports: AtomicU64,
    unavailable_exports: AtomicU64,
    run_counts: Mutex<MonotonicCounts>,
}

impl Metrics {
    /// Counts one OTLP request.
    pub(crate) fn count_export<T>(&self, result: &Result<T, Failure>) {
        let counter = match result {
            Ok(_) => &self.accepted_exports,
            Err(failure) if failure.kind == FailureKind::Unavailable => &self.unavailable_exports,
            Err(_) => &self.refused_exports,
        };
        counter.fetch_add(1, Ordering::Relaxed);
    }
}

pub(crate) async fn scrape(
    State(app): State<Arc<App>>,
    Extension(service): Extension<Service>,
) -> Result<impl IntoResponse, HttpFailure> {
    let text = service
        .blocking(move |service| render(&app, service))
        .await?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
}

/// The series of the caller's tenant, and those of the whole process.
fn render(app: &App, service: &Service) -> Result<String, Failure> {
    // Lock before reading, so that two scrapes cannot read the totals in one order and apply them
    // in the other.
    let mut run_counts = app.metrics.run_counts.lock();

    let store = service.store();
    let tenant = service.tenant();
    let records = store.engine.record_counts(tenant)?;
    let totals = store.engine.totals(tenant)?;
    let store_health = StoreHealth {
        records,
        oldest_pending_arrival: store.engine.oldest_pending_arrival(tenant, now())?,
        unforwarded_runs: store.engine.count_unforwarded(tenant)?,
        pending_changes: store.settings.pending_changes(now())?,
        is_backlogged: store.engine.is_backlogged(),
    };
    let listed_findings = store.findings.list(tenant, now())?;
    let caveats = store.findings.caveats(tenant)?;
    let unchecked_turns = store.engine.count_unchecked_turns(tenant)?;
    let notices = if app.has_webhook {
        store.findings.notice_counts(tenant)?
    } else {
        NoticeCounts::default()
    };
    let watch = store.settings.watch();

    let registry = Registry::default();
    health::register_process(&registry, &app.metrics, app.admission.reserved_bytes())
        .and_then(|()| health::register_store(&registry, &store_health))
        .and_then(|()| runs::register(&registry, tenant, &totals, &mut run_counts))
        .and_then(|()| findings::register_findings(&registry, &listed_findings))
        .and_then(|()| findings::register_caveats(&registry, &watch, &caveats))
        .and_then(|()| findings::register_webhook(&registry, notices))
        .and_then(|()| findings::register_watched_rules(&registry, tenant, &watch, unchecked_turns))
        .and_then(|()| registry.add_timings())
        .and_then(|()| settling::register(&registry, store))
        .and_then(|()| registry.encode())
        .map_err(Failure::unavailable)
}
