//! The tools that find, explain and compare runs. Most write what the matching command prints.

use std::io::Write;
use std::slice;

use serde_json::{Value, json};
use untaken_model::{RunPrefix, Time};
use untaken_reports::{ListedRun, RunFilter};
use untaken_service::{CohortRequest, GetRun, ListRuns, RunSelection, WhatIfRequest};
use untaken_wording::whatif::nothing_evaluated;

use super::arguments::{Find, TwoCohorts, TwoRuns};
use crate::backend::Backend;
use crate::commands::diff::cohorts::write_cohort_report;
use crate::commands::diff::runs::{write_run_diff, write_write_diff};
use crate::commands::whatif;
use crate::error::{CliError, Result};
use crate::selection::parse_time;
use crate::story::write_story;

const DEFAULT_RUNS: u32 = 20;
const MAX_RUNS: u32 = 50;

pub(super) fn find(backend: &Backend, arguments: Find, out: &mut impl Write) -> Result {
    let page_size = arguments.limit.unwrap_or(DEFAULT_RUNS).clamp(1, MAX_RUNS);
    let next_offset = arguments.offset.unwrap_or(0).saturating_add(page_size);
    let filter = RunFilter {
        workflow: arguments.workflow,
        session: arguments.session,
        status: arguments.status,
        since: parse_optional_time(arguments.since.as_deref())?,
        until: parse_optional_time(arguments.until.as_deref())?,
        action: arguments.action,
        reason: arguments.reason,
        label: arguments.label,
        finding: arguments.finding,
        entity: arguments.entity,
        find: arguments.find,
        // The extra run shows whether there are more.
        limit: Some(page_size + 1),
        offset: arguments.offset,
        ..RunFilter::default()
    };

    let runs = backend.execute(ListRuns(filter))?;
    for run in runs.iter().take(page_size as usize) {
        writeln!(out, "{}", summarise(run))?;
    }
    if runs.is_empty() {
        writeln!(out, "No run matches.")?;
    } else if runs.len() > page_size as usize {
        writeln!(out, "There are more: pass offset {next_offset}.")?;
    }
    Ok(())
}

pub(super) fn parse_optional_time(text: Option<&str>) -> Result<Option<Time>> {
    match text {
        Some(text) => Ok(Some(parse_time(text).map_err(CliError::usage)?)),
        None => Ok(None),
    }
}

pub(super) fn summarise(run: &ListedRun) -> Value {
    let overview = &run.overview;
    json!({
        "run_id": run.run_id,
        "started_at": overview.started_at,
        "workflow": overview.workflow,
        "status": overview.status,
        "status_evidence": overview.status_evidence,
        "labels": overview.labels,
        "route": overview.route,
        "failed_actions": overview.failed_actions,
        "committed": overview.commitment_span_id.is_some(),
    })
}

pub(super) fn show(backend: &Backend, id: RunPrefix, out: &mut impl Write) -> Result {
    let run = backend.execute(GetRun { id })?;
    Ok(write_story(&run, out)?)
}

pub(super) fn diff(backend: &Backend, arguments: TwoRuns, out: &mut impl Write) -> Result {
    let a = backend.execute(GetRun { id: arguments.a })?;
    let b = backend.execute(GetRun { id: arguments.b })?;
    let sides = [&a, &b].map(slice::from_ref);

    write_run_diff(sides, out)?;
    writeln!(out)?;
    Ok(write_write_diff(sides, out)?)
}

pub(super) fn diff_cohorts(
    backend: &Backend,
    arguments: TwoCohorts,
    out: &mut impl Write,
) -> Result {
    let TwoCohorts { a, b } = arguments;
    let report = backend.execute(CohortRequest {
        cohorts: [a.clone(), b.clone()],
        runs: RunSelection::default(),
    })?;
    Ok(write_cohort_report(&report, [&a, &b], out)?)
}

pub(super) fn what_if(backend: &Backend, request: WhatIfRequest, out: &mut impl Write) -> Result {
    let report = backend.execute(request)?;
    if report.is_empty() {
        return Err(CliError::undetermined(nothing_evaluated(&report)));
    }
    Ok(whatif::write_report(&report, out)?)
}
