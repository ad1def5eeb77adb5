//! `untaken import`: stores the telemetry in files and folders.

mod importer;
mod parquet_rows;
mod sources;
mod split_runs;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use untaken_ingest::file::KNOWN_FORMS;
use untaken_model::RunId;
use untaken_service::GetRun;
use untaken_store::OpenMode;
use untaken_wording::{format_number, pluralize};

use self::importer::{ImportCounts, ImportOutcome, Overrides, import_sources};
use self::sources::find_sources;
use super::findings::text::{describe_open_findings, note_caveats};
use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::story::write_story;
use crate::terminal::{print_json, print_note, stdout};

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Files and folders, gzipped or not, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Name the workflow of the runs, in place of any name that the files give
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    workflow: Option<String>,
    /// Then explain each run that was read
    #[arg(long, conflicts_with = "json")]
    show: bool,
    /// Print the closing count as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Import {
    pub(crate) fn run(self) -> Result {
        let found = find_sources(&self.paths);
        if found.sources.is_empty() {
            if found.errors.is_empty() {
                return Err(CliError::usage("there are no files to import"));
            }
            return Err(CliError::usage(found.errors.join("\n")));
        }

        let options = self.location.load_config()?.options_with_watched_rules()?;
        let backend = self.location.open_with_options(OpenMode::Write, options)?;
        let overrides = Overrides {
            has_explicit_tenant: self.location.tenant.is_some(),
            workflow: self.workflow.clone(),
        };
        let mut outcome = import_sources(&backend, &found, overrides)?;
        backend.settle()?;
        backend.revise()?;
        backend.update_findings()?;
        backend.finish_watched_checks()?;
        // A token that may only import cannot ask, and each trace then counts as one run.
        if let Ok(run_ids) = split_runs::runs_of_traces(&backend, &outcome.run_ids) {
            outcome.counts.runs = run_ids.len();
            outcome.run_ids = run_ids;
        }
        self.print_outcome(&outcome, &backend)?;
        note_caveats(&backend);

        let counts = &outcome.counts;
        if counts.rejected > 0 {
            return Err(CliError::AlreadyReported);
        }
        if counts.runs == 0 && counts.skipped_files == found.sources.len() {
            return Err(CliError::usage(format!(
                "no file held any runs. Untaken reads {KNOWN_FORMS}"
            )));
        }
        Ok(())
    }

    fn print_outcome(&self, outcome: &ImportOutcome, backend: &Backend) -> io::Result<()> {
        let counts = &outcome.counts;
        if counts.skipped_logs > 0 {
            let logs = pluralize(counts.skipped_logs, "log record");
            print_note(&format!("skipped {logs} with no trace id"));
        }
        if self.json {
            return print_json(counts);
        }

        let mut out = stdout();
        write_counts(counts, &mut out)?;
        if self.show {
            write_stories(&outcome.run_ids, backend, &mut out)?;
        } else if counts.stored > 0 {
            let flags = self.location.as_flags();
            if let Some(line) = describe_open_findings(backend, &flags) {
                writeln!(out, "{line}")?;
            }
            writeln!(out, "Next: untaken runs{flags}")?;
        }
        out.flush()
    }
}

fn write_counts(counts: &ImportCounts, out: &mut impl Write) -> io::Result<()> {
    // A trace need not be an agent's run, so they are called runs only if some had to be split.
    let noun = if counts.runs > counts.traces {
        "run"
    } else {
        "trace"
    };
    writeln!(
        out,
        "Read {}. Spans and log records: {} stored, {} repeated, {} rejected.",
        pluralize(counts.runs, noun),
        format_number(counts.stored),
        format_number(counts.repeated),
        format_number(counts.rejected)
    )
}

/// Writes the agents' runs, oldest first.
fn write_stories(
    run_ids: &BTreeSet<RunId>,
    backend: &Backend,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut runs = Vec::new();
    for &run_id in run_ids {
        // Reading fails for a trace of log records alone, which has nothing to show.
        if let Ok(run) = backend.execute(GetRun { id: run_id.into() })
            && run.overview.is_agent
        {
            runs.push(run);
        }
    }
    runs.sort_by_key(|run| run.overview.started_at);

    for run in &runs {
        writeln!(out)?;
        write_story(run, out)?;
    }
    Ok(())
}
