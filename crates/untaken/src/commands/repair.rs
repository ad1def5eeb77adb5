//! `untaken repair`: checks every stored file, and salvages what the damaged ones still hold.

use std::io::{self, Write};

use untaken_store::admin::RepairReport;
use untaken_wording::pluralize;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{BAD, escape_controls, format_path, print_json, stdout};

#[derive(clap::Args)]
#[command(
    after_help = "First try to replace a damaged file with its copy from a backup. Stored files \
        never change, so that loses nothing.\n\
    Exit codes: 0 the store is intact; 1 some damage remains."
)]
pub(crate) struct Repair {
    /// Name the damaged files and what would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Repair {
    pub(crate) fn run(self) -> Result {
        let report = self.location.execute(untaken_service::Repair {
            dry_run: self.dry_run,
        })?;
        let printed = if self.json {
            print_json(&report)
        } else {
            self.write_report(&report, &mut stdout())
        };
        // A repair deals with all damage but that to a ledger.
        let is_repaired = !self.dry_run && report.ledgers.is_empty();
        // Damage decides the exit code, even if the report could not be printed.
        if !report.is_sound() && !is_repaired {
            return Err(CliError::Difference);
        }
        Ok(printed?)
    }

    fn write_report(&self, report: &RepairReport, out: &mut impl Write) -> io::Result<()> {
        write_damage(report, out)?;

        let made = if self.dry_run { "Would make" } else { "Made" };
        if report.rebuilt > 0 {
            let runs = pluralize(report.rebuilt, "run");
            writeln!(out, "{made} the rows of {runs} again, from the payloads.")?;
        }
        if report.cold_again > 0 {
            let runs = pluralize(report.cold_again, "run");
            writeln!(
                out,
                "{made} the cold records of {runs} again, from the hot tier."
            )?;
        }

        let gave_up = if self.dry_run {
            "Would give up"
        } else {
            "Gave up"
        };
        let losses = [
            ("the payloads", report.lost_payloads),
            ("some rows", report.lost_rows),
            ("the unsettled spans", report.lost_spans),
            ("the cold records", report.lost_cold),
        ];
        for (part, run_count) in losses {
            if run_count > 0 {
                writeln!(out, "{gave_up} {part} of {}.", pluralize(run_count, "run"))?;
            }
        }
        out.flush()
    }
}

pub(super) fn write_damage(report: &RepairReport, out: &mut impl Write) -> io::Result<()> {
    if report.is_sound() {
        writeln!(out, "No file is damaged.")?;
    }
    for path in &report.damaged {
        writeln!(out, "{BAD}Damaged or missing:{BAD:#} {}", format_path(path))?;
    }
    for fault in &report.ledgers {
        let fault = escape_controls(fault);
        writeln!(out, "{BAD}Only a backup can fix this:{BAD:#} {fault}")?;
    }
    Ok(())
}
