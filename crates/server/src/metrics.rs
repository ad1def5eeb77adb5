//! `/metrics`, for Prometheus. A label is a member of a closed set or a workflow, whose names the aggregates cap.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use untaken_model::{ClosedSet, PolicyOutcome, Status, Tenant, Text};
use untaken_retention::Counts;
use untaken_retention::aggregates::Category;
use untaken_store::{Total, Waiting};

use crate::{App, Failure, FailureKind, Service};

/// For each series: the store's count when it was last read, and what is shown.
type Shown = HashMap<(Tenant, Option<Text>, Category), (i64, u64)>;

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) settle_failures: AtomicU64,
    pub(crate) upkeep_failures: AtomicU64,
    pub(crate) forward_failures: AtomicU64,
    pub(crate) forward_drops: AtomicU64,
    accepted: AtomicU64,
    refused: AtomicU64,
    unavailable: AtomicU64,
    shown: Mutex<Shown>,
}

impl Metrics {
    pub(crate) fn count_export<T>(&self, answer: &Result<T, Failure>) {
        let counter = match answer {
            Ok(_) => &self.accepted,
            Err(Failure {
                kind: FailureKind::Unavailable,
                ..
            }) => &self.unavailable,
            Err(_) => &self.refused,
        };
        counter.fetch_add(1, Relaxed);
    }
}

struct Scrape(Registry);

