//! `untaken runs --text`: prints each run as the search finds it.

use std::io::{self, Write};

use untaken_reports::search::{FoundRun, SearchProgress, Snippet};
use untaken_service::{CountRuns, SearchText};
use untaken_wording::lists::describe_search;
use untaken_wording::{cell_or_dash, format_time};

use super::print_unknown_names;
use crate::backend::Backend;
use crate::error::Result;
use crate::terminal::{DIM, NOTABLE, escape_controls, print_note, stdout};

pub(super) fn print_search(backend: &Backend, search: SearchText, as_json: bool) -> Result {
    let filter = search.filter.clone();
    let skips_instructions = !search.instructions;

    let mut count = 0;
    let searched = backend.search(search, |found| {
        count += 1;
        if as_json {
            write_json_item(found, count == 1, &mut io::stdout())
        } else {
            write_found_run(found, &mut anstream::stdout())
        }
    })?;
    let end = match searched {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        searched => searched?,
    };
    if as_json {
        let mut out = stdout();
        writeln!(out, "{}]", if count == 0 { "[" } else { "\n" })?;
        out.flush()?;
    }

    print_end(&end, skips_instructions);
    if end.searched + end.without_payloads == 0 {
        print_unknown_names(&backend.execute(CountRuns(filter))?);
    }
    Ok(())
}

fn print_end(end: &SearchProgress, skips_instructions: bool) {
    print_note(&describe_search(end));
    if let Some(cursor) = &end.cursor {
        print_note(&format!("to search further back, add --after {cursor}"));
    } else if end.found == 0 && end.searched > 0 && skips_instructions {
        print_note("--instructions searches the system prompt too");
    }
}

fn write_json_item(found: &FoundRun, is_first: bool, out: &mut impl Write) -> io::Result<()> {
    let separator = if is_first { "[" } else { "," };
    let json = serde_json::to_string(found)?;
    write!(out, "{separator}\n{json}")?;
    out.flush()
}

fn write_found_run(found: &FoundRun, out: &mut impl Write) -> io::Result<()> {
    let overview = &found.run.overview;
    let facts = [
        cell_or_dash(overview.started_at.map(format_time)),
        cell_or_dash(overview.workflow.as_deref()),
        super::status_cell(overview),
        cell_or_dash(overview.session.as_deref()),
    ];
    writeln!(
        out,
        "{}  {}",
        found.run.run_id,
        escape_controls(&facts.join("  "))
    )?;
    writeln!(out, "    {}", format_snippet(&found.snippet))?;
    out.flush()
}

/// Each match is between « and », so that it also shows where there is no colour.
pub(in crate::commands) fn format_snippet(snippet: &Snippet) -> String {
    let mut line = format!("{DIM}{}:{DIM:#} ", snippet.source.as_str());
    for part in &snippet.parts {
        let text = escape_controls(&part.text);
        if part.is_match {
            line += &format!("{NOTABLE}«{text}»{NOTABLE:#}");
        } else {
            line += &text;
        }
    }
    line
}
