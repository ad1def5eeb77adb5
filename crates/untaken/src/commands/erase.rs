//! `untaken erase`: erases a run, a conversation or a person, once the user has confirmed it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use untaken_model::RunPrefix;
use untaken_store::{EraseReport, ErasedRun};
use untaken_wording::{cell_or_dash, format_time, join, pluralize};

use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{
    Confirmation, NOTABLE, confirm, escape_controls, format_table, print_json, stdout,
};

#[derive(clap::Args)]
#[command(
    after_help = "Erasure cannot be undone. Exit codes: 0 erased, or nothing matched; 1 a legal \
        hold kept a run; 2 not confirmed, or a usage error; 3 some erased data is still stored."
)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Erase {
    /// One run
    #[arg(group = "subject")]
    run: Option<RunPrefix>,
    /// Every run of this conversation
    #[arg(long, value_name = "ID", group = "subject")]
    session: Option<String>,
    /// Every run that contains this identifier, such as an email or a user id. Case is ignored
    #[arg(
        long,
        value_name = "VALUE",
        group = "subject",
        allow_hyphen_values = true
    )]
    person: Option<String>,
    /// List the runs, and erase nothing
    #[arg(long)]
    dry_run: bool,
    /// Erase without asking
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Erase {
    pub(crate) fn run(self) -> Result {
        // Without --yes, the first request only lists the runs.
        let mut request = untaken_service::Erase {
            run: self.run.clone(),
            session: self.session.clone(),
            person: self.person.clone(),
            dry_run: self.dry_run || !self.yes,
        };
        let mut report = self.location.execute(request.clone())?;
        let mut printed = self.print_report(&report, &request);

        if !self.dry_run && !self.yes && !report.runs.is_empty() {
            // The user cannot confirm a list that was not shown.
            printed?;
            require_confirmation(report.runs.len())?;
            request.dry_run = false;
            report = self.location.execute(request.clone())?;
            printed = self.print_report(&report, &request);
        }

        // What is left decides the exit code, even if the report could not be printed.
        if report.lingers {
            return Err(CliError::undetermined(
                "some of what was erased is still stored: a long read or a backup is using it, or \
                 S3 did not delete it. Run `untaken maintain` when that has ended",
            ));
        }
        if !report.held.is_empty() {
            return Err(CliError::Difference);
        }
        Ok(printed?)
    }

    fn print_report(
        &self,
        report: &EraseReport,
        request: &untaken_service::Erase,
    ) -> io::Result<()> {
        if self.json {
            return print_json(report);
        }
        let mut out = stdout();
        if !report.runs.is_empty() {
            let verb = if request.dry_run {
                "Would erase"
            } else {
                "Erased"
            };
            write_runs(report, verb, &mut out)?;
        } else if report.held.is_empty() {
            writeln!(out, "{}", self.describe_no_match())?;
        }
        write_caveats(report, &mut out)?;
        if !report.other_tenants.is_empty() && self.location.tenant.is_none() {
            writeln!(
                out,
                "{NOTABLE}Not searched:{NOTABLE:#} the other tenants, {}. \
                 Run it again for each, with --tenant.",
                join(&report.other_tenants, ", ")
            )?;
        }
        out.flush()
    }

    fn describe_no_match(&self) -> &'static str {
        if self.session.is_some() {
            "No stored run has that session id, so nothing was erased. Give the whole id."
        } else if self.person.is_some() {
            "No stored run has that as a person's name or id, so nothing was erased. \
             Give the whole value: a part of one does not match."
        } else {
            "That run has no data left to erase, so nothing was erased."
        }
    }
}

fn require_confirmation(run_count: usize) -> Result {
    let question = format!(
        "Erase {}? It cannot be undone.",
        pluralize(run_count, "run")
    );
    match confirm(&question)? {
        Confirmation::Yes => Ok(()),
        Confirmation::No => Err(CliError::usage("nothing was erased")),
        Confirmation::NoTerminal => Err(CliError::usage(
            "nothing was erased; there is no terminal to confirm in, so give --yes",
        )),
    }
}

fn write_runs(report: &EraseReport, verb: &str, out: &mut impl Write) -> io::Result<()> {
    let erased_ids: BTreeSet<_> = report.runs.iter().collect();
    let erased_runs: Vec<&ErasedRun> = report
        .about
        .iter()
        .filter(|run| erased_ids.contains(&run.run_id))
        .collect();
    let header = ["RUN", "STARTED (UTC)", "WORKFLOW", "USER", "SESSION"];
    let table = format_table(&header, erased_runs.iter().copied().map(run_row));
    writeln!(out, "{table}")?;
    writeln!(out, "{verb} {}.", pluralize(report.runs.len(), "run"))?;

    let users: BTreeSet<_> = erased_runs
        .iter()
        .filter_map(|run| run.user_id.as_ref())
        .collect();
    if users.len() > 1 {
        writeln!(
            out,
            "{NOTABLE}They belong to {} users.{NOTABLE:#}",
            users.len()
        )?;
    }
    Ok(())
}

fn run_row(run: &ErasedRun) -> [String; 5] {
    [
        run.run_id.to_string(),
        cell_or_dash(run.started_at.map(format_time)),
        cell_or_dash(run.workflow.as_deref()),
        cell_or_dash(run.user_id.as_deref()),
        cell_or_dash(run.session.as_deref()),
    ]
}

fn write_caveats(report: &EraseReport, out: &mut impl Write) -> io::Result<()> {
    if report.namesakes > 0 {
        writeln!(
            out,
            "Not erased: {} where the same word appears, but not as a name or an id. \
             `untaken runs --find` lists them.",
            pluralize(report.namesakes, "other run")
        )?;
    }
    if !report.numbers_kept.is_empty() {
        writeln!(
            out,
            "{NOTABLE}Not erased:{NOTABLE:#} cold files of an earlier release, which never change, \
             keep the numbers in {}.",
            escape_controls(&join(&report.numbers_kept, ", "))
        )?;
    }
    if let Some(salt) = &report.salt {
        writeln!(
            out,
            "The ledger does not record whose data was erased. To prove that later, keep this \
             salt with the erasure request: {salt}"
        )?;
    }
    for run_id in &report.held {
        writeln!(
            out,
            "{NOTABLE}Not erased:{NOTABLE:#} a legal hold keeps run {run_id}. \
             `untaken pin --remove` lifts it."
        )?;
    }
    Ok(())
}
