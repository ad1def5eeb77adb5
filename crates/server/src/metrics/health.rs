//! The series that say how Untaken itself is doing.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::Result;
use untaken_retention::{PendingChanges, RecordCounts};

use super::Metrics;
use super::registry::Registry;

pub(super) struct StoreHealth {
    pub(super) records: RecordCounts,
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
        .gauges("build_info", &["version"], "Always 1.")?
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1);

    let exports = registry.counters(
        "otlp_requests_total",
        &["outcome"],
        "OTLP requests. A sender tries `unavailable` ones again.",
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
        "Passes of settling, upkeep or forwarding that failed.",
    )?;
    for (task, count) in [
        ("settle", metrics.settle_failures.load(Relaxed)),
        ("upkeep", metrics.upkeep_failures.load(Relaxed)),
        ("forward", metrics.forward_failures.load(Relaxed)),
    ] {
        failures.with_label_values(&[task]).inc_by(count);
    }

    registry.add_gauge(
        "queue_bytes",
        "What requests hold in memory.",
        queue_bytes as i64,
    )?;
    registry.add_counter(
        "spans_forward_dropped_total",
        "Spans that the other backend refused for good.",
        metrics.forward_dropped_spans.load(Relaxed),
    )
}

pub(super) fn register_store(registry: &Registry, health: &StoreHealth) -> Result<()> {
    register_pending_changes(registry, &health.pending_changes)?;
    registry.add_gauge(
        "backlogged",
        "1 while senders must wait for settling.",
        health.is_backlogged.into(),
    )?;
    registry.add_gauge(
        "records_pending",
        "Spans and log records that are durable and have not settled.",
        health.records.pending as i64,
    )?;
    registry.add_gauge(
        "runs_unforwarded",
        "Runs that wait to be forwarded.",
        health.unforwarded_runs as i64,
    )?;
    registry.add_counter(
        "records_received_total",
        "Spans and log records.",
        health.records.received,
    )?;
    registry.add_counter(
        "records_rejected_total",
        "Those that were not stored for a fault of theirs.",
        health.records.rejected,
    )
}

fn register_pending_changes(registry: &Registry, pending: &PendingChanges) -> Result<()> {
    let waiting = registry.gauges(
        "maintenance_waiting",
        &["for"],
        "1 while this waits for `untaken maintain` to confirm it.",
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
