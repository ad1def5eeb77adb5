//! `untaken whatif`: finds the stored decisions that another policy, threshold or `top_k` would change.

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
#[command(group = clap::ArgGroup::new("change").args(["policy", "threshold", "top_k"]).required(true).multiple(true))]
pub(crate) struct Whatif {
    /// The policy to try in place of those that were in force
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The least score of a document that a retrieval keeps
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true, value_parser = parse_threshold)]
    threshold: Option<f64>,
    /// The most documents that a retrieval keeps
    #[arg(long, value_name = "N")]
    top_k: Option<u32>,
    /// Try --threshold and --top-k only on the retrievals of this name
    #[arg(long, value_name = "NAME")]
    retrieval: Option<String>,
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
            policy: self.policy.as_deref().map(read_policy_text).transpose()?,
            threshold: self.threshold,
            top_k: self.top_k,
            retrieval: self.retrieval,
            workflow: self.workflow,
        };
        let report = self.location.execute(request)?;
        if self.json {
            print_json(&report)?;
        } else {
            write_report(&report, &mut stdout())?;
        }
        if report.is_empty() {
            return Err(CliError::undetermined(wording::nothing_evaluated(&report)));
        }
        Ok(())
    }
}

/// JSON has no infinity, so one would reach a server as no threshold at all.
fn parse_threshold(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or("it must be a finite number")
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
    write!(
        out,
        "{DIM}This shows which decisions would change, not how the runs would end."
    )?;
    if report.has_policy() {
        write!(out, " To see that, use `untaken replay --policy`.")?;
    }
    writeln!(out, "{DIM:#}")?;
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
