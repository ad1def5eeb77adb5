//! `untaken whatif`: finds the stored decisions that another policy would flip.

use std::io::{self, Write};
use std::path::PathBuf;

use untaken_cases::read_policy_text;
use untaken_reports::whatif::{WhatIfChange, WhatIfReport};
use untaken_service::WhatIfRequest;
use untaken_wording::{format_number, whatif as wording};

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{BOLD, DIM, escape_controls, format_table, print_json, stdout};

#[derive(clap::Args)]
pub(crate) struct Whatif {
    /// The policy to try in place of those that were in force
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Only the runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Whatif {
    pub(crate) fn run(self) -> Result {
        let request = WhatIfRequest {
            policy: read_policy_text(&self.policy)?,
            workflow: self.workflow,
        };
        let report = self.location.execute(request)?;
        if self.json {
            print_json(&report)?;
        } else {
            write_report(&report, &mut stdout())?;
        }
        if report.decisions + report.calls == 0 {
            return Err(CliError::undetermined(wording::NOTHING_EVALUATED));
        }
        Ok(())
    }
}

pub(super) fn write_report(report: &WhatIfReport, out: &mut impl Write) -> io::Result<()> {
    let headline = wording::headline(report);
    writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(&headline))?;
    for line in wording::describe_totals(report) {
        writeln!(out, "{}", escape_controls(&line))?;
    }

    if !report.changes.is_empty() {
        let header = ["at", "change", "times", "example run"];
        let table = format_table(&header, report.changes.iter().map(change_row));
        writeln!(out, "\n{table}")?;
    }

    writeln!(out)?;
    for line in wording::caveats(report) {
        writeln!(out, "{}", escape_controls(&line))?;
    }
    writeln!(
        out,
        "{DIM}This shows which decisions would change, not how the runs would end. To see that, \
         use `untaken replay --policy`.{DIM:#}"
    )?;
    out.flush()
}

fn change_row(change: &WhatIfChange) -> [String; 4] {
    let example = change.examples.first().map(ToString::to_string);
    [
        change.key.name.clone(),
        wording::describe_change(&change.key),
        format_number(change.count),
        example.unwrap_or_default(),
    ]
}
