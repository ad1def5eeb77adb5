//! Writes findings for a terminal or an assistant.

use std::io::{self, Write};

use untaken_findings::{Finding, FindingState, Rank, SignalKind};
use untaken_model::ClosedSet;
use untaken_reports::RunFilter;
use untaken_service::{CountCheckedRuns, FindingWithRuns, GetFindingCaveats, ListFindings};
use untaken_wording::findings::{COUNT_IS_PARTIAL, LIMIT_OF_SIGNALS, describe_checked_runs};
use untaken_wording::{format_number, format_time, pluralize};

use crate::backend::Backend;
use crate::commands::runs::{NO_RUNS, any_trace_matches};
use crate::error::Result;
use crate::terminal::{BOLD, DIM, escape_controls, format_table, print_note};

const SHOWN_EXAMPLES: usize = 5;

/// Lists the findings in the requested state, or else the open ones, and counts the rest.
/// `flags` are what another command needs to find the same store.
pub(in crate::commands) fn write_list(
    backend: &Backend,
    request: ListFindings,
    flags: &str,
    out: &mut impl Write,
) -> Result {
    let state = request.state.unwrap_or(FindingState::Open);
    let workflow = request.workflow.clone();
    let findings = backend.execute(ListFindings {
        state: None,
        ..request
    })?;
    let caveats = backend.execute(GetFindingCaveats {})?;
    let checked_runs = backend.execute(CountCheckedRuns { workflow })?;
    let has_nothing = checked_runs == 0 && findings.is_empty() && caveats.describe().is_empty();
    if has_nothing && !any_trace_matches(backend, RunFilter::default())? {
        return Ok(writeln!(out, "There are no findings, because {NO_RUNS}.")?);
    }
    let checked = describe_checked_runs(checked_runs, caveats.unread_runs);
    let shown: Vec<&Finding> = in_state(&findings, state).collect();

    if shown.is_empty() {
        writeln!(out, "No finding is {state}. {checked}")?;
    } else {
        writeln!(out, "{}\n", format_findings(&shown))?;
        let count = pluralize(shown.len(), &format!("{state} finding"));
        writeln!(out, "{count}. {checked}")?;
    }
    for &other_state in FindingState::ALL {
        let count = in_state(&findings, other_state).count();
        if other_state != state && count > 0 {
            let count = pluralize(count, &format!("{other_state} finding"));
            writeln!(out, "Not shown: {count} (--state {other_state}).")?;
        }
    }
    for caveat in caveats.describe() {
        writeln!(out, "{}", escape_controls(&caveat))?;
    }
    writeln!(out, "{DIM}{LIMIT_OF_SIGNALS}{DIM:#}")?;

    match shown.first() {
        Some(first) => writeln!(out, "Next: untaken findings {}{flags}", first.id)?,
        None => writeln!(
            out,
            "Next: label bad runs with `untaken note`, then run: untaken findings --explain \
             labels=wrong{flags}"
        )?,
    }
    Ok(())
}

fn in_state(findings: &[Finding], state: FindingState) -> impl Iterator<Item = &Finding> {
    findings
        .iter()
        .filter(move |finding| finding.state == state)
}

fn format_findings(findings: &[&Finding]) -> String {
    let header = ["ID", "RANK", "RUNS", "TREND", "LAST SEEN", "FINDING"];
    let rows = findings.iter().map(|finding| {
        let last_seen = jiff::Timestamp::from(finding.last_seen).strftime("%F %R");
        let is_reopened = finding.state == FindingState::Open && finding.reopened_at.is_some();
        let remark = if is_reopened { " (reopened)" } else { "" };
        [
            finding.id.to_string(),
            finding.rank.to_string(),
            format_number(finding.runs),
            finding.trend.to_string(),
            last_seen.to_string(),
            format!("{}{remark}", finding.title),
        ]
    });
    format_table(&header, rows)
}

pub(in crate::commands) fn write_finding(
    found: &FindingWithRuns,
    flags: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let finding = &found.finding;
    let kind = finding.subject.kind;
    writeln!(out, "{BOLD}{}{BOLD:#}\n", escape_controls(&finding.title))?;

    let mut write_line = |label: &str, text: &str| writeln!(out, "{DIM}{label:<12}{DIM:#} {text}");
    let status = format!(
        "{}, {}, of {} rank",
        finding.id, finding.state, finding.rank
    );
    write_line("Finding", &status)?;
    write_line("Rule", kind.rule())?;
    write_line(
        "Runs",
        &format!("{}, {}", format_number(finding.runs), finding.trend),
    )?;
    if finding.is_partial {
        write_line("", COUNT_IS_PARTIAL)?;
    }
    let daily: Vec<String> = finding.daily_runs.iter().map(u64::to_string).collect();
    write_line("Each day", &format!("{} (today is last)", daily.join(" ")))?;
    write_line("First seen", &(format_time(finding.first_seen) + " UTC"))?;
    write_line("Last seen", &(format_time(finding.last_seen) + " UTC"))?;
    if let Some(time) = finding.reopened_at {
        write_line(
            "Came back",
            &(format_time(time) + " UTC, after it was resolved"),
        )?;
    }
    write_line("What to do", kind.advice())?;
    for (index, run) in found.page.iter().take(SHOWN_EXAMPLES).enumerate() {
        let label = if index == 0 { "Examples" } else { "" };
        write_line(
            label,
            &format!("{}  {}", run.run_id, format_time(run.began_at)),
        )?;
    }
    write_next_commands(finding, flags, out)
}

fn write_next_commands(finding: &Finding, flags: &str, out: &mut impl Write) -> io::Result<()> {
    let id = &finding.id;
    let mut suggest = |question: &str, arguments: String| {
        writeln!(
            out,
            "\n{DIM}# {question}{DIM:#}\nuntaken {arguments}{flags}"
        )
    };
    if let Some(run_id) = finding.examples.first() {
        suggest("What happened in the latest?", format!("show {run_id}"))?;
    }
    suggest(
        "What do these runs share?",
        format!("findings --explain {id}"),
    )?;
    if finding.subject.kind != SignalKind::Shift {
        suggest("Keep it from coming back", format!("findings --gate {id}"))?;
    }
    match finding.state {
        FindingState::Open => suggest(
            "Once it is fixed. If it is no problem, use --dismiss",
            format!("findings --resolve {id}"),
        ),
        FindingState::Dismissed | FindingState::Resolved => {
            suggest("Open it again", format!("findings --reopen {id}"))
        }
    }
}

/// Says on stderr why the findings may show less than the stored runs hold. A caller who may not read
/// them is told nothing.
pub(in crate::commands) fn note_caveats(backend: &Backend) {
    let caveats = backend.execute(GetFindingCaveats {}).unwrap_or_default();
    for caveat in caveats.describe() {
        print_note(&caveat);
    }
}

/// A line that leads from another command to the open findings, if there are any. A caller who may
/// not read them gets none.
pub(in crate::commands) fn describe_open_findings(
    backend: &Backend,
    flags: &str,
) -> Option<String> {
    let request = ListFindings {
        state: Some(FindingState::Open),
        workflow: None,
    };
    let findings = backend.execute(request).ok()?;
    if findings.is_empty() {
        return None;
    }
    let mut line = pluralize(findings.len(), "open finding");
    let high = findings.iter().filter(|finding| finding.rank == Rank::High);
    match high.count() {
        0 => {}
        count => line += &format!(", {count} of high rank"),
    }
    Some(format!("The store has {line}: untaken findings{flags}"))
}
