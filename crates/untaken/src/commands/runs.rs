//! `untaken runs`: lists the runs that match some filters, newest first.

pub(super) mod text;

use std::io::Write;

use untaken_model::{ClosedSet, Overview, RejectionReason, Status, Text, Time};
use untaken_reports::{ListTotals, ListedRun, RunFilter};
use untaken_service::{CountRuns, ListRuns, SearchText};
use untaken_store::OpenMode;
use untaken_wording::lists::{describe_ignored_kind, describe_unknown_name};
use untaken_wording::{FINISHED, cell_or_dash, format_duration, format_number, format_time};

use crate::backend::Backend;
use crate::error::Result;
use crate::flags::closed_set_parser;
use crate::location::StoreLocation;
use crate::selection::parse_time;
use crate::terminal::{format_table, print_json, print_note, stdout};

const DEFAULT_TABLE_ROWS: u32 = 50;

const MAX_LABELS: usize = 3;

pub(super) const NO_RUNS: &str =
    "the hot tier has no runs; `untaken serve` receives them, `untaken import` reads files";

const HEADER: [&str; 9] = [
    "RUN",
    "STARTED (UTC)",
    "WORKFLOW",
    "STATUS",
    "ACTIONS",
    "FAILED",
    "COMMITTED",
    "TOOK",
    "SESSION",
];

#[derive(clap::Args)]
pub(crate) struct Runs {
    /// Runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Runs of this conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Runs of this trace, given by its id or the start of it
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// Runs that ended this way. Those listed as finished are under success
    #[arg(long, value_parser = closed_set_parser::<Status>())]
    status: Option<Status>,
    /// Runs that began within this period, such as 2h or 7d, or since this UTC date or time, such as 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Runs that began before this, in the same forms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// Runs that attempted this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// Runs that rejected a candidate for this reason
    #[arg(long, value_parser = closed_set_parser::<RejectionReason>())]
    reason: Option<RejectionReason>,
    /// Runs with a current note that has this label, such as wrong
    #[arg(long, value_name = "LABEL")]
    label: Option<String>,
    /// Runs of this finding, by its id or the start of it
    #[arg(long, value_name = "ID")]
    finding: Option<String>,
    /// Runs that touched this record, given as kind:id or as its id
    #[arg(long, value_name = "REF")]
    entity: Option<String>,
    /// Runs that contain this value, such as an email or an order number. The value is hashed and never stored
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    find: Option<String>,
    /// Runs that have all of these words or "quoted phrases" in their messages, arguments, results or documents. Needs the scope raw
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    text: Option<String>,
    /// With --text, search the system prompt too
    #[arg(long, requires = "text")]
    instructions: bool,
    /// With --text, go on from where an earlier search stopped
    #[arg(long, value_name = "CURSOR", requires = "text")]
    after: Option<String>,
    /// Include traces with no agent span
    #[arg(long)]
    all: bool,
    /// List at most this many [default: 50, or every run with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Runs {
    pub(crate) fn run(self) -> Result {
        let mut filter = RunFilter {
            workflow: self.workflow,
            session: self.session,
            trace: self.trace,
            status: self.status,
            since: self.since,
            until: self.until,
            action: self.action,
            reason: self.reason,
            label: self.label,
            finding: self.finding,
            entity: self.entity,
            find: self.find,
            all: self.all,
            limit: self.limit,
            ..RunFilter::default()
        };
        let backend = self.location.open(OpenMode::Read)?;
        if let Some(text) = self.text {
            if !self.json {
                filter.limit.get_or_insert(DEFAULT_TABLE_ROWS);
            }
            let search = SearchText {
                text,
                instructions: self.instructions,
                filter,
                after: self.after,
            };
            return text::print_search(&backend, search, self.json);
        }
        if self.json {
            return Ok(print_json(&backend.execute(ListRuns(filter))?)?);
        }
        print_table(&backend, filter)
    }
}

fn print_table(backend: &Backend, mut filter: RunFilter) -> Result {
    let limit = filter.limit.unwrap_or(DEFAULT_TABLE_ROWS);
    // One extra run shows whether there are more.
    filter.limit = Some(limit.saturating_add(1));
    let mut runs = backend.execute(ListRuns(filter.clone()))?;
    if runs.is_empty()
        && let Some(any_kind) = filter.without_record_kind()
    {
        runs = backend.execute(ListRuns(any_kind.clone()))?;
        if !runs.is_empty() {
            print_note(&describe_ignored_kind(&filter));
            filter = any_kind;
        }
    }
    if runs.is_empty() {
        print_note(&explain_empty_list(backend, filter.clone())?);
        print_unknown_names(&backend.execute(CountRuns(filter))?);
        return Ok(());
    }

    let listed = &runs[..runs.len().min(limit as usize)];
    let mut out = stdout();
    writeln!(out, "{}", format_runs(listed))?;
    out.flush()?;
    if runs.len() > limit as usize {
        let total = format_number(backend.execute(CountRuns(filter))?.runs);
        print_note(&format!(
            "these are the newest {limit} of {total}; --limit lists more"
        ));
    }
    Ok(())
}

fn print_unknown_names(totals: &ListTotals) {
    for name in &totals.unknown_names {
        let note = format!(
            "{} {}",
            describe_unknown_name(name),
            name.suggestions.join(", ")
        );
        print_note(note.trim_end());
    }
}

pub(super) fn format_runs(runs: &[ListedRun]) -> String {
    format_table(&HEADER, runs.iter().map(run_row))
}

fn explain_empty_list(backend: &Backend, filter: RunFilter) -> Result<String> {
    let has_matching_trace = any_trace_matches(backend, filter)?;
    let has_any_trace = any_trace_matches(backend, RunFilter::default())?;
    if has_matching_trace {
        return Ok("no agent run matches; --all lists the traces that have no agent span".into());
    }
    if has_any_trace {
        return Ok("no run matches".into());
    }
    Ok(format!("{NO_RUNS}, and --find also searches the cold tier"))
}

/// Also counts the traces that have no agent span.
pub(super) fn any_trace_matches(backend: &Backend, filter: RunFilter) -> Result<bool> {
    let traces = backend.execute(ListRuns(RunFilter {
        all: true,
        limit: Some(1),
        ..filter
    }))?;
    Ok(!traces.is_empty())
}

/// The status is spelt as `--status` takes it, unless the run has only finished.
fn status_cell(overview: &Overview) -> String {
    let mut parts = vec![overview.status.as_str()];
    if overview.has_only_finished() {
        parts = vec![FINISHED];
    }
    if overview.resumed_by_run_id.is_some() {
        parts.push("resumed");
    }
    parts.extend(overview.labels.iter().take(MAX_LABELS).map(Text::as_str));
    parts.join(", ")
}

fn run_row(run: &ListedRun) -> [String; HEADER.len()] {
    let overview = &run.overview;
    [
        run.run_id.to_string(),
        cell_or_dash(overview.started_at.map(format_time)),
        cell_or_dash(overview.workflow.as_deref()),
        status_cell(overview),
        overview.actions.to_string(),
        overview.failed_actions.to_string(),
        cell_or_dash(overview.commitment_span_id.map(|_| "yes")),
        cell_or_dash(overview.duration_ms.map(format_duration)),
        cell_or_dash(overview.session.as_deref()),
    ]
}
