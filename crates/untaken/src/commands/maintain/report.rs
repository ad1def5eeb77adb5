//! Writes what a maintenance pass did, or what a dry run would do.

use std::io::{self, Write};

use untaken_retention::RetentionReport;
use untaken_service::{MaintenanceReport, TenantUpkeep};
use untaken_wording::retention::{describe_record_counts, describe_revisions};
use untaken_wording::{format_bytes, format_number, pluralize};

use crate::terminal::{BOLD, format_table};

/// The words for one kind of change. They make a line such as "Pinned 3 runs by rule."
struct ChangeLine {
    count: u64,
    verb: &'static str,
    dry_run_verb: &'static str,
    noun: &'static str,
    ending: &'static str,
}

pub(super) fn write_report(
    report: &MaintenanceReport,
    dry_run: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    for line in describe_revisions(&report.revised, dry_run) {
        writeln!(out, "{line}")?;
    }
    if !dry_run && let Some(settled) = &report.settled {
        let runs = pluralize(settled.runs, "run");
        let segments = pluralize(settled.merged_segments, "segment");
        writeln!(out, "Settled {runs} and merged {segments}.")?;
    }
    if report.own.records.received > 0 || report.other_tenants.is_empty() {
        write_tenant(&report.own, dry_run, out)?;
    }
    for (tenant, tenant_report) in &report.other_tenants {
        writeln!(out, "\n{BOLD}Tenant {tenant}{BOLD:#}")?;
        write_tenant(tenant_report, dry_run, out)?;
    }
    out.flush()
}

fn write_tenant(report: &TenantUpkeep, dry_run: bool, out: &mut impl Write) -> io::Result<()> {
    let retention = &report.retention;
    write_sampling(retention, dry_run, out)?;
    for line in change_lines(retention) {
        if line.count > 0 {
            let verb = if dry_run {
                line.dry_run_verb
            } else {
                line.verb
            };
            writeln!(
                out,
                "{verb} {}{}.",
                pluralize(line.count, line.noun),
                line.ending
            )?;
        }
    }

    if retention.bytes_freed > 0 {
        let verb = if dry_run { "would free" } else { "freed" };
        writeln!(
            out,
            "That {verb} about {}.",
            format_bytes(retention.bytes_freed)
        )?;
    } else if dry_run {
        writeln!(out, "Nothing would be deleted.")?;
    }
    if retention.checkpoint_copied {
        writeln!(out, "Copied the ledger's checkpoint.")?;
    }
    if !dry_run {
        writeln!(out, "{}", describe_record_counts(&report.records))?;
    }
    Ok(())
}

fn write_sampling(report: &RetentionReport, dry_run: bool, out: &mut impl Write) -> io::Result<()> {
    if report.verdicts.is_empty() {
        return Ok(());
    }
    let mut kept_runs = 0;
    let mut all_runs = 0;
    let mut rows = Vec::new();
    for (verdict, &run_count) in &report.verdicts {
        all_runs += run_count;
        if verdict.is_kept() {
            kept_runs += run_count;
        }
        let outcome = if verdict.is_kept() { "kept" } else { "dropped" };
        rows.push([
            format_number(run_count),
            outcome.into(),
            verdict.meaning().into(),
        ]);
    }

    let verb = if dry_run { "would keep" } else { "kept" };
    writeln!(
        out,
        "Sampling {verb} {} of {}:",
        format_number(kept_runs),
        pluralize(all_runs, "run")
    )?;
    for line in format_table(&["runs", "", "because"], rows).lines() {
        writeln!(out, "  {line}")?;
    }
    Ok(())
}

fn change_lines(report: &RetentionReport) -> [ChangeLine; 7] {
    [
        ChangeLine {
            count: report.thinned_spans,
            verb: "Thinned",
            dry_run_verb: "Would thin",
            noun: "routine span",
            ending: "",
        },
        ChangeLine {
            count: report.payloads_expired,
            verb: "Deleted the payloads of",
            dry_run_verb: "Would delete the payloads of",
            noun: "run",
            ending: "",
        },
        ChangeLine {
            count: report.hot_expired,
            verb: "Deleted",
            dry_run_verb: "Would delete",
            noun: "run",
            ending: " from the hot tier",
        },
        ChangeLine {
            count: report.cold_expired,
            verb: "Deleted",
            dry_run_verb: "Would delete",
            noun: "record",
            ending: " from the cold tier",
        },
        ChangeLine {
            count: report.erased,
            verb: "Erased",
            dry_run_verb: "Would erase",
            noun: "run",
            ending: ", as the ledger says",
        },
        ChangeLine {
            count: report.pinned_by_rule,
            verb: "Pinned",
            dry_run_verb: "Would pin",
            noun: "run",
            ending: " by rule",
        },
        ChangeLine {
            count: report.moved_to_pinned,
            verb: "Moved",
            dry_run_verb: "Would move",
            noun: "pinned run",
            ending: " out of the hot tier's folder",
        },
    ]
}
