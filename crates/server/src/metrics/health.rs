//! The series that say how Untaken itself is doing.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::Result;
use untaken_model::Time;
use untaken_retention::{PendingChanges, RecordCounts};
use untaken_service::now;

use super::Metrics;
use super::registry::Registry;

pub(super) struct StoreHealth {
    pub(super) records: RecordCounts,
    pub(super) oldest_pending_arrival: Option<Time>,
    pub(super) unforwarded_runs: u64,
    pub(super) pending_changes: PendingChanges,
    pub(super) is_backlogged: bool,
}

pub(super) fn register_process(
    registry: &Registry,
    metrics: &Metrics,
    queue_bytes: usize,
) -> Result<()> {
    registry
        .gauges(
            "build_info",
            &["version"],
            "Always 1. The label has the server's version.",
        )?
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1);

    let exports = registry.counters(
        "otlp_requests_total",
        &["outcome"],
        "OTLP requests, by outcome. Senders retry those that were `unavailable`.",
    )?;
    for (outcome, count) in [
        ("accepted", metrics.accepted_exports.load(Relaxed)),
        ("refused", metrics.refused_exports.load(Relaxed)),
        ("unavailable", metrics.unavailable_exports.load(Relaxed)),
    ] {
        exports.with_label_values(&[outcome]).inc_by(count);
    }

    let failures = registry.counters(
        "background_failures_total",
        &["task"],
        "Failures of the background tasks: settling, upkeep, watching, the webhook and forwarding.",
    )?;
    for (task, count) in [
        ("settle", metrics.settle_failures.load(Relaxed)),
        ("upkeep", metrics.upkeep_failures.load(Relaxed)),
        ("watch", metrics.watch_failures.load(Relaxed)),
        ("webhook", metrics.webhook_failures.load(Relaxed)),
        ("forward", metrics.forward_failures.load(Relaxed)),
    ] {
        failures.with_label_values(&[task]).inc_by(count);
    }

    registry.add_gauge(
        "queue_bytes",
        "Bytes of memory in use by requests that are being received.",
        queue_bytes as i64,
    )?;
    registry.add_counter(
        "spans_forward_dropped_total",
        "Spans that were not forwarded because the destination rejected them permanently.",
        metrics.forward_dropped_spans.load(Relaxed),
    )
}

pub(super) fn register_store(registry: &Registry, health: &StoreHealth) -> Result<()> {
    register_pending_changes(registry, &health.pending_changes)?;
    registry.add_gauge(
        "backlogged",
        "1 while ingest is paused because too many records are waiting to settle.",
        health.is_backlogged.into(),
    )?;
    registry.add_gauge(
        "records_pending",
        "Spans and log records that are safely stored but not yet written to the tables.",
        health.records.pending as i64,
    )?;
    registry.add_gauge(
        "oldest_pending_record_age_seconds",
        "How long the oldest pending record has waited. A run with no root span waits for up to ten minutes.",
        health.oldest_pending_arrival.map_or(0, age_in_seconds),
    )?;
    registry.add_gauge(
        "runs_unforwarded",
        "Runs that are waiting to be forwarded.",
        health.unforwarded_runs as i64,
    )?;
    registry.add_counter(
        "records_received_total",
        "Spans and log records received.",
        health.records.received,
    )?;
    registry.add_counter(
        "records_rejected_total",
        "Spans and log records that were rejected as invalid or over a limit.",
        health.records.rejected,
    )
}

fn age_in_seconds(time: Time) -> i64 {
    now().0.saturating_sub(time.0).max(0) / 1_000_000_000
}

fn register_pending_changes(registry: &Registry, pending: &PendingChanges) -> Result<()> {
    let waiting = registry.gauges(
        "maintenance_waiting",
        &["for"],
        "1 while the change named in the label `for` needs confirming with `untaken maintain`.",
    )?;
    for (change, is_pending) in [
        ("deletion", !pending.deletions.is_empty()),
        ("masking", pending.masking || pending.upgrade),
        ("clock", pending.clock_jumped_from.is_some()),
    ] {
        waiting.with_label_values(&[change]).set(is_pending.into());
    }
    Ok(())
}
