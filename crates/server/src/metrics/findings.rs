//! The series of findings, of the watched rules and of the webhook.

use prometheus::Result;
use untaken_findings::{CheckOutcome, Finding, FindingCaveats, FindingState, Rank, SignalKind};
use untaken_model::{ClosedSet, Tenant};
use untaken_store::{NoticeCounts, Watch};

use super::registry::Registry;

/// Every series is there from the start, so that an alert sees its first finding as a rise.
pub(super) fn register_findings(registry: &Registry, findings: &[Finding]) -> Result<()> {
    let open = registry.gauges(
        "findings_open",
        &["rank", "kind"],
        "Findings that are open.",
    )?;
    for rank in Rank::ALL {
        for kind in SignalKind::ALL {
            open.with_label_values(&[rank.as_str(), kind.as_str()]);
        }
    }
    for finding in findings {
        if finding.state == FindingState::Open {
            let labels = [finding.rank.as_str(), finding.subject.kind.as_str()];
            open.with_label_values(&labels).inc();
        }
    }
    Ok(())
}

pub(super) fn register_caveats(
    registry: &Registry,
    watch: &Watch,
    caveats: &FindingCaveats,
) -> Result<()> {
    let misspelt = registry.gauges(
        "rule_misspelt_tools",
        &["rule"],
        "Names in a watched rule that no run has called, and that are one typo away from a tool's.",
    )?;
    for rule in watch.rules().rules() {
        misspelt.with_label_values(&[rule.name.as_str()]);
    }
    for tool in &caveats.misspelt_tools {
        misspelt.with_label_values(&[tool.rule.as_str()]).inc();
    }
    registry.add_gauge(
        "findings_unread_runs",
        "Runs of format 1 that have yet to be read for signals.",
        caveats.unread_runs as i64,
    )
}

pub(super) fn register_webhook(registry: &Registry, notices: NoticeCounts) -> Result<()> {
    registry.add_gauge(
        "webhook_unsent",
        "Open findings that the webhook has not accepted yet. It is 0 if there is no webhook.",
        notices.unsent as i64,
    )?;
    registry.add_gauge(
        "webhook_refused",
        "Unsent findings whose message the webhook refused. Each is tried again once an hour.",
        notices.refused as i64,
    )
}

pub(super) fn register_watched_rules(
    registry: &Registry,
    tenant: &Tenant,
    watch: &Watch,
    unchecked_turns: u64,
) -> Result<()> {
    let checks = registry.counters(
        "rule_checks_total",
        &["rule", "outcome"],
        "Runs that this node has checked against a watched rule that applied to them.",
    )?;
    let max_rates = registry.float_gauges(
        "rule_max_rate",
        &["rule"],
        "The `max_rate` of each watched rule that has one.",
    )?;
    let counts = watch.check_counts(tenant);
    for rule in watch.rules().rules() {
        for &outcome in CheckOutcome::ALL {
            let count = counts.get(&(rule.name.clone(), outcome)).unwrap_or(&0);
            let labels = [rule.name.as_str(), outcome.as_str()];
            checks.with_label_values(&labels).inc_by(*count);
        }
        if let Some(max_rate) = rule.max_rate {
            max_rates
                .with_label_values(&[rule.name.as_str()])
                .set(max_rate);
        }
    }
    registry.add_gauge(
        "turns_unchecked",
        "Runs that wait to be checked against the watched rules that look back.",
        unchecked_turns as i64,
    )
}
