//! `untaken doctor`: says what the stored runs could not answer in an incident, and how to fix it.

mod no_runs;
mod workflow;

use std::io::{self, Write};

use untaken_retention::{RetentionSections, RetentionStatus};
use untaken_service::{Diagnosis, DoctorRequest, RetentionRequest};
use untaken_store::OpenMode;
use untaken_wording::retention::{describe_record_counts, describe_tiers};

use super::findings::text::describe_open_findings;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::selection::Selection;
use crate::terminal::{BOLD, DIM, NOTABLE, escape_controls, print_json, stdout};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 every question can be answered; 1 something needs fixing; 3 there \
        are no runs."
)]
pub(crate) struct Doctor {
    #[command(flatten)]
    selection: Selection,
    /// Report what each tier holds and for how long instead, for a privacy review
    #[arg(long, conflicts_with_all = ["workflow", "only"])]
    retention: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Doctor {
    pub(crate) fn run(self) -> Result {
        if self.retention {
            self.report_retention()
        } else {
            self.report_health()
        }
    }

    fn report_retention(&self) -> Result {
        // The store's own file may ask for settings that are not in force yet, so only a file that
        // the user named is applied.
        let retention = if self.location.has_explicit_config() {
            self.location.store_options()?.retention
        } else {
            RetentionSections::default()
        };
        let status = self.location.execute(RetentionRequest { retention })?;
        if self.json {
            print_json(&status)?;
        } else {
            write_retention(&status, &mut stdout())?;
        }
        Ok(())
    }

    fn report_health(&self) -> Result {
        let runs = self.selection.to_run_selection(&self.location)?;
        // A missing store is no error here, because this command explains why there are no runs.
        let mut diagnosis = Diagnosis::default();
        let mut server_url = None;
        let mut open_findings = None;
        if self.location.exists() {
            let backend = self.location.open(OpenMode::Read)?;
            diagnosis = backend.execute(DoctorRequest(runs))?;
            server_url = backend.url().map(String::from);
            open_findings = describe_open_findings(&backend, &self.location.as_flags());
        }

        let has_runs = !diagnosis.report.workflows.is_empty();
        let causes = if has_runs {
            Vec::new()
        } else {
            self.explain_no_runs(&diagnosis, server_url.as_deref())?
        };
        if self.json {
            let mut json = serde_json::json!(diagnosis);
            json["no_runs"] = causes.into();
            print_json(&json)?;
        } else {
            write_diagnosis(&diagnosis, &causes, open_findings.as_deref(), &mut stdout())?;
        }

        if !has_runs {
            return Err(CliError::Inconclusive);
        }
        let needs_attention = !diagnosis.report.is_healthy()
            || !diagnosis.sampling_review.is_empty()
            || !diagnosis.pending_changes.describe().is_empty();
        if needs_attention {
            return Err(CliError::Difference);
        }
        Ok(())
    }

    fn explain_no_runs(
        &self,
        diagnosis: &Diagnosis,
        server_url: Option<&str>,
    ) -> Result<Vec<String>> {
        let folder = self.location.folder()?;
        if diagnosis.records.received > 0 {
            Ok(no_runs::causes_in_store(diagnosis, &self.selection))
        } else {
            Ok(no_runs::causes_in_environment(server_url, &folder))
        }
    }
}

fn write_diagnosis(
    diagnosis: &Diagnosis,
    causes_of_no_runs: &[String],
    open_findings: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    for health in &diagnosis.report.workflows {
        workflow::write_health(health, out)?;
    }
    if diagnosis.report.workflows.is_empty() {
        writeln!(out, "{BOLD}There are no runs.{BOLD:#}")?;
    }
    for cause in causes_of_no_runs {
        writeln!(out, "- {}", escape_controls(cause))?;
    }
    for change in diagnosis.pending_changes.describe() {
        let change = escape_controls(&change);
        writeln!(out, "{NOTABLE}Waiting for you:{NOTABLE:#} {change}.")?;
    }
    for reason in &diagnosis.sampling_review {
        let reason = escape_controls(reason);
        writeln!(
            out,
            "{NOTABLE}Review the sampling policy:{NOTABLE:#} {reason}."
        )?;
        writeln!(
            out,
            "    {DIM}fix:{DIM:#} try others with `untaken maintain --dry-run`, then change it, \
             or set `reviewed` in [sampling] to today's date"
        )?;
    }
    if let Some(line) = open_findings {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

fn write_retention(status: &RetentionStatus, out: &mut impl Write) -> io::Result<()> {
    for (tier, lines) in describe_tiers(status) {
        writeln!(out, "{BOLD}{tier}{BOLD:#}")?;
        for line in lines {
            writeln!(out, "  {}", escape_controls(&line))?;
        }
    }
    writeln!(out, "\n{}", describe_record_counts(&status.records))?;
    out.flush()
}