impl Scrape {
    fn counter(
        &self,
        name: &str,
        labels: &[&str],
        help: &str,
    ) -> prometheus::Result<IntCounterVec> {
        let counter = IntCounterVec::new(Opts::new(name, help).namespace("untaken"), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }

    fn gauge(&self, name: &str, labels: &[&str], help: &str) -> prometheus::Result<IntGaugeVec> {
        let gauge = IntGaugeVec::new(Opts::new(name, help).namespace("untaken"), labels)?;
        self.0.register(Box::new(gauge.clone())).map(|()| gauge)
    }

    fn health(
        &self,
        App {
            metrics,
            admission,
            service,
            ..
        }: &App,
        records: Counts,
        unforwarded: u64,
        waiting: &Waiting,
    ) -> prometheus::Result<()> {
        const NONE: &[&str] = &[];
        self.gauge("build_info", &["version"], "Always 1.")?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let exports = self.counter(
            "otlp_requests_total",
            &["outcome"],
            "OTLP requests. A sender tries `unavailable` ones again.",
        )?;
        for (outcome, count) in [
            ("accepted", &metrics.accepted),
            ("refused", &metrics.refused),
            ("unavailable", &metrics.unavailable),
        ] {
            exports
                .with_label_values(&[outcome])
                .inc_by(count.load(Relaxed));
        }
        let failures = self.counter(
            "background_failures_total",
            &["task"],
            "Passes of settling, upkeep or forwarding that failed.",
        )?;
        for (task, count) in [
            ("settle", &metrics.settle_failures),
            ("upkeep", &metrics.upkeep_failures),
            ("forward", &metrics.forward_failures),
        ] {
            failures
                .with_label_values(&[task])
                .inc_by(count.load(Relaxed));
        }
        let held_back = self.gauge(
            "maintenance_waiting",
            &["for"],
            "1 while this waits for `untaken maintain` to confirm it.",
        )?;
        for (what, is_waiting) in [
            ("deletion", !waiting.deletions.is_empty()),
            ("masking", waiting.masking || waiting.upgrade),
            ("clock", waiting.clock_jumped_from.is_some()),
        ] {
            held_back.with_label_values(&[what]).set(is_waiting.into());
        }
        let gauges = [
            (
                "queue_bytes",
                "What requests hold in memory.",
                admission.held_bytes() as i64,
            ),
            (
                "backlogged",
                "1 while senders must wait for settling.",
                service.store.is_backlogged().into(),
            ),
            (
                "records_pending",
                "Spans and log records that are durable and have not settled.",
                records.pending as i64,
            ),
            (
                "runs_unforwarded",
                "Runs that wait to be forwarded.",
                unforwarded as i64,
            ),
        ];
        gauges.into_iter().try_for_each(|(name, help, value)| {
            self.gauge(name, NONE, help)
                .map(|it| it.with_label_values(NONE).set(value))
        })?;
        let counters = [
            (
                "records_received_total",
                "Spans and log records.",
                records.received,
            ),
            (
                "spans_forward_dropped_total",
                "Spans that the other backend refused for good.",
                metrics.forward_drops.load(Relaxed),
            ),
            (
                "records_rejected_total",
                "Those that were not stored for a fault of theirs.",
                records.rejected,
            ),
        ];
        counters.into_iter().try_for_each(|(name, help, value)| {
            self.counter(name, NONE, help)
                .map(|it| it.with_label_values(NONE).inc_by(value))
        })
    }

    fn runs(
        &self,
        tenant: &Tenant,
        totals: Vec<Total>,
        shown: &mut Shown,
    ) -> prometheus::Result<()> {
        let runs = self.counter(
            "runs_total",
            &["workflow", "status"],
            "Agent runs that have ended and settled.",
        )?;
        let unfinished = self.gauge(
            "runs_unfinished",
            &["workflow", "status"],
            "Agent runs that are open or await approval.",
        )?;
        let calls = self.counter(
            "calls_total",
            &["workflow", "status", "error_class"],
            "Actions.",
        )?;
        let verdicts = self.counter(
            "policy_verdicts_total",
            &["workflow", "outcome"],
            "Calls that a policy denied, held or transformed.",
        )?;
        let rejections = self.counter(
            "rejections_total",
            &["workflow", "reason"],
            "Candidates that were not selected.",
        )?;
        // `increase` misses the first event of a series that begins at 1.
        for workflow in BTreeSet::from_iter(
            totals
                .iter()
                .map(|it| it.workflow.as_deref().unwrap_or_default()),
        ) {
            [Status::Success, Status::Failed]
                .iter()
                .for_each(|it| _ = runs.with_label_values(&[workflow, it.as_str()]));
            verdicts.with_label_values(&[workflow, PolicyOutcome::Deny.as_str()]);
        }
        for Total {
            workflow,
            category,
            count,
        } in totals
        {
            // A late span can move a run to another series, and a counter that fell would read as a restart.
            let (last, value) = shown
                .entry((tenant.clone(), workflow.clone(), category))
                .or_default();
            *value += u64::try_from(count - std::mem::replace(last, count)).unwrap_or(0);
            let workflow = workflow.as_deref().unwrap_or_default();
            match category {
                Category::Runs(status @ (Status::Open | Status::AwaitingApproval)) => unfinished
                    .with_label_values(&[workflow, status.as_str()])
                    .set(count),
                Category::Runs(status) => runs
                    .with_label_values(&[workflow, status.as_str()])
                    .inc_by(*value),
                Category::Calls(status, class) => calls
                    .with_label_values(&[
                        workflow,
                        status.as_str(),
                        class.map_or("", ClosedSet::as_str),
                    ])
                    .inc_by(*value),
                Category::Verdicts(outcome) => verdicts
                    .with_label_values(&[workflow, outcome.as_str()])
                    .inc_by(*value),
                Category::Rejections(reason) => rejections
                    .with_label_values(&[workflow, reason.as_str()])
                    .inc_by(*value),
            }
        }
        Ok(())
    }
}

pub(crate) async fn scrape(
    State(app): State<Arc<App>>,
    Extension(service): Extension<Service>,
) -> Result<impl IntoResponse, Failure> {
    let text = service.blocking(move |Service { store, tenant, .. }| {
        // Locked first, so that two scrapes cannot see the counts in one order and show them in the other.
        let (scrape, mut shown) = (Scrape(Registry::new()), app.metrics.shown.lock());
        let (records, totals) = (store.counts(tenant)?, store.totals(tenant)?);
        let gathered = scrape
            .health(
                &app,
                records,
                store.unforwarded(tenant)?,
                &store.waiting(crate::service::now())?,
            )
            .and_then(|()| scrape.runs(tenant, totals, &mut shown));
        let text = gathered.and_then(|()| TextEncoder.encode_to_string(&scrape.0.gather()));
        text.map_err(|error| Failure::new(FailureKind::Unavailable, error))
    });
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text.await?,
    ))
}
